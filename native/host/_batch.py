"""What the engine asks of the host, for a chunk of images at a time: read, measure, decode and resize."""

import io
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from native.host._decode import decode_rgb
from native.host._jpeg_index import JpegIndex, default_index
from native.host._windows import Windows, window_by_pillow

__all__ = [
    "JpegIndex",
    "Windows",
    "decode_rgb",
    "decode_windows",
    "default_index",
    "image_sizes",
    "kernel_status",
    "kernels_ready",
    "read_files",
    "resize_windows",
    "warm_up",
]

Outputs = np.ndarray | Sequence[np.ndarray]
_PLAIN_MODES = frozenset({"RGB", "L", "1", "RGBA", "LA", "CMYK", "P"})


def read_files(paths: Sequence[str | os.PathLike[str]]) -> list[Any]:
    """Each file's bytes, or None where the read failed."""
    return [_read(path) for path in paths]


def _read(path: str | os.PathLike[str]) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (OSError, ValueError):
        return None


def image_sizes(buffers: Sequence[Any]) -> np.ndarray:
    """`(N, 2)` heights and widths. Zeros for None, a bad header, or more than `Image.MAX_IMAGE_PIXELS`."""
    sizes = np.zeros((len(buffers), 2), np.int64)
    for row, buffer in enumerate(buffers):
        if (image := _opened(buffer)) is not None:
            sizes[row] = image.height, image.width
    return sizes


def decode_windows(
    buffers: Sequence[Any], windows: Windows, out: Outputs, index: JpegIndex | None = None
) -> list[int]:
    """Write each encoded image's window to `out`, as RGB. Returns the rows that are left for `decode_rgb`."""
    return [row for row, buffer in enumerate(buffers) if not _decode_plainly(buffer, windows, row, out[row])]


def resize_windows(images: Sequence[np.ndarray], windows: Windows, out: Outputs) -> None:
    """Write the window of each `(H, W, 3)` uint8 image to `out`."""
    for row, pixels in enumerate(images):
        window_by_pillow(Image.fromarray(pixels), windows, row, out[row])


def kernels_ready() -> bool:
    """Whether compiled kernels do the work."""
    return False


def kernel_status() -> str:
    """What decodes and resizes, in words."""
    return "Pillow"


def warm_up() -> bool:
    """Wait until the kernels are ready, and say whether they are."""
    return kernels_ready()


def _opened(buffer: Any) -> Image.Image | None:
    if buffer is None:
        return None
    try:
        image = Image.open(io.BytesIO(buffer))
    except Exception:
        # Each of Pillow's plugins has errors of its own, and `decode_rgb` raises them again.
        return None
    limit = Image.MAX_IMAGE_PIXELS
    return image if limit is None or image.width * image.height <= limit else None


def _decode_plainly(buffer: Any, windows: Windows, row: int, out: np.ndarray) -> bool:
    image = _opened(buffer)
    if image is None or image.mode not in _PLAIN_MODES or isinstance(image.info.get("transparency"), bytes):
        return False
    try:
        image.load()
    except Exception:
        return False
    window_by_pillow(image if image.mode == "RGB" else image.convert("RGB"), windows, row, out)
    return True
