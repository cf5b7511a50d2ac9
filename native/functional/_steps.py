"""The steps of a pending image that run this package's functions, on the host or in a batch's tail."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from native.functional._planes import Picture, Planes
from native.host import _compiled
from native.host._colour import colour_by_kernel
from native.host._pending.image import Shape, Step, Window, WritingStep, cut
from native.host._pending.steps import overlap
from native.host._transfer import lies_in_planes, transfer
from native.kernels._resize import resample_into
from native.kernels._taps import Method, Taps, taps


class Operation(NamedTuple):
    """What of a step is compiled into a program: `function(image, *settings, *numbers)`.

    Attributes:
        count: how many numbers it takes. They are data, so other draws compile nothing.
    """

    label: str
    function: Callable[..., Picture]
    settings: tuple[Any, ...]
    count: int  # type: ignore[assignment]
    pillow: bool

    def run(self, data: Any, numbers: Any) -> Any:
        """On `(C, H, W)` values. `numbers` may be traced, and may have more than it takes."""
        own = [numbers[place] for place in range(self.count)]
        result: Any = self.function(Planes(data, self.pillow), *self.settings, *own)
        return result.data


class Call(Step):
    """An operation that keeps the shape and the dtype, with one sample's numbers."""

    __slots__ = ("ignores_mirror", "is_pointwise", "margin", "numbers", "operation", "planar", "prefers_tail")

    def __init__(
        self, operation: Operation, numbers: tuple[float, ...], reach: str | int, prefers_tail: bool
    ) -> None:
        """`reach` is what a pixel depends on: "pixel", the "histogram", "any" pixel, or those so near."""
        self.operation, self.numbers, self.prefers_tail = operation, numbers, prefers_tail
        self.is_pointwise = reach == "pixel"
        self.ignores_mirror = self.is_pointwise or (reach == "histogram" and operation.pillow)
        self.margin = reach if isinstance(reach, int) else None
        self.planar = not operation.pillow

    def reads(self, window: Window, shape: Shape) -> Window:
        if (margin := self.margin) is None:
            return super().reads(window, shape)
        top, left, height, width = window
        return (
            overlap((top - margin, left - margin, height + 2 * margin, width + 2 * margin), shape) or window
        )

    def _changed(self, pixels: np.ndarray) -> np.ndarray:
        return self.operation.run(pixels.transpose(2, 0, 1), self.numbers).transpose(1, 2, 0)

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        top, left, _, _ = self.reads(window, shape)
        return cut(self._changed(pixels), (window[0] - top, window[1] - left, *window[2:]))


class Colour(Call):
    """One of `ColorJitter`'s changes of an RGB image that follows Pillow. The host has a kernel for it."""

    __slots__ = ()

    def _changed(self, pixels: np.ndarray) -> np.ndarray:
        kernels = _compiled.current()
        if kernels is None or not kernels.colours:
            return super()._changed(pixels)
        if lies_in_planes(pixels):
            pixels = transfer(pixels, np.empty(pixels.shape, pixels.dtype))
        return colour_by_kernel(kernels, pixels, self.operation.label, self.numbers[0])


class PlainWarp(Call):
    """A tensor's warp with one fill for all channels, which may be any number of masks."""

    __slots__ = ()
    treats_channels_alike = True


class HostCall(Step):
    """`function(image, *arguments)`, which no tail runs. It may change the `size` or the `channels`."""

    __slots__ = ("arguments", "channels", "function", "is_pointwise", "pillow", "planar", "size")

    def __init__(
        self,
        function: Callable[..., Any],
        pillow: bool,
        arguments: tuple[Any, ...],
        *,
        is_pointwise: bool = False,
        size: tuple[int, int] | None = None,
        channels: int | None = None,
    ) -> None:
        self.function, self.pillow, self.arguments, self.planar = function, pillow, arguments, not pillow
        self.is_pointwise, self.size, self.channels = is_pointwise, size, channels

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return (*(self.size or shape[:2]), self.channels or shape[2]), dtype

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        image = self.function(Planes(pixels.transpose(2, 0, 1), self.pillow), *self.arguments)
        changed = image.data.transpose(1, 2, 0)
        return changed if self.is_pointwise else cut(changed, window)


class Resample(WritingStep):
    """A tensor's resize in floats, or without antialiasing. Only the wanted window is computed.

    With a `table` it takes uint8 levels, and resizes their float32 entries.
    """

    __slots__ = ("method", "size", "table")
    planar = True

    def __init__(self, size: tuple[int, int], method: Method, table: np.ndarray | None = None) -> None:
        self.size, self.method, self.table = size, method, table

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return (*self.size, shape[2]), dtype if self.table is None else self.table.dtype

    def after_lookup(self, table: np.ndarray) -> Step | None:
        return Resample(self.size, self.method, table) if table.dtype == np.float32 else None

    def _taps(self, window: Window, shape: Shape, axis: int) -> Taps:
        kept = slice(window[axis], window[axis] + window[axis + 2])
        return Taps(*(part[:, kept] for part in taps(shape[axis], self.size[axis], self.method)))

    def reads(self, window: Window, shape: Shape) -> Window:
        # An index only grows, from tap to tap and from output to output.
        rows, columns = (self._taps(window, shape, axis).index for axis in (0, 1))
        top, left = int(rows[0, 0]), int(columns[0, 0])
        return top, left, int(rows[-1, -1]) + 1 - top, int(columns[-1, -1]) + 1 - left

    def write(self, pixels: np.ndarray, window: Window, shape: Shape, out: np.ndarray) -> np.ndarray:
        both = (self._taps(window, shape, axis) for axis in (0, 1))
        down, across = (Taps(index - index[0, 0], weight) for index, weight in both)
        resample_into(
            out.transpose(2, 0, 1), pixels.transpose(2, 0, 1), down, across, self.method, self.table
        )
        return out


class Erase(Step):
    """Overwrites a window that lies inside the image with `value`, which is `(C, 1, 1)` or `(C, h, w)`."""

    __slots__ = ("value", "window")
    prefers_tail = True

    def __init__(self, window: Window, value: np.ndarray) -> None:
        self.window, self.value = window, value

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        erased = pixels.copy("K")
        cut(erased, self.window)[...] = self.value.transpose(1, 2, 0)
        return cut(erased, window)
