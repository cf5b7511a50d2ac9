"""What the loader's tests share."""

import contextlib
import types

import jax
import numpy as np
import torch
import torchvision
from PIL import Image

import datarax_compat
from datarax_compat import transforms as T
from tests.images import noise

OURS = types.SimpleNamespace(
    torch=datarax_compat, T=T, data=datarax_compat.utils.data, datasets=datarax_compat.datasets
)
THEIRS = types.SimpleNamespace(
    torch=torch, T=torchvision.transforms, data=torch.utils.data, datasets=torchvision.datasets
)
LEVEL = 1 / 255 / 0.25
"""One level of 255, after `normalized`."""


def normalized(T, *steps):
    return T.Compose([*steps, T.ToTensor(), T.Normalize((0.5, 0.4, 0.3), (0.25, 0.25, 0.25))])


def train(T=T):
    return normalized(T, T.RandomResizedCrop(24), T.RandomHorizontalFlip())


class Calling:
    """A dataset of `fn(index)`."""

    def __init__(self, length, fn):
        self.length, self.fn = length, fn

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.fn(index)


def own_dataset(folder, transform):
    paths = sorted(folder.glob("*/*.jpg"))
    return Calling(len(paths), lambda index: (transform(Image.open(paths[index]).convert("RGB")), index))


def epochs(loader, count=1, seed=0, **options):
    if seed is not None:
        datarax_compat.manual_seed(seed, **options)
    return [batch for _ in range(count) for batch in loader]


def joined(batches):
    """Each field of the batches as one NumPy array."""
    return jax.tree.map(lambda *parts: np.concatenate([np.asarray(part) for part in parts]), *batches)


def assert_same(ours, theirs, atol=0.0):
    """Two nested batches have one structure and, within `atol`, the same values."""
    ours, structure = jax.tree.flatten(ours)
    theirs, expected = jax.tree.flatten(theirs)
    assert structure == expected
    for left, right in zip(ours, theirs, strict=True):
        if isinstance(right, str):
            assert left == right
        else:
            assert np.shape(left) == tuple(np.shape(right))
            np.testing.assert_allclose(
                np.asarray(left, float), np.asarray(right, float), rtol=1e-7, atol=atol
            )


@contextlib.contextmanager
def counting_compiles():
    """A list that gains an item for each program that XLA compiles."""
    compiled = []

    def listener(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            compiled.append(details)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


def arrays(length, transform, side=8):
    """A CIFAR10 of noise, whose labels are the indices."""
    dataset = object.__new__(datarax_compat.datasets.CIFAR10)
    dataset.data = np.stack([noise(side, side, seed=seed) for seed in range(length)])
    dataset.targets, dataset.transform, dataset.target_transform = list(range(length)), transform, None
    return dataset


def called(dataset):
    """The same samples, in a dataset that a loader has to call."""
    return Calling(len(dataset), dataset.__getitem__)
