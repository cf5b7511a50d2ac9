"""The warp by smoothed noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import native
from datarax_compat._chains import Kind
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.warps import Amount, Warping, channel_fill
from datarax_compat.transforms._ops.interpolation import InterpolationMode


def draw_displacement(alpha: Sequence[float], sigma: Sequence[float], size: Sequence[int]) -> Tensor:
    rows, columns = size
    fields = []
    for strength, spread, side in zip(alpha, sigma, (columns, rows), strict=True):
        noise = stream().uniforms(rows * columns).reshape(1, rows, columns) * 2 - 1
        if spread > 0:
            taps = int(8 * spread + 1) | 1
            noise = as_numpy(F.gaussian_blur(Tensor._wrap(noise), [taps, taps], list(sigma)))
        fields.append(noise * float(strength) / side)
    return Tensor._wrap(np.stack(fields, -1))


class ElasticTransformBody(Warping):
    alpha: Sequence[float]
    sigma: Sequence[float]

    @staticmethod
    def get_params(alpha: Sequence[float], sigma: Sequence[float], size: Sequence[int]) -> Tensor:
        """Draw the `(1, H, W, 2)` displacement for an image of `size`, which is (H, W)."""
        return draw_displacement(alpha, sigma, size)

    def _warp_interpolation(self, kind: Kind) -> str:
        # It treats every image as a tensor, and has "bicubic" for those.
        return self._native_interpolation()

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ElasticTransform(self.alpha, self.sigma, **self._sampling(kind))


def _two_floats(name: str, value: Any) -> Sequence[float]:
    values = [value, value] if isinstance(value, float) else checks.sequence(name, value, 2)
    if not all(isinstance(item, float) for item in values):
        raise TypeError(f"{name} must be one float or two, such as 5.0, but got {value!r}.")
    return values


class ElasticTransform(ElasticTransformBody):
    """Move each pixel by smoothed noise. `alpha` is its strength and `sigma` its smoothness, along (x, y)."""

    _shown = "alpha={alpha}, sigma={sigma}, interpolation={interpolation}, fill={fill}"

    def __init__(
        self,
        alpha: Amount = 50.0,
        sigma: Amount = 5.0,
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        fill: Amount = 0,
    ) -> None:
        self.alpha = _two_floats("alpha", alpha)
        self.sigma = _two_floats("sigma", sigma)
        self.interpolation = self._checked_interpolation(interpolation, warp=True)
        self.fill = channel_fill(None, checks.given_fill(fill))

    def forward(self, tensor: Any) -> Any:
        displacement = self.get_params(self.alpha, self.sigma, F.get_dimensions(tensor)[1:])
        return F.elastic_transform(tensor, displacement, self.interpolation, self.fill)
