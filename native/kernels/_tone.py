"""Kernels that map each level of a channel to another.

Each takes `(..., C, H, W)`, as integers over their dtype's range or floats in [0, 1], and keeps the dtype.
Those without a `pillow` keyword give the same result for torchvision's PIL images and tensors.
"""

import functools
import math
import numbers

import jax.numpy as jnp
import numpy as np

from native.kernels._checks import check_grey_or_rgb, check_image, check_not_negative, is_float, on_host
from native.kernels._fusion import unfused
from native.kernels._levels import clamp, convert_dtype, max_level, saturate, working_dtype
from native.kernels._lowering import divide, take
from native.kernels._namespace import Array, Scalar, namespace

__all__ = ["adjust_gamma", "autocontrast", "equalize", "invert", "posterize", "solarize"]


def invert(image: Array) -> Array:
    """The negative: white minus each level."""
    check_image(image, "invert")
    return max_level(image.dtype) - image


def posterize(image: Array, bits: Scalar) -> Array:
    """Keep the highest `bits` bits of each level, from 0 to 8. A float image falls to `2**bits` levels.

    >>> posterize(np.array([[[63, 64, 255]]], np.uint8), 2)
    array([[[  0,  64, 192]]], dtype=uint8)
    """
    check_image(image, "posterize")
    if type(bits) is int and 0 <= bits <= 8 and image.dtype == np.uint8:
        return image & np.uint8(255 - (255 >> bits))
    if on_host(bits) and not (isinstance(np.asarray(bits).item(), numbers.Integral) and 0 <= bits <= 8):
        raise TypeError(f"bits must be an integer from 0 to 8, but got {bits!r}.")
    xp = namespace(image, bits)
    if xp is np and image.dtype == np.float32:
        levels = image * np.float32(count := 1 << int(bits))
        return np.divide(np.floor(levels, out=levels).clip(0, count - 1, out=levels), count, out=levels)
    bits = xp.asarray(bits).astype(np.int32)
    if is_float(image.dtype):
        steps = (1 << bits).astype(image.dtype)
        return (clamp(xp.floor(image * steps), 0.0, steps - 1) / steps).astype(image.dtype, copy=False)
    depth = max_level(image.dtype).bit_length()
    kept = xp.minimum(bits, depth).astype(image.dtype)
    top = xp.asarray(max_level(image.dtype), image.dtype)
    return image & (top - (top >> kept))


def solarize(image: Array, threshold: Scalar, *, pillow: bool = False) -> Array:
    """Invert the levels at or above `threshold`. Only with `pillow=True` may it lie above white."""
    check_image(image, "solarize", pillow=pillow)
    if not pillow and on_host(threshold) and threshold > max_level(image.dtype):
        raise TypeError(
            f"threshold must be at most {max_level(image.dtype)} for a {image.dtype} image, "
            f"but got {threshold}. Give it on the image's scale."
        )
    xp = namespace(image, threshold)
    dtype = working_dtype(image.dtype)
    threshold = xp.asarray(threshold, dtype)
    if image.dtype != np.uint8:
        return xp.where(image.astype(dtype) >= threshold, invert(image), image)
    # A select between bytes takes XLA seconds to compile, so the sign of a difference flips the bits.
    levels = image.astype(np.int32)
    last_kept = xp.ceil(clamp(threshold, 0.0, 256.0)).astype(np.int32) - 1
    return (levels ^ ((last_kept - levels) >> 31)).astype(np.uint8)


def autocontrast(image: Array, *, pillow: bool = False) -> Array:
    """Stretch each of 1 or 3 channels to span black to white. A flat channel stays as it is.

    >>> autocontrast(np.array([[[10, 20, 61]]], np.uint8), pillow=True)
    array([[[  0,  50, 255]]], dtype=uint8)
    """
    check_grey_or_rgb(image, "autocontrast", pillow=pillow)
    if image.size == 0:
        return image
    if pillow:
        return _stretch_like_pillow(image)
    xp = namespace(image)
    dtype, white = working_dtype(image.dtype), float(max_level(image.dtype))
    low = image.min(axis=(-2, -1), keepdims=True).astype(dtype)
    span = image.max(axis=(-2, -1), keepdims=True).astype(dtype) - low
    low, scale = xp.where(span > 0, low, 0), divide(white, xp.where(span > 0, span, white))
    return saturate((image.astype(dtype, copy=False) - low) * scale, image.dtype)


