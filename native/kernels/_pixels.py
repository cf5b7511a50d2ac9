"""Kernels that overwrite, reorder or recombine the values of `(..., C, H, W)`."""

import math
from collections.abc import Sequence

import jax
import numpy as np

from native.kernels._checks import check_image, is_float
from native.kernels._levels import clamp
from native.kernels._lowering import narrow
from native.kernels._namespace import Array, Scalar, namespace

__all__ = ["add_noise", "erase", "linear_transform", "permute_channels"]


def erase(image: Array, top: Scalar, left: Scalar, height: Scalar, width: Scalar, value: Array) -> Array:
    """A copy with `value` in a window. `value` broadcasts to the window, as `(C, 1, 1)` does.

    The window may be traced. `value` must then broadcast to the whole image, and shows through the window.

    >>> erase(np.ones((1, 1, 4), np.uint8), 0, 1, 1, 2, 7)
    array([[[1, 7, 7, 1]]], dtype=uint8)
    """
    check_image(image, "erase")
    xp = namespace(image, top, left, height, width, value)
    value = narrow(xp.asarray(value), image.dtype)
    if namespace(top, left, height, width) is not np:
        rows, columns = xp.arange(image.shape[-2])[:, None], xp.arange(image.shape[-1])
        inside = (rows >= top) & (rows < top + height) & (columns >= left) & (columns < left + width)
        return xp.where(inside, value, image)
    window = (..., slice(top, top + height), slice(left, left + width))
    try:
        if xp is not np:
            return xp.asarray(image).at[window].set(value)
        image = image.copy(order="K")
        image[window] = value
    except ValueError:
        raise RuntimeError(
            f"A value of shape {value.shape} can't fill a window of shape {image[window].shape}. "
            "Give one number, one for each channel as (C, 1, 1), or one for each pixel."
        ) from None
    return image


def permute_channels(image: Array, permutation: Sequence[int] | Array) -> Array:
    """Output channel `i` is input channel `permutation[i]`."""
    check_image(image, "permute_channels")
    if len(permutation) != image.shape[-3]:
        raise ValueError(
            f"The permutation has {len(permutation)} entries, but the image has {image.shape[-3]} channels."
        )
    order = namespace(*jax.tree.leaves(permutation)).asarray(permutation)
    return namespace(image, order).asarray(image)[..., order, :, :]


def add_noise(image: Array, noise: Array, clip: bool = True) -> Array:
    """Add float `noise`, on the scale [0, 1], to a float or uint8 image. Without `clip`, uint8 wraps."""
    if is_float(image.dtype):
        noisy = image + noise.astype(image.dtype)
        return clamp(noisy, 0.0, 1.0).astype(image.dtype) if clip else noisy
    if image.dtype != np.uint8:
        raise ValueError(f"Noise needs a uint8 or float image, but got {image.dtype}. Convert it first.")
    levels = image.astype(np.int32) + (noise * 255).astype(np.int32)
    return (clamp(levels, 0, 255) if clip else levels).astype(np.uint8)


def linear_transform(image: Array, matrix: Array, mean: Array) -> Array:
    """`(x - mean) @ matrix`, where `x` is each image flattened in the order (C, H, W) to D values.

    `matrix` is `(D, D)` and `mean` is `(D,)`. An integer image takes the dtype of `mean`.
    """
    check_image(image, "linear_transform")
    length = math.prod(image.shape[-3:])
    if matrix.shape != (length, length) or mean.shape != (length,):
        raise ValueError(
            f"An image of shape {image.shape[-3:]} needs a matrix of shape {(length, length)} and a mean of "
            f"shape {(length,)}, but they are {matrix.shape} and {mean.shape}."
        )
    xp = namespace(image, matrix, mean)
    centred = (image if is_float(image.dtype) else image.astype(mean.dtype)).reshape(-1, length) - mean
    # An accelerator would otherwise multiply with 10 bits.
    exact = {} if xp is np else {"precision": "highest"}
    return xp.matmul(centred, matrix.astype(centred.dtype), **exact).reshape(image.shape)
