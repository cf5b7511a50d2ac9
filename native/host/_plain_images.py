"""Crops, pads and flips of a plain RGB or grey PIL image, on Pillow's core object.

For a small image, the Python in Pillow's own methods takes five times as long as the pixels. Each function
gives None for any other image or argument, which is then left to those methods and gets their errors.
"""

from typing import Any

from PIL import Image

_BLANK = vars(Image.Image())
_CORE = type(Image.new("L", (1, 1)).im)
_LARGEST_SIDE = 512


def core_of(image: Any) -> Any:
    """The core object of an image that has Pillow's base class, its pixels, and no metadata; or else None."""
    if type(image) is not Image.Image or image._mode not in ("RGB", "L") or image.info or image.palette:
        return None
    return image._im if type(image._im) is _CORE else None


def image_of(core: Any) -> Image.Image:
    image = object.__new__(Image.Image)
    image.__dict__ = {**_BLANK, "_im": core, "_mode": core.mode, "_size": core.size, "info": {}}
    return image


def cropped(image: Any, top: Any, left: Any, height: Any, width: Any) -> Image.Image | None:
    """A window, which is black outside the image."""
    if (core := core_of(image)) is None or not (
        type(top) is type(left) is type(height) is type(width) is int
    ):
        return None
    fits = 0 < height <= _LARGEST_SIDE >= width > 0 and abs(top) + abs(left) < 1 << 30
    if not fits or height * width > (Image.MAX_IMAGE_PIXELS or 1 << 62):
        return None
    return image_of(core.crop((left, top, left + width, top + height)))


def padded_with_black(image: Any, left: int, top: int, right: int, bottom: int) -> Image.Image | None:
    width, height = image.size
    return cropped(image, -top, -left, top + height + bottom, left + width + right)


def flipped(image: Any, method: Image.Transpose) -> Image.Image | None:
    core = core_of(image)
    return None if core is None else image_of(core.transpose(method))
