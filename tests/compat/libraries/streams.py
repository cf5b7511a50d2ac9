"""Streams of Hugging Face and WebDataset in this package's loader. As a script, it runs with no torch."""

import io
import json
import multiprocessing
import sys
import tarfile
from pathlib import Path


def write_shards(folder):
    for shard in range(4):
        with tarfile.open(folder / f"{shard}.tar", "w") as archive:
            for index in range(3 * shard, 3 * shard + 3):
                member = tarfile.TarInfo(f"{index}.cls")
                member.size = len(data := str(index).encode())
                archive.addfile(member, io.BytesIO(data))


def epochs(loader_class, folder):
    """The numbers that each stream gives through two workers."""
    import datasets
    import datasets.distributed
    import webdataset

    def numbers(loader):
        return [number for batch in loader for number in batch["cls"].tolist()]

    rows = datasets.Dataset.from_dict({"cls": list(range(12))}).to_iterable_dataset(num_shards=4)
    shuffled = datasets.distributed.split_dataset_by_node(rows.shuffle(seed=1, buffer_size=2), 1, 2)
    shuffled.set_epoch(3)
    shards = webdataset.WebDataset(f"{folder}/{{0..3}}.tar", shardshuffle=False).decode()
    return [numbers(loader_class(stream, 2, num_workers=2)) for stream in (rows, shuffled, shards)]


def main(folder):
    # The adapters must work on a library that is imported before this package, and on one that is after.
    import webdataset  # noqa: F401

    from datarax_compat import DataLoader, distributed, ones

    # isort: split
    import datasets
    import einops

    assert einops.repeat(ones(2), "w -> 3 w").shape == (3, 2)
    (folder / "found.json").write_text(json.dumps(epochs(DataLoader, folder)))

    # A fork stands for a persistent worker, which must see a later `set_epoch`.
    stream = datasets.Dataset.from_dict({"cls": [0]}).to_iterable_dataset()
    worker = multiprocessing.get_context("fork").Process(target=stream.set_epoch, args=[5])
    worker.start()
    worker.join()
    assert stream.epoch == 5 and stream.map(dict).epoch == 0
    assert not distributed.is_initialized() and "torch" not in sys.modules


if __name__ == "__main__":
    main(Path(sys.argv[1]))
