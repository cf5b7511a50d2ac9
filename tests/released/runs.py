"""Loaders and pipelines on every route, whose batches and stored states a release fixes.

`python -m tests.released.runs FILE` records them. runs.npz is that output under the last release.
"""

import itertools
import json
import random
import sys
import tempfile
import warnings
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import datarax_compat as dc
import native
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils import data
from datarax_compat.utils.data import DataLoader

COUNT = 6


def pixels(index, height=12, width=12):
    """Smooth, so that a crop that moves by a pixel shows and a resize's rounding doesn't."""
    rows, columns, channels = np.ogrid[:height, :width, :3]
    waves = np.sin(rows / 5 + channels + index) * np.cos(columns / 7 - 2 * channels)
    return (127.5 + 127 * waves).astype(np.uint8)


def write_photos(root):
    for index in range(COUNT):
        (root / str(index)).mkdir()
        # Lossless, so that the pixels don't depend on the version of a JPEG encoder.
        Image.fromarray(pixels(index, 70 + 3 * index, 99 - 4 * index)).save(root / str(index) / "a.png")


class Arrays(datasets.CIFAR10):
    def __init__(self, transform):
        self.data, self.targets = np.stack([pixels(index) for index in range(COUNT)]), list(range(COUNT))
        self.transform, self.target_transform = transform, None


class Own:
    def __init__(self, load):
        self.load = load

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return self.load(index)


class Together(Own):
    def __getitems__(self, indices):
        return [self.load(index) for index in indices]


class Stream(data.IterableDataset):
    def __iter__(self):
        return (draws(int(index)) for index in np.random.permutation(5))


class Stateful(data.IterableDataset):
    done = 0

    def __iter__(self):
        while self.done < 5:
            self.done += 1
            yield draws(self.done)
        self.done = 0

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


class Lazy:
    def __iter__(self):
        return (int(dc.randint(COUNT, ())) for _ in range(COUNT))


def draws(index):
    return index, random.random(), np.random.rand(), dc.rand(1)


def chain(*steps):
    return T.Compose([*steps, T.PILToTensor()])


def train():
    return chain(T.RandomResizedCrop(8), T.RandomHorizontalFlip())


def small():
    return chain(T.RandomCrop(8, padding=2), T.RandomHorizontalFlip())


def own(root, transform, prepare=lambda image: image):
    return Own(lambda index: (transform(prepare(Image.open(root / str(index) / "a.png"))), index))


def views(image, transform=train()):  # noqa: B008
    return [transform(image), transform(image)]


def mixed(samples):
    return v2.CutMix(num_classes=COUNT)(*data.default_collate(samples))


def shuffled(dataset, **options):
    return DataLoader(dataset, 2, shuffle=True, **options)


def folder(root, *steps, **options):
    return shuffled(datasets.ImageFolder(root, chain(*steps) if steps else train()), **options)


def tensors(root, *steps):
    return shuffled(own(root, T.Compose(steps), T.functional.pil_to_tensor))


def files(root):
    return native.ImageFileSource(sorted(root.glob("*/*")), range(COUNT))


def rows():
    return native.MemorySource({"image": Arrays(None).data, "label": np.arange(COUNT)})


def pipeline(source, stage, **options):
    return native.Pipeline(source, [stage, native.RandomHorizontalFlip()], rngs=5, **options)


