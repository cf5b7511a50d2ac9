"""Transforms that rotate and warp."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from PIL import Image

import native
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.base import Body, ChanceBody
from datarax_compat.transforms._ops.interpolation import Interpolation, InterpolationMode

Amount: TypeAlias = float | Sequence[float]
Range: TypeAlias = Sequence[float] | None
Corners: TypeAlias = list[list[int]]


def channel_fill(img: Any, fill: Any) -> Any:
    """`fill` as v1's warps take it for `img`."""
    if fill is None or isinstance(img, Image.Image):
        return fill
    return [float(value) for value in (fill if isinstance(fill, Sequence) else [fill])]


class Warping(Body):
    _reads_boxes = True

    def _checked_fill(self, fill: Any) -> Any:
        return 0 if fill is None else checks.fill(fill)

    def _sampling(self, kind: Kind) -> dict[str, Any]:
        """The native operator's arguments that say how to sample."""
        return {"interpolation": self._warp_interpolation(kind), **self._fills(kind)}


class RandomRotationBody(Warping):
    def __init__(
        self,
        degrees: Amount,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Range = None,
        fill: Any = 0,
    ) -> None:
        self.degrees = checks.angles("degrees", degrees, 2)
        self.interpolation = self._checked_interpolation(interpolation, warp=True)
        self.expand = expand
        self.fill = self._checked_fill(fill)
        self.center = checks.center(center)

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """Draw the angle."""
        return stream().uniform(float(degrees[0]), float(degrees[1]))

    def _operator(self, kind: Kind) -> native.Operator:
        if self.expand:
            raise Untraceable("with expand=True, the size of its result depends on the draw")
        return native.RandomRotation(self.degrees, center=self.center, **self._sampling(kind))


class RandomRotation(RandomRotationBody):
    """Turn anticlockwise by an angle drawn from `degrees`: (low, high), or the reach on both sides of zero.

    `center` is (x, y) in pixels, by default the middle. With `expand`, the result holds the whole image.
    """

    def forward(self, img: Any) -> Any:
        angle = self.get_params(self.degrees)
        return F.rotate(
            img, angle, self.interpolation, self.expand, self.center, channel_fill(img, self.fill)
        )

    def extra_repr(self) -> str:
        center = "" if self.center is None else f", center={self.center}"
        return (
            f"degrees={self.degrees}, interpolation={self.interpolation.value}, "
            f"expand={self.expand}{center}, fill={self.fill}"
        )


def draw_affine(
    degrees: Sequence[float], translate: Range, scale: Range, shear: Range, size: Sequence[int]
) -> tuple[float, tuple[int, int], float, tuple[float, float]]:
    """`size` is (width, height)."""
    uniform = stream().uniform
    angle = uniform(degrees[0], degrees[1])
    x = y = 0
    if translate is not None:
        reaches = translate[0] * size[0], translate[1] * size[1]
        x, y = (round(uniform(-reach, reach)) for reach in reaches)
    factor = 1.0 if scale is None else uniform(scale[0], scale[1])
    shear_x = 0.0 if shear is None else uniform(shear[0], shear[1])
    shear_y = 0.0 if shear is None or len(shear) < 4 else uniform(shear[2], shear[3])
    return angle, (x, y), factor, (shear_x, shear_y)


class RandomAffineBody(Warping):
    def __init__(
        self,
        degrees: Amount,
        translate: Range = None,
        scale: Range = None,
        shear: Amount | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Any = 0,
        center: Range = None,
    ) -> None:
        self.degrees = checks.angles("degrees", degrees, 2)
        for share in () if translate is None else checks.sequence("translate", translate, 2):
            checks.within("Each value of translate", share, 0, 1)
        if scale is not None:
            if min(checks.sequence("scale", scale, 2)) <= 0:
                raise ValueError(f"scale must be positive, but got {scale!r}.")
            checks.rising("scale", scale)
        self.translate = translate
        self.scale = scale
        self.shear = None if shear is None else checks.angles("shear", shear, 2, 4)
        self.interpolation = self._checked_interpolation(interpolation, warp=True)
        self.fill = self._checked_fill(fill)
        self.center = checks.center(center)

    @staticmethod
    def get_params(
        degrees: Sequence[float],
        translate: Range,
        scale_ranges: Range,
        shears: Range,
        img_size: Sequence[int],
    ) -> tuple[float, tuple[int, int], float, tuple[float, float]]:
        """Draw `affine`'s angle, translation, scale and shear. `img_size` is (width, height)."""
        return draw_affine(degrees, translate, scale_ranges, shears, img_size)

    def _operator(self, kind: Kind) -> native.Operator:
        ranges = self.degrees, self.translate, self.scale, self.shear
        return native.RandomAffine(*ranges, center=self.center, **self._sampling(kind))


class RandomAffine(RandomAffineBody):
    """Shear, scale, turn and move, each by a random amount.

    Args:
        degrees: (low, high), or the reach on both sides of zero. Positive is clockwise.
        translate: the furthest move, as shares of the width and the height.
        scale: the range of the factor.
        shear: degrees along x as for `degrees`, or the ranges along x and y as four numbers.
        center: (x, y) in pixels, by default the middle.
    """

    def forward(self, img: Any) -> Any:
        _, rows, columns = F.get_dimensions(img)
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, [columns, rows])
        return F.affine(img, *drawn, self.interpolation, channel_fill(img, self.fill), self.center)  # type: ignore[arg-type]

    def extra_repr(self) -> str:
        shown = vars(self) | {"interpolation": self.interpolation.value}
        usual = {"degrees": None, "translate": None, "scale": None, "shear": None}
        return ", ".join(
            f"{name}={shown[name]}"
            for name, default in {**usual, "interpolation": "nearest", "fill": 0, "center": None}.items()
            if shown[name] != default
        )


def draw_corners(width: int, height: int, distortion_scale: float) -> tuple[Corners, Corners]:
    randint = stream().randint
    across, down = (int(distortion_scale * (side // 2)) + 1 for side in (width, height))
    left, right, top, bottom = (0, across), (width - across, width), (0, down), (height - down, height)
    moved = [
        [randint(*x), randint(*y)] for x, y in ((left, top), (right, top), (right, bottom), (left, bottom))
    ]
    return [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]], moved


class RandomPerspectiveBody(Warping, ChanceBody):
    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Any = 0,
    ) -> None:
        super().__init__(p)
        self.distortion_scale = checks.number("distortion_scale", distortion_scale)
        self.interpolation = self._checked_interpolation(interpolation, warp=True)
        self.fill = self._checked_fill(fill)

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[Corners, Corners]:
        """The image's corners as [x, y], clockwise from the top left, and the places drawn for them."""
        return draw_corners(width, height, distortion_scale)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomPerspective(self.distortion_scale, self._chance(), **self._sampling(kind))


class RandomPerspective(RandomPerspectiveBody):
    """With probability `p`, pull each corner inwards by up to `distortion_scale` of the way to the middle."""

    def forward(self, img: Any) -> Any:
        _, rows, columns = F.get_dimensions(img)
        if not stream().rand() < self.p:
            return img
        corners = self.get_params(columns, rows, self.distortion_scale)
        return F.perspective(img, *corners, self.interpolation, channel_fill(img, self.fill))
