"""The fast resize of 8-bit pixels on the host."""

import threading
from typing import Any

import numpy as np

from native.host._pillow import RESAMPLING, from_pixels, resizes_height_first, to_pixels

try:
    import cykooz_resizer as _simd
except ImportError:
    _simd = None

_FILTERS = {"bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}


class _Resizers(threading.local):
    """A resizer keeps scratch memory, so each thread has its own."""

    def __init__(self) -> None:
        self.resizer = _simd.Resizer()
        self.options: dict[str, Any] = {
            name: _simd.ResizeOptions(_simd.ResizeAlg.convolution(_simd.FilterType[kind]), use_alpha=False)
            for name, kind in _FILTERS.items()
        }
        self.types = {1: _simd.PixelType.U8, 3: _simd.PixelType.U8x3}


_resizers = _Resizers() if _simd else None


def resize_pixels(pixels: np.ndarray, size: tuple[int, int], interpolation: str) -> np.ndarray:
    """Resize `(H, W, 1 or 3)` uint8 to `(*size, C)` as Pillow does, releasing the GIL.

    Bilinear, bicubic and Lanczos use SIMD where `cykooz.resizer` is installed, and may then be a level away
    from Pillow. The result may be read-only.
    """
    height_first = resizes_height_first((pixels.shape[0], pixels.shape[1]), size)
    return _resize(pixels, size, interpolation, height_first)


def _resize(pixels: np.ndarray, size: tuple[int, int], interpolation: str, height_first: bool) -> np.ndarray:
    rows, columns, channels = pixels.shape
    # By itself the library starts with the height, so the other order takes a call for each pass.
    heights = [size[0]] if height_first or rows == size[0] or columns == size[1] else [rows, size[0]]
    if _resizers is None or interpolation not in _resizers.options or pixels.size == 0:
        image = from_pixels(pixels)
        for height in heights:
            image = image.resize((size[1], height), RESAMPLING[interpolation])
        return to_pixels(image)
    kind = _resizers.types[channels]
    source = _simd.ImageData(columns, rows, kind, _bytes(pixels))
    for height in heights:
        target = _simd.ImageData(size[1], height, kind)
        _resizers.resizer.resize(source, target, _resizers.options[interpolation])
        source = target
    return np.frombuffer(source.get_buffer(), np.uint8).reshape(*size, channels)


def resize_planes(planes: np.ndarray, size: tuple[int, int], interpolation: str) -> np.ndarray:
    """Resize uint8 `(..., C, H, W)` as torch does with antialiasing. The result is writable."""
    interleaved = planes.shape[-3] == 3 and planes.strides[-3] == 1
    images = np.moveaxis(planes, -3, -1) if interleaved else planes[..., None]
    resized = np.empty((*images.shape[:-3], *size, images.shape[-1]), np.uint8)
    for index in np.ndindex(images.shape[:-3]):
        resized[index] = _resize(images[index], size, interpolation, height_first=False)
    return np.moveaxis(resized, -1, -3) if interleaved else resized[..., 0]


def _bytes(pixels: np.ndarray) -> bytes:
    # NumPy's `tobytes` copies a cropped view a byte at a time, and `ascontiguousarray` a row at a time.
    return np.ascontiguousarray(pixels).tobytes()
