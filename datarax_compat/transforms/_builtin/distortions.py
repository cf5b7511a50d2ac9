"""Perspective and elastic warps. Points and `fill` are as in `warps`."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.transforms._builtin.filters import gaussian_blur_v1
from datarax_compat.transforms._builtin.warps import (
    channel_fill,
    checked_warp_fill,
    warp_leaf,
    warpable,
)
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.base import RandomApplyBaseV1
from datarax_compat.transforms._core.checks import Amount
from datarax_compat.transforms._core.dispatch import dispatched, kernel_for, mask_kernel_of
from datarax_compat.transforms._core.interpolation import (
    Interpolation,
    InterpolationMode,
    interpolation_name,
    v1_interpolation_name,
)
from datarax_compat.transforms._core.samples import query_size
from datarax_compat.transforms._core.shapes import get_dimensions, get_size
from datarax_compat.transforms._core.transform import RandomApplyBaseV2, Transform
from datarax_compat.transforms._core.values import (
    Fill,
    Value,
    array_of,
    on_boxes,
    on_pixels,
    on_positions,
    to_python,
)
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints
from native import coordinates, functional, kernels
from native.functional import Size
from native.kernels import Array

Corners: TypeAlias = list[list[int]]


def perspective_coefficients(startpoints: Any, endpoints: Any, coefficients: Any) -> Any:
    has_points = startpoints is not None and endpoints is not None
    if has_points == (coefficients is not None):
        raise ValueError("Give either startpoints and endpoints, or coefficients, and None for the other.")
    if has_points:
        return kernels.perspective_coefficients(to_python(startpoints), to_python(endpoints))
    if len(coefficients) != 8:
        raise ValueError(f"A perspective has 8 coefficients, but got {len(coefficients)}.")
    return to_python(coefficients)


@dispatched(ValueError)
def perspective(
    inpt: Value,
    startpoints: list[list[int]] | None,
    endpoints: list[list[int]] | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
    coefficients: list[float] | None = None,
) -> Value:
    """Take four `startpoints` to four `endpoints`, or with None for those, warp by 8 `coefficients`."""
    numbers = perspective_coefficients(startpoints, endpoints, coefficients)
    name = interpolation_name(interpolation)
    return on_pixels(functional.perspective, inpt, numbers, name, checked_warp_fill(fill))


def perspective_v1(
    img: Value,
    startpoints: list[list[int]],
    endpoints: list[list[int]],
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Value:
    """Take four `startpoints` to four `endpoints`, keeping the size."""
    if startpoints is None or endpoints is None:
        raise TypeError("startpoints and endpoints must each be four corners. v2 also takes coefficients.")
    return perspective(warpable(img), startpoints, endpoints, v1_interpolation_name(interpolation), fill)


perspective_mask = mask_kernel_of(perspective, interpolation="nearest")


@kernel_for(perspective, BoundingBoxes)
def perspective_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    startpoints: list[list[int]] | None,
    endpoints: list[list[int]] | None,
    coefficients: list[float] | None = None,
    clamping_mode: str | None = "soft",
) -> Value:
    forward = coordinates.perspective_map(perspective_coefficients(startpoints, endpoints, coefficients))
    arguments = format, forward, canvas_size, clamping_mode
    return on_boxes(coordinates.warp_boxes, bounding_boxes, *arguments, whole_corners=True)


@kernel_for(perspective, KeyPoints)
def perspective_keypoints(
    keypoints: Value,
    canvas_size: Size,
    startpoints: list[list[int]] | None,
    endpoints: list[list[int]] | None,
    coefficients: list[float] | None = None,
) -> Value:
    """The result doesn't depend on `canvas_size`, as points are not clamped."""
    forward = coordinates.perspective_map(perspective_coefficients(startpoints, endpoints, coefficients))
    return on_positions(coordinates.warp_points, keypoints, forward)


