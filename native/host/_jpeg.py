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
from native.host._windows import Outputs, Windows, check_outputs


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


def jpeg_sizes(buffers: Sequence[Any]) -> np.ndarray:
    """`(N, 2)` heights and widths, with zeros for each buffer whose header the decoder does not take."""
    kernels = _compiled.current()
    if kernels is None or not kernels.decodes:
        return np.zeros((len(buffers), 2), np.int64)
    kernels.measure(table := encoded_jobs(buffers))
    sizes = table[:, jobs.HEIGHT : jobs.CHANNELS]
    return sizes * (sizes[:, :1] * sizes[:, 1:] <= most_pixels())


def jpeg_size(buffer: Any) -> tuple[int, int] | None:
    height, width = jpeg_sizes([buffer])[0].tolist()
    return (height, width) if height else None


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
        statuses = table[:, jobs.STATUS].tolist()
        if jobs.UNVETTED not in statuses:
            return [row for row, status in enumerate(statuses) if status != jobs.DONE]
        for row, status in enumerate(statuses):
            if status == jobs.UNVETTED:
                table[row, jobs.VETTED] = 1
                table[row, jobs.STATUS] = jobs.REFUSED if opened(buffers[row]) is None else jobs.WAITING
