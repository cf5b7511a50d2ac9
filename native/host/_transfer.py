"""Copying pixels from one order in memory to another, which NumPy does a value at a time."""

import math

import numpy as np

from native.host import _compiled
from native.host._calls import address

_LEAST_VALUES = 48 * 48 * 3
"""For fewer, calling the kernel costs more than it saves."""


def lies_in_planes(pixels: np.ndarray) -> bool:
    """Whether each row of each channel of `(H, W, C)` pixels lies together, in either direction."""
    return abs(pixels.strides[1]) == pixels.itemsize


def _is_rgb(pixels: np.ndarray) -> bool:
    return pixels.shape[2] == abs(pixels.strides[1]) == 3 and pixels.strides[2] == 1


def new_pixels(shape: tuple[int, ...], dtype: np.dtype, planar: bool) -> np.ndarray:
    """Empty `(H, W, C)` pixels."""
    return np.empty((shape[2], *shape[:2]), dtype).transpose(1, 2, 0) if planar else np.empty(shape, dtype)


def transfer(pixels: np.ndarray, out: np.ndarray, tables: np.ndarray | None = None) -> np.ndarray:
    """`out`, given `(H, W, C)` pixels of its shape, or their entries in contiguous `(C, 256)` tables."""
    if tables is None and pixels.strides[1:] == out.strides[1:]:
        out[...] = pixels
        return out
    takes = out.strides[1] > 0 and (
        out.itemsize == 4 if tables is not None else lies_in_planes(out) or _is_rgb(out)
    )
    suits = takes and pixels.dtype == np.uint8 and pixels.size >= _LEAST_VALUES
    if suits and (lies_in_planes(pixels) or _is_rgb(pixels)) and (kernels := _compiled.current()) is not None:
        memory = np.empty(6 * pixels.shape[1], np.uint8)
        places = address(pixels), *pixels.strides, address(out), *out.strides
        kernels.functions["transfer"](
            *places, *pixels.shape, 0 if tables is None else address(tables), address(memory)
        )
        return out
    # A channel at a time, NumPy's inner loop runs along a row and not over one pixel.
    for channel in range(pixels.shape[2]):
        plane = pixels[..., channel]
        out[..., channel] = plane if tables is None else tables[channel].take(plane, mode="clip")
    return out


def contiguous(planes: np.ndarray) -> np.ndarray:
    """`np.ascontiguousarray` of `(..., H, W)`."""
    is_large = planes.ndim >= 3 and math.prod(planes.shape[-3:]) >= _LEAST_VALUES
    if not is_large or planes.dtype != np.uint8 or planes.strides[-1] == 1:
        return np.ascontiguousarray(planes)
    result = np.empty(planes.shape, planes.dtype)
    for index in np.ndindex(planes.shape[:-3]):
        transfer(planes[index].transpose(1, 2, 0), result[index].transpose(1, 2, 0))
    return result
