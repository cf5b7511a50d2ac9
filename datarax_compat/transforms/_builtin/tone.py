"""Maps from each level to another. Tensors are uint8, or floats in [0, 1]."""

from typing import Any

import jax
import numpy as np
import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind
from datarax_compat.transforms._builtin.color import grey_or_rgb
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.base import RandomApplyBaseV1
from datarax_compat.transforms._core.dispatch import dispatched
from datarax_compat.transforms._core.transform import RandomApplyBaseV2
from datarax_compat.transforms._core.v1_functions import v1_function
from datarax_compat.transforms._core.values import (
    Value,
    array_of,
    check_axes,
    on_pixels,
    to_python,
    warn_if_wider_than_8_bits,
)
from native import functional


def _uint8_image(img: Value) -> Value:
    img = grey_or_rgb(img)
    if not isinstance(img, PIL.Image.Image) and (dtype := array_of(img).dtype) != np.uint8:
        raise TypeError(f"The tensor must be uint8, but got {dtype}. Do this before ToTensor, or use v2.")
    return img


@dispatched()
def adjust_gamma(inpt: Value, gamma: float, gain: float = 1) -> Value:
    """`gain * level**gamma` on the scale [0, 1]. A gamma above 1 darkens."""
    # v2 clamps only after a gain, so floats above 1 stay so.
    return _with_gamma(inpt, gamma, gain, isinstance(gain, jax.core.Tracer) or bool(gain != 1))


def _with_gamma(inpt: Value, gamma: float, gain: float, clamps: bool) -> Value:
    warn_if_wider_than_8_bits(inpt)
    return on_pixels(functional.adjust_gamma, inpt, to_python(gamma), to_python(gain), clamps)


def adjust_gamma_v1(img: Value, gamma: float, gain: float = 1) -> Value:
    """`gain * level**gamma` on the scale [0, 1]. A gamma above 1 darkens."""
    return _with_gamma(grey_or_rgb(img, flat=True), gamma, gain, True)


@dispatched()
def invert(inpt: Value) -> Value:
    """The negative: white minus each level."""
    return on_pixels(functional.invert, inpt)


invert_v1 = v1_function(invert, grey_or_rgb)


class _RandomInvert(BuiltinTransform):
    """Swap black and white, with probability `p`."""

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomInvert(arguments.probability(self))


class RandomInvertV1(_RandomInvert, RandomApplyBaseV1):
    def forward(self, img: Any) -> Any:
        return invert_v1(img) if self._applies() else img


class RandomInvertV2(_RandomInvert, RandomApplyBaseV2):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(invert, inpt)


@dispatched(IndexError)
def autocontrast(inpt: Value) -> Value:
    """Stretch each channel to span black to white."""
    return on_pixels(functional.autocontrast, inpt)


autocontrast_v1 = v1_function(autocontrast, grey_or_rgb)


class _RandomAutocontrast(BuiltinTransform):
    """Stretch each channel to span black to white, with probability `p`."""

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomAutocontrast(arguments.probability(self))


class RandomAutocontrastV1(_RandomAutocontrast, RandomApplyBaseV1):
    def forward(self, img: Any) -> Any:
        return autocontrast_v1(img) if self._applies() else img


class RandomAutocontrastV2(_RandomAutocontrast, RandomApplyBaseV2):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(autocontrast, inpt)


@dispatched()
def equalize(inpt: Value) -> Value:
    """Flatten the histogram of each channel."""
    return on_pixels(functional.equalize, inpt)


def equalize_v1(img: Value) -> Value:
    """Flatten the histogram of each channel. A tensor must be uint8."""
    return equalize(check_axes(_uint8_image(img), TypeError, TypeError))


class _RandomEqualize(BuiltinTransform):
    """Flatten each channel's histogram, with probability `p`. In v1, a tensor must be uint8."""

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomEqualize(arguments.probability(self))


class RandomEqualizeV1(_RandomEqualize, RandomApplyBaseV1):
    _needs_uint8 = True

    def forward(self, img: Any) -> Any:
        return equalize_v1(img) if self._applies() else img


class RandomEqualizeV2(_RandomEqualize, RandomApplyBaseV2):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(equalize, inpt)


@dispatched()
def posterize(inpt: Value, bits: int) -> Value:
    """Keep the highest `bits` bits of each level, from 0 to 8."""
    return on_pixels(functional.posterize, inpt, to_python(bits))


def posterize_v1(img: Value, bits: int) -> Value:
    """Keep the highest `bits` bits of each level, from 0 to 8. A tensor must be uint8."""
    count = to_python(bits)
    if not isinstance(count, jax.Array) and not 0 <= count <= 8:
        raise ValueError(f"bits must be from 0 to 8, but got {count}.")
    if isinstance(count, float) and count.is_integer() and not isinstance(img, PIL.Image.Image):
        count = int(count)
    return posterize(_uint8_image(img), count)


class _RandomPosterize(BuiltinTransform):
    """Keep the highest `bits` of each value, with probability `p`. In v1, a tensor must be uint8."""

    _repr_format = "bits={bits},p={p}"

    def __init__(self, bits: int, p: float = 0.5) -> None:
        self.p = arguments.checked_probability(self, p)
        if not checks.is_integer(bits):
            raise TypeError(f"bits must be an integer, but got {bits!r}.")
        self.bits = bits

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomPosterize(self.bits, arguments.probability(self))


class RandomPosterizeV1(_RandomPosterize, RandomApplyBaseV1):
    _needs_uint8 = True

    def forward(self, img: Any) -> Any:
        return posterize_v1(img, self.bits) if self._applies() else img


class RandomPosterizeV2(_RandomPosterize, RandomApplyBaseV2):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(posterize, inpt, bits=self.bits)


@dispatched()
def solarize(inpt: Value, threshold: float) -> Value:
    """Invert the levels at or above `threshold`, which is on the image's scale."""
    return on_pixels(functional.solarize, inpt, to_python(threshold))


solarize_v1 = v1_function(solarize, grey_or_rgb)


class _RandomSolarize(BuiltinTransform):
    """Invert the values from `threshold` up, with probability `p`. It is on the image's own scale."""

    _repr_format = "threshold={threshold},p={p}"

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        self.p = arguments.checked_probability(self, p)
        self.threshold = checks.number("threshold", threshold)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomSolarize(self.threshold, arguments.probability(self))


class RandomSolarizeV1(_RandomSolarize, RandomApplyBaseV1):
    def forward(self, img: Any) -> Any:
        return solarize_v1(img, self.threshold) if self._applies() else img


class RandomSolarizeV2(_RandomSolarize, RandomApplyBaseV2):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(solarize, inpt, threshold=self.threshold)
