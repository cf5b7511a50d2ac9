"""Baseline JPEGs through the compiled decoder. Whatever it does not take is left to Pillow."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from native.host import _compiled
from native.host._calls import encoded_jobs, set_windows
from native.host._jpeg_index import JpegIndex
from native.host._kernels import jobs
from native.host._windows import Outputs, Windows, check_outputs, one_window


def most_pixels() -> int:
    """The area of the largest image that Pillow opens without a warning."""
    limit = Image.MAX_IMAGE_PIXELS
    return 1 << 62 if limit is None else int(min(limit, 1 << 62))


def opened(buffer: Any) -> Image.Image | None:
    """Pillow's reading of a header, or None if it fails or the image is over the limit on pixels."""
    if buffer is None:
        return None
    try:
        image = Image.open(io.BytesIO(buffer))
    except Exception:
        # Each of Pillow's plugins has errors of its own, and `decode_rgb` raises them again.
        return None
    return image if image.width * image.height <= most_pixels() else None


def jpeg_sizes(buffers: Sequence[Any]) -> list[tuple[int, int] | None]:
    """Each (height, width), or None where the decoder does not take the header."""
    kernels, most = _compiled.current(), most_pixels()
    if kernels is None or not kernels.decodes or not len(buffers):
        return [None] * len(buffers)
    kernels.measure(table := encoded_jobs(buffers))
    sizes = zip(table[jobs.HEIGHT], table[jobs.WIDTH], strict=True)
    return [size if 0 < size[0] * size[1] <= most else None for size in sizes]


def indexed_if_sound(data: bytes, file: Any, index: JpegIndex) -> JpegIndex | None:
    """If the kernels decode this JPEG without an error, the index that now has it. See `for_file`."""
    if (kernels := _compiled.current()) is None:
        return None
    if index.holds(kernels, data):
        return index
    index = index.for_file(kernels, data, file)
    left = decode_jpegs([data], one_window((0, 0, 1, 1)), np.empty((1, 1, 1, 3), np.uint8), index)
    return None if left else index


def decode_jpegs(
    buffers: Sequence[Any], windows: Windows, out: Outputs, index: JpegIndex | None
) -> list[int]:
    """Write each JPEG's window to `out`, as RGB. Returns the rows left, whose output is arbitrary."""
    check_outputs(out, [3] * len(buffers))
    kernels = _compiled.current()
    if kernels is None or not kernels.decodes or not len(buffers):
        return list(range(len(buffers)))
    set_windows(table := encoded_jobs(buffers), windows, out)
    while True:
        if index is None:
            kernels.decode(table, windows.interpolation, most_pixels())
        else:
            index.decode(kernels, table, windows.interpolation, most_pixels())
        statuses = list(table[jobs.STATUS])
        if jobs.UNVETTED not in statuses:
            return [row for row, status in enumerate(statuses) if status != jobs.DONE]
        for row, status in enumerate(statuses):
            if status == jobs.UNVETTED:
                statuses[row] = jobs.REFUSED if opened(buffers[row]) is None else jobs.WAITING
        table[jobs.STATUS], table[jobs.VETTED] = statuses, [True] * len(statuses)