def _stretch_like_pillow(image: Array) -> Array:
    xp = namespace(image)
    planes = image.reshape(math.prod(image.shape[:-2]), -1)
    low, high = (end(planes, axis=1, keepdims=True).astype(np.int32) for end in (xp.min, xp.max))
    low, span = xp.where(high > low, low, 0), xp.where(high > low, high - low, 255)
    above = clamp(xp.arange(256, dtype=np.int32) - low, 0, span)
    # Float division is several times faster, and the half keeps it clear of a tie.
    levels = ((255 * above + 0.5).astype(np.float32) / span.astype(np.float32)).astype(np.int32)
    is_whole = levels * span == 255 * above
    starts, short = _short_levels()
    ties = take(np.gcd(np.arange(256, dtype=np.int32), 255), span)
    place = take(starts, span) + low * (ties + 1) + xp.where(is_whole, levels * ties // 255, 0)
    table = (levels - take(short, place)).astype(np.uint8)
    bins = planes.astype(np.int32) + 256 * xp.arange(len(planes), dtype=np.int32)[:, None]
    return unfused(take, table.ravel(), bins).reshape(image.shape)


@functools.cache
def _short_levels() -> tuple[np.ndarray, np.ndarray]:
    """Where a stretched level is a whole number, whether Pillow's float64 falls a shade short of it.

    Gives where each span's entries start, and the entries: for each darkest level, one for each such tie.
    """
    parts = [np.zeros(1, bool)]
    for span in range(1, 256):
        ties, scale, low = math.gcd(span, 255), 255.0 / span, np.arange(256 - span)[:, None]
        tie = np.arange(ties + 1)
        parts.append(((low + tie * (span // ties)) * scale + -low * scale < tie * (255 // ties)).ravel())
    starts = np.cumsum([0, *map(len, parts[:-1])], dtype=np.int32)
    return starts, np.concatenate(parts).astype(np.uint8)


def equalize(image: Array) -> Array:
    """Flatten the histogram of each channel. Other dtypes pass through uint8, and so keep 256 levels."""
    check_image(image, "equalize")
    if image.size == 0:
        return image
    xp = namespace(image)
    planes = convert_dtype(image, np.uint8).reshape(math.prod(image.shape[:-2]), -1)
    # One run of 256 bins for each plane lets a single scatter and a single gather serve them all.
    bins = planes.astype(np.int32) + 256 * xp.arange(len(planes), dtype=np.int32)[:, None]
    table = _equalizing_table(_count(bins, 256 * len(planes)).reshape(-1, 256), planes.shape[1])
    equalized = unfused(take, table.ravel(), bins)
    return convert_dtype(equalized.reshape(image.shape), image.dtype)


def adjust_gamma(image: Array, gamma: Scalar, gain: Scalar = 1.0, clamps: bool = True) -> Array:
    """`gain * level**gamma` on the scale [0, 1]. Without `clamps`, a float image may leave that range."""
    check_image(image, "adjust_gamma")
    check_not_negative(gamma, "gamma")
    if image.dtype != np.uint8:
        return _power(image, gamma, gain, clamps or not is_float(image.dtype))
    return unfused(take, _power(np.arange(256, dtype=np.uint8), gamma, gain), image.astype(np.int32))


def _power(image: Array, gamma: Scalar, gain: Scalar, clamps: bool = True) -> Array:
    xp = namespace(image, gamma, gain)
    levels = convert_dtype(image, working_dtype(image.dtype))
    gamma, gain = xp.asarray(gamma, levels.dtype), xp.asarray(gain, levels.dtype)
    # The slope at black can be infinite, so black is kept out of the power.
    black = levels == 0
    powers = xp.where(black, (gamma == 0).astype(levels.dtype), xp.where(black, 1, levels) ** gamma)
    return convert_dtype(clamp(gain * powers, 0.0, 1.0) if clamps else gain * powers, image.dtype)


def _count(bins: Array, length: int) -> Array:
    if namespace(bins) is np:
        return np.bincount(bins.ravel(), minlength=length)
    return jnp.zeros(length, np.int32).at[bins].add(1, mode="promise_in_bounds", wrap_negative_indices=False)


def _equalizing_table(counts: Array, pixels: int) -> Array:
    """The new uint8 level for each old one, from histograms `(planes, 256)` of `pixels` pixels each."""
    xp = namespace(counts)
    darker = _sums_before(counts)
    # The pixels below the brightest level in use are shared out among 255 steps. XLA is quickest to
    # reduce axes of at most 32.
    step = xp.where(counts > 0, darker, 0).reshape(-1, 16, 16).max(axis=(1, 2))[:, None] // 255
    shares, size = darker + (step >> 1), xp.maximum(step, 1)
    # Float division is several times faster, and exact while half a pixel is well above its rounding.
    levels = (shares.astype(np.float32) + 0.5) / size if pixels <= 2**20 else shares // size
    return xp.where(step > 0, xp.minimum(levels, 255), xp.arange(256)).astype(np.uint8)


def _sums_before(counts: Array) -> Array:
    """The sum of the bins below each bin. Two rounds of 16 are much quicker in XLA than `cumsum`."""
    blocks = counts.reshape(-1, 16, 16)
    earlier = np.triu(np.ones((16, 16), np.int32), 1)
    within = (blocks[..., None] * earlier).sum(axis=-2)
    between = (blocks.sum(axis=-1)[..., None] * earlier).sum(axis=-2)
    return (within + between[..., None]).reshape(-1, 256)
