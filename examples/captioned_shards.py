"""Streams captioned shards from two sources, mixed, filtered and bucketed, and goes on from a checkpoint.

The patterns may be URLs. A sample needs the fields jpg, txt and json, with "width" and "height" in the last.
Without patterns, it writes two small shards into FOLDER. Stop it at any time: with the same FOLDER, it goes
on with the batch after its last checkpoint.
"""

import argparse
import io
import json
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import datarax_compat
from datarax_compat import datasets, transforms
from datarax_compat.utils.data import BucketSampler, ConcatDataset, DataLoader, MixtureSampler

BUCKETS = [(48, 80), (64, 64), (80, 48)]
SHORTEST_SIDE = 48
EPOCHS = 2


def write_shard(path: Path, count: int) -> str:
    """Plain pictures of many shapes, some of them too small to keep."""
    if not path.exists():
        sizes = np.random.default_rng(count).integers(32, 128, (count, 2)).tolist()
        with tarfile.open(partial := path.with_suffix(".part"), "w") as shard:
            for number, (width, height) in enumerate(sizes):
                Image.new("RGB", (width, height), (number, width, height)).save(image := io.BytesIO(), "JPEG")
                fields = {
                    "jpg": image.getvalue(),
                    "json": json.dumps({"width": width, "height": height}).encode(),
                    "txt": f"{path.stem} picture {number}".encode(),
                }
                for ending, content in fields.items():
                    (member := tarfile.TarInfo(f"{number:06}.{ending}")).size = len(content)
                    shard.addfile(member, io.BytesIO(content))
        partial.replace(path)
    return str(path)


def is_large(height: int | None, width: int | None) -> bool:
    return min(height or 0, width or 0) >= SHORTEST_SIDE


def to_size(size: tuple[int, int]) -> transforms.Compose:
    ratio = size[1] / size[0]
    crop = transforms.RandomResizedCrop(size, scale=(0.8, 1), ratio=(ratio, ratio))
    return transforms.Compose([crop, transforms.ToTensor()])


def batches(folder: Path, patterns: list[str]) -> Iterator[tuple[int, Any, list[str]]]:
    """Each batch's epoch, images and captions. A checkpoint is written once the caller asks for the next."""
    sides = ["json.height", "json.width"]
    parts = [
        datasets.Shards(pattern, image="jpg", target="txt", offsets_dir=folder).filter(is_large, sides)
        for pattern in patterns
    ]
    dataset = ConcatDataset(parts)
    buckets = BucketSampler(
        dataset,
        BUCKETS,
        batch_size=8,
        image_sizes=np.concatenate([part.metadata(*sides) for part in parts]),
        sampler=MixtureSampler(dataset, weights=[0.7, 0.3], window=256 * 2**20),
        drop_last=True,
    )
    datarax_compat.manual_seed(0)
    loader, first = DataLoader(buckets.with_transform(to_size), batch_sampler=buckets), 0
    if (checkpoint := folder / "checkpoint.json").exists():
        first, state = json.loads(checkpoint.read_text())
        loader.load_state_dict(state)
    for epoch in range(first, EPOCHS):
        buckets.set_epoch(epoch)
        for images, captions in loader:
            yield epoch, images, list(captions)
            (partial := checkpoint.with_suffix(".part")).write_text(json.dumps([epoch, loader.state_dict()]))
            partial.replace(checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="keeps the offsets and the checkpoint")
    parser.add_argument("--patterns", nargs=2, help="the shards that give 70%% and 30%% of the samples")
    options = parser.parse_args()
    (folder := options.folder).mkdir(parents=True, exist_ok=True)
    patterns = options.patterns or [
        write_shard(folder / "web.tar", 60),
        write_shard(folder / "curated.tar", 15),
    ]
    for epoch, images, captions in batches(folder, patterns):
        print(f"epoch {epoch}: {images.shape}, such as {captions[0]!r}")


if __name__ == "__main__":
    main()
