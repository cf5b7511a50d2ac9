"""The range of each dtype, and the kernels that move an image between ranges."""

import functools
from typing import Any

import jax
import numpy as np

from native.kernels._checks import is_float, on_host
from native.kernels._lowering import over, rounded
from native.kernels._namespace import Array, Scalar, namespace

__all__ = ["convert_dtype", "max_level", "normalize"]

_HIGH = 257 / 2**16
"""The first 16 bits of 1/255."""


@functools.cache
def max_level(dtype: np.dtype) -> int:
    """White: the largest value of an integer dtype, and 1 for any other."""
    return int(np.iinfo(dtype).max) if np.issubdtype(dtype, np.integer) else 1


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The float dtype in which to compute on an image of `dtype`."""
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


def clamp(values: Array, low: Scalar, high: Scalar) -> Array:
    """`values` held to [low, high]. NaN stays NaN."""
    xp = namespace(values, low, high)
    if xp is np:
        return np.clip(values, low, high)
    # Unlike clip, these pass the whole gradient to a value that lies on a bound, as black and white do.
    values = xp.where(values < low, low, values)
    return xp.where(values > high, high, values)


def saturate(values: Array, dtype: np.dtype) -> Array:
    """Float levels as `dtype`, held to its range and, for integers, truncated."""
    top = float(max_level(dtype))
    if top > 2**24:
        # The float nearest to a wide integer's maximum lies above it, and would wrap around.
        top = float(np.nextafter(np.float32(top), np.float32(0)))
    return clamp(values, 0.0, top).astype(dtype, copy=False)


def blend(image: Array, base: Array, factor: Scalar, *, pillow: bool) -> Array:
    """The image that is `base` at factor 0 and `image` at factor 1, in `image`'s dtype.

    `base` holds levels on `image`'s scale, and broadcasts to `image`.
    """
    xp = namespace(image, base, factor)
    dtype = working_dtype(image.dtype)
    levels, base = xp.asarray(image).astype(dtype, copy=False), base.astype(dtype, copy=False)
    if pillow:
        # A clamp between the product and the sum stops XLA from fusing them and so rounding only once.
        step = clamp(xp.asarray(factor, dtype) * (levels - base), -base, 255 - base)
        return (base + step).astype(image.dtype)
    return saturate(xp.asarray(factor, dtype) * levels + xp.asarray(1 - factor, dtype) * base, image.dtype)


def convert_dtype(image: Array, dtype: Any, v2: bool = False) -> Array:
    """Change an image's dtype and scale its values with it, as torchvision does.

    Floats span [0, 1], and integers 0 to their dtype's maximum. Any shape is accepted. Integers become floats
    by a division, or with `v2` by a product with the reciprocal. The two differ in the last bit.

    >>> convert_dtype(np.array([0.0, 0.5, 1.0], np.float32), np.uint8)
    array([  0, 127, 255], dtype=uint8)
    """
    source, target = np.dtype(image.dtype), np.dtype(dtype)
    if source == target:
        return image
    if not on_host(image) and jax.dtypes.canonicalize_dtype(target) != target:
        raise TypeError(
            f"JAX can't hold {target} unless jax_enable_x64 is set. Set it, or ask for a narrower dtype."
        )
    if is_float(source) and is_float(target):
        return image.astype(target)
    if is_float(source):
        return _float_to_integer(image, target)
    if is_float(target):
        levels, white = image.astype(working_dtype(target)), float(max_level(source))
        if on_host(image) and levels.dtype == target and levels.ndim:
            # In place, since new memory costs more than the arithmetic.
            return np.multiply(levels, 1 / white, levels) if v2 else np.divide(levels, white, levels)
        if v2:
            return rounded(levels * (1 / white)).astype(target, copy=False)
        if source == np.uint8 and levels.dtype == np.float32 and not on_host(image):
            # The first product is exact, and for every level the sum rounds to the quotient. It is cheaper.
            return (levels * _HIGH + levels * (1 / 255 - _HIGH)).astype(target)
        return over(levels, white).astype(target, copy=False)
    shift = max_level(target).bit_length() - max_level(source).bit_length()
    if shift < 0:
        return (image >> -shift).astype(target)
    return image.astype(target) << shift


def _float_to_integer(image: Array, target: np.dtype) -> Array:
    if image.dtype.itemsize >= 4 and target.itemsize >= image.dtype.itemsize:
        raise RuntimeError(
            f"{image.dtype} has too few digits to be scaled to {target} safely. "
            "Convert to a narrower integer dtype, such as uint8 or int16."
        )
    # Just short of the number of levels, so that each level takes an equal share of [0, 1].
    scale = max_level(target) + 1 - 1e-3
    levels = image.astype(working_dtype(image.dtype)) * scale
    if target.itemsize == 1:  # torch rounds the product to a half-precision image's own dtype.
        levels = levels.astype(image.dtype).astype(levels.dtype)
    if levels.dtype == np.float64:
        return clamp(levels, 0, max_level(target)).astype(target)
    return saturate(levels, target)


def normalize(image: Array, mean: Any, std: Any) -> Array:
    """`(image - mean) / std` for a float image `(..., C, H, W)`, in its dtype.

    `mean` and `std` are each a number, one number for each channel, or an array that broadcasts to the image.

    >>> normalize(np.ones((1, 1, 2), np.float32), [0.5], [0.25])
    array([[[2., 2.]]], dtype=float32)
    """
    if not is_float(image.dtype):
        raise TypeError(
            f"normalize needs a float image, but got {image.dtype}. "
            "Convert it first, with ToTensor() or ToDtype(float32, scale=True)."
        )
    if image.ndim < 3:
        raise ValueError(f"normalize needs an image of shape (..., C, H, W), but got {image.shape}.")
    mean, std = _statistic(mean, "mean", image), _statistic(std, "std", image)
    if on_host(std) and not std.all():
        raise ValueError(f"std must not be zero in {image.dtype}, but got {std.ravel().tolist()}.")
    centred = image - mean
    if type(centred) is type(std) is np.ndarray and np.broadcast(centred, std).shape == centred.shape:
        return np.divide(centred, std, out=centred)
    return over(centred, std)


def _statistic(value: Any, name: str, image: Array) -> Array:
    value = namespace(*jax.tree.leaves(value)).asarray(value, image.dtype)
    if value.ndim != 1:
        return value
    channels = image.shape[-3]
    if channels != 1 and len(value) not in (1, channels):
        raise RuntimeError(
            f"{name} has {len(value)} values, but an image of shape {image.shape} has {channels} channels. "
            "Give one value, or one for each channel of (..., C, H, W)."
        )
    return value[:, None, None]
