"""Loaders made of random parts give what a plain loop over `dataset[i]` gives, and what torch gives."""

import copy
import random
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from tests.compat.data.loaders import (
    OURS,
    THEIRS,
    arrays,
    assert_same,
    called,
    epochs,
    joined,
    normalized,
    own_dataset,
)
from tests.images import photo

LENGTH, BATCH = 12, 4
CHAINS = {
    "crop": lambda T: normalized(T, T.CenterCrop(6)),
    "resize": lambda T: normalized(
        T, T.Resize((4, 16), T.InterpolationMode.NEAREST), T.RandomHorizontalFlip(1), T.Pad(1)
    ),
    "own step": lambda T: normalized(T, T.CenterCrop(6), lambda image: image.rotate(180)),
    "own last step": lambda T: T.Compose([T.CenterCrop(6), T.ToTensor(), lambda image: image.flip(2)]),
}
INDEX_TYPES = {
    "list": lambda side, order: order,
    "tuple": lambda side, order: tuple(order),
    "array": lambda side, order: np.array(order, np.int16),
    "tensor": lambda side, order: side.torch.tensor(order),
    "negative": lambda side, order: [index - LENGTH for index in order],
    "dict": lambda side, order: dict(enumerate(order)),
}
COLLATES = {
    "default": lambda side: None,
    "wrapped": lambda side: lambda samples: side.data.default_collate(samples[::-1]),
    "reads": lambda side: lambda samples: side.data.default_collate([(x.flip(1), y) for x, y in samples]),
}


class Parts(NamedTuple):
    source: str
    chain: str
    wrapper: str
    sampler: str
    collate: str
    workers: int
    edit: str
    target_transform: bool
    order: list[int]

    @classmethod
    def draw(cls, seed):
        pick = (rng := random.Random(seed)).choice
        return cls(
            pick(["files", "files", "arrays", "arrays", "own"]),
            pick(["crop", "crop", "resize", *CHAINS]),
            pick(["none", "concat", "concat", *INDEX_TYPES]),
            pick(["sequential", "listed", "batches"]),
            pick(["default", "default", *COLLATES]),
            pick([0, 0, 0, 1, 2]),
            pick(["none", "targets", "pixels", "transform"]),
            rng.random() < 0.3,
            rng.sample(range(LENGTH), LENGTH),
        )

    @property
    def way(self):
        if self.chain == "own last step" or self.collate == "reads":
            return "eager"
        is_plain = self.source == "own" or self.chain == "own step" or self.wrapper == "dict"
        return "deferred" if is_plain else "whole batches"


def build(parts, side, folder):
    """The innermost dataset, and the one that the loader gets."""
    chain = CHAINS[parts.chain](side.T)
    if parts.source == "files":
        inner = side.datasets.ImageFolder(folder, chain)
        del inner.samples[LENGTH:]
    else:
        inner = object.__new__(side.datasets.CIFAR10)
        vars(inner).update(vars(arrays(LENGTH, chain)))
    inner.target_transform = (lambda label: label + 100) if parts.target_transform else None
    dataset = called(inner) if parts.source == "own" else inner
    if parts.wrapper == "concat":
        halves = parts.order[:5], parts.order[5:]
        dataset = side.data.ConcatDataset([side.data.Subset(dataset, half) for half in halves])
    elif parts.wrapper != "none":
        dataset = side.data.Subset(dataset, INDEX_TYPES[parts.wrapper](side, parts.order))
    return inner, dataset


def edit(parts, inner):
    if parts.edit == "transform":
        inner.transform.transforms[-1].mean = 0.1, 0.2, 0.3
    elif parts.edit != "none" and parts.source == "files":
        pairs = zip(inner.samples, inner.samples[::-1], strict=True)
        inner.samples[:] = [(a[0], b[1]) if parts.edit == "targets" else (b[0], a[1]) for a, b in pairs]
    elif parts.edit == "targets":
        inner.targets.reverse()
    elif parts.edit == "pixels" and parts.workers:
        # torch's workers wouldn't see an edit in place. For threads, see the test of that below.
        inner.data = 255 - inner.data
    elif parts.edit == "pixels":
        np.subtract(255, inner.data, out=inner.data)


def batches_of(parts):
    order = list(range(LENGTH)) if parts.sampler == "sequential" else parts.order[::-1]
    return [order[at : at + BATCH] for at in range(0, LENGTH, BATCH)]


def through_loader(parts, side, folder):
    """Two epochs, with the edit after the first batch."""
    inner, dataset = build(parts, side, folder)
    order = {
        "sequential": {"batch_size": BATCH},
        "listed": {"batch_size": BATCH, "sampler": parts.order[::-1]},
        "batches": {"batch_sampler": batches_of(parts)},
    }[parts.sampler]
    collate = COLLATES[parts.collate](side)
    loader = side.data.DataLoader(dataset, num_workers=parts.workers, collate_fn=collate, **order)
    first = next(batches := iter(loader))
    edit(parts, inner)
    return loader, [first, *batches, *loader]


