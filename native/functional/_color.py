"""Colour changes and filters of PIL images and arrays. A factor may be traced where the image is an array."""

from collections.abc import Callable

from PIL import Image, ImageEnhance

from native import kernels
from native.functional._planes import Picture, Planes, Size, either, on_array
from native.host._adjust import adjust_colour
from native.kernels import Array, Scalar

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "gaussian_blur",
    "to_grayscale",
    "to_rgb",
]


def _enhance(image: Picture, factor: Scalar, quality: str, kernel: Callable[..., Array]) -> Picture:
    return either(
        image,
        lambda pil: adjust_colour(pil, quality, float(factor)),
        lambda data, pillow: kernel(data, factor, pillow=pillow),
        factor,
    )


def adjust_brightness(image: Picture, factor: Scalar) -> Picture:
    """Black at 0, and unchanged at 1."""
    return _enhance(image, factor, "brightness", kernels.adjust_brightness)


def adjust_contrast(image: Picture, factor: Scalar) -> Picture:
    """The mean grey at 0, and unchanged at 1."""
    return _enhance(image, factor, "contrast", kernels.adjust_contrast)


def adjust_saturation(image: Picture, factor: Scalar) -> Picture:
    """Greyscale at 0, and unchanged at 1."""
    return _enhance(image, factor, "saturation", kernels.adjust_saturation)


def adjust_hue(image: Picture, factor: Scalar) -> Picture:
    """Turn the hue by a share of the colour wheel, from -0.5 to 0.5."""

    def on_pillow(pil: Image.Image) -> Image.Image:
        if not -0.5 <= factor <= 0.5:
            raise ValueError(f"hue_factor must be from -0.5 to 0.5, but got {factor}.")
        return pil if pil.mode in ("1", "L", "I", "F") else adjust_colour(pil, "hue", float(factor))

    return either(
        image, on_pillow, lambda data, pillow: kernels.adjust_hue(data, factor, pillow=pillow), factor
    )


def to_grayscale(image: Picture, channels: int = 1) -> Picture:
    """The image's luma, in 1 channel or repeated in 3."""
    if channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, but got {channels!r}.")
    return either(
        image,
        lambda pil: pil.convert("L") if channels == 1 else pil.convert("L").convert("RGB"),
        lambda data, pillow: kernels.to_grayscale(data, channels, pillow=pillow),
    )


def gaussian_blur(image: Picture, kernel_size: Size, sigma: tuple[Scalar, Scalar]) -> Picture:
    """Blur with a kernel of (rows, columns), and a (vertical, horizontal) standard deviation."""
    return on_array(image, lambda data: kernels.gaussian_blur(data, kernel_size, sigma))


def adjust_sharpness(image: Picture, factor: Scalar) -> Picture:
    """Smoothed at 0, unchanged at 1, and sharper above."""
    return either(
        image,
        lambda pil: ImageEnhance.Sharpness(pil).enhance(float(factor)),
        lambda data, pillow: kernels.adjust_sharpness(data, factor, pillow=pillow),
        factor,
    )


def to_rgb(image: Picture) -> Picture:
    """A grey image repeated in 3 channels. An array with 3 or more stays as it is."""
    if not isinstance(image, Planes):
        return image.convert("RGB")
    return image if image.data.shape[-3] >= 3 else image.replace(kernels.to_grayscale(image.data, 3))
