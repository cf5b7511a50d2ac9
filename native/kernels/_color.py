"""Brightness, contrast, saturation, hue and greyscale.

Each kernel takes `(..., C, H, W)` with 1 or 3 channels, as integers over their dtype's range or floats in
[0, 1], and keeps the dtype. `pillow=True` gives torchvision's result for a PIL image, and needs uint8.
"""

import functools

import numpy as np

from native.kernels._checks import check_grey_or_rgb, check_not_negative, is_float, on_host
from native.kernels._levels import blend, clamp, convert_dtype, saturate, working_dtype
from native.kernels._namespace import Array, Scalar, namespace


def adjust_brightness(image: Array, factor: Scalar, *, pillow: bool = False) -> Array:
    """Scale every level by `factor`: 0 gives black, and 1 the image.

    >>> adjust_brightness(np.array([[[10, 200]]], np.uint8), 1.5)
    array([[[ 15, 255]]], dtype=uint8)
    """
    _check_blend(image, factor, "brightness", pillow)
    dtype = working_dtype(image.dtype)
    return saturate(image.astype(dtype) * namespace(image, factor).asarray(factor, dtype), image.dtype)


def adjust_contrast(image: Array, factor: Scalar, *, pillow: bool = False) -> Array:
    """Scale the distance from each image's mean grey by `factor`: 0 gives flat grey, and 1 the image."""
    _check_blend(image, factor, "contrast", pillow)
    grey = _grey(image, pillow)
    mean = _rounded_mean(grey) if pillow else grey.mean(axis=(-2, -1), keepdims=True)
    return blend(image, mean, factor, pillow=pillow)


def adjust_saturation(image: Array, factor: Scalar, *, pillow: bool = False) -> Array:
    """Scale the distance from each pixel's own grey by `factor`: 0 gives greyscale, and 1 the image."""
    _check_blend(image, factor, "saturation", pillow)
    if image.shape[-3] == 1:
        return image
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
    turned = _turn_hue(convert_dtype(image, working_dtype(image.dtype)), factor)
    return convert_dtype(turned, image.dtype)


def to_grayscale(image: Array, channels: int = 1, *, pillow: bool = False) -> Array:
    """The image's luma, as `(..., channels, H, W)`, where `channels` is 1 or 3."""
    check_grey_or_rgb(image, "to_grayscale", pillow=pillow)
    if channels not in (1, 3):
        raise ValueError(f"A greyscale image has 1 or 3 output channels, but got {channels}.")
    grey = image if image.shape[-3] == 1 else _grey(image, pillow).astype(image.dtype)
    return grey if channels == 1 else namespace(image).repeat(grey, 3, axis=-3)


def _check_blend(image: Array, factor: Scalar, quality: str, pillow: bool) -> None:
    check_grey_or_rgb(image, f"adjust_{quality}", pillow=pillow)
    if not pillow:  # Pillow extrapolates to negative factors.
        check_not_negative(factor, f"The {quality} factor")


def _planes(image: Array) -> list[Array]:
    """Each channel as float `(..., 1, H, W)`."""
    return [image[..., c : c + 1, :, :].astype(working_dtype(image.dtype)) for c in range(image.shape[-3])]


def _grey(image: Array, pillow: bool) -> Array:
    """Luma as float `(..., 1, H, W)`, in whole levels for an integer image."""
    xp = namespace(image)
    if image.shape[-3] == 1:
        return _planes(image)[0]
    red, green, blue = _planes(image)
    if pillow:
        # Pillow's 16-bit fixed point. Every partial sum fits float32's 24 bits, so none is rounded.
        return xp.floor(red * (19595 / 65536) + green * (38470 / 65536) + blue * (7471 / 65536) + 0.5)
    grey = red * 0.2989 + green * 0.587 + blue * 0.114
    return grey if is_float(image.dtype) else xp.floor(grey)


