"""Calling the compiled kernels: tables of jobs, and each thread's scratch memory."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from native.host._kernels import jobs
from native.host._pillow import RESAMPLING, resizes_height_first
from native.host._windows import Outputs, Windows

_FILTERS = {name: jobs.FILTERS.index(resample.name.lower()) for name, resample in RESAMPLING.items()}
_FIRST_SCRATCH, _MOST_KEPT = 1 << 21, 1 << 25
_TALLEST = 100
"""Some versions of Pillow change their order of passes for an image this many times taller than wide."""


def address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def addresses(strings: Sequence[bytes | None]) -> np.ndarray:
    """Where the content of each is, or 0 for None."""
    return np.frombuffer(bytes((ctypes.c_char_p * len(strings))(*strings)), np.uintp)


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.keep(np.empty(_FIRST_SCRATCH // 8, np.int64))

    def keep(self, memory: np.ndarray) -> None:
        self.memory, self.address = memory, address(memory)


class Kernels:
    """The loaded functions. Each call releases the GIL once, for a whole table of jobs."""

    def __init__(self, functions: dict[str, Callable[..., int]]) -> None:
        self.functions = functions
        self.decodes = True
        """Whether Pillow decodes JPEGs as they do."""
        self._scratch = _Scratch()

    def _run(self, name: str, table: np.ndarray, *arguments: int) -> None:
        function, scratch = self.functions[name], self._scratch
        memory, start = scratch.memory, scratch.address
        while needed := function(address(table), len(table), *arguments, start, len(memory)):
            del memory
            memory = np.empty(needed // 6, np.int64)
            start = address(memory)
            if memory.nbytes <= _MOST_KEPT:
                scratch.keep(memory)

    def measure(self, table: np.ndarray) -> None:
        self._run("measure", table)

    def resize(self, table: np.ndarray, interpolation: str) -> None:
        self._run("resize", table, _FILTERS[interpolation])

    def decode(
        self, table: np.ndarray, interpolation: str, most_pixels: int, index: tuple[int, int] = (0, 0)
    ) -> None:
        """`index` is its address and its length in words."""
        self._run("decode", table, _FILTERS[interpolation], most_pixels, *index)


def encoded_jobs(buffers: Sequence[Any]) -> np.ndarray:
    """A table with a job for each buffer, or None. The caller keeps the buffers alive while it is in use."""
    table = np.zeros((len(buffers), jobs.FIELDS), np.int64)
    if all(type(buffer) is bytes for buffer in buffers):
        table[:, jobs.SOURCE] = addresses(buffers)
        table[:, jobs.SOURCE_BYTES] = list(map(len, buffers))
    else:
        arrays = [np.frombuffer(b"" if buffer is None else buffer, np.uint8) for buffer in buffers]
        table[:, jobs.SOURCE], table[:, jobs.SOURCE_BYTES] = (
            list(map(address, arrays)),
            list(map(len, arrays)),
        )
    return table


def with_packed_rows(pixels: np.ndarray) -> np.ndarray:
    """`(H, W, C)` uint8 pixels, copied unless each row is contiguous and they follow one another."""
    if pixels.dtype != np.uint8 or pixels.ndim != 3:
        raise ValueError(f"Expected (H, W, C) uint8 pixels, but got {pixels.dtype} of shape {pixels.shape}.")
    down, across, step = pixels.strides
    channels = pixels.shape[2]
    packed = down > 0 and across == channels and (step == 1 or channels == 1)
    return pixels if packed else pixels.copy()


def pixel_jobs(images: Sequence[np.ndarray]) -> np.ndarray:
    """A table with a job for each result of `with_packed_rows`, which the caller keeps alive."""
    table = np.zeros((len(images), jobs.FIELDS), np.int64)
    for job, pixels in zip(table, images, strict=True):
        (height, width, channels), stride = pixels.shape, pixels.strides[0]
        size = (height - 1) * stride + width * channels
        job[: jobs.STRIDE + 1] = address(pixels), size, height, width, channels, stride
    return table


def set_windows(table: np.ndarray, windows: Windows, out: Outputs) -> None:
    """Gives each job its window and its output, and refuses those that Pillow might do in another order."""
    table[:, jobs.TOP : jobs.RESIZED_HEIGHT] = windows.crop
    table[:, jobs.RESIZED_HEIGHT : jobs.DOWN] = windows.resized
    table[:, jobs.DOWN : jobs.OUT] = windows.offset
    if isinstance(out, np.ndarray):
        table[:, jobs.OUT] = address(out) + out.strides[0] * np.arange(len(out))
        table[:, jobs.OUT_HEIGHT : jobs.HEIGHT_FIRST] = out.shape[1:3]
    else:
        table[:, jobs.OUT : jobs.HEIGHT_FIRST] = [(address(array), *array.shape[:2]) for array in out]
    if windows.pillow:
        height, width = table[:, jobs.CROP_HEIGHT], table[:, jobs.CROP_WIDTH]
        rows, columns = table[:, jobs.RESIZED_HEIGHT], table[:, jobs.RESIZED_WIDTH]
        table[:, jobs.HEIGHT_FIRST] = resizes_height_first((height, width), (rows, columns))
        table[:, jobs.STATUS] = ((height > _TALLEST * width) & (width != columns)) * jobs.REFUSED
