"""What the host asks of Pillow: its limits and habits, and moving pixels to and from NumPy."""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image

RESAMPLING = {
    "nearest": Image.Resampling.NEAREST,
    "nearest-exact": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "box": Image.Resampling.BOX,
    "hamming": Image.Resampling.HAMMING,
    "lanczos": Image.Resampling.LANCZOS,
}
"""Pillow's filter for each name of an interpolation."""

_CHANNELS = {"L": 1, "RGB": 3}


def most_pixels() -> int:
    """The area of the largest image that Pillow opens without a warning."""
    limit = Image.MAX_IMAGE_PIXELS
    return 1 << 62 if limit is None else int(min(limit, 1 << 62))


def opened(buffer: Any, kind: type[Any] | None = None) -> Image.Image | None:
    """Pillow's reading of a buffer's or a file's header, or None if it fails or has too many pixels."""
    if buffer is None:
        return None
    try:
        image = (kind or Image.open)(buffer if isinstance(buffer, io.BufferedReader) else io.BytesIO(buffer))
    except Exception:
        # Each of Pillow's plugins has errors of its own, and `decode_rgb` raises them again.
        return None
    return image if image.width * image.height <= most_pixels() else None


def to_pixels(image: Image.Image) -> np.ndarray:
    """A PIL image of any mode as a `(H, W, C)` array, which may be read-only."""
    columns, rows = image.size
    if channels := _CHANNELS.get(image.mode):
        return np.ndarray((rows, columns, channels), np.uint8, image.tobytes())
    pixels = np.asarray(image)
    if not pixels.dtype.isnative:
        pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    return pixels.reshape(rows, columns, len(image.getbands()))


def from_pixels(pixels: np.ndarray, mode: str | None = None) -> Image.Image:
    """A `(H, W, C)` array as a PIL image. `mode` says how to read the channels, where that is ambiguous."""
    pixels = np.ascontiguousarray(pixels)
    if mode is not None:
        return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.data)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def from_pixels_like(pixels: np.ndarray, image: Image.Image) -> Image.Image:
    """A changed `to_pixels(image)` as a PIL image of the same mode and palette."""
    result = from_pixels(pixels, None if image.mode == "1" or image.mode.startswith("I;") else image.mode)
    if image.mode in ("P", "PA") and (palette := image.getpalette()):
        result.putpalette(palette)
    return result


def resizes_height_first(before: tuple[Any, Any], after: tuple[Any, Any]) -> Any:
    """Whether Pillow's resize between these (height, width) starts with the height. They may be arrays.

    It rounds and clips between the two passes, so the order moves bicubic pixels by over 10 levels.
    """
    shrinks = before[0] - after[0]
    return _chooses_order() & (shrinks > 0) & (shrinks > 2 * (before[1] - after[1]))


@functools.cache
def _chooses_order() -> bool:
    """Older versions of Pillow start with the width whatever the sizes."""
    image = Image.frombytes("L", (4, 4), bytes(255 * (place % 3 == 0) for place in range(16)))
    return image.resize((8, 3)).tobytes() != image.resize((8, 4)).resize((8, 3)).tobytes()


def fill_colour(fill: Any, image: Image.Image) -> Any:
    """None, a number or one for each channel, as a colour that Pillow takes for `image`'s mode."""
    channels = len(image.getbands())
    values = [0] if fill is None else np.ravel(fill).tolist()
    if len(values) not in (1, channels):
        raise ValueError(
            f"fill has {len(values)} values, but the image has {channels} channels. "
            "Give one value, or one for each channel."
        )
    number = float if image.mode == "F" else int
    colour = tuple(number(value) for value in values * (channels // len(values)))
    return colour if channels > 1 else colour[0]
