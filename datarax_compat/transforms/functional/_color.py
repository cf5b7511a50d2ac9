"""v1's changes of colour and tone, and its filters. Tensors are uint8, or floats in [0, 1]."""

import jax
import numpy as np
from PIL import Image

from datarax_compat.transforms._ops import color
from datarax_compat.transforms._ops.convert import get_num_channels
from datarax_compat.transforms._ops.values import Value, array_of, plain, planar, unwrapped


def _grey_or_rgb(img: Value, flat: bool = False) -> Value:
    """`img`, if it is a PIL image or a tensor of 1 or 3 channels. `flat` allows `(H, W)` too."""
    if isinstance(img, Image.Image):
        return img
    if get_num_channels(img) not in (1, 3) or (img.ndim == 2 and not flat):
        raise TypeError(f"The image must be (..., 1, H, W) or (..., 3, H, W), but got {tuple(img.shape)}.")
    return unwrapped(img)


def _bytes(img: Value) -> Value:
    img = _grey_or_rgb(img)
    if not isinstance(img, Image.Image) and (dtype := array_of(img).dtype) != np.uint8:
        raise TypeError(f"The tensor must be uint8, but got {dtype}. Do this before ToTensor, or use v2.")
    return img


def adjust_brightness(img: Value, brightness_factor: float) -> Value:
    """Black at a factor of 0, unchanged at 1, and twice as bright at 2."""
    return color.adjust_brightness(unwrapped(img), brightness_factor)


def adjust_contrast(img: Value, contrast_factor: float) -> Value:
    """The image's mean grey at a factor of 0, and unchanged at 1."""
    return color.adjust_contrast(planar(img, IndexError), contrast_factor)


def adjust_saturation(img: Value, saturation_factor: float) -> Value:
    """Greyscale at a factor of 0, and unchanged at 1."""
    return color.adjust_saturation(unwrapped(img), saturation_factor)


def adjust_hue(img: Value, hue_factor: float) -> Value:
    """Turn the hue by a share of the colour wheel, from -0.5 to 0.5."""
    return color.adjust_hue(unwrapped(img), hue_factor)


def rgb_to_grayscale(img: Value, num_output_channels: int = 1) -> Value:
    """The image's luma, in 1 channel or repeated in 3. As in torchvision, a tensor never gains channels."""
    img = _grey_or_rgb(img)
    if num_output_channels == 3 and not isinstance(img, Image.Image):
        num_output_channels = get_num_channels(img)
    return color.rgb_to_grayscale(img, num_output_channels)


def to_grayscale(img: Image.Image, num_output_channels: int = 1) -> Image.Image:
    """`rgb_to_grayscale` for a PIL image."""
    if not isinstance(img, Image.Image):
        raise TypeError(f"img must be a PIL image, but got {type(img).__name__}. Use rgb_to_grayscale.")
    return color.rgb_to_grayscale(img, num_output_channels)


def adjust_gamma(img: Value, gamma: float, gain: float = 1) -> Value:
    """`gain * level**gamma` on the scale [0, 1]. A gamma above 1 darkens."""
    return color.adjust_gamma(_grey_or_rgb(img, flat=True), gamma, gain)


def adjust_sharpness(img: Value, sharpness_factor: float) -> Value:
    """Smoothed at a factor of 0, unchanged at 1, and sharper above."""
    return color.adjust_sharpness(planar(img, IndexError, RuntimeError), sharpness_factor)


def invert(img: Value) -> Value:
    """The negative: white minus each level."""
    return color.invert(_grey_or_rgb(img))


def posterize(img: Value, bits: int) -> Value:
    """Keep the highest `bits` bits of each level, from 0 to 8. A tensor must be uint8."""
    count = plain(bits)
    if not isinstance(count, jax.Array) and not 0 <= count <= 8:
        raise ValueError(f"bits must be from 0 to 8, but got {count}.")
    if isinstance(count, float) and count.is_integer() and not isinstance(img, Image.Image):
        count = int(count)
    return color.posterize(_bytes(img), count)


def solarize(img: Value, threshold: float) -> Value:
    """Invert the levels at or above `threshold`, which is on the image's scale."""
    return color.solarize(_grey_or_rgb(img), threshold)


def autocontrast(img: Value) -> Value:
    """Stretch each channel to span black to white."""
    return color.autocontrast(_grey_or_rgb(img))


def equalize(img: Value) -> Value:
    """Flatten the histogram of each channel. A tensor must be uint8."""
    return color.equalize(planar(_bytes(img), TypeError, TypeError))


def erase(img: Value, i: int, j: int, h: int, w: int, v: Value, inplace: bool = False) -> Value:
    """Fill `h` rows and `w` columns of a tensor, from row `i` and column `j`, with `v`."""
    array_of(img, "img")
    return color.erase(img, i, j, h, w, v, inplace)


def gaussian_blur(img: Value, kernel_size: list[int], sigma: list[float] | None = None) -> Value:
    """Blur with a kernel of odd (width, height) and a deviation of (x, y) pixels. One number serves for both.

    By default `sigma` is `0.15 * kernel_size + 0.35`. The image is mirrored at its edges.
    """
    return color.gaussian_blur(planar(img, IndexError, NotImplementedError), kernel_size, sigma)
