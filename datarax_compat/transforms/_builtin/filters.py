"""Blur, sharpness, noise and compression."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import jax
import numpy as np
import PIL.Image

import native
from datarax_compat._chains import TENSORS, BuiltinTransform, Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat._random.functions import randn_like
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.base import RandomApplyBaseV1
from datarax_compat.transforms._core.checks import Amount
from datarax_compat.transforms._core.dispatch import dispatched
from datarax_compat.transforms._core.transform import RandomApplyBaseV2, Transform
from datarax_compat.transforms._core.v1_functions import v1_function
from datarax_compat.transforms._core.values import (
    Value,
    array_of,
    check_axes,
    on_pixels,
    refuse_palette,
    to_python,
)
from native import functional


@dispatched(IndexError)
def gaussian_blur(inpt: Value, kernel_size: list[int], sigma: list[float] | None = None) -> Value:
    """Blur with a kernel of odd (width, height) and a deviation of (x, y) pixels. One number serves for both.

    By default `sigma` is `0.15 * kernel_size + 0.35`. The image is mirrored at its edges.
    """
    sides: Any = to_python(kernel_size)
    sides = [sides, sides] if isinstance(sides, int) else sides
    if not isinstance(sides, list):
        raise TypeError(f"kernel_size must be an integer or two, but got {kernel_size!r}.")
    if len(sides) != 2 or any(side < 1 or side % 2 == 0 for side in sides):
        raise ValueError(f"kernel_size must be one or two odd, positive integers, but got {kernel_size}.")
    spreads = [side * 0.15 + 0.35 for side in sides] if sigma is None else to_python(sigma)
    spreads = spreads if isinstance(spreads, list) else [spreads]
    if isinstance(sigma, str) or len(spreads) not in (1, 2):
        error = TypeError if isinstance(sigma, str) else ValueError
        raise error(f"sigma must be a number or two, but got {sigma!r}.")
    image = refuse_palette(inpt)
    return on_pixels(functional.gaussian_blur, image, (sides[1], sides[0]), (spreads[-1], spreads[0]))


gaussian_blur_v1 = v1_function(gaussian_blur, check_axes, IndexError, NotImplementedError)


class _GaussianBlur(BuiltinTransform):
    """Blur with a standard deviation, in pixels, that is fixed or drawn from a range.

    `kernel_size` is one odd side, or (columns, rows).
    """

    _repr_format = "kernel_size={kernel_size}, sigma={sigma}"

    def __init__(self, kernel_size: int | Sequence[int], sigma: Amount = (0.1, 2.0)) -> None:
        if self._is_v2:
            sigma = checks.two_floats("sigma", sigma)
        self.kernel_size = checks.pair("kernel_size", kernel_size)
        if not all(side > 0 and side % 2 for side in self.kernel_size):
            raise ValueError(f"kernel_size must be odd and positive, but got {kernel_size!r}.")
        ends: Any = (sigma, sigma) if isinstance(sigma, Real) else sigma
        if not (isinstance(ends, Sequence) and len(ends) == 2 and 0 < ends[0] <= ends[1]):
            raise ValueError(f"sigma must be a positive number, or (low, high), but got {sigma!r}.")
        self.sigma: Any = ends

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """Draw the standard deviation."""
        return stream().uniform(sigma_min, sigma_max)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.GaussianBlur(self.kernel_size, self.sigma)


class GaussianBlurV1(_GaussianBlur):
    def forward(self, img: Any) -> Any:
        return gaussian_blur_v1(img, self.kernel_size, [self.get_params(self.sigma[0], self.sigma[1])] * 2)


class GaussianBlurV2(_GaussianBlur, Transform):
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"sigma": [stream().uniform(self.sigma[0], self.sigma[1])] * 2}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(gaussian_blur, inpt, self.kernel_size, **params)


@dispatched(ValueError)
def adjust_sharpness(inpt: Value, sharpness_factor: float) -> Value:
    """Smoothed at a factor of 0, unchanged at 1, and sharper above."""
    return on_pixels(functional.adjust_sharpness, inpt, to_python(sharpness_factor), share=True)


def _unwrapped_unless_tiny(img: Value) -> Value:
    """v1 gives a tensor that has no inner pixels back as it is, and so with its class."""
    plain = check_axes(img, IndexError, RuntimeError)
    return img if plain is not img and min(img.shape[-2:]) <= 2 else plain


adjust_sharpness_v1 = v1_function(adjust_sharpness, _unwrapped_unless_tiny)


class _RandomAdjustSharpness(BuiltinTransform):
    """Blur (below 1) or sharpen (above 1), with probability `p`."""

    _repr_format = "sharpness_factor={sharpness_factor},p={p}"

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        self.p = arguments.checked_probability(self, p)
        self.sharpness_factor = checks.number("sharpness_factor", sharpness_factor)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomAdjustSharpness(self.sharpness_factor, arguments.probability(self))


class RandomAdjustSharpnessV1(_RandomAdjustSharpness, RandomApplyBaseV1):
    def forward(self, img: Any) -> Any:
        return adjust_sharpness_v1(img, self.sharpness_factor) if self._applies() else img


class RandomAdjustSharpnessV2(_RandomAdjustSharpness, RandomApplyBaseV2):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(adjust_sharpness, inpt, sharpness_factor=self.sharpness_factor)


@dispatched()
def gaussian_noise(inpt: Value, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> Value:
    """Add normal noise to a float or uint8 tensor. For both, `mean` and `sigma` are on the scale [0, 1].

    The noise comes from the generator that `manual_seed` sets. Without `clip`, uint8 wraps around.
    """
    if isinstance(inpt, PIL.Image.Image):
        raise ValueError("gaussian_noise takes no PIL image. Convert it first, with ToImage.")
    data, mean, sigma = array_of(inpt), to_python(mean), to_python(sigma)
    if not isinstance(sigma, jax.Array) and sigma < 0:
        raise ValueError(f"sigma must be 0 or more, but got {sigma}.")
    # torch's draws depend on the order of the tensor's memory, which this template passes on.
    layout = np.empty(data.shape, np.uint8) if isinstance(data, jax.Array) else data
    dtype = data.dtype if data.dtype.kind == "f" else np.float32
    noise = as_numpy(randn_like(Tensor._wrap(layout), dtype=dtype)) * sigma + mean
    return on_pixels(functional.add_noise, inpt, noise, clip)


class GaussianNoise(Transform):
    """Add normal noise to float or uint8 tensors. For both, 1 stands for white, where `clip` stops."""

    _takes = TENSORS

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        self.mean = checks.number("mean", mean)
        self.sigma = checks.within("sigma", sigma, 0)
        self.clip = clip

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(gaussian_noise, inpt, mean=self.mean, sigma=self.sigma, clip=self.clip)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.GaussianNoise(self.mean, self.sigma, self.clip)


@dispatched(RuntimeError)
def jpeg(image: Value, quality: int) -> Value:
    """Compress at a quality from 1 to 100, and decompress. A tensor must be uint8, and not traced."""
    return on_pixels(functional.jpeg, image, to_python(quality))


class JPEG(Transform):
    """Compress and decompress uint8 images, at a quality from 1 to 100: fixed, or drawn from a range."""

    def __init__(self, quality: int | Sequence[int]) -> None:
        ends = [quality] * 2 if type(quality) is int else checks.sequence("quality", quality, 2)
        if not (all(isinstance(end, int) for end in ends) and 1 <= ends[0] <= ends[1] <= 100):
            raise ValueError(
                f"quality must be an integer from 1 to 100, or (low, high), but got {quality!r}."
            )
        self.quality = ends

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"quality": stream().randint(self.quality[0], self.quality[1] + 1)}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(jpeg, inpt, quality=params["quality"])

    def _operator(self, kind: Kind) -> native.Operator:
        raise Untraceable("the JPEG codec runs on the host")
