"""What the engine asks of the host, for a chunk of images at a time: read, measure, decode and resize."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from native.host._cache import index_of
from native.host._codecs import decode_by_codecs, sizes_by_codecs
from native.host._compiled import kernel_status, warm_up
from native.host._decode import decode_rgb
from native.host._files import read_files
from native.host._jpeg_index import JpegIndex, default_index
from native.host._pillow import opened
from native.host._resize import image_window, resize_windows
from native.host._windows import Outputs, Windows

__all__ = [
    "JpegIndex",
    "Windows",
    "decode_rgb",
    "decode_windows",
    "default_index",
    "image_sizes",
    "index_of",
    "kernel_status",
    "read_files",
    "resize_windows",
    "warm_up",
]

_PLAIN_MODES = frozenset({"RGB", "L", "1", "RGBA", "LA", "CMYK", "P"})
"""The modes that become RGB without a warning, unless a palette has degrees of transparency."""


def image_sizes(buffers: Sequence[Any]) -> np.ndarray:
    """`(N, 2)` heights and widths. Zeros for None, a bad header, or more than `Image.MAX_IMAGE_PIXELS`."""
    pairs = zip(buffers, sizes_by_codecs(buffers), strict=True)
    sizes = [size or _size_by_pillow(buffer) for buffer, size in pairs]
    return np.array(sizes, np.int64).reshape(len(sizes), 2)


def _size_by_pillow(buffer: Any) -> tuple[int, int]:
    image = opened(buffer)
    return (0, 0) if image is None else (image.height, image.width)


def decode_windows(
    buffers: Sequence[Any], windows: Windows, out: Outputs, index: JpegIndex | None = None
) -> list[int]:
    """Write each encoded image's window to `out`, as RGB. Returns the rows that are left for `decode_rgb`."""
    left = decode_by_codecs(buffers, windows, out, default_index() if index is None else index)
    return [row for row in left if not _decode_by_pillow(buffers[row], windows, row, out[row])]


def _decode_by_pillow(buffer: Any, windows: Windows, row: int, out: np.ndarray) -> bool:
    image = opened(buffer)
    if image is None:
        return False
    size = image.size
    try:
        image.load()
    except Exception:
        return False
    # A few formats find their true size or mode only as they load.
    if (
        image.size != size
        or image.mode not in _PLAIN_MODES
        or isinstance(image.info.get("transparency"), bytes)
    ):
        return False
    image_window(image if image.mode == "RGB" else image.convert("RGB"), windows, row, out)
    return True
