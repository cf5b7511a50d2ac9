"""Rotations and other affine warps, and what every warp shares.

Points are (x, y) in pixels, and angles are degrees. `fill` is the colour outside the image: None for black, a
number, or one for each channel. Tensors take NEAREST and BILINEAR, and PIL images BICUBIC too.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.checks import Amount, Range
from datarax_compat.transforms._core.dispatch import dispatched, kernel_for, mask_kernel_of
from datarax_compat.transforms._core.interpolation import (
    Interpolation,
    InterpolationMode,
    interpolation_name,
    v1_interpolation_name,
)
from datarax_compat.transforms._core.samples import query_size
from datarax_compat.transforms._core.shapes import get_dimensions, get_size
from datarax_compat.transforms._core.transform import Transform
from datarax_compat.transforms._core.values import (
    Fill,
    Value,
    check_axes,
    on_boxes,
    on_pixels,
    on_positions,
    to_python,
)
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints
from native import coordinates, functional, kernels
from native.functional import Size
from native.kernels import Array


def checked_angle(angle: Any) -> Any:
    if not isinstance(angle, (int, float, jax.Array)):
        raise TypeError(
            f"angle must be an int or a float, but got {type(angle).__name__}. Pass float(angle)."
        )
    return to_python(angle)


def checked_pair(pair: Any, name: str) -> Any:
    if not isinstance(pair, (list, tuple, jax.Array)):
        raise TypeError(f"{name} must be a list or tuple of x and y, but got {pair!r}.")
    if len(pair) != 2:
        raise ValueError(f"{name} must be two numbers, for x and y, but got {pair!r}.")
    return to_python(pair)


def checked_center(center: Any) -> Any:
    return None if center is None else checked_pair(center, "center")


def checked_warp_fill(fill: Any) -> Any:
    fill = to_python(fill)
    if not (fill is None or isinstance(fill, (int, float, list, jax.Array))):
        raise ValueError(f"fill must be None, a number or one for each channel, but got {fill!r}.")
    return fill


def warpable(img: Value) -> Value:
    """`img`, if v1's warps take its number of axes."""
    return check_axes(img, RuntimeError, RuntimeError)


def channel_fill(img: Any, fill: Any) -> Any:
    """`fill` as v1's warps take it for `img`."""
    if fill is None or isinstance(img, PIL.Image.Image):
        return fill
    return [float(value) for value in (fill if isinstance(fill, Sequence) else [fill])]


def warp_leaf(transform: Transform, function: Callable[..., Any], inpt: Any, **arguments: Any) -> Any:
    """One leaf of a v2 sample, warped with the transform's interpolation and its fill for that leaf."""
    options = {"interpolation": vars(transform)["interpolation"], "fill": transform._fill_for_leaf(inpt)}
    return transform._call_kernel(function, inpt, **arguments, **options)


@dispatched()
def rotate(
    inpt: Value,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: list[float] | None = None,
    fill: Fill = None,
) -> Value:
    """Turn anticlockwise about `center`, by default the middle. With `expand` the result holds it all."""
    name, angle = interpolation_name(interpolation), to_python(angle)
    if center is None and not isinstance(inpt, PIL.Image.Image) and not isinstance(angle, jax.Array):
        height, width = get_size(inpt)
        if angle % (90 if expand or height == width else 180) == 0:
            # Pixels land on pixels, so every interpolation is accepted and gives the same.
            return on_pixels(functional.rotate, inpt, angle, "nearest", expand)
    return _rotate(inpt, angle, name, expand, to_python(center), fill)


def _rotate(inpt: Value, angle: Any, interpolation: str, expand: bool, center: Any, fill: Fill) -> Value:
    is_quarter_turn = isinstance(angle, int | float) and angle % 180 == 90
    if expand and is_quarter_turn and not isinstance(inpt, PIL.Image.Image):
        # torch's cosine of a right angle is not quite zero, so the canvas may gain a row and a column.
        angle = math.nextafter(angle, math.inf)
    return on_pixels(functional.rotate, inpt, angle, interpolation, expand, center, checked_warp_fill(fill))


def rotate_v1(
    img: Value,
    angle: float,
    interpolation: InterpolationMode = InterpolationMode.NEAREST,
    expand: bool = False,
    center: list[float] | None = None,
    fill: Fill = None,
) -> Value:
    """Turn anticlockwise about `center`, by default the middle. With `expand` the result holds it all."""
    name, angle = v1_interpolation_name(interpolation), checked_angle(angle)
    return _rotate(warpable(img), angle, name, expand, checked_center(center), fill)


