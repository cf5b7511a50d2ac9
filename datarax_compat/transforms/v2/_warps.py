"""Transforms that rotate and warp."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from datarax_compat._random import stream
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families import warps as bodies
from datarax_compat.transforms._families.elastic import ElasticTransformBody, draw_displacement
from datarax_compat.transforms._families.warps import Amount, Range
from datarax_compat.transforms._ops.interpolation import Interpolation
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._transform import Transform, _RandomApplyTransform
from datarax_compat.transforms.v2._utils import query_size
from native.kernels import perspective_coefficients


def two_floats(name: str, value: Any) -> list[float]:
    """One number for both, or two."""
    values = [value] if isinstance(value, int | float) else checks.sequence(name, value, 1, 2)
    if not all(isinstance(item, int | float) for item in values):
        raise ValueError(f"{name} must be one number or two, but got {value!r}.")
    return [float(values[0]), float(values[-1])]


class _Warping(Transform):
    interpolation: Any

    def _warp(self, function: Callable[..., Any], inpt: Any, **arguments: Any) -> Any:
        fill = self._fill_of(inpt)
        return self._call_kernel(function, inpt, **arguments, interpolation=self.interpolation, fill=fill)


class RandomRotation(_Warping, bodies.RandomRotationBody):
    """Turn anticlockwise by an angle drawn from `degrees`: (low, high), or the reach on both sides of zero.

    `center` is (x, y) in pixels, by default the middle. With `expand`, the result holds the whole image.
    """

    def __init__(
        self,
        degrees: Amount,
        interpolation: Interpolation = "nearest",
        expand: bool = False,
        center: Range = None,
        fill: Any = 0,
    ) -> None:
        super().__init__(degrees, interpolation, expand, center, fill)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"angle": stream().uniform(self.degrees[0], self.degrees[1])}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._warp(F.rotate, inpt, **params, expand=self.expand, center=self.center)


class RandomAffine(_Warping, bodies.RandomAffineBody):
    """Shear, scale, turn and move, each by a random amount. v1's `RandomAffine` describes the arguments."""

    def __init__(
        self,
        degrees: Amount,
        translate: Range = None,
        scale: Range = None,
        shear: Amount | None = None,
        interpolation: Interpolation = "nearest",
        fill: Any = 0,
        center: Range = None,
    ) -> None:
        super().__init__(degrees, translate, scale, shear, interpolation, fill, center)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        size = query_size(flat_inputs)[::-1]
        drawn = bodies.draw_affine(self.degrees, self.translate, self.scale, self.shear, size)
        return dict(zip(("angle", "translate", "scale", "shear"), drawn, strict=True))

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._warp(F.affine, inpt, **params, center=self.center)


class RandomPerspective(_Warping, _RandomApplyTransform, bodies.RandomPerspectiveBody):
    """With probability `p`, pull each corner inwards by up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = "bilinear",
        fill: Any = 0,
    ) -> None:
        super().__init__(checks.within("distortion_scale", distortion_scale, 0, 1), p, interpolation, fill)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        rows, columns = query_size(flat_inputs)
        corners = bodies.draw_corners(columns, rows, self.distortion_scale)
        return {"coefficients": np.asarray(perspective_coefficients(*corners), np.float32).tolist()}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._warp(F.perspective, inpt, startpoints=None, endpoints=None, **params)


class ElasticTransform(_Warping, ElasticTransformBody):
    """Move each pixel by smoothed noise. `alpha` is its strength and `sigma` its smoothness, along (x, y)."""

    def __init__(
        self,
        alpha: float | Sequence[float] = 50.0,
        sigma: float | Sequence[float] = 5.0,
        interpolation: Interpolation = "bilinear",
        fill: Any = 0,
    ) -> None:
        self.alpha = two_floats("alpha", alpha)
        self.sigma = two_floats("sigma", sigma)
        self.interpolation = self._checked_interpolation(interpolation, warp=True)
        self.fill = self._checked_fill(fill)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"displacement": draw_displacement(self.alpha, self.sigma, query_size(flat_inputs))}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._warp(F.elastic, inpt, **params)
