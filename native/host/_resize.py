"""The fast resize of 8-bit pixels on the host."""

import contextlib
import contextvars
import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import PIL
from PIL import Image

from native.host._pillow import RESAMPLING, from_pixels, resizes_height_first, to_pixels

try:
    import cykooz_resizer as _simd
except ImportError:
    _simd = None

_FILTERS = {"bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}
_RAW_MODES = {"RGB": ("RGBX", 4), "L": ("L", 1)}
_LEAST_AREA = 64 * 64
"""Below this many pixels, the copies in and out of a PIL image cost more than SIMD saves."""


class _Resizers(threading.local):
    """A resizer keeps scratch memory, so each thread has its own."""

    def __init__(self) -> None:
        self.resizer = _simd.Resizer()
        self.options: dict[str, Any] = {
            name: _simd.ResizeOptions(_simd.ResizeAlg.convolution(_simd.FilterType[kind]), use_alpha=False)
            for name, kind in _FILTERS.items()
        }
        self.types = {1: _simd.PixelType.U8, 3: _simd.PixelType.U8x3, 4: _simd.PixelType.U8x4}


_resizers = _Resizers() if _simd else None
_quick = contextvars.ContextVar("simd_resize", default=False)


def resizer_name() -> str:
    """What resizes here, since each may round a level away from another."""
    return f"Pillow {PIL.__version__.split('.')[0]}{' with SIMD' if _resizers else ''}"


@contextlib.contextmanager
def simd_resizing() -> Iterator[None]:
    """Let this thread's resizes be a level away from Pillow's, for speed.

    `resize_image` then uses SIMD, which is three times faster, and a bilinear resize takes its axes in the
    library's own order, which saves a fifth. That filter never overshoots, so its order is only a matter of
    rounding.
    """
    token = _quick.set(_resizers is not None)
    try:
        yield
    finally:
        _quick.reset(token)


def resize_image(image: Image.Image, size: tuple[int, int], interpolation: str) -> Image.Image:
    """Resize a PIL image to (height, width): by Pillow itself, unless inside `simd_resizing`."""
    columns, rows = image.size
    suits = interpolation in _FILTERS and image.mode in _RAW_MODES and min(*size, rows, columns) > 0
    if not (_quick.get() and suits and max(rows * columns, size[0] * size[1]) >= _LEAST_AREA):
        return image.resize((size[1], size[0]), RESAMPLING[interpolation])
    raw, channels = _RAW_MODES[image.mode]
    heights = _heights((rows, columns), size, interpolation, resizes_height_first((rows, columns), size))
    data = _resize_bytes(
        image.tobytes("raw", raw), (rows, columns, channels), heights, size[1], interpolation
    )
    resized = Image.new(image.mode, (size[1], size[0]), None)
    resized.frombytes(data, "raw", raw)
    resized.info = image.info.copy()
    return resized


def resize_pixels(pixels: np.ndarray, size: tuple[int, int], interpolation: str) -> np.ndarray:
    """Resize `(H, W, 1 or 3)` uint8 to `(*size, C)` as Pillow does, releasing the GIL.

    Bilinear, bicubic and Lanczos use SIMD where `cykooz.resizer` is installed, and may then be a level away
    from Pillow. The result may be read-only.
    """
    height_first = resizes_height_first((pixels.shape[0], pixels.shape[1]), size)
    return _resize(pixels, size, interpolation, height_first)


def resize_planes(planes: np.ndarray, size: tuple[int, int], interpolation: str) -> np.ndarray:
    """Resize uint8 `(..., C, H, W)` as torch does with antialiasing. The result is writable."""
    interleaved = planes.shape[-3] == 3 and planes.strides[-3] == 1
    images = np.moveaxis(planes, -3, -1) if interleaved else planes[..., None]
    resized = np.empty((*images.shape[:-3], *size, images.shape[-1]), np.uint8)
    for index in np.ndindex(images.shape[:-3]):
        resized[index] = _resize(images[index], size, interpolation, height_first=False)
    return np.moveaxis(resized, -1, -3) if interleaved else resized[..., 0]


def span_read(inputs: int, outputs: int, start: int, length: int) -> tuple[int, int]:
    """The start and stop of the inputs that some outputs of a bilinear resize along one axis read."""
    scale = inputs / outputs
    reach = max(scale, 1) + 1
    return max(math.floor(start * scale - reach), 0), min(math.ceil((start + length) * scale + reach), inputs)


def resize_window(pixels: np.ndarray, size: tuple[int, int], window: tuple[int, int, int, int]) -> np.ndarray:
    """A (top, left, height, width) `window` of a bilinear resize under `simd_resizing`, without the rest."""
    top, left, height, width = window
    rows, columns, channels = pixels.shape
    # Enlarging is cheap, and its weights would be rounded to another precision than the whole image's.
    if rows <= size[0] or columns <= size[1] or _resizers is None:
        return resize_pixels(pixels, size, "bilinear")[top : top + height, left : left + width]
    above, below = span_read(rows, size[0], top, height)
    before, after = span_read(columns, size[1], left, width)
    down, across = rows / size[0], columns / size[1]
    # The filter reaches past a box into the rest of the part, as it would in the whole image.
    x, y = left * across - before, top * down - above
    wide, tall = _held(x, width * across, after - before), _held(y, height * down, below - above)
    kind, options = _resizers.types[channels], _resizers.options["bilinear"].copy()
    options.crop_box = _simd.CropBox(x, y, wide, tall)
    source = _simd.ImageData(after - before, below - above, kind, pixels[above:below, before:after].tobytes())
    target = _simd.ImageData(width, height, kind)
    _resizers.resizer.resize(source, target, options)
    return np.ndarray((height, width, channels), np.uint8, target.get_buffer())


def _held(start: float, length: float, end: int) -> float:
    """`length`, less whatever rounding takes it past `end`."""
    length = min(length, end - start)
    while start + length > end:
        length = math.nextafter(length, 0)
    return length


def _heights(
    before: tuple[int, int], after: tuple[int, int], interpolation: str, height_first: bool
) -> list[int]:
    """The height after each call. The library starts with the height, so the other order takes two."""
    any_order = (
        before[0] == after[0] or before[1] == after[1] or (interpolation == "bilinear" and _quick.get())
    )
    return [after[0]] if height_first or any_order else [before[0], after[0]]


def _resize(pixels: np.ndarray, size: tuple[int, int], interpolation: str, height_first: bool) -> np.ndarray:
    heights = _heights((pixels.shape[0], pixels.shape[1]), size, interpolation, height_first)
    if _resizers is None or interpolation not in _FILTERS or pixels.size == 0:
        image = from_pixels(pixels)
        for height in heights:
            image = image.resize((size[1], height), RESAMPLING[interpolation])
        return to_pixels(image)
    data = _resize_bytes(pixels.tobytes(), pixels.shape, heights, size[1], interpolation)
    return np.ndarray((*size, pixels.shape[2]), np.uint8, data)


def _resize_bytes(
    data: bytes, shape: tuple[int, ...], heights: list[int], width: int, interpolation: str
) -> bytes:
    assert _resizers is not None
    kind = _resizers.types[shape[2]]
    source = _simd.ImageData(shape[1], shape[0], kind, data)
    for height in heights:
        target = _simd.ImageData(width, height, kind)
        _resizers.resizer.resize(source, target, _resizers.options[interpolation])
        source = target
    return source.get_buffer()
