"""Runs a table of kernels against torchvision: on NumPy, under `jit` and under `vmap`."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import numpy as np
import pytest
import torch
from torchvision.transforms import functional as v1
from torchvision.transforms.v2 import functional as v2

from tests.images import difference, noise, photo, to_pil

# On images this small, torch spends longer waking its threads than working.
torch.set_num_threads(1)

PATHS = ("pillow", "uint8", "float32")


@dataclasses.dataclass(frozen=True)
class Case:
    """`ours(image, draw, pillow)` must match `theirs(functional, image, draw)` for each of `draws`.

    Where `prepare(image, draw)` is given, it runs on the host, and `ours` gets its result as the draw.
    """

    name: str
    ours: Callable
    theirs: Callable
    draws: Sequence = (0,)
    levels: int = 1
    pillow_levels: int = 0
    floats: float = 1e-5
    outliers: float = 0.0
    paths: Sequence[str] = PATHS
    versions: Sequence = (v1, v2)
    vmap: bool = True
    prepare: Callable = lambda image, draw: draw


def table(cases):
    """Every path runs on NumPy and under `jit`. Compiling is slow, so only the first runs under `vmap`."""
    checks = {"numpy": check_on_numpy, "jit": check_under_jit, "vmap": check_under_vmap}
    rows = [
        pytest.param(case, path, check, id=f"{case.name}-{path}-{name}")
        for case in cases
        for path in case.paths
        for name, check in checks.items()
        if name != "vmap" or (case.vmap and path == case.paths[0])
    ]
    return pytest.mark.parametrize(("case", "path", "check"), rows)


def planar(image, path="uint8"):
    image = np.ascontiguousarray(image.transpose(2, 0, 1))
    return image / np.float32(255) if path == "float32" else image


def images(height, width, channels, path):
    """A photo, a dull copy of it, and noise."""
    picture = photo(height, width, channels)
    return [planar(image, path) for image in (picture, picture // 3 + 40, noise(height, width, channels))]


def reference(function, image, pillow):
    """`function` of a planar array, given to it as a PIL image or as a tensor."""
    if pillow:
        return planar(np.atleast_3d(np.array(function(to_pil(image.transpose(1, 2, 0))))))
    return function(torch.tensor(image)).numpy()


def check_on_numpy(case, path):
    for shape in ((37, 53, 3), (32, 32, 3), (41, 28, 1)):
        batch = images(*shape, path)
        for draw in case.draws:
            stacked = case.ours(np.stack(batch), case.prepare(batch[0], draw), path == "pillow")
            assert type(stacked) is np.ndarray
            for image, result in zip(batch, stacked, strict=True):
                _check(case, path, image, draw, result)


def check_under_jit(case, path):
    run = jax.jit(lambda image, draw: case.ours(image, draw, path == "pillow"))
    for image in images(75, 101, 3, path):
        for draw in case.draws:
            _check(case, path, image, draw, run(image, _as_array(case.prepare(image, draw))))


def check_under_vmap(case, path):
    channels = 3 if path == "pillow" else 1
    pairs = [(image, draw) for image in images(33, 30, channels, path) for draw in case.draws]
    run = jax.jit(jax.vmap(lambda image, draw: case.ours(image, draw, path == "pillow")))
    draws = np.stack([_as_array(case.prepare(*pair)) for pair in pairs])
    results = run(np.stack([image for image, _ in pairs]), draws)
    for (image, draw), result in zip(pairs, np.asarray(results), strict=True):
        _check(case, path, image, draw, result)


def _as_array(draw):
    return np.asarray(draw, np.int32 if isinstance(draw, int) else np.float32)


def _check(case, path, image, draw, result):
    tolerance = {"pillow": case.pillow_levels, "uint8": case.levels, "float32": case.floats}[path]
    for version in case.versions:
        expected = reference(lambda image, F=version: case.theirs(F, image, draw), image, path == "pillow")
        error = difference(result, expected)
        share = np.mean(~(error <= tolerance))
        assert share <= case.outliers, (
            f"{version.__name__} at {draw}: {share:.3%} off, by up to {error.max()}"
        )