rotate_mask = mask_kernel_of(rotate, interpolation="nearest")


def rotation_map(size: Size, angle: Any, expand: bool, center: Any) -> tuple[Array, Size]:
    """The map, and the size of the canvas after it."""
    angle, center = checked_angle(angle), checked_center(center)
    forward = coordinates.affine_map(kernels.rotation_matrix(size, angle, center), size, expand)
    if not expand:
        return forward, size
    # torchvision measures this canvas about a pivot that is half an image further out than the true one.
    x, y = (size[1] / 2, size[0] / 2) if center is None else center
    matrix = kernels.rotation_matrix(size, angle, (x + size[1] / 2, y + size[0] / 2))
    return forward, kernels.expanded_size(size, matrix)


@kernel_for(rotate, BoundingBoxes)
def rotate_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    angle: float,
    expand: bool = False,
    center: list[float] | None = None,
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    forward, size = rotation_map(canvas_size, angle, expand, center)
    return on_boxes(coordinates.warp_boxes, bounding_boxes, format, forward, size, clamping_mode), size


@kernel_for(rotate, KeyPoints)
def rotate_keypoints(
    keypoints: Value, canvas_size: Size, angle: float, expand: bool = False, center: list[float] | None = None
) -> tuple[Value, Size]:
    forward, size = rotation_map(canvas_size, angle, expand, center)
    return on_positions(coordinates.warp_points, keypoints, forward), size


class _RandomRotation(BuiltinTransform):
    """Turn anticlockwise by an angle drawn from `degrees`: (low, high), or the reach on both sides of zero.

    `center` is (x, y) in pixels, by default the middle. With `expand`, the result holds the whole image.
    """

    _reads_boxes = True

    def __init__(
        self,
        degrees: Amount,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Range = None,
        fill: Any = 0,
    ) -> None:
        self.degrees = checks.angles("degrees", degrees, 2)
        self.interpolation = arguments.checked_interpolation(self, interpolation, warp=True)
        self.expand = expand
        self.fill = arguments.checked_fill(self, fill, warp=True)
        self.center = None if center is None else checks.sequence("center", center, 2)

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """Draw the angle."""
        return stream().uniform(float(degrees[0]), float(degrees[1]))

    def _operator(self, kind: Kind) -> native.Operator:
        if self.expand:
            raise Untraceable("with expand=True, the size of its result depends on the draw")
        return native.RandomRotation(self.degrees, center=self.center, **arguments.sampling(self, kind))


class RandomRotationV1(_RandomRotation):
    def forward(self, img: Any) -> Any:
        angle, fill = self.get_params(self.degrees), channel_fill(img, self.fill)
        return rotate_v1(img, angle, self.interpolation, self.expand, self.center, fill)

    def extra_repr(self) -> str:
        center = "" if self.center is None else f", center={self.center}"
        return (
            f"degrees={self.degrees}, interpolation={self.interpolation.value}, "
            f"expand={self.expand}{center}, fill={self.fill}"
        )


class RandomRotationV2(_RandomRotation, Transform):
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"angle": stream().uniform(self.degrees[0], self.degrees[1])}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return warp_leaf(self, rotate, inpt, **params, expand=self.expand, center=self.center)


def affine_arguments(angle: Any, translate: Any, scale: Any, shear: Any) -> tuple[Any, Any, Any, Any]:
    """A lone number shears along x, and a list of one shears along both axes."""
    angle, translate = checked_angle(angle), checked_pair(translate, "translate")
    if isinstance(shear, (int, float, np.number)) or (isinstance(shear, jax.Array) and not shear.ndim):
        shear = [shear, 0.0]
    elif isinstance(shear, (list, tuple)) and len(shear) == 1:
        shear = [shear[0], shear[0]]
    return angle, translate, to_python(scale), checked_pair(shear, "shear")


@dispatched(ValueError)
def affine(
    inpt: Value,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: list[float] | None = None,
) -> Value:
    """Shear, scale and turn clockwise about `center`, by default the middle, and then move by `translate`."""
    name, motion = interpolation_name(interpolation), affine_arguments(angle, translate, scale, shear)
    return on_pixels(functional.affine, inpt, *motion, name, checked_warp_fill(fill), checked_center(center))