def through_plain_loop(parts, folder):
    inner, dataset = build(parts, OURS, folder)
    collate = COLLATES[parts.collate](OURS) or OURS.data.default_collate

    def load(batches):
        return [
            [copy.copy(np.asarray(part)) for part in collate([dataset[i] for i in each])] for each in batches
        ]

    # Workers go on with the dataset as it was when their epoch began.
    batches = batches_of(parts)
    unedited = len(batches) if parts.workers else 1
    before = load(batches[:unedited])
    edit(parts, inner)
    return before + load(batches[unedited:] + batches)


CASES = [Parts.draw(seed) for seed in range(40)]


def test_the_cases_take_every_route_with_and_without_workers():
    assert len({(parts.way, parts.workers > 0) for parts in CASES}) == 6


@pytest.mark.filterwarnings("ignore:os.fork")
@pytest.mark.parametrize("parts", CASES, ids=lambda parts: "-".join(map(str, parts[:-1])))
def test_every_route_gives_the_plain_loops_batches_and_torchs(parts, folder):
    loader, ours = through_loader(parts, OURS, folder)
    assert loader.explain().way == parts.way
    assert_same(ours, through_plain_loop(parts, folder), 1e-5)
    assert_same(ours, through_loader(parts, THEIRS, folder)[1], 1e-5)


def test_threads_see_pixels_that_are_overwritten_in_place_by_the_next_epoch():
    dataset = arrays(LENGTH, OURS.T.PILToTensor())
    loader, old = (
        OURS.data.DataLoader(dataset, BATCH, num_workers=2),
        dataset.data.transpose(0, 3, 1, 2).copy(),
    )
    first = next(batches := iter(loader))
    np.subtract(255, dataset.data, out=dataset.data)
    during = joined([first, *batches])[0]
    assert np.array_equal(during[:BATCH], old[:BATCH]) and ((during == old) | (during == 255 - old)).all()
    assert np.array_equal(joined(loader)[0], 255 - old)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """One photo in each of 8 classes. It is large enough to be decoded in part."""
    root = tmp_path_factory.mktemp("copies")
    for index in range(8):
        (root / str(index)).mkdir()
        Image.fromarray(photo(150, 170)).save(root / str(index) / "a.jpg")
    return root


def shuffled(side, way, root, workers, *steps):
    chain = side.T.Compose([*steps, side.T.PILToTensor()])
    dataset = side.datasets.ImageFolder(root, chain) if way == "whole batches" else own_dataset(root, chain)
    return side.data.DataLoader(dataset, BATCH, shuffle=True, num_workers=workers)


@pytest.mark.filterwarnings("ignore:os.fork")
@pytest.mark.parametrize("way", ["whole batches", "deferred"])
def test_each_sample_draws_its_own_crop_of_pillows_pixels_in_torchs_order(way, copies):
    loaders = [
        shuffled(OURS, way, copies, workers, OURS.T.Resize(140), OURS.T.RandomCrop(16)) for workers in (0, 2)
    ]
    (images, order), with_workers = (joined(epochs(loader, 2, seed=3)) for loader in loaders)
    assert_same((images, order), tuple(with_workers))
    assert (loaders[0].explain().way == "whole batches") == (way == "whole batches")
    THEIRS.torch.manual_seed(3)
    assert order.tolist() == joined(epochs(shuffled(THEIRS, way, copies, 0), 2, seed=None))[1].tolist()
    resized = np.asarray(THEIRS.T.Resize(140)(Image.open(copies / "0" / "a.jpg")))
    crops = np.lib.stride_tricks.sliding_window_view(resized, (16, 16), (0, 1))
    corners = set()
    for image in images:
        places = np.argwhere((crops[..., 0, 0] == image[:, 0, 0]).all(-1))
        corners |= set([tuple(at) for at in places if np.array_equal(crops[tuple(at)], image)][:1])
    assert len(corners) == 16


@pytest.mark.filterwarnings("ignore:os.fork")
@pytest.mark.parametrize("workers", [0, 2])
def test_photos_that_are_decoded_in_part_are_torchs_draw_for_draw(copies, workers, monkeypatch):
    ours, theirs = (
        shuffled(
            side, "deferred", copies, workers, side.T.RandomResizedCrop(16), side.T.RandomHorizontalFlip()
        )
        for side in (OURS, THEIRS)
    )
    THEIRS.torch.manual_seed(3)
    expected = list(theirs)
    monkeypatch.delattr(Image.core, "jpeg_decoder")
    assert_same(epochs(ours, seed=3, like_torch=True), expected)
