"""The JPEG codec: baseline files, through the compiled decoder."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import JpegImagePlugin

from native.host import _compiled
from native.host._calls import encoded_jobs, set_windows
from native.host._jpeg_index import JpegIndex
from native.host._kernels import jobs
from native.host._pillow import most_pixels, opened, to_pixels
from native.host._windows import Outputs, Windows, one_window

IMAGE_CLASS, FACTORY = JpegImagePlugin.JpegImageFile, JpegImagePlugin.jpeg_factory
LOADS_FASTER, LEAST_BYTES = False, 0


def sizes(buffers: Sequence[Any]) -> list[tuple[int, int] | None]:
    kernels, most = _compiled.current(), most_pixels()
    if kernels is None or not kernels.decodes:
        return [None] * len(buffers)
    kernels.measure(table := encoded_jobs(buffers))
    found = zip(table[jobs.HEIGHT], table[jobs.WIDTH], strict=True)
    return [size if 0 < size[0] * size[1] <= most else None for size in found]


def known_shape(data: bytes, index: JpegIndex) -> tuple[int, int, int] | None:
    """The `(H, W, C)` of a file that the index has found sound, which Pillow then need not open."""
    kernels = _compiled.current()
    if kernels is None or not kernels.decodes or not index.holds(kernels, data):
        return None
    kernels.measure(table := encoded_jobs([data]))
    (height,), (width,), (channels,) = table[jobs.HEIGHT], table[jobs.WIDTH], table[jobs.CHANNELS]
    return (height, width, channels) if 0 < height * width <= most_pixels() else None


def hold(image: Any, data: bytes, index: JpegIndex) -> tuple[bytes, int, JpegIndex] | None:
    is_as_opened = image.tile == [("jpeg", (0, 0, *image.size), 0, (image.mode, ""))]
    if not is_as_opened or image.decoderconfig or (kernels := _compiled.current()) is None:
        return None
    if not index.holds(kernels, data):
        index = index.for_file(kernels, data, image.fp)
        if decode([data], one_window((0, 0, 1, 1)), np.empty((1, 1, 1, 3), np.uint8), index):
            return None
    return data, len(data), index


def decode(files: Sequence[Any], windows: Windows, out: Outputs, index: JpegIndex | None) -> list[int]:
    kernels = _compiled.current()
    if kernels is None or not kernels.decodes:
        return list(range(len(files)))
    set_windows(table := encoded_jobs(files), windows, out)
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
                statuses[row] = jobs.REFUSED if opened(files[row]) is None else jobs.WAITING
        table[jobs.STATUS], table[jobs.VETTED] = statuses, [True] * len(statuses)


def whole(file: bytes, channels: int) -> np.ndarray:
    return to_pixels(IMAGE_CLASS(io.BytesIO(file)).convert("RGB" if channels == 3 else "L"))