def _rounded_mean(grey: Array) -> Array:
    """The mean of whole levels `(..., 1, H, W)`, rounded half up, as float32 `(..., 1, 1, 1)`."""
    count = grey.shape[-2] * grey.shape[-1]
    if count > 2**24:  # The sum would overflow 32 bits.
        return namespace(grey).floor(grey.mean(axis=-1, keepdims=True).mean(axis=-2, keepdims=True) + 0.5)
    total = grey.astype(np.uint32).sum(axis=(-2, -1), keepdims=True, dtype=np.uint32)
    return ((total + count // 2) // max(count, 1)).astype(np.float32)


def _hexagon(image: Array) -> tuple[Array, Array, Array]:
    """Each pixel's largest channel, its chroma, and its hue in sixths of a turn multiplied by the chroma."""
    xp = namespace(image)
    red, green, blue = _planes(image)
    value = xp.maximum(xp.maximum(red, green), blue)
    chroma = value - xp.minimum(xp.minimum(red, green), blue)
    arc = xp.where(
        red == value,
        green - blue,
        xp.where(green == value, 2 * chroma + blue - red, 4 * chroma + red - green),
    )
    return value, chroma, xp.where(arc < 0, arc + 6 * chroma, arc)


def _dimming(hue: Array, turn: float) -> Array:
    """How far each channel lies below the largest, from 0 to `turn / 6`, for a hue in [-turn/2, 3 turn/2]."""
    xp = namespace(hue)
    primaries = np.array([0, turn / 3, 2 * turn / 3], hue.dtype)[:, None, None]
    distance = xp.abs(hue - primaries)
    return clamp(xp.minimum(distance, xp.abs(turn - distance)) - turn / 6, 0.0, turn / 6)


def _turn_hue(image: Array, factor: Scalar) -> Array:
    # Working in units of the chroma avoids dividing by it, so grey pixels have finite gradients.
    xp = namespace(image)
    value, chroma, arc = _hexagon(image)
    primaries = np.array([0, 2, 4], image.dtype)[:, None, None]
    distance = xp.abs(arc + (6 * xp.asarray(factor, image.dtype) - primaries) * chroma)
    distance = xp.minimum(distance, xp.abs(6 * chroma - distance))
    dimming = clamp(distance - chroma, 0.0, chroma)
    return xp.where(dimming > 0, clamp(value - dimming, 0.0, 1.0), value)


def _turn_hue_in_bytes(image: Array, factor: Scalar) -> Array:
    xp = namespace(image)
    value, chroma, arc = _hexagon(image)
    # The added fractions keep exact quotients clear of a whole number, however the division rounds.
    saturation = xp.floor((255 * chroma + 0.5) / xp.maximum(value, 1))
    hue = xp.floor((42.5 * arc + 0.25) / xp.maximum(chroma, 1))
    hue = xp.where((hue * chroma == 42.5 * arc) & _falls_short(hue), hue - 1, hue)
    hue = hue + _hue_steps(factor)
    hue = xp.where(hue < 0, hue + 256, xp.where(hue > 255, hue - 256, hue))
    drop = xp.floor(value * saturation * _dimming(hue, 255) * (1 / (255 * 42.5)) + 0.5)
    return (value - drop).astype(np.uint8)


def _hue_steps(factor: Scalar) -> Scalar:
    """`factor * 255` truncated, without first rounding the product to float32."""
    if on_host(factor):
        return int(float(factor) * 255)
    xp = namespace(factor)
    size = xp.abs(factor).astype(np.float32)
    steps = xp.floor(size * 255)
    return xp.sign(factor).astype(np.float32) * xp.where(size * 256 - steps < size, steps - 1, steps)


def _falls_short(hue: Array) -> Array:
    """Whether Pillow gives `hue - 1` for a pixel whose hue is exactly `hue` 255ths of a turn."""
    xp = namespace(hue)
    index = hue.astype(np.int32)
    word: Array = np.int32(0)
    for place, bits in enumerate(_short_hues()):
        word = xp.where(index >> 5 == place, np.int32(bits), word)
    return (word >> (index & 31)) & 1 == 1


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
