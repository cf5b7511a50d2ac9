"""Transforms that resize."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

import native
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.base import Body
from datarax_compat.transforms.functional import InterpolationMode

Window: TypeAlias = tuple[int, int, int, int]
"""(top, left, height, width)"""


def window_shapes(area: int, scale: Sequence[float], ratio: Sequence[float]) -> Iterator[tuple[int, int]]:
    """Up to ten tries at a window's two sides, of which the first over the second is in `ratio`."""
    draws, single = stream(), np.float32
    low, high = math.log(single(ratio[0])), math.log(single(ratio[1]))
    for _ in range(10):
        share = area * draws.uniform(scale[0], scale[1])
        aspect = float(single(math.exp(draws.uniform(low, high))))
        yield round(math.sqrt(share * aspect)), round(math.sqrt(share / aspect))


def place_window(rows: int, columns: int, height: int, width: int) -> Window:
    draws = stream()
    return draws.randint(0, rows - height + 1), draws.randint(0, columns - width + 1), height, width


def draw_window(rows: int, columns: int, scale: Sequence[float], ratio: Sequence[float]) -> Window:
    for width, height in window_shapes(rows * columns, scale, ratio):
        if 0 < width <= columns and 0 < height <= rows:
            return place_window(rows, columns, height, width)
    # No try fits: the largest centred window whose ratio is in the range.
    height = round(columns / min(ratio)) if columns / rows < min(ratio) else rows
    width = round(rows * max(ratio)) if columns / rows > max(ratio) else columns
    return (rows - height) // 2, (columns - width) // 2, height, width


class Resampling(Body):
    _reads_boxes = True
    _pillow_only: ClassVar[tuple[str, ...]] = ("box", "hamming", "lanczos")
    antialias: bool | None

    def _resampling(self, kind: Kind) -> dict[str, Any]:
        """The native operator's arguments that say how to resample."""
        name = self._native_interpolation()
        if kind is not Kind.PIL and name in self._pillow_only:
            raise Untraceable(f"only PIL images have {name} interpolation")
        return {"interpolation": name, "antialias": bool(self.antialias)}


class ResizeBody(Resampling):
    def __init__(self, size: Any, interpolation: Any, max_size: int | None, antialias: bool | None) -> None:
        sides = [size] if isinstance(size, int) else size or []
        if any(checks.number("size", side) <= 0 for side in sides):
            raise ValueError(f"size must be positive, but got {size!r}.")
        if max_size is not None and sides and (len(sides) == 2 or max_size <= sides[0]):
            raise ValueError(
                f"max_size goes with one size that is below it, but got {size=} and {max_size=}."
            )
        self.size = size
        self.interpolation = self._checked_interpolation(interpolation)
        self.max_size = max_size
        self.antialias = antialias

    def _operator(self, kind: Kind) -> native.Operator:
        return native.Resize(self.size, max_size=self.max_size, **self._resampling(kind))


class Resize(ResizeBody):
    """Resize to (height, width), or so that the shorter side is `size` and the longer at most `max_size`.

    PIL images are always antialiased.
    """

    _shown = "size={size}, interpolation={interpolation.value}, max_size={max_size}, antialias={antialias}"

    def __init__(
        self,
        size: int | Sequence[int],
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        if not isinstance(size, int):
            checks.sequence("size, unless it is an integer,", size, 1, 2)
        super().__init__(size, interpolation, max_size, antialias)

    def forward(self, img: Any) -> Any:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class RandomResizedCropBody(Resampling):
    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: InterpolationMode | int | str = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self.size = checks.size(size)
        checks.window_ranges(scale, ratio)
        self.scale = scale
        self.ratio = ratio
        self.interpolation = self._checked_interpolation(interpolation)
        self.antialias = antialias

    @staticmethod
    def get_params(img: Any, scale: Sequence[float], ratio: Sequence[float]) -> Window:
        """Draw (top, left, height, width)."""
        _, rows, columns = F.get_dimensions(img)
        return draw_window(rows, columns, scale, ratio)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomResizedCrop(self.size, self.scale, self.ratio, **self._resampling(kind))


class RandomResizedCrop(RandomResizedCropBody):
    """Crop a random window and resize it to `size`.

    `scale` is the range of the window's share of the area, and `ratio` that of its width over its height.
    """

    def forward(self, img: Any) -> Any:
        window = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *window, self.size, self.interpolation, self.antialias)

    def extra_repr(self) -> str:
        scale, ratio = (tuple(round(end, 4) for end in ends) for ends in (self.scale, self.ratio))
        return (
            f"size={self.size}, scale={scale}, ratio={ratio}, interpolation={self.interpolation.value}, "
            f"antialias={self.antialias}"
        )
