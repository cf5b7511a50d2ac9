"""Calling the compiled kernels: tables of jobs, and each thread's scratch memory."""

import mmap
import threading
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from native.host._kernels import jobs
from native.host._pillow import RESAMPLING, resizes_height_first
from native.host._windows import Outputs, Windows, is_planar

_FILTERS = {name: jobs.FILTERS.index(resample.name.lower()) for name, resample in RESAMPLING.items()}
_FIRST_SCRATCH, _MOST_KEPT = 1 << 21, 1 << 25
_CONTENT = bytes.__basicsize__ - 1
"""How far into a `bytes` its content starts. An empty one has just the closing zero."""
_TALLEST = 100
"""Some versions of Pillow change their order of passes for an image this many times taller than wide."""


def address(pixels: np.ndarray) -> int:
    return pixels.__array_interface__["data"][0]


def addresses(strings: Sequence[bytes | None]) -> list[int]:
    """Where the content of each is, or 0 for None."""
    return [0 if string is None else id(string) + _CONTENT for string in strings]


class Table:
    """Rows of int64 fields, read and written a field at a time.

    This runs under the GIL, just after a kernel has emptied the processor's caches. Each different NumPy
    operation then costs several microseconds, and a slice of an `array` far less.
    """

    def __init__(self, rows: int, fields: int = jobs.FIELDS) -> None:
        self._words, self._fields = array("q", bytes(8 * rows * fields)), fields
        self.place = self._words.buffer_info()[0], rows
        """Its address and its number of rows."""

    def __getitem__(self, field: int) -> Sequence[int]:
        return self._words[field :: self._fields]

    def __setitem__(self, field: int, values: Iterable[int]) -> None:
        self._words[field :: self._fields] = array("q", values)

    def fill(self, first: int, rows: Iterable[Iterable[int]]) -> None:
        """Sets consecutive fields of every row."""
        for field, values in enumerate(zip(*rows, strict=True), first):
            self[field] = values

    def fill_alike(self, first: int, *values: int) -> None:
        """Gives every row the same consecutive fields."""
        for field, value in enumerate(values, first):
            self._words[field :: self._fields] = array("q", (value,)) * self.place[1]

    def fill_from(self, first: int, rows: np.ndarray) -> None:
        """As `fill`, from `(N, K)` integers."""
        words, count = array("q", rows.astype(np.int64, copy=False).tobytes()), rows.shape[1]
        for field in range(count):
            self._words[first + field :: self._fields] = words[field::count]

    def set(self, row: int, first: int, *values: int) -> None:
        """Sets consecutive fields of one row."""
        start = row * self._fields + first
        self._words[start : start + len(values)] = array("q", values)

    def place_of(self, row: int) -> tuple[int, int]:
        """The `place` of a table of just this row."""
        return self.place[0] + 8 * row * self._fields, 1


def _mapped(words: int) -> np.ndarray:
    """Memory that goes back to the system when it is dropped, and that a fork doesn't share.

    Each epoch has new threads. From `malloc`, the scratch of each would stay behind in another of its arenas.
    """
    return np.frombuffer(mmap.mmap(-1, 8 * words, access=mmap.ACCESS_COPY), np.int64)


