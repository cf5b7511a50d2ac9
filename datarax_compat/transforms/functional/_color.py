"""v1's changes of colour and tone, and its filters. Tensors are uint8, or floats in [0, 1]."""

from PIL import Image

from datarax_compat.transforms._ops import color
from datarax_compat.transforms._ops.convert import get_num_channels
from datarax_compat.transforms._ops.values import Value, unwrapped


def _grey_or_rgb(img: Value, flat: bool = False) -> Value:
    """`img`, if it is a PIL image or a tensor of 1 or 3 channels. `flat` allows `(H, W)` too."""
    if isinstance(img, Image.Image):
        return img
    if get_num_channels(img) not in (1, 3) or (img.ndim == 2 and not flat):
        raise TypeError(f"The image must be (..., 1, H, W) or (..., 3, H, W), but got {tuple(img.shape)}.")
    return unwrapped(img)


def adjust_brightness(img: Value, brightness_factor: float) -> Value:
    """Black at a factor of 0, unchanged at 1, and twice as bright at 2."""
    return color.adjust_brightness(unwrapped(img), brightness_factor)


def adjust_contrast(img: Value, contrast_factor: float) -> Value:
    """The image's mean grey at a factor of 0, and unchanged at 1."""
    return color.adjust_contrast(unwrapped(img), contrast_factor)


def adjust_saturation(img: Value, saturation_factor: float) -> Value:
    """Greyscale at a factor of 0, and unchanged at 1."""
    return color.adjust_saturation(unwrapped(img), saturation_factor)


def adjust_hue(img: Value, hue_factor: float) -> Value:
    """Turn the hue by a share of the colour wheel, from -0.5 to 0.5."""
    return color.adjust_hue(unwrapped(img), hue_factor)


def rgb_to_grayscale(img: Value, num_output_channels: int = 1) -> Value:
    """The image's luma, in 1 channel or repeated in 3."""
    return color.rgb_to_grayscale(_grey_or_rgb(img), num_output_channels)


def to_grayscale(img: Image.Image, num_output_channels: int = 1) -> Image.Image:
    """`rgb_to_grayscale` for a PIL image."""
    if not isinstance(img, Image.Image):
        raise TypeError(f"img must be a PIL image, but got {type(img).__name__}. Use rgb_to_grayscale.")
    return color.rgb_to_grayscale(img, num_output_channels)


def gaussian_blur(img: Value, kernel_size: list[int], sigma: list[float] | None = None) -> Value:
    """Blur with a kernel of odd (width, height) and a deviation of (x, y) pixels. One number serves for both.

    By default `sigma` is `0.15 * kernel_size + 0.35`. The image is mirrored at its edges.
    """
    return color.gaussian_blur(unwrapped(img), kernel_size, sigma)
