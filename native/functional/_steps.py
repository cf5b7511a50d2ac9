"""The steps of a pending image that run this package's functions, on the host or in a batch's tail."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from native.functional._planes import Picture, Planes
from native.host import _compiled
from native.host._colour import colour_by_kernel
from native.host._pending.image import Shape, Step, Window, cut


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

    __slots__ = ("ignores_mirror", "is_pointwise", "numbers", "operation", "prefers_tail")

    def __init__(
        self, operation: Operation, numbers: tuple[float, ...], reach: str, prefers_tail: bool
    ) -> None:
        """`reach` is what a pixel depends on: "pixel", the image's "histogram", or its "neighbours"."""
        self.operation, self.numbers, self.prefers_tail = operation, numbers, prefers_tail
        self.is_pointwise = reach == "pixel"
        self.ignores_mirror = self.is_pointwise or (reach == "histogram" and operation.pillow)

    def _changed(self, pixels: np.ndarray) -> np.ndarray:
        return self.operation.run(pixels.transpose(2, 0, 1), self.numbers).transpose(1, 2, 0)

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        return self._changed(pixels) if self.is_pointwise else cut(self._changed(pixels), window)


class Colour(Call):
    """One of `ColorJitter`'s changes of an RGB image that follows Pillow. The host has a kernel for it."""

    __slots__ = ()

    def _changed(self, pixels: np.ndarray) -> np.ndarray:
        kernels = _compiled.current()
        if kernels is None or not kernels.colours:
            return super()._changed(pixels)
        return colour_by_kernel(kernels, pixels, self.operation.label, self.numbers[0])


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
