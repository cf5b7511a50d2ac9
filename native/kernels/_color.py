"""Brightness, contrast, saturation, hue and greyscale.

Each kernel takes `(..., C, H, W)` with 1 or 3 channels, as integers over their dtype's range or floats in
[0, 1], and keeps the dtype. `pillow=True` gives torchvision's result for a PIL image, and needs uint8.
"""

import functools

import numpy as np
from numpy.typing import DTypeLike

from native.host import _tensors
from native.kernels._checks import check_grey_or_rgb, check_not_negative, is_float, on_host
from native.kernels._fusion import unfused
from native.kernels._levels import blend, clamp, convert_dtype, saturate, working_dtype
from native.kernels._lowering import nearest_int, unpack_rgb
from native.kernels._namespace import Array, Scalar, namespace

__all__ = ["adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation", "to_grayscale"]


def adjust_brightness(image: Array, factor: Scalar, *, pillow: bool = False) -> Array:
    """Scale every level by `factor`: 0 gives black, and 1 the image.

    >>> adjust_brightness(np.array([[[10, 200]]], np.uint8), 1.5)
    array([[[ 15, 255]]], dtype=uint8)
    """
    _check_blend(image, factor, "brightness", pillow)
    if _is_compiled(image, pillow, factor):
        return _tensors.blend(image, 0, factor)
    dtype = working_dtype(image.dtype)
    return saturate(image.astype(dtype) * namespace(image, factor).asarray(factor, dtype), image.dtype)


def adjust_contrast(image: Array, factor: Scalar, *, pillow: bool = False) -> Array:
    """Scale the distance from each image's mean grey by `factor`: 0 gives flat grey, and 1 the image."""
    _check_blend(image, factor, "contrast", pillow)
    if _is_compiled(image, pillow, factor):
        return _tensors.blend(image, _mean_grey(image, pillow), factor)
    return blend(image, _mean_grey(image, pillow), factor, pillow=pillow)


def adjust_saturation(image: Array, factor: Scalar, *, pillow: bool = False) -> Array:
    """Scale the distance from each pixel's own grey by `factor`: 0 gives greyscale, and 1 the image."""
    _check_blend(image, factor, "saturation", pillow)
    if image.shape[-3] == 1:
        return image
    if _is_compiled(image, pillow, factor):
        return _tensors.blend(image, None, factor)
    return blend(image, _grey(image, pillow), factor, pillow=pillow)


def adjust_hue(image: Array, factor: Scalar, *, pillow: bool = False) -> Array:
    """Turn the hue by `factor` of a full circle, in [-0.5, 0.5].

    Pillow holds hue and saturation in 8 bits, so with `pillow=True` even a factor of 0 changes pixels.

    >>> adjust_hue(np.array([255, 0, 0], np.uint8).reshape(3, 1, 1), 0.5).ravel()
    array([  0, 255, 255], dtype=uint8)
    """
    check_grey_or_rgb(image, "adjust_hue", pillow=pillow)
    if on_host(factor) and not -0.5 <= factor <= 0.5:
        raise ValueError(f"The hue factor is a part of a full turn, in [-0.5, 0.5], but got {factor}.")
    if image.shape[-3] == 1:
        return image
    image = namespace(image, factor).asarray(image)
    if pillow:
        return _turn_hue_in_bytes(image, factor)
    if _is_compiled(image, pillow, factor):
        return _tensors.turn_hue(image, factor)
    turned = _turn_hue(convert_dtype(image, working_dtype(image.dtype)), factor)
    return convert_dtype(turned, image.dtype)


def to_grayscale(image: Array, channels: int = 1, *, pillow: bool = False) -> Array:
    """The image's luma, as `(..., channels, H, W)`, where `channels` is 1 or 3."""
    check_grey_or_rgb(image, "to_grayscale", pillow=pillow)
    if channels not in (1, 3):
        raise ValueError(f"A greyscale image has 1 or 3 output channels, but got {channels}.")
    grey = image if image.shape[-3] == 1 else _grey(image, pillow).astype(image.dtype, copy=False)
    return grey if channels == 1 else namespace(image).concatenate([grey] * 3, axis=-3)


def _check_blend(image: Array, factor: Scalar, quality: str, pillow: bool) -> None:
    check_grey_or_rgb(image, f"adjust_{quality}", pillow=pillow)
    if not pillow:  # Pillow extrapolates to negative factors.
        check_not_negative(factor, f"The {quality} factor")


def _is_compiled(image: Array, pillow: bool, factor: Scalar = 1) -> bool:
    """Whether the host has a compiled kernel that gives the same bits."""
    return (
        not pillow
        and _tensors.takes(image)
        and image.shape[-3] == 3
        and isinstance(factor, float | int | np.floating)
        and abs(float(factor)) < 1e6
    )


def _planes(image: Array, dtype: DTypeLike) -> list[Array]:
    """Each channel as `(..., 1, H, W)`."""
    return [image[..., c : c + 1, :, :].astype(dtype) for c in range(image.shape[-3])]


def _grey(image: Array, pillow: bool) -> Array:
    """Luma as `(..., 1, H, W)`, in whole levels for an integer image: int32 for Pillow, or else float."""
    if _is_compiled(image, pillow):
        return _tensors.luma(image)
    planes = _planes(image, np.int32 if pillow else working_dtype(image.dtype))
    if len(planes) == 1:
        return planes[0]
    red, green, blue = planes
    if pillow:
        return (red * 19595 + green * 38470 + blue * 7471 + 2**15) >> 16
    grey = red * 0.2989 + green * 0.587 + blue * 0.114
    return grey if is_float(image.dtype) else namespace(image).floor(grey)


