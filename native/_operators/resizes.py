"""Operators that resize."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.image_operator import GeometricOperator, Options, Params
from native._core.keys import Draws, Key, RowDraws
from native._core.windows import Filter, ReadsWindow, Window, whole
from native.functional import Picture, Size
from native.kernels import INTERPOLATIONS, Array, Scalar


def window_sides(
    draws: Draws, size: Size, scale: tuple[float, float], ratio: tuple[float, float]
) -> tuple[Scalar, Scalar]:
    """Two sides, with a share of the area within `scale`, and the first over the second within `ratio`."""
    area = size[0] * size[1] * draws.uniform(*scale)
    stretch = math.e ** draws.uniform(math.log(ratio[0]), math.log(ratio[1]))
    return draws.round((area * stretch) ** 0.5), draws.round((area / stretch) ** 0.5)


class _Resampling(GeometricOperator, ReadsWindow):
    """The base of the operators that resize an image, or a window of it."""

    def __init__(self, interpolation: str, antialias: bool, eight_bit: bool, options: Options) -> None:
        super().__init__(**options)
        self.interpolation = checks.one_of("interpolation", interpolation, INTERPOLATIONS)
        self.antialias = bool(antialias)
        self.eight_bit = bool(eight_bit)

    def _filter(self) -> Filter:
        return Filter(self.interpolation, self.antialias, self.eight_bit)

    def _resample(self, image: Picture, params: Params, interpolation: str) -> Picture:
        raise NotImplementedError

    def _image(self, image: Picture, params: Params) -> Picture:
        return self._resample(image, params, self.interpolation)

    def _mask(self, mask: Picture, params: Params) -> Picture:
        return self._resample(mask, params, "nearest")


class Resize(_Resampling):
    """Resize to (height, width), or so that the shorter side is `size`.

    Args:
        size: None scales the longer side to `max_size`.
        interpolation: "nearest", "nearest-exact", "bilinear", "bicubic" or "lanczos"; for images that follow
            Pillow, also "box" and "hamming".
        max_size: a limit on the longer side, where `size` is the shorter.
        antialias: images that follow Pillow are always antialiased.
        eight_bit: resize other uint8 images as torchvision's v2 does, without going through floats.
    """

    _random = False

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: str = "bilinear",
        max_size: int | None = None,
        antialias: bool = True,
        *,
        eight_bit: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(interpolation, antialias, eight_bit, options)
        self.size: int | Size | None = None
        if size is not None:
            sides = checks.size("size", size)
            self.size = sides if isinstance(size, Sequence) and len(size) == 2 else sides[0]
        self.max_size = None if size is not None and max_size is None else checks.count("max_size", max_size)
        if self.max_size and self.size and (isinstance(self.size, tuple) or self.max_size <= self.size):
            raise ValueError(
                f"max_size goes with one size that is below it, but got {size=} and {max_size=}."
            )

    def output_size(self, size: Size | None) -> Size | None:
        if isinstance(self.size, tuple):
            return self.size
        return size and F.resized_size(size, self.size, self.max_size)

    def _window(self, keys: Key, sizes: np.ndarray) -> Window:
        resized = [F.resized_size(size, self.size, self.max_size) for size in sizes.tolist()]
        return Window(whole(sizes), np.array(resized, np.int64))

    def _resample(self, image: Picture, params: Params, interpolation: str) -> Picture:
        size = F.resized_size(F.size_of(image), self.size, self.max_size)
        return F.resize(image, size, interpolation, self.antialias, eight_bit=self.eight_bit)

    def _mask(self, mask: Picture, params: Params) -> Picture:
        return self._resample(
            mask, params, "nearest-exact" if self.interpolation == "nearest-exact" else "nearest"
        )

    def _canvas(self, params: Params, size: Size) -> None:
        return None

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        rows, columns = F.resized_size(size, self.size, self.max_size)
        return x * (columns / size[1]), y * (rows / size[0])


class RandomResizedCrop(_Resampling):
    """Crop a random window and resize it to `size`. It draws `top`, `left`, `height` and `width`.

    Args:
        scale: the range of the window's share of the area.
        ratio: the range of its width over its height.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        antialias: bool = True,
        *,
        eight_bit: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(interpolation, antialias, eight_bit, options)
        self.size = checks.size("size", size)
        self._loops_from = 0 if interpolation in ("bicubic", "lanczos") else math.inf
        self.scale = checks.span("scale", scale, least=0)
        self.ratio = checks.span("ratio", ratio, least=1e-9)

    def output_size(self, size: Size | None) -> Size:
        return self.size

    def _draw(self, draws: Draws, size: Size) -> Params:
        rows, columns = size

        def attempt(tried: Draws) -> tuple[Any, tuple[Any, Any, bool]]:
            width, height = window_sides(tried, size, self.scale, self.ratio)
            return (height > 0) & (height <= rows) & (width > 0) & (width <= columns), (height, width, True)

        # Where no try fits: the largest centred window whose ratio is in the range.
        tall, wide = columns / rows < self.ratio[0], columns / rows > self.ratio[1]
        nearest = draws.round if isinstance(draws, RowDraws) else round
        height = rows + tall * (nearest(columns / self.ratio[0]) - rows)
        width = columns + wide * (nearest(rows * self.ratio[1]) - columns)
        height, width, found = draws.first(attempt, 10, (height + (height < 1), width + (width < 1), False))
        top, left = (
            found * draws.integer(room + 1) + (1 - found) * (room >> 1)
            for room in (rows - height, columns - width)
        )
        return {"top": top, "left": left, "height": height, "width": width}

    def _window(self, keys: Key, sizes: np.ndarray) -> Window:
        drawn = self._draw(RowDraws(keys), tuple(sizes.T))
        box = np.stack([drawn[side] for side in ("top", "left", "height", "width")], axis=1)
        return Window(box, np.full_like(sizes, self.size))

    def _resample(self, image: Picture, params: Params, interpolation: str) -> Picture:
        window = params["top"], params["left"], params["height"], params["width"]
        return F.resized_crop(
            image, window, self.size, interpolation, self.antialias, eight_bit=self.eight_bit
        )

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return (
            (x - params["left"]) * (self.size[1] / params["width"]),
            (y - params["top"]) * (self.size[0] / params["height"]),
        )