class _RandomPerspective(BuiltinTransform):
    """With probability `p`, pull each corner inwards by up to `distortion_scale` of the way to the middle."""

    _reads_boxes = True

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Any = 0,
    ) -> None:
        if self._is_v2:
            checks.within("distortion_scale", distortion_scale, 0, 1)
        self.p = arguments.checked_probability(self, p)
        self.distortion_scale = checks.number("distortion_scale", distortion_scale)
        self.interpolation = arguments.checked_interpolation(self, interpolation, warp=True)
        self.fill = arguments.checked_fill(self, fill, warp=True)

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[Corners, Corners]:
        """The image's corners as [x, y], clockwise from the top left, and the places drawn for them."""
        randint = stream().randint
        across, down = (int(distortion_scale * (side // 2)) + 1 for side in (width, height))
        left, right, top, bottom = (0, across), (width - across, width), (0, down), (height - down, height)
        corners = (left, top), (right, top), (right, bottom), (left, bottom)
        moved = [[randint(*x), randint(*y)] for x, y in corners]
        return [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]], moved

    def _operator(self, kind: Kind) -> native.Operator:
        sampling = arguments.sampling(self, kind)
        return native.RandomPerspective(self.distortion_scale, arguments.probability(self), **sampling)


class RandomPerspectiveV1(_RandomPerspective, RandomApplyBaseV1):
    def forward(self, img: Any) -> Any:
        _, rows, columns = get_dimensions(img)
        if not self._applies():
            return img
        corners = self.get_params(columns, rows, self.distortion_scale)
        return perspective_v1(img, *corners, self.interpolation, channel_fill(img, self.fill))


class RandomPerspectiveV2(_RandomPerspective, RandomApplyBaseV2):
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        rows, columns = query_size(flat_inputs)
        corners = _RandomPerspective.get_params(columns, rows, self.distortion_scale)
        return {"coefficients": np.asarray(kernels.perspective_coefficients(*corners), np.float32).tolist()}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return warp_leaf(self, perspective, inpt, startpoints=None, endpoints=None, **params)


def checked_displacement(displacement: Value, size: Any, inpt: Value) -> Array:
    """The field as an array, which is on the host unless `inpt` is a `jax.Array`."""
    field = array_of(displacement, "displacement")
    if field.shape != (1, *size, 2):
        raise ValueError(f"displacement must have the shape {(1, *size, 2)}, but got {field.shape}.")
    return field if isinstance(inpt, jax.Array) else np.asarray(field)


@dispatched(ValueError)
def elastic(
    inpt: Value,
    displacement: Value,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Value:
    """Show at each pixel the input at an offset: a tensor `(1, H, W, 2)`, in halves of width and height."""
    field, name = checked_displacement(displacement, get_size(inpt), inpt), interpolation_name(interpolation)
    if isinstance(inpt, PIL.Image.Image) and inpt.mode in ("1", "P"):
        # As in Pillow's own warps: a blend of two indices would be a third, unrelated colour.
        name = "nearest"
    return on_pixels(functional.elastic, inpt, field, name, checked_warp_fill(fill))


def elastic_transform_v1(
    img: Value,
    displacement: Value,
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Value:
    """Show at each pixel the input at an offset: a tensor `(1, H, W, 2)`, in halves of width and height."""
    if isinstance(interpolation, int):
        warnings.warn("Give interpolation as an InterpolationMode, not as a Pillow constant.", stacklevel=2)
    return elastic(warpable(img), displacement, v1_interpolation_name(interpolation), fill)


elastic_mask = mask_kernel_of(elastic, interpolation="nearest")


@kernel_for(elastic, BoundingBoxes)
def elastic_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    displacement: Value,
    clamping_mode: str | None = "soft",
) -> Value:
    field = checked_displacement(displacement, canvas_size, bounding_boxes)
    return on_boxes(coordinates.displace_boxes, bounding_boxes, format, field, clamping_mode)


@kernel_for(elastic, KeyPoints)
def elastic_keypoints(keypoints: Value, canvas_size: Size, displacement: Value) -> Value:
    field = checked_displacement(displacement, canvas_size, keypoints)
    return on_positions(coordinates.displace_points, keypoints, field)


def _v1_floats(name: str, value: Any) -> Sequence[float]:
    values = [value, value] if isinstance(value, float) else checks.sequence(name, value, 2)
    if not all(isinstance(item, float) for item in values):
        raise TypeError(f"{name} must be one float or two, such as 5.0, but got {value!r}.")
    return values


class _ElasticTransform(BuiltinTransform):
    """Move each pixel by smoothed noise. `alpha` is its strength and `sigma` its smoothness, along (x, y)."""

    _reads_boxes = True
    _repr_format = "alpha={alpha}, sigma={sigma}, interpolation={interpolation}, fill={fill}"

    def __init__(
        self,
        alpha: Amount = 50.0,
        sigma: Amount = 5.0,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Any = 0,
    ) -> None:
        checked = checks.two_floats if self._is_v2 else _v1_floats
        self.alpha = checked("alpha", alpha)
        self.sigma = checked("sigma", sigma)
        self.interpolation = arguments.checked_interpolation(self, interpolation, warp=True)
        self.fill = (
            arguments.checked_fill(self, fill, warp=True)
            if self._is_v2
            else channel_fill(None, checks.given_fill(fill))
        )

    @staticmethod
    def get_params(alpha: Sequence[float], sigma: Sequence[float], size: Sequence[int]) -> Tensor:
        """Draw the `(1, H, W, 2)` displacement for an image of `size`, which is (H, W)."""
        rows, columns = size
        fields = []
        for strength, spread, side in zip(alpha, sigma, (columns, rows), strict=True):
            noise = stream().uniforms(rows * columns).reshape(1, rows, columns) * 2 - 1
            if spread > 0:
                taps = int(8 * spread + 1) | 1
                noise = as_numpy(gaussian_blur_v1(Tensor._wrap(noise), [taps, taps], list(sigma)))
            fields.append(noise * float(strength) / side)
        return Tensor._wrap(np.stack(fields, -1))

    def _operator(self, kind: Kind) -> native.Operator:
        # It treats every image as a tensor, and has "bicubic" for those.
        sampling = arguments.sampling(self, Kind.PIL) | arguments.fills(self, kind)
        return native.ElasticTransform(self.alpha, self.sigma, **sampling)


class ElasticTransformV1(_ElasticTransform):
    def forward(self, tensor: Any) -> Any:
        displacement = self.get_params(self.alpha, self.sigma, get_dimensions(tensor)[1:])
        return elastic_transform_v1(tensor, displacement, self.interpolation, self.fill)


class ElasticTransformV2(_ElasticTransform, Transform):
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"displacement": _ElasticTransform.get_params(self.alpha, self.sigma, query_size(flat_inputs))}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return warp_leaf(self, elastic, inpt, **params)