def _mean_grey(image: Array, pillow: bool) -> Array:
    """Each image's mean luma as `(..., 1, 1, 1)`, which Pillow rounds half up."""
    grey = _grey(image, pillow)
    count = max(grey.shape[-2] * grey.shape[-1], 1)
    if pillow and count <= 2**24:  # A larger sum would overflow.
        return (grey.sum(axis=(-2, -1), keepdims=True, dtype=np.uint32) + count // 2) // count
    # XLA hands a float sum to a library, which is slow to compute the luma if that is fused in.
    mean = unfused(lambda grey: grey.sum(axis=-1, keepdims=True) / count, grey).sum(axis=-2, keepdims=True)
    return namespace(image).floor(mean + 0.5) if pillow else mean


def _hexagon(red: Array, green: Array, blue: Array) -> tuple[Array, Array, Array]:
    """Each pixel's largest channel, its chroma, and its hue in sixths of a turn multiplied by the chroma."""
    xp = namespace(red)
    value = xp.maximum(xp.maximum(red, green), blue)
    chroma = value - xp.minimum(xp.minimum(red, green), blue)
    arc = xp.where(
        red == value,
        green - blue,
        xp.where(green == value, 2 * chroma + blue - red, 4 * chroma + red - green),
    )
    return value, chroma, xp.where(arc < 0, arc + 6 * chroma, arc)


def _turn_hue(image: Array, factor: Scalar) -> Array:
    # Working in units of the chroma avoids dividing by it, so grey pixels have finite gradients.
    xp = namespace(image)
    value, chroma, arc = _hexagon(*_planes(image, image.dtype))
    primaries = np.array([0, 2, 4], image.dtype)[:, None, None]
    distance = xp.abs(arc + (6 * xp.asarray(factor, image.dtype) - primaries) * chroma)
    distance = xp.minimum(distance, xp.abs(6 * chroma - distance))
    dimming = clamp(distance - chroma, 0.0, chroma)
    return xp.where(dimming > 0, clamp(value - dimming, 0.0, 1.0), value)


def _turn_hue_in_bytes(image: Array, factor: Scalar) -> Array:
    """Pillow's round trip through 8-bit HSV, where a full turn is 255 steps."""
    xp = namespace(image)
    value, chroma, arc = _hexagon(*_planes(image, np.int32))
    saturation = _quotient(255 * chroma, xp.maximum(value, 1))
    hue = _quotient(85 * arc, 2 * xp.maximum(chroma, 1))
    hue = xp.where((2 * hue * chroma == 85 * arc) & _falls_short(hue), hue - 1, hue)
    half_steps = 2 * ((hue + _hue_steps(factor)) & 255)
    # A channel is at `value` within a sixth of a turn (85 half steps) of its primary, and dims over the next.
    dimmings = (170 - xp.abs(half_steps - 255), xp.abs(half_steps - 170) - 85, xp.abs(half_steps - 340) - 85)
    slope = (value * saturation).astype(np.float32) * (1 / (255 * 85))
    words = value * 0x010101
    for channel, dimming in enumerate(dimmings):
        words = words - (nearest_int(slope * clamp(dimming, 0, 85).astype(np.float32)) << 8 * channel)
    return unfused(unpack_rgb, words)


def _quotient(numerator: Array, denominator: Array) -> Array:
    """`numerator // denominator`, for quotients below 256 and denominators below 512.

    CPUs vectorise only float division. The shift keeps it well clear of a tie, however it rounds.
    """
    return nearest_int(
        (2 * numerator + 1 - denominator).astype(np.float32) / (2 * denominator).astype(np.float32)
    )


def _hue_steps(factor: Scalar) -> Scalar:
    """`factor * 255` truncated, without first rounding the product to float32."""
    if on_host(factor):
        return int(float(factor) * 255)
    xp = namespace(factor)
    size = xp.abs(factor).astype(np.float32)
    steps = xp.floor(size * 255)
    return (xp.sign(factor) * xp.where(size * 256 - steps < size, steps - 1, steps)).astype(np.int32)


def _falls_short(hue: Array) -> Array:
    """Whether Pillow gives `hue - 1` for a pixel whose hue is exactly `hue` 255ths of a turn."""
    xp = namespace(hue)
    word: Array = np.int32(0)
    for index, bits in enumerate(_short_hues()):
        word = xp.where(hue >> 5 == index, np.int32(bits), word)
    return (word >> (hue & 31)) & 1 == 1


@functools.cache
def _short_hues() -> tuple[int, ...]:
    """A bit for each whole hue that Pillow's mix of float32 and float64 computes a shade too low.

    One step of hue is up to 6 levels of a channel, so these ties have to fall as they do in Pillow.
    """
    hue = np.arange(256)
    primary = np.round(hue / 85)
    offset = 2 * hue - 170 * primary
    gap = np.float32(85 - np.abs(offset)) / np.float32(85)
    sixths = np.float32(2 * (primary % 3) + np.sign(offset) * (1 - np.float64(gap)))
    turn = np.float32((np.float64(sixths) / 6 + 1) % 1)
    short = np.float64(turn) * 255 < hue
    return tuple(np.packbits(short, bitorder="little").view("<i4").tolist())