def affine_v1(
    img: Value,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    interpolation: InterpolationMode = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: list[float] | None = None,
) -> Value:
    """Shear, scale and turn clockwise about `center`, by default the middle, and then move by `translate`."""
    name = v1_interpolation_name(interpolation)
    return affine(warpable(img), angle, translate, scale, shear, name, fill, center)


affine_mask = mask_kernel_of(affine, interpolation="nearest")


def affine_map(size: Size, angle: Any, translate: Any, scale: Any, shear: Any, center: Any) -> Array:
    motion = affine_arguments(angle, translate, scale, shear)
    return coordinates.affine_map(kernels.affine_matrix(size, *motion, checked_center(center)), size)


@kernel_for(affine, BoundingBoxes)
def affine_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    center: list[float] | None = None,
    clamping_mode: str | None = "soft",
) -> Value:
    forward = affine_map(canvas_size, angle, translate, scale, shear, center)
    return on_boxes(coordinates.warp_boxes, bounding_boxes, format, forward, canvas_size, clamping_mode)


@kernel_for(affine, KeyPoints)
def affine_keypoints(
    keypoints: Value,
    canvas_size: Size,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    center: list[float] | None = None,
) -> tuple[Value, Size]:
    forward = affine_map(canvas_size, angle, translate, scale, shear, center)
    return on_positions(coordinates.warp_points, keypoints, forward), canvas_size


class _RandomAffine(BuiltinTransform):
    """Shear, scale, turn and move, each by a random amount.

    Args:
        degrees: (low, high), or the reach on both sides of zero. Positive is clockwise.
        translate: the furthest move, as shares of the width and the height.
        scale: the range of the factor.
        shear: degrees along x as for `degrees`, or the ranges along x and y as four numbers.
        center: (x, y) in pixels, by default the middle.
    """

    _reads_boxes = True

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
        self.interpolation = arguments.checked_interpolation(self, interpolation, warp=True)
        self.fill = arguments.checked_fill(self, fill, warp=True)
        self.center = None if center is None else checks.sequence("center", center, 2)

    @staticmethod
    def get_params(
        degrees: Sequence[float],
        translate: Range,
        scale_ranges: Range,
        shears: Range,
        img_size: Sequence[int],
    ) -> tuple[float, tuple[int, int], float, tuple[float, float]]:
        """Draw `affine`'s angle, translation, scale and shear. `img_size` is (width, height)."""
        uniform = stream().uniform
        angle = uniform(degrees[0], degrees[1])
        x = y = 0
        if translate is not None:
            reaches = translate[0] * img_size[0], translate[1] * img_size[1]
            x, y = (round(uniform(-reach, reach)) for reach in reaches)
        factor = 1.0 if scale_ranges is None else uniform(scale_ranges[0], scale_ranges[1])
        shear_x = 0.0 if shears is None else uniform(shears[0], shears[1])
        shear_y = 0.0 if shears is None or len(shears) < 4 else uniform(shears[2], shears[3])
        return angle, (x, y), factor, (shear_x, shear_y)

    def _operator(self, kind: Kind) -> native.Operator:
        ranges = self.degrees, self.translate, self.scale, self.shear
        return native.RandomAffine(*ranges, center=self.center, **arguments.sampling(self, kind))


class RandomAffineV1(_RandomAffine):
    def forward(self, img: Any) -> Any:
        _, rows, columns = get_dimensions(img)
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, [columns, rows])
        return affine_v1(img, *drawn, self.interpolation, channel_fill(img, self.fill), self.center)  # type: ignore[arg-type]

    def extra_repr(self) -> str:
        shown = vars(self) | {"interpolation": self.interpolation.value}
        usual = {"degrees": None, "translate": None, "scale": None, "shear": None}
        return ", ".join(
            f"{name}={shown[name]}"
            for name, default in {**usual, "interpolation": "nearest", "fill": 0, "center": None}.items()
            if shown[name] != default
        )


class RandomAffineV2(_RandomAffine, Transform):
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        size = query_size(flat_inputs)[::-1]
        drawn = _RandomAffine.get_params(self.degrees, self.translate, self.scale, self.shear, size)
        return dict(zip(("angle", "translate", "scale", "shear"), drawn, strict=True))

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return warp_leaf(self, affine, inpt, **params, center=self.center)
