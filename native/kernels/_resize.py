"""Resizing, as one weighted gather of whole rows for each axis."""

from typing import Any

import numpy as np

from native.host import _tensors
from native.kernels._fusion import unfused
from native.kernels._namespace import Array, Scalar, namespace
from native.kernels._taps import INTERPOLATIONS, NEAREST, Method, Taps, taps, taps_by_length

__all__ = ["resize"]

_TENSOR_INTERPOLATIONS = (*NEAREST, "bilinear", "bicubic", "lanczos")


def resize(
    image: Array,
    size: tuple[float, float],
    interpolation: str = "bilinear",
    *,
    window: tuple[Scalar, Scalar, Scalar, Scalar] | None = None,
    antialias: bool = True,
    pillow: bool = False,
    eight_bit: bool = False,
) -> Array:
    """Resize `(..., H, W)` to `(..., *size)`, keeping the dtype.

    `window` is `(top, left, height, width)`, which lies inside the image and may be traced: the result is
    that of a crop and then a resize. With `pillow`, a uint8 image gets Pillow's pixels, which are always
    antialiased; otherwise those of torch's `interpolate`, on floats or, with `eight_bit`, on uint8 itself.
    A side with a fraction spaces the pixels as torch's `scale_factor` does, and the whole ones are kept.

    >>> resize(np.arange(6, dtype=np.uint8).reshape(1, 1, 6), (1, 2), "nearest", pillow=True)
    array([[[1, 4]]], dtype=uint8)
    """
    allowed = INTERPOLATIONS if pillow else _TENSOR_INTERPOLATIONS
    if interpolation not in allowed:
        kind = NotImplementedError if interpolation in INTERPOLATIONS else ValueError
        raise kind(f"interpolation must be one of {allowed} for this image, but got {interpolation!r}.")
    if interpolation == "lanczos" and not (pillow or antialias):
        raise ValueError("Lanczos interpolation needs antialias=True.")
    rows, columns = image.shape[-2:]
    if min(*size, rows, columns) < 1:
        raise ValueError(f"Can't resize {rows}x{columns} pixels to {size}: every side must be at least 1.")
    top, left, height, width = (0, 0, rows, columns) if window is None else window
    if namespace(top, left, height, width) is np and not (
        0 <= top < top + height <= rows and 0 <= left < left + width <= columns
    ):
        raise ValueError(f"The window {window} must lie inside the image, which is {rows}x{columns}.")
    method = method_for(image.dtype, interpolation, antialias, pillow, eight_bit)
    down, across = _taps(top, height, rows, size[0], method), _taps(left, width, columns, size[1], method)
    return resample(image, down, across, method)


def method_for(dtype: np.dtype, interpolation: str, antialias: bool, pillow: bool, eight_bit: bool) -> Method:
    real = np.float64 if dtype == np.float64 else np.float32
    return Method(interpolation, antialias, pillow, real, pillow or (eight_bit and dtype == np.uint8))


def _has_kernel(image: Array, method: Method) -> bool:
    # Without antialiasing, a weight in fixed point has at most 15 bits, and float32 holds each sum exactly.
    return _tensors.takes(image) and not (method.eight_bit and (method.pillow or method.antialias))


def resample_into(
    out: np.ndarray, image: np.ndarray, down: Taps, across: Taps, method: Method, table: np.ndarray | None
) -> None:
    """`resample` of `(C, H, W)` values on the host, or of their entries in a `(C, 256)` float32 table."""
    if _has_kernel(image, method):
        _tensors.weigh(image, down, across, method.eight_bit, table, out)
    else:
        values = image if table is None else table[np.arange(len(table))[:, None, None], image]
        out[...] = resample(values, down, across, method)


def resample(image: Array, down: Taps, across: Taps, method: Method) -> Array:
    """The pixels of a resize that these taps make."""
    xp = namespace(image, down.index, across.index)
    if xp is np and method.interpolation in NEAREST:
        return _tensors.pick(image, down.index[0], across.index[0])
    if xp is np and _has_kernel(image, method):
        return _tensors.weigh(image, down, across, method.eight_bit)
    (rows, columns), size = image.shape[-2:], (down.index.shape[-1], across.index.shape[-1])
    lead, dtype = image.shape[:-2], image.dtype
    step = unfused if method.eight_bit else _fused

    def weigh(lines: Array, chosen: Taps) -> Array:
        return _weigh(xp.asarray(lines), chosen, method)

    # The width goes first, as in torch. The order matters where each pass is rounded.
    lines = step(lambda x: xp.moveaxis(x, -1, 0).reshape(columns, -1), image)
    lines = step(weigh, lines, across)
    lines = step(lambda x: x.reshape(size[1], -1, rows).transpose(2, 1, 0).reshape(rows, -1), lines)
    lines = step(weigh, lines, down)
    resized = xp.moveaxis(lines.reshape(size[0], *lead, size[1]), 0, -2)
    if resized.dtype != dtype and np.issubdtype(dtype, np.integer):
        resized = xp.clip(xp.round(resized), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return resized.astype(dtype)


def _fused(fn: Any, *args: Any) -> Array:
    return fn(*args)


def _taps(start: Scalar, length: Scalar, longest: int, outputs: float, method: Method) -> Taps:
    xp = namespace(length)
    if xp is np:
        index, weight = taps(int(length), outputs, method)
    else:
        index, weight = (xp.asarray(part)[length - 1] for part in taps_by_length(longest, outputs, method))
    return Taps(index + start, weight)


def _weigh(lines: Array, chosen: Taps, method: Method) -> Array:
    xp = namespace(lines)

    def take(tap: int) -> Array:
        if xp is np:
            return lines[chosen.index[tap]]
        return lines.at[chosen.index[tap]].get(mode="promise_in_bounds", wrap_negative_indices=False)

    if method.interpolation in NEAREST:
        return take(0)
    total = take(0).astype(chosen.weight.dtype) * chosen.weight[0][:, None]
    for tap in range(1, len(chosen.index)):
        total = total + take(tap).astype(chosen.weight.dtype) * chosen.weight[tap][:, None]
    if method.eight_bit:
        return xp.clip((total + (1 << _tensors.FRACTION_BITS - 1)) >> _tensors.FRACTION_BITS, 0, 255).astype(
            np.uint8
        )
    return total