EXACT = {
    "arrays": lambda root: shuffled(Arrays(small())),
    "arrays, subset, padded": lambda root: shuffled(
        data.Subset(Arrays(small()), [5, 0, 3]), pad_last=True, num_workers=2
    ),
    "arrays, drawing sampler": lambda root: DataLoader(Arrays(small()), 2, sampler=Lazy()),
    "arrays, mixed in collate": lambda root: shuffled(Arrays(small()), collate_fn=mixed, num_workers=1),
    "files, crop": lambda root: folder(root, T.RandomCrop(8)),
    "files, padded crop": lambda root: folder(root, T.RandomCrop(8, padding=30)),
    "own small images": lambda root: shuffled(Own(lambda at: small()(Image.fromarray(pixels(at))))),
    "own tensors": lambda root: tensors(root, T.RandomCrop(8), T.RandomVerticalFlip()),
    "own draws": lambda root: shuffled(Own(draws)),
    "own draws, workers": lambda root: shuffled(Own(draws), num_workers=2, persistent_workers=True),
    "own draws, worker seeds": lambda root: shuffled(Own(draws), num_workers=1, worker_init_fn=random.seed),
    "own draws, generator": lambda root: shuffled(Own(draws), generator=dc.Generator().manual_seed(3)),
    "own draws, rank 0": lambda root: DataLoader(Own(draws), sampler=data.DistributedSampler(range(6), 2, 0)),
    "own draws, unbatched": lambda root: DataLoader(Own(draws), None, shuffle=True),
    "own draws, together": lambda root: shuffled(Together(draws)),
    "own draws, collate": lambda root: shuffled(Own(int), collate_fn=lambda at: np.array(draws(at[0])[:3])),
    "own draws, skipping": lambda root: shuffled(Own(lambda at: draws(6 // at)), on_error="skip"),
    "stream": lambda root: DataLoader(Stream(), 2),
    "stream, workers": lambda root: DataLoader(Stream(), 2, num_workers=2),
    "stateful stream": lambda root: DataLoader(Stateful(), 2, num_workers=2),
    "pipeline, arrays": lambda root: pipeline(rows(), native.RandomCrop(8), batch_size=2, shuffle=True),
    "pipeline, order": lambda root: pipeline(
        rows(), native.RandomCrop(8), order=lambda at: [[at, 1], [2, 2]]
    ),
    "pipeline, stream": lambda root: pipeline(Batches(), native.RandomCrop(8)),
    "to_native": lambda root: shuffled(Arrays(small())).to_native(),
}
RESIZED = {
    "files": folder,
    "files, cached": lambda root: folder(root, T.Resize(40), T.RandomResizedCrop(8), cache="memory"),
    "files, evaluation": lambda root: folder(root, T.Resize(11), T.CenterCrop(8), num_workers=2),
    "files, flipped first": lambda root: folder(root, T.RandomVerticalFlip(), T.RandomResizedCrop(8)),
    "files, v2": lambda root: shuffled(
        datasets.ImageFolder(root, v2.Compose([v2.ToImage(), v2.RandomResizedCrop(8)]))
    ),
    "files, own step": lambda root: folder(root, T.RandomResizedCrop(9), Image.Image.copy, T.RandomCrop(8)),
    "own files": lambda root: shuffled(own(root, train()), num_workers=2),
    "own files, two views": lambda root: shuffled(own(root, views)),
    "own tensors, resized": lambda root: tensors(root, T.RandomResizedCrop(8), T.RandomVerticalFlip()),
    "like torch": lambda root: (dc.manual_seed(7, like_torch=True), folder(root, num_workers=2))[1],
    "pipeline, files": lambda root: pipeline(files(root), native.RandomResizedCrop(8), batch_size=2),
    "pipeline, samples": lambda root: pipeline(
        [files(root)[at] for at in range(COUNT)], native.RandomResizedCrop(8), batch_size=2
    ),
}


class Batches:
    def __iter__(self):
        return (rows()[np.arange(at, at + 2)] for at in (0, 2, 4))


def flat(batches):
    """One array of every value of the batches."""
    return np.concatenate([np.ravel(np.asarray(leaf, np.float32)) for leaf in jax.tree.leaves(batches)])


def run(name, root):
    """Two epochs' values, the state after the first batch as JSON, and how many values came before it."""
    dc.manual_seed(7)
    loader = {**EXACT, **RESIZED}[name](root)
    batches = iter(loader)
    first = list(itertools.islice(batches, 1))
    state = "" if name == "like torch" else json.dumps(loader.state_dict())
    values = flat([*first, *batches, *loader])
    dc.manual_seed(7)
    return values, state, len(flat(first))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    recorded = {}
    with tempfile.TemporaryDirectory() as temporary:
        write_photos(Path(temporary))
        for name in {**EXACT, **RESIZED}:
            values, state, before = run(name, Path(temporary))
            recorded |= {name: values, f"{name}: state": np.bytes_(state), f"{name}: before": before}
    np.savez_compressed(sys.argv[1], **recorded)
