"""Which input pixels make each output pixel of a resize along one axis, and with what weights.

These are computed on the host, in the precision that each reference uses, so that the results agree to the
last level.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from native.host._tensors import FRACTION_BITS

__all__ = ["INTERPOLATIONS"]

NEAREST = ("nearest", "nearest-exact")


class Taps(NamedTuple):
    """The inputs that each output of a resize reads along one axis, and their weights."""

    index: np.ndarray  # type: ignore[assignment]
    """(..., taps, outputs) int32."""
    weight: np.ndarray
    """Of the same shape: int32 in fixed point for 8-bit arithmetic, else float."""


class Method(NamedTuple):
    """A resize's filter and arithmetic."""

    interpolation: str
    antialias: bool
    pillow: bool
    dtype: type
    eight_bit: bool
    """Whether the weights are in fixed point, and each pass is rounded to uint8."""


def _cubic(x: np.ndarray, a: float = -0.5) -> np.ndarray:
    x = np.abs(x)
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, np.where(x < 2, far, 0))


_FILTERS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "box": (0.5, lambda x: ((x > -0.5) & (x <= 0.5)).astype(x.dtype)),
    "bilinear": (1.0, lambda x: np.maximum(1 - np.abs(x), 0)),
    "hamming": (1.0, lambda x: np.where(np.abs(x) < 1, np.sinc(x) * (0.54 + 0.46 * np.cos(np.pi * x)), 0)),
    "bicubic": (2.0, _cubic),
    "lanczos": (3.0, lambda x: np.where(np.abs(x) < 3, np.sinc(x) * np.sinc(x / 3), 0)),
}
INTERPOLATIONS = (*NEAREST, *_FILTERS)


@functools.lru_cache(maxsize=256)
def taps(inputs: int, outputs: float, method: Method) -> Taps:
    """The taps that resize `inputs` pixels to `outputs`, of which a fraction only sets the spacing."""
    if method.interpolation in NEAREST:
        index = _nearest(inputs, outputs, method)[None]
        weight = np.ones(index.shape)
    elif method.pillow or method.antialias:
        index, weight = _filtered(inputs, outputs, method)
    else:
        index, weight = _sampled(inputs, outputs, method)
    if method.eight_bit:
        # torch keeps as many bits as let the largest weight fit in an int16.
        bits = FRACTION_BITS if method.pillow else min(int(np.log2(32767.49 / weight.max())), FRACTION_BITS)
        weight = np.trunc(weight * (1 << bits) + np.copysign(0.5, weight)) * (1 << FRACTION_BITS - bits)
    used = np.flatnonzero(weight.any(axis=1))
    kept = slice(used[0], used[-1] + 1)
    return Taps(
        np.clip(index[kept], 0, inputs - 1).astype(np.int32),
        weight[kept].astype(np.int32 if method.eight_bit else method.dtype),
    )


@functools.lru_cache(maxsize=16)
def taps_by_length(longest: int, outputs: float, method: Method) -> Taps:
    """The taps for every input length from 1 to `longest`, for a length that is traced to look up."""
    rows = [taps.__wrapped__(length, outputs, method) for length in range(1, longest + 1)]
    most = max(len(row.index) for row in rows)

    def table(parts: list[np.ndarray]) -> np.ndarray:
        return np.stack([np.pad(part, ((0, most - len(part)), (0, 0))) for part in parts])

    return Taps(table([row.index for row in rows]), table([row.weight for row in rows]))


def _nearest(inputs: int, outputs: float, method: Method) -> np.ndarray:
    if method.pillow:
        # Pillow adds the step up, and the rounding of that sum decides ties.
        steps = np.full(int(outputs), inputs / outputs)
        steps[0] /= 2
        return np.cumsum(steps).astype(np.int64)
    offset = 0.5 if method.interpolation == "nearest-exact" else 0.0
    scale = np.float32(inputs / outputs)
    return ((np.arange(int(outputs), dtype=np.float32) + np.float32(offset)) * scale).astype(np.int64)


def _filtered(inputs: int, outputs: float, method: Method) -> tuple[np.ndarray, np.ndarray]:
    """A filter that widens with the reduction, cut off at the edges and scaled to sum to one."""
    real = np.float64 if method.eight_bit else method.dtype
    radius, shape = _FILTERS[method.interpolation]
    scale = real(inputs / outputs)
    stretch = max(scale, real(1))
    centre = (np.arange(int(outputs), dtype=real) + 0.5) * scale
    first = np.maximum(centre - radius * stretch + 0.5, 0).astype(np.int64)
    stop = np.minimum((centre + radius * stretch + 0.5).astype(np.int64), inputs)
    index = first + np.arange((stop - first).max())[:, None]
    weight = np.where(index < stop, shape((index.astype(real) - centre + 0.5) * (1 / stretch)), 0)
    return index, weight / weight.sum(axis=0)


def _sampled(inputs: int, outputs: float, method: Method) -> tuple[np.ndarray, np.ndarray]:
    """Interpolation at a point, with no antialiasing. The edge pixels repeat."""
    real = np.float64 if method.eight_bit else method.dtype
    scale = real(inputs / outputs)
    # One rounding, as in torch's fused multiply-add.
    position: np.ndarray = ((np.arange(int(outputs)) + 0.5) * float(scale) - 0.5).astype(real)
    bicubic = method.interpolation == "bicubic"
    index = np.floor(position).astype(np.int64) + np.array([-1, 0, 1, 2] if bicubic else [0, 1])[:, None]
    distance = index.astype(real) - position
    return index, _cubic(distance, -0.75) if bicubic else 1 - np.abs(distance)
