"""Resizing 8-bit pixels on the host, to the same bits as Pillow: by the kernels, or by Pillow itself."""

from collections.abc import Sequence

import numpy as np
import PIL
from PIL import Image

from native.host import _compiled
from native.host._calls import pixel_jobs, set_windows, with_packed_rows
from native.host._kernels import jobs
from native.host._pillow import RESAMPLING, from_pixels, to_pixels
from native.host._transfer import lies_in_planes, new_pixels, transfer
from native.host._windows import Outputs, Windows, check_outputs, one_window, window_by_pillow, windows_of

_RAW_MODES = {"RGB": ("RGBX", 4), "L": ("L", 1)}
"""How Pillow holds each mode's pixels, which is the quickest way to copy them."""
_LEAST_AREA = 128 * 128
"""Below this many pixels, the copies in and out of a PIL image cost more than the kernel saves."""
_LEAST_AREA_OF_ARRAY = 48 * 48
"""Below this many, just calling the kernel does."""


def resizer_name() -> str:
    """Whose pixels a resize gives. Pillow's major versions differ in the order of their passes."""
    return f"Pillow {PIL.__version__.split('.')[0]} exactly"


def _left_by_kernel(images: Sequence[np.ndarray], windows: Windows, out: Outputs) -> list[int]:
    images = [with_packed_rows(pixels) for pixels in images]
    check_outputs(out, [pixels.shape[2] for pixels in images])
    if not images or (kernels := _compiled.current()) is None:
        return list(range(len(images)))
    set_windows(table := pixel_jobs(images), windows, out)
    kernels.resize(table, windows.interpolation)
    return [row for row, status in enumerate(table[jobs.STATUS]) if status != jobs.DONE]


def resize_windows(images: Sequence[np.ndarray], windows: Windows, out: Outputs) -> None:
    """Write the window of each `(H, W, C)` uint8 image to `out`, releasing the GIL."""
    for row in _left_by_kernel(images, windows, out):
        # Pillow would take a second or fourth channel for alpha, and weigh the others by it.
        step = 3 if images[row].shape[2] == 3 else 1
        for first in range(0, images[row].shape[2], step):
            part = np.s_[..., first : first + step]
            window_by_pillow(from_pixels(images[row][part]), windows, row, out[row][part])


def resize_part(
    pixels: np.ndarray, row: Sequence[int], interpolation: str, pillow: bool, out: np.ndarray
) -> np.ndarray:
    """Write one row of `Windows` to `out`. Its crop may reach beyond the pixels, where nothing is read.

    Both arrays may lie in memory in any order.
    """
    by_planes = pixels.shape[2] > 1 and lies_in_planes(pixels)
    images = list(pixels.transpose(2, 0, 1)[..., None]) if by_planes else [pixels]
    is_direct = out.transpose(2, 0, 1).flags.c_contiguous or (out.flags.c_contiguous and not by_planes)
    made = out if is_direct else new_pixels(out.shape, out.dtype, by_planes)
    targets = list(made.transpose(2, 0, 1)[..., None]) if by_planes else [made]
    if _left_by_kernel(images, windows_of([row] * len(images), interpolation, pillow), targets):
        sides = [(-row[axis], row[axis] + row[axis + 2] - pixels.shape[axis]) for axis in (0, 1)]
        whole = [np.pad(each, [*sides, (0, 0)]) for each in images]
        resize_windows(whole, windows_of([(0, 0, *row[2:])] * len(images), interpolation, pillow), targets)
    return out if is_direct else transfer(made, out)


def image_window(image: Image.Image, windows: Windows, row: int, out: np.ndarray) -> None:
    """Write one row's window of an RGB PIL image to `out`."""
    top, left, height, width = windows.crop[row].tolist()
    inside = 0 <= top < top + height <= image.height and 0 <= left < left + width <= image.width
    if not (inside and _suits_kernel(height * width, windows.interpolation)):
        window_by_pillow(image, windows, row, out)
        return
    pixels = to_pixels(image.crop((left, top, left + width, top + height)))
    window = one_window((0, 0, height, width), tuple(windows.resized[row]), windows.offset[row], *windows[3:])
    resize_windows([pixels], window, [out])


def _suits_kernel(area: int, interpolation: str) -> bool:
    smooth = RESAMPLING[interpolation] != Image.Resampling.NEAREST
    return smooth and area >= _LEAST_AREA and _compiled.kernels_ready()


def resize_image(image: Image.Image, size: tuple[int, int], interpolation: str) -> Image.Image:
    """`image.resize` to (height, width), by the kernel where that is faster."""
    columns, rows = image.size
    area = max(rows * columns, size[0] * size[1]) if min(*size, rows, columns) > 0 else 0
    # A subclass may have a resize of its own.
    plain = type(image).resize is Image.Image.resize and image.mode in _RAW_MODES
    if not (plain and (rows, columns) != tuple(size) and _suits_kernel(area, interpolation)):
        return image.resize((size[1], size[0]), RESAMPLING[interpolation])
    raw, channels = _RAW_MODES[image.mode]
    pixels = np.ndarray((rows, columns, channels), np.uint8, image.tobytes("raw", raw))
    resized = Image.new(image.mode, (size[1], size[0]), None)
    resized.frombytes(resize_pixels(pixels, size, interpolation).data, "raw", raw)
    resized.info = image.info.copy()
    return resized


def resize_pixels(pixels: np.ndarray, size: tuple[int, int], interpolation: str) -> np.ndarray:
    """Resize `(H, W, 1 or 3)` uint8 to `(*size, C)` as Pillow does, releasing the GIL."""
    is_small = max(pixels.shape[0] * pixels.shape[1], size[0] * size[1]) < _LEAST_AREA_OF_ARRAY
    if pixels.size == 0 or 0 in size or (is_small and pixels.shape[2] in (1, 3)):
        return to_pixels(from_pixels(pixels).resize((size[1], size[0]), RESAMPLING[interpolation]))
    out = np.empty((1, *size, pixels.shape[2]), np.uint8)
    resize_windows([pixels], one_window((0, 0, *pixels.shape[:2]), size, (0, 0), interpolation), out)
    return out[0]


def resize_planes(planes: np.ndarray, size: tuple[int, int], interpolation: str) -> np.ndarray:
    """Resize uint8 `(..., C, H, W)` as torch does with antialiasing. The result is writable."""
    interleaved = planes.shape[-3] == 3 and planes.strides[-3] == 1
    images = np.moveaxis(planes, -3, -1) if interleaved else planes[..., None]
    resized = np.empty((*images.shape[:-3], *size, images.shape[-1]), np.uint8)
    each = [images[index] for index in np.ndindex(images.shape[:-3])]
    window = one_window((0, 0, *planes.shape[-2:]), size)
    crop, sizes, offset = (part.repeat(len(each), 0) for part in window[:3])
    windows = Windows(crop, sizes, offset, interpolation, False)
    resize_windows(each, windows, resized.reshape(len(each), *resized.shape[-3:]))
    return np.moveaxis(resized, -1, -3) if interleaved else resized[..., 0]
