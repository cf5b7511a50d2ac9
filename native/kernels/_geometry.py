"""Kernels that move pixels without changing them."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from native.host import _tensors
from native.kernels._fusion import unfused
from native.kernels._namespace import Array, Scalar, namespace

__all__ = ["PAD_MODES", "crop", "flip_horizontal", "flip_vertical", "pad"]

PAD_MODES = ("constant", "edge", "reflect", "symmetric")


def flip_horizontal(image: Array) -> Array:
    """Mirror `(..., H, W)` left to right."""
    # NumPy would copy the view a value at a time.
    return _tensors.mirror(image) if _tensors.takes(image) and image.flags.c_contiguous else image[..., ::-1]


def flip_vertical(image: Array) -> Array:
    """Mirror `(..., H, W)` top to bottom."""
    return image[..., ::-1, :]


def crop(image: Array, top: Scalar, left: Scalar, height: int, width: int) -> Array:
    """A window of `(..., H, W)`. What lies outside the image is zero.

    `top` and `left` may be traced, and the window must then lie inside the image.

    >>> crop(np.arange(4).reshape(1, 2, 2), 1, 1, 1, 2)
    array([[[3, 0]]])
    """
    if namespace(top, left) is not np:
        # The indices must share one dtype, and under jax_enable_x64 a Python 0 is wider than a draw.
        start = [jnp.asarray(index, np.int32) for index in (*[0] * (image.ndim - 2), top, left)]
        shape = (*image.shape[:-2], height, width)
        return unfused(
            lambda x, at: jax.lax.dynamic_slice(x, at, shape, allow_negative_indices=False), image, start
        )
    rows, columns = image.shape[-2:]
    if top >= 0 and left >= 0 and top + height <= rows and left + width <= columns:
        return image[..., top : top + height, left : left + width]
    inside = image[..., max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    above, before = min(max(-top, 0), height), min(max(-left, 0), width)
    return pad(inside, (before, above, width - before - inside.shape[-1], height - above - inside.shape[-2]))


def pad(image: Array, padding: Sequence[int], fill: Any = 0, mode: str = "constant") -> Array:
    """Add `(left, top, right, bottom)` pixels around `(..., C, H, W)`. A negative amount crops.

    `fill` is a number or one for each channel. `mode` is "constant", "edge", "reflect" or "symmetric".

    >>> pad(np.ones((1, 1, 1), np.uint8), (1, 0, 2, 0), fill=7)
    array([[[7, 1, 7, 7]]], dtype=uint8)
    """
    if mode not in PAD_MODES:
        raise ValueError(f"padding_mode must be one of {PAD_MODES}, but got {mode!r}.")
    rows, columns = image.shape[-2:]
    if min(padding) < 0:
        left, top, right, bottom = (max(-amount, 0) for amount in padding)
        if left + right > columns or top + bottom > rows:
            raise RuntimeError(
                f"A padding of {tuple(padding)} crops more than the {rows}x{columns} image has."
            )
        image = image[..., top : rows - bottom, left : columns - right]
        rows, columns = image.shape[-2:]
    left, top, right, bottom = (max(amount, 0) for amount in padding)
    xp = namespace(image)
    if mode != "constant" and xp is np and image.size:
        return _with_repeats(image, (left, top, right, bottom), mode)
    if mode != "constant":
        widths = [(0, 0)] * (image.ndim - 2) + [(top, bottom), (left, right)]
        # XLA can take minutes to compile a reflection with the steps before it fused in.
        return unfused(lambda pixels: xp.pad(pixels, widths, mode), image)
    colour = _colour(fill, image)
    if xp is not np:
        return unfused(lambda pixels: _with_border(pixels, (left, top, right, bottom), colour), image)
    padded = np.empty_like(image, shape=(*image.shape[:-2], top + rows + bottom, left + columns + right))
    padded[...] = colour
    padded[..., top : top + rows, left : left + columns] = image
    return padded


@functools.lru_cache(maxsize=256)
def _repeats(size: int, before: int, after: int, mode: Any) -> tuple[np.ndarray, np.ndarray]:
    """The places on a padded axis that lie outside the image, and those that they repeat."""
    outside = np.r_[:before, before + size : before + size + after]
    return outside, np.pad(np.arange(before, before + size), (before, after), mode)[outside]


def _with_repeats(image: np.ndarray, padding: Sequence[int], mode: str) -> np.ndarray:
    """`np.pad`, at a third of its cost for a photo."""
    (left, top, right, bottom), (rows, columns) = padding, image.shape[-2:]
    padded = np.empty((*image.shape[:-2], top + rows + bottom, left + columns + right), image.dtype)
    middle = padded[..., top : top + rows, :]
    middle[..., left : left + columns] = image
    outside, inside = _repeats(columns, left, right, mode)
    middle[..., outside] = middle[..., inside]
    outside, inside = _repeats(rows, top, bottom, mode)
    padded[..., outside, :] = padded[..., inside, :]
    return padded


def _with_border(image: Array, padding: Sequence[int], colour: np.ndarray) -> Array:
    """Constant padding by concatenation, which XLA runs on a CPU up to three times as fast as its `pad`."""
    left, top, right, bottom = padding
    *planes, rows, columns = image.shape
    width = left + columns + right

    def between(before: int, middle: Array, after: int) -> Array:
        first, last = (jnp.broadcast_to(colour, (*middle.shape[:-1], count)) for count in (before, after))
        return jnp.concatenate([first, middle, last], axis=-1)

    # As one long row, a plane is one copy and not one for each row.
    flat = between(left, image, right).reshape(*planes, 1, rows * width)
    return between(top * width, flat, bottom * width).reshape(*planes, top + rows + bottom, width)


def _colour(fill: Any, image: Array) -> np.ndarray:
    values = np.asarray(0 if fill is None else fill).ravel()
    if np.issubdtype(image.dtype, np.integer):
        limits = np.iinfo(image.dtype)
        values = np.clip(values, limits.min, limits.max)
    values = values.astype(image.dtype)
    if values.size == 1:
        return values.reshape(())
    if values.size != image.shape[-3]:
        raise ValueError(
            f"fill has {values.size} values, but the image has {image.shape[-3]} channels. "
            "Give one value, or one for each channel."
        )
    return values[:, None, None]
