"""The steps that need nothing but NumPy and the host's kernels."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from native.host._pending.image import MIRROR, UINT8, Crop, PendingImage, Shape, Step, Window
from native.host._resize import resize_windows
from native.host._windows import windows_of


class Frame(Step):
    """Keeps a window that reaches outside the image, where it has the colour `fill`. A pad is one."""

    __slots__ = ("fill", "window")

    def __init__(self, window: Window, fill: Any) -> None:
        self.window, self.fill = window, fill

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return (self.window[2], self.window[3], shape[2]), dtype

    def _overlap(self, window: Window, shape: Shape) -> Window | None:
        top, left = self.window[0] + window[0], self.window[1] + window[1]
        bottom, right = min(top + window[2], shape[0]), min(left + window[3], shape[1])
        top, left = max(top, 0), max(left, 0)
        return (top, left, bottom - top, right - left) if top < bottom and left < right else None

    def reads(self, window: Window, shape: Shape) -> Window:
        # No source reads an empty window.
        return self._overlap(window, shape) or (0, 0, 1, 1)

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        overlap = self._overlap(window, shape)
        if overlap is not None and overlap[2:] == window[2:]:
            return pixels
        framed = np.empty((window[2], window[3], shape[2]), pixels.dtype)
        framed[0] = self.fill
        framed[1:] = framed[0]
        if overlap is not None:
            top, left = overlap[0] - self.window[0] - window[0], overlap[1] - self.window[1] - window[1]
            framed[top : top + overlap[2], left : left + overlap[3]] = pixels
        return framed


def framed(window: Window, shape: Shape, fill: Any = 0) -> Step:
    """The step that keeps a window, inside the image or not."""
    top, left, height, width = window
    is_inside = top >= 0 and left >= 0 and top + height <= shape[0] and left + width <= shape[1]
    return Crop(window) if is_inside else Frame(window, fill)


class UpsideDown(Step):
    """Flips top to bottom."""

    __slots__ = ()

    def __reduce__(self) -> str:
        return "UPSIDE_DOWN"

    def reads(self, window: Window, shape: Shape) -> Window:
        return shape[0] - window[0] - window[2], window[1], window[2], window[3]

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        return pixels[::-1]


UPSIDE_DOWN = UpsideDown()


class Resize(Step):
    """Resizes uint8 as Pillow does, or without `pillow` as torch does. Only the wanted window is computed."""

    __slots__ = ("interpolation", "pillow", "size")

    def __init__(self, size: tuple[int, int], interpolation: str, pillow: bool = True) -> None:
        self.size, self.interpolation, self.pillow = size, interpolation, pillow

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return (self.size[0], self.size[1], shape[2]), dtype

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        row = 0, 0, shape[0], shape[1], *self.size, *window[:2]
        if pixels.strides[1] != 1 or shape[2] == 1:
            resized = np.empty((window[2], window[3], shape[2]), np.uint8)
            resize_windows([pixels], windows_of([row], self.interpolation, self.pillow), [resized])
            return resized
        # Pixels that lie in planes are resized plane by plane, which spares interleaving them.
        planes = np.empty((shape[2], window[2], window[3], 1), np.uint8)
        each = windows_of([row] * shape[2], self.interpolation, self.pillow)
        resize_windows(list(pixels.transpose(2, 0, 1)[..., None]), each, planes)
        return planes[..., 0].transpose(1, 2, 0)


class Lookup(Step):
    """Replaces each uint8 level by its entry in a `(C, 256)` table.

    Any arithmetic on single values is recorded by running it on the table. The result is therefore that of
    the eager call to the last bit, on any backend.
    """

    __slots__ = ("labels", "table")
    is_pointwise = ignores_mirror = prefers_tail = True

    def __init__(self, table: np.ndarray, labels: tuple[str, ...]) -> None:
        self.table, self.labels = table, labels

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return shape, self.table.dtype

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        planes = np.empty((shape[2], window[2], window[3]), self.table.dtype)
        for channel, plane in enumerate(planes):
            self.table[channel].take(pixels[..., channel], out=plane, mode="clip")
        return planes.transpose(1, 2, 0)

    def mapped(
        self, label: str, key: Hashable, change: Callable[..., np.ndarray], *arguments: Any
    ) -> "Lookup | None":
        """This step and then `change`, which takes and gives `(C, 1, 256)` values. None if that fails.

        Changes with the same `key` must be the same, and are run once. A key of None is never the same.
        """
        if (known := _mapped.get((self, key))) is not None:
            return known
        try:
            table = change(self.table[:, None], *arguments)
        except Exception:
            # The image may lack the level that failed. If it doesn't, the eager call raises the error.
            return None
        if table.shape != (len(self.table), 1, 256):
            return None
        result = Lookup(np.ascontiguousarray(table[:, 0]), (*self.labels, label))
        if key is not None:
            if len(_mapped) >= _MOST_MAPPED:
                _mapped.clear()
            _mapped[self, key] = result
        return result


_MOST_MAPPED = 128
_mapped: dict[tuple[Lookup, Hashable], Lookup] = {}


@functools.cache
def _unchanged(channels: int) -> Lookup:
    return Lookup(np.tile(np.arange(256, dtype=np.uint8), (channels, 1)), ())


def split_lookup(image: PendingImage) -> tuple[PendingImage, Lookup] | None:
    """The image as uint8 levels and a table, if it is that."""
    work = image.work
    if type(work) is tuple and type(work[1]) is Lookup:
        return work[0], work[1]
    return (image, _unchanged(image.shape[2])) if image.dtype == UINT8 else None


def with_step(image: PendingImage, step: Step) -> PendingImage:
    """`image.then(step)`. A step that only moves pixels goes before a lookup, which so stays last."""
    work = image.work
    if (
        type(work) is tuple
        and type(work[1]) is Lookup
        and (step in (MIRROR, UPSIDE_DOWN) or type(step) is Crop)
    ):
        return work[0].then(step).then(work[1])
    return image.then(step)