class _Scratch(threading.local):
    """One thread's working memory for the kernels."""

    def __init__(self) -> None:
        self.keep(_mapped(_FIRST_SCRATCH // 8))

    def keep(self, memory: np.ndarray) -> None:
        self.memory, self.address = memory, address(memory)


class Kernels:
    """The loaded functions. Each call releases the GIL once, for a whole table of jobs."""

    def __init__(self, functions: dict[str, Callable[..., int]]) -> None:
        self.functions = functions
        self.decodes = True
        """Whether Pillow decodes JPEGs as they do."""
        self.colours = True
        """Whether Pillow changes colours as they do. A build of it with fused multiplications does not."""
        self._scratch = _Scratch()

    def _run(self, name: str, table: Table, *arguments: int, row: int | None = None) -> None:
        function, scratch = self.functions[name], self._scratch
        memory, start = scratch.memory, scratch.address
        place = table.place if row is None else table.place_of(row)
        while needed := function(*place, *arguments, start, len(memory)):
            del memory
            if 8 * (words := needed // 6) <= _MOST_KEPT:
                scratch.keep(memory := _mapped(words))
            else:
                memory = np.empty(words, np.int64)
            start = address(memory)

    def measure(self, table: Table) -> None:
        self._run("measure", table)

    def resize(self, table: Table, interpolation: str) -> None:
        self._run("resize", table, _FILTERS[interpolation])

    def unfilter(self, table: Table, row: int, interpolation: str) -> None:
        self._run("unfilter", table, _FILTERS[interpolation], row=row)

    def decode(
        self, table: Table, interpolation: str, most_pixels: int, index: tuple[int, int] = (0, 0)
    ) -> None:
        """`index` is its address and its length in words."""
        self._run("decode", table, _FILTERS[interpolation], most_pixels, *index)


def encoded_jobs(buffers: Sequence[Any]) -> Table:
    """A table with a job for each buffer, or None. The caller keeps the buffers alive while it is in use."""
    table = Table(len(buffers))
    if set(map(type, buffers)) == {bytes}:
        table[jobs.SOURCE], table[jobs.SOURCE_BYTES] = addresses(buffers), map(len, buffers)
    else:
        arrays = [np.frombuffer(b"" if buffer is None else buffer, np.uint8) for buffer in buffers]
        table[jobs.SOURCE], table[jobs.SOURCE_BYTES] = map(address, arrays), map(len, arrays)
    return table


def with_packed_rows(pixels: np.ndarray) -> np.ndarray:
    """`(H, W, C)` uint8 pixels, copied unless each row is contiguous and they follow one another."""
    if pixels.dtype != np.uint8 or pixels.ndim != 3:
        raise ValueError(f"Expected (H, W, C) uint8 pixels, but got {pixels.dtype} of shape {pixels.shape}.")
    down, across, step = pixels.strides
    channels = pixels.shape[2]
    packed = down > 0 and across == channels and (step == 1 or channels == 1)
    return pixels if packed else pixels.copy()


def pixel_jobs(images: Sequence[np.ndarray]) -> Table:
    """A table with a job for each result of `with_packed_rows`, which the caller keeps alive."""
    table, rows = Table(len(images)), []
    for pixels in images:
        (height, width, channels), stride = pixels.shape, pixels.strides[0]
        rows.append(
            (address(pixels), (height - 1) * stride + width * channels, height, width, channels, stride)
        )
    table.fill(jobs.SOURCE, rows)
    return table


def set_windows(table: Table, windows: Windows, out: Outputs) -> None:
    """Gives each job its window and its output, and refuses those that Pillow might do in another order."""
    table.fill_from(jobs.TOP, windows.crop)
    table.fill_from(jobs.RESIZED_HEIGHT, windows.resized)
    table.fill_from(jobs.DOWN, windows.offset)
    if isinstance(out, np.ndarray):
        start, step, (count, height, width, channels) = address(out), out.strides[0], out.shape
        table[jobs.OUT] = [start + step * row for row in range(count)]
        table.fill_alike(jobs.OUT_HEIGHT, height, width)
        table.fill_alike(jobs.PLANAR, is_planar(out[0]))
        table.fill_alike(jobs.CHANNELS, channels)
    else:
        table.fill(jobs.OUT, [(address(pixels), *pixels.shape[:2]) for pixels in out])
        table[jobs.PLANAR], table[jobs.CHANNELS] = map(is_planar, out), [pixels.shape[2] for pixels in out]
    if windows.pillow:
        crops = list(zip(table[jobs.CROP_HEIGHT], table[jobs.CROP_WIDTH], strict=True))
        sizes = list(zip(table[jobs.RESIZED_HEIGHT], table[jobs.RESIZED_WIDTH], strict=True))
        table[jobs.HEIGHT_FIRST] = map(resizes_height_first, crops, sizes)
        table[jobs.STATUS] = [
            jobs.REFUSED if height > _TALLEST * width and width != size[1] else jobs.WAITING
            for (height, width), size in zip(crops, sizes, strict=True)
        ]
