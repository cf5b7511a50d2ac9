"""The steps that need nothing but NumPy and the host's kernels."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from native.host._pending.image import UINT8, Crop, PendingImage, Shape, Step, Window, WritingStep, cut
from native.host._resize import resize_part
from native.host._tensors import pick
from native.host._transfer import contiguous, lies_in_planes, transfer

_SUPPORTS = {"bicubic": 2, "lanczos": 3}
"""How many pixels to each side a filter reads when it enlarges. The others read 1 at most."""


def overlap(window: Window, shape: Sequence[int]) -> Window | None:
    """The part of a window that lies inside an image."""
    top, left = max(window[0], 0), max(window[1], 0)
    bottom, right = min(window[0] + window[2], shape[0]), min(window[1] + window[3], shape[1])
    return (top, left, bottom - top, right - left) if top < bottom and left < right else None


def _paint(pixels: np.ndarray, fill: Any) -> None:
    if pixels.size:
        if lies_in_planes(pixels):
            pixels[...] = fill
        else:
            pixels[0] = fill
            pixels[1:] = pixels[0]


class Frame(WritingStep):
    """Keeps a window that reaches outside the image, where it has the colour `fill`. A pad is one."""

    __slots__ = ("fill", "window")
    only_moves = True

    def __init__(self, window: Window, fill: Any) -> None:
        self.window, self.fill = window, fill

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return (self.window[2], self.window[3], shape[2]), dtype

    def _overlap(self, window: Window, shape: Shape) -> Window | None:
        return overlap((self.window[0] + window[0], self.window[1] + window[1], *window[2:]), shape)

    def reads(self, window: Window, shape: Shape) -> Window:
        # No source reads an empty window.
        return self._overlap(window, shape) or (0, 0, 1, 1)

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        inside = self._overlap(window, shape)
        return pixels if inside and inside[2:] == window[2:] else super().compute(pixels, window, shape)

    def write(self, pixels: np.ndarray, window: Window, shape: Shape, out: np.ndarray) -> np.ndarray:
        inside = self._overlap(window, shape)
        if inside is None or inside[2:] != window[2:]:
            _paint(out, self.fill)
        if inside is not None:
            top, left = inside[0] - self.window[0] - window[0], inside[1] - self.window[1] - window[1]
            transfer(pixels, cut(out, (top, left, *inside[2:])))
        return out


def framed(window: Window, shape: Shape, fill: Any = 0) -> Step:
    """The step that keeps a window, inside the image or not."""
    top, left, height, width = window
    is_inside = top >= 0 and left >= 0 and top + height <= shape[0] and left + width <= shape[1]
    return Crop(window) if is_inside else Frame(window, fill)


class UpsideDown(Step):
    """Flips top to bottom."""

    __slots__ = ()
    only_moves = True

    def __reduce__(self) -> str:
        return "UPSIDE_DOWN"

    def reads(self, window: Window, shape: Shape) -> Window:
        return shape[0] - window[0] - window[2], window[1], window[2], window[3]

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        return pixels[::-1]


UPSIDE_DOWN = UpsideDown()


class Permute(Step):
    """Makes channel `i` of its result from channel `order[i]` of its input."""

    __slots__ = ("order",)
    is_pointwise = ignores_mirror = planar = True

    def __init__(self, order: list[int]) -> None:
        self.order = order

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        return contiguous(pixels.transpose(2, 0, 1))[self.order].transpose(1, 2, 0)


class Gather(Step):
    """Takes each row and each column of its result from one of its input, or from `fill` where that is -1.

    A tensor's nearest resize is one, and so is a pad that repeats pixels. The crops, flips and pads
    that follow only change its two lists.
    """

    __slots__ = ("columns", "fill", "rows")
    only_moves = True

    def __init__(self, rows: np.ndarray, columns: np.ndarray, fill: Any = None) -> None:
        self.rows, self.columns, self.fill = rows, columns, fill

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return (len(self.rows), len(self.columns), shape[2]), dtype

    def places(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        top, left, height, width = window
        return self.rows[top : top + height], self.columns[left : left + width]

    def reads(self, window: Window, shape: Shape) -> Window:
        rows, columns = ([0] if not len(used := each[each >= 0]) else used for each in self.places(window))
        top, left = int(np.min(rows)), int(np.min(columns))
        return top, left, int(np.max(rows)) + 1 - top, int(np.max(columns)) + 1 - left

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        (rows, columns), (top, left, _, _) = self.places(window), self.reads(window, shape)
        planes = pick(pixels.transpose(2, 0, 1), rows - top, columns - left)
        return self.filled(planes.transpose(1, 2, 0), window)

    def filled(self, pixels: np.ndarray, window: Window) -> np.ndarray:
        """A window of its result, after the fill is written to it."""
        if self.fill is not None:
            for axis, places in enumerate(self.places(window)):
                edges = np.flatnonzero(np.diff(places < 0, prepend=False, append=False)).tolist()
                for start, stop in zip(edges[::2], edges[1::2], strict=True):
                    _paint(pixels[:, start:stop] if axis else pixels[start:stop], self.fill)
        return pixels


class Resize(WritingStep):
    """Resizes uint8 as Pillow does, or without `pillow` as torch does. Only the wanted window is computed."""

    __slots__ = ("interpolation", "pillow", "size")

    def __init__(self, size: tuple[int, int], interpolation: str, pillow: bool = True) -> None:
        self.size, self.interpolation, self.pillow = size, interpolation, pillow

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return (self.size[0], self.size[1], shape[2]), dtype

    def _carried(self, window: Window, before: Sequence[int], after: Sequence[int]) -> Window:
        """A window of the input or of the result, as the part of the other that it touches, or more."""
        ends = []
        for axis in (0, 1):
            scale = after[axis] / before[axis]
            reach = _SUPPORTS.get(self.interpolation, 1) * max(scale, 1) + 1
            start, stop = window[axis] * scale - reach, (window[axis] + window[axis + 2]) * scale + reach
            ends.append((max(math.floor(start), 0), min(math.ceil(stop), after[axis])))
        (top, bottom), (left, right) = ends
        return top, left, bottom - top, right - left

    def reads(self, window: Window, shape: Shape) -> Window:
        if window[2:] == self.size:
            return 0, 0, shape[0], shape[1]
        return self._carried(window, self.size, shape)

    def spreads(self, window: Window, shape: Shape) -> Window:
        """The window of its result that a window of its input has a part in."""
        return self._carried(window, shape, self.size)

    def write(self, pixels: np.ndarray, window: Window, shape: Shape, out: np.ndarray) -> np.ndarray:
        top, left, _, _ = self.reads(window, shape)
        row = -top, -left, shape[0], shape[1], *self.size, *window[:2]
        return resize_part(pixels, row, self.interpolation, self.pillow, out)


class Lookup(WritingStep):
    """Replaces each uint8 level by its entry in a `(C, 256)` table.

    Any arithmetic on single values is recorded by running it on the table. The result is therefore that of
    the eager call to the last bit, on any backend.
    """

    __slots__ = ("labels", "table")
    is_pointwise = ignores_mirror = prefers_tail = planar = True

    def __init__(self, table: np.ndarray, labels: tuple[str, ...]) -> None:
        self.table, self.labels = table, labels

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return shape, self.table.dtype

    def write(self, pixels: np.ndarray, window: Window, shape: Shape, out: np.ndarray) -> np.ndarray:
        return transfer(pixels, out, self.table)

    def mapped(
        self, label: str, key: Hashable, change: Callable[..., np.ndarray], *arguments: Any
    ) -> "Lookup | None":
        """This step and then `change`, which takes and gives `(C, 1, 256)` values. None if that fails.

        Changes with the same `key` must be the same, and are run once. A key of None is never the same.
        """
        if known := [] if key is None else _results_of(self, key):
            return known[0]
        try:
            table = change(self.table[:, None], *arguments)
        except Exception:
            # The image may lack the level that failed. If it doesn't, the eager call raises the error.
            return None
        if table.shape != (len(self.table), 1, 256):
            return None
        known.append(Lookup(np.ascontiguousarray(table[:, 0]), (*self.labels, label)))
        return known[0]


@functools.lru_cache(maxsize=128)
def _results_of(lookup: Lookup, key: Hashable) -> list[Lookup]:
    """The list in which `Lookup.mapped` keeps its result."""
    return []


@functools.cache
def unchanged_levels(channels: int) -> Lookup:
    return Lookup(np.tile(np.arange(256, dtype=np.uint8), (channels, 1)), ())


def split_lookup(image: PendingImage) -> tuple[PendingImage, Lookup] | None:
    """The image as uint8 levels and a table, if it is that."""
    work = image.work
    if type(work) is tuple and type(work[1]) is Lookup:
        return work[0], work[1]
    return (image, unchanged_levels(image.shape[2])) if image.dtype == UINT8 else None
