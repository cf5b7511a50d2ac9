"""Changing a PIL image's colour by the fastest way that gives Pillow's pixels."""

from PIL import Image

from native.host import _compiled
from native.host._colour import colour_by_kernel, colour_by_pillow
from native.host._pillow import from_pixels, to_pixels

_LEAST_AREA = 48 * 48
"""For a smaller image, calling the kernel costs more than it saves."""
_LARGEST_FACTOR = 1e6


def adjust_colour(image: Image.Image, quality: str, factor: float) -> Image.Image:
    """Change the "brightness", "contrast", "saturation" or "hue", as torchvision does with Pillow."""
    suits = (
        image.mode == "RGB" and image.width * image.height >= _LEAST_AREA and abs(factor) < _LARGEST_FACTOR
    )
    kernels = _compiled.current() if suits else None
    if kernels is None or not kernels.colours:
        return colour_by_pillow(image, quality, factor)
    result = from_pixels(colour_by_kernel(kernels, to_pixels(image), quality, factor))
    result.info = image.info.copy() if quality in ("saturation", "hue") else {}
    return result
