"""Runs one pipeline's text under torch's imports and under ours, and compares the batches."""

import importlib
import random
import re
from pathlib import Path

import jax
import numpy as np
import torch

import datarax_compat

PIPELINES = Path(__file__).parent / "pipelines"
NARROWED = {np.dtype(np.int64): np.dtype(np.int32), np.dtype(np.float64): np.dtype(np.float32)}


def ported(source):
    """The change of imports that a user makes."""
    source = re.sub(r"^import (torch|torchvision)$", r"import datarax_compat as \1", source, flags=re.M)
    return re.sub(r"^(import|from) (torch|torchvision)\b", r"\1 datarax_compat", source, flags=re.M)


def batches(module, root, workers, epochs=2, **options):
    loader = module.loader(root, workers, **options)
    for epoch in range(epochs):
        if hasattr(module, "begin_epoch"):
            module.begin_epoch(loader, epoch)
        yield from loader


def seed_others():
    random.seed(1)
    np.random.seed(2)


def from_torch(name, root, workers, **options):
    seed_others()
    torch.manual_seed(3)
    return list(batches(importlib.import_module(f"tests.ports.pipelines.{name}"), root, workers, **options))


def from_ours(name, root, workers, like_torch=False, **options):
    """It needs the `ports` fixture."""
    seed_others()
    datarax_compat.manual_seed(3, like_torch=like_torch)
    return list(batches(importlib.import_module(f"ported_{name}"), root, workers, **options))


def paired_leaves(ours, theirs):
    """Asserts that two batches are nested alike, down through the attributes of a pipeline's own classes."""
    if isinstance(theirs, torch.Tensor | jax.Array | np.ndarray | str | int):
        yield ours, theirs
        return
    assert type(ours).__name__ == type(theirs).__name__
    if not isinstance(theirs, list | tuple):
        ours, theirs = (side if isinstance(side, dict) else vars(side) for side in (ours, theirs))
        assert list(ours) == list(theirs)
        ours, theirs = ours.values(), theirs.values()
    for pair in zip(ours, theirs, strict=True):
        yield from paired_leaves(*pair)


def paired_arrays(ours, theirs):
    """As NumPy, having checked that each of torch's tensors is a `jax.Array` here, of the matching dtype."""
    for mine, other in paired_leaves(ours, theirs):
        is_tensor = isinstance(other, torch.Tensor)
        assert isinstance(mine, jax.Array if is_tensor else type(other))
        mine, other = np.asarray(mine), np.asarray(other)
        if other.dtype.kind != "U":
            assert mine.dtype == (NARROWED.get(other.dtype, other.dtype) if is_tensor else other.dtype)
        assert mine.ndim == other.ndim
        yield mine, other


def assert_close(ours, theirs, level):
    """Floats with channels and rows count as images, in which one of 255 levels is `level`."""
    for mine, other in paired_arrays(ours, theirs):
        assert mine.shape == other.shape
        if mine.dtype.kind != "f":
            np.testing.assert_array_equal(mine, other)
        elif mine.ndim < 3 or not level:
            np.testing.assert_allclose(mine, other, rtol=1e-6, atol=1e-5)
        else:
            errors = np.abs(mine - other) / level
            assert errors.mean() < 0.5
            # A mean hides a few pixels that are far off, such as a border.
            assert np.mean(errors > 3) <= 0.001, f"off by up to {errors.max():.0f} levels"
