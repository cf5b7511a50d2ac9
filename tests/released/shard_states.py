"""Loaders and pipelines on archives, whose states were stored when samples had the archives' order.

`python -m tests.released.shard_states FILE` writes their states, and the samples that followed each.
"""

import gzip
import io
import itertools
import json
import sys
import tarfile
import tempfile
import weakref
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import datarax_compat
import native
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.utils import data

COUNT = 24
NAMES = [f"{'cab'[n * n % 7 % 3]}/{n * 7 % COUNT:02}.png" for n in range(COUNT)]
"""In no order of class or name. Every pixel of an image is its position here."""


def image(n, padding=0):
    Image.new("RGB", (4, 4), (n, n, n)).save(file := io.BytesIO(), "PNG")
    return file.getvalue().ljust(padding, b"\0")


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members:
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members:
            archive.writestr(name, content)


def write_archives(folder):
    members = [(name, image(n)) for n, name in enumerate(NAMES)]
    write_tar(folder / "0.tar", members[:10])
    write_tar(folder / "1.tar", members[10:])
    write_zip(folder / "all.zip", members)
    write_zip(
        folder / "dirty.zip", [(name, content * bool(n % 5)) for n, (name, content) in enumerate(members)]
    )
    # Large enough for several blocks.
    write_zip(folder / "large.zip", [(name, image(n, 400_000)) for n, name in enumerate(NAMES)])
    labelled = [(f"{n}.cls", b"1") for n in range(COUNT)]
    labelled += [(f"{n}.png", image(n)) for n in range(COUNT) if n % 9]
    write_zip(folder / "orphans.zip", labelled)


class Wrapped:
    def __init__(self, dataset):
        self.parts = {"train": [dataset], "gone": weakref.proxy(set())}

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return self.parts["train"][0][index]


def cases(folder, **options):
    """By name, a function that makes a loader or a pipeline. `options` go to the shards."""
    options["offsets_dir"] = folder / "offsets"

    def shards(files, target="__folder__"):
        return datasets.Shards(folder / files, "png", target, T.PILToTensor(), **options)

    def loader(dataset, sampler=None, **more):
        order = {"sampler": sampler(dataset)} if sampler else {"shuffle": True}
        return data.DataLoader(dataset, 3, **order, **more)

    def pipeline(**order):
        source = native.ShardSource(folder / "*.tar", "png", "__folder__", **options)
        return native.Pipeline(source, [], **order)

    return {
        "zip": lambda: loader(shards("all.zip")),
        "tars in turn": lambda: loader(shards("*.tar"), data.SequentialSampler),
        "a rank": lambda: loader(shards("*.tar"), lambda d: data.DistributedSampler(d, 1, 0)),
        "workers": lambda: loader(shards("all.zip"), num_workers=2, persistent_workers=True, collate_fn=list),
        "joined": lambda: loader(shards("1.tar") + shards("0.tar")),
        "blocks": lambda: loader(shards("large.zip"), lambda d: data.BlockShuffleSampler(d, 5 << 20)),
        "skipping": lambda: loader(shards("dirty.zip"), on_error="skip"),
        "orphans": lambda: loader(shards("orphans.zip", "cls"), on_error="skip"),
        "pipeline": lambda: pipeline(batch_size=3, shuffle=True),
        "to_native": lambda: loader(shards("all.zip")).to_native(),
        "some: a split": lambda: loader(data.random_split(shards("all.zip"), [18, 6])[0]),
        "some: a sampler": lambda: loader(shards("all.zip"), lambda _: data.SubsetRandomSampler(range(15))),
        "some: a wrapper": lambda: loader(Wrapped(shards("all.zip"))),
        "some: an order": lambda: pipeline(order=lambda epoch: np.arange(15).reshape(5, 3)),
    }


def numbers(batches):
    def images(batch):
        if isinstance(batch, dict):
            return batch["image"]
        return [image for image, _ in batch] if isinstance(batch[0], tuple) else batch[0]

    return [int(image.max()) for batch in batches for image in images(batch)]


def built(make):
    datarax_compat.manual_seed(0)
    return make()


def stored(make):
    seen = numbers(itertools.islice(batches := iter(loader := built(make)), 2))
    return {"state": loader.state_dict(), "seen": seen, "rest": numbers(batches)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write_archives(Path(temporary))
        text = json.dumps({name: stored(make) for name, make in cases(Path(temporary)).items()})
    Path(sys.argv[1]).write_bytes(gzip.compress(text.encode(), mtime=0))
