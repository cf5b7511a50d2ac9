"""Transforms that resize."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import native
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families import resizes as bodies
from datarax_compat.transforms._ops.interpolation import Interpolation
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._transform import Transform
from datarax_compat.transforms.v2._utils import query_size

SIZE_VARIES = "the size of its result depends on the draw"


def draw_single(low: float, high: float) -> np.float32:
    """A factor for a size. It is float32, as in torch, since the product is truncated."""
    return float(low) + np.float32(stream().rand()) * float(high - low)


class _Resampling(Transform, bodies.Resampling):
    _pillow_only = ("box", "hamming")

    def _resampling(self, kind: Kind) -> dict[str, Any]:
        return super()._resampling(kind) | {"eight_bit": True}


class Resize(_Resampling, bodies.ResizeBody):
    """Resize to (height, width), or so that the shorter side is `size` and the longer at most `max_size`.

    With `size=None`, the longer side becomes `max_size`. PIL images are always antialiased.
    """

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: Interpolation = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        sides = [size] if isinstance(size, int) else size
        if size is None and not isinstance(max_size, int):
            raise ValueError(f"With size=None, max_size must be an integer, but got {max_size!r}.")
        if sides is not None and not (isinstance(sides, Sequence) and len(sides) in (1, 2)):
            raise ValueError(f"size must be an integer, a sequence of one or two, or None, but got {size!r}.")
        super().__init__(sides and list(sides), interpolation, max_size, antialias)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        options = {
            "interpolation": self.interpolation,
            "max_size": self.max_size,
            "antialias": self.antialias,
        }
        return self._call_kernel(F.resize, inpt, self.size, **options)


class RandomResizedCrop(_Resampling, bodies.RandomResizedCropBody):
    """Crop a random window and resize it to `size`.

    `scale` is the range of the window's share of the area, and `ratio` that of its width over its height.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(size, scale, ratio, interpolation, antialias)
        if len(scale) != 2 or len(ratio) != 2:
            raise TypeError(f"scale and ratio must be two numbers each, but got {scale!r} and {ratio!r}.")

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        top, left, height, width = bodies.draw_window(*query_size(flat_inputs), self.scale, self.ratio)
        return {"top": top, "left": left, "height": height, "width": width}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        options = {"size": self.size, "interpolation": self.interpolation, "antialias": self.antialias}
        return self._call_kernel(F.resized_crop, inpt, **params, **options)


class _RandomSize(Transform):
    def __init__(self, interpolation: Interpolation, antialias: bool | None) -> None:
        self.interpolation = self._checked_interpolation(interpolation)
        self.antialias = antialias

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        options = {"interpolation": self.interpolation, "antialias": self.antialias}
        return self._call_kernel(F.resize, inpt, size=params["size"], **options)

    def _operator(self, kind: Kind) -> native.Operator:
        raise Untraceable(SIZE_VARIES)


class ScaleJitter(_RandomSize):
    """Scale to fit within `target_size`, and then by a factor drawn from `scale_range`.

    As in torchvision, the first number of `target_size` bounds the width, and the second the height.
    """

    def __init__(
        self,
        target_size: tuple[int, int],
        scale_range: tuple[float, float] = (0.1, 2.0),
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        self.target_size = checks.two_numbers("target_size", target_size)
        self.scale_range = checks.two_numbers("scale_range", scale_range)
        super().__init__(interpolation, antialias)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        rows, columns = query_size(flat_inputs)
        fit = float(min(self.target_size[1] / rows, self.target_size[0] / columns))
        factor = fit * draw_single(*self.scale_range)
        return {"size": (int(rows * factor), int(columns * factor))}


class RandomShortestSize(_RandomSize):
    """Resize so that the shorter side is one of `min_size`, and the longer at most `max_size`."""

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        self.min_size = [min_size] if isinstance(min_size, int) else list(min_size)
        if not self.min_size:
            raise RuntimeError("min_size is empty, so there is no size to draw.")
        self.max_size = max_size
        super().__init__(interpolation, antialias)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        size = query_size(flat_inputs)
        factor = self.min_size[stream().randint(0, len(self.min_size))] / min(size)
        if self.max_size is not None:
            factor = min(factor, self.max_size / max(size))
        return {"size": tuple(int(side * factor) for side in size)}


class RandomResize(_RandomSize):
    """Resize so that the shorter side is drawn from `min_size` up to, but not including, `max_size`."""

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        if not min_size < max_size:
            raise RuntimeError(f"min_size must be below max_size, but got {min_size} and {max_size}.")
        self.min_size = min_size
        self.max_size = max_size
        super().__init__(interpolation, antialias)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"size": [stream().randint(self.min_size, self.max_size)]}
