"""Brightness, contrast, saturation, hue and channels. Tensors are uint8, or floats in [0, 1]."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.base import RandomApplyBaseV1
from datarax_compat.transforms._core.checks import Amount, Range
from datarax_compat.transforms._core.dispatch import IMAGE_TYPES, dispatched
from datarax_compat.transforms._core.samples import query_chw
from datarax_compat.transforms._core.shapes import get_dimensions, get_num_channels
from datarax_compat.transforms._core.transform import RandomApplyBaseV2, Transform
from datarax_compat.transforms._core.v1_functions import v1_function
from datarax_compat.transforms._core.values import (
    Value,
    check_axes,
    on_pixels,
    to_python,
    unwrapped,
    unwrapped_unless_grey,
    warn_if_wider_than_8_bits,
)
from native import functional


@dispatched(IndexError)
def adjust_brightness(inpt: Value, brightness_factor: float) -> Value:
    """Black at a factor of 0, unchanged at 1, and twice as bright at 2."""
    return on_pixels(functional.adjust_brightness, inpt, to_python(brightness_factor))


adjust_brightness_v1 = v1_function(adjust_brightness)


@dispatched(IndexError)
def adjust_contrast(inpt: Value, contrast_factor: float) -> Value:
    """The image's mean grey at a factor of 0, and unchanged at 1."""
    return on_pixels(functional.adjust_contrast, inpt, to_python(contrast_factor))


adjust_contrast_v1 = v1_function(adjust_contrast, check_axes, IndexError)


@dispatched(IndexError)
def adjust_saturation(inpt: Value, saturation_factor: float) -> Value:
    """Greyscale at a factor of 0, and unchanged at 1."""
    return on_pixels(functional.adjust_saturation, inpt, to_python(saturation_factor), share=True)


adjust_saturation_v1 = v1_function(adjust_saturation, unwrapped_unless_grey)


@dispatched(IndexError)
def adjust_hue(inpt: Value, hue_factor: float) -> Value:
    """Turn the hue by a share of the colour wheel, from -0.5 to 0.5."""
    return on_pixels(functional.adjust_hue, inpt, to_python(hue_factor), share=True)


adjust_hue_v1 = v1_function(adjust_hue, unwrapped_unless_grey)


JITTERS = ("brightness", "contrast", "saturation", "hue")
_FACTORS = tuple(f"{name}_factor" for name in JITTERS)
_ADJUSTMENTS = adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue
_V1_ADJUSTMENTS = adjust_brightness_v1, adjust_contrast_v1, adjust_saturation_v1, adjust_hue_v1


def jitter_range(name: str, amount: Any) -> tuple[float, float] | None:
    """The range of factors, or None where it means no change."""
    neutral, least, most = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0, math.inf)
    if isinstance(amount, Real):
        reach = float(checks.within(name, amount, 0, most))
        amount = max(neutral - reach, least), neutral + reach
    elif isinstance(amount, str) or not isinstance(amount, Sequence) or len(amount) != 2:
        raise TypeError(f"{name} must be a number or (low, high), but got {amount!r}.")
    low, high = map(float, amount)
    if not least <= low <= high <= most:
        raise ValueError(f"{name} must be (low, high) within [{least}, {most}], but got {amount!r}.")
    return None if low == high == neutral else (low, high)


def draw_jitter(*ranges: Range) -> tuple[Any, ...]:
    draws = stream()
    order = Tensor._wrap(draws.randperm(4))
    return order, *[None if ends is None else draws.uniform(ends[0], ends[1]) for ends in ranges]


def _jitter_leaf(transform: Transform, inpt: Any, params: dict[str, Any], order: Sequence[int]) -> Any:
    def adjust(leaf: Any, index: int, factor: float) -> Any:
        return transform._call_kernel(_ADJUSTMENTS[index], leaf, **{_FACTORS[index]: factor})

    return functional.jitter(inpt, order, [params[name] for name in _FACTORS], adjust)


def _adjust_v1(img: Any, index: int, factor: float) -> Any:
    return _V1_ADJUSTMENTS[index](img, factor)


class _ColorJitter(BuiltinTransform):
    """Change brightness, contrast, saturation and hue by random factors, in a random order.

    Each argument is a (low, high) range of factors, or the reach on both sides of no change. v2 also takes
    None. Hue is in turns of the colour wheel, from -0.5 to 0.5.
    """

    brightness: Range
    contrast: Range
    saturation: Range
    hue: Range

    @staticmethod
    def get_params(brightness: Range, contrast: Range, saturation: Range, hue: Range) -> tuple[Any, ...]:
        """Draw the order, as a permutation of 0 to 3, and four factors. A range of None gives None."""
        return draw_jitter(brightness, contrast, saturation, hue)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ColorJitter(self.brightness, self.contrast, self.saturation, self.hue)


class ColorJitterV1(_ColorJitter):
    _repr_format = "brightness={brightness}, contrast={contrast}, saturation={saturation}, hue={hue}"

    def __init__(
        self, brightness: Amount = 0, contrast: Amount = 0, saturation: Amount = 0, hue: Amount = 0
    ) -> None:
        amounts = brightness, contrast, saturation, hue
        self.brightness, self.contrast, self.saturation, self.hue = map(jitter_range, JITTERS, amounts)

    def forward(self, img: Any) -> Any:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        return functional.jitter(
            img, order.tolist() if hasattr(order, "tolist") else order, factors, _adjust_v1
        )


class ColorJitterV2(_ColorJitter, Transform):
    def __init__(
        self,
        brightness: Amount | None = None,
        contrast: Amount | None = None,
        saturation: Amount | None = None,
        hue: Amount | None = None,
    ) -> None:
        amounts = (0 if amount is None else amount for amount in (brightness, contrast, saturation, hue))
        self.brightness, self.contrast, self.saturation, self.hue = map(jitter_range, JITTERS, amounts)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        drawn = draw_jitter(self.brightness, self.contrast, self.saturation, self.hue)
        return dict(zip(("fn_idx", *_FACTORS), drawn, strict=True))

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return _jitter_leaf(self, inpt, params, to_python(params["fn_idx"]))


class RandomPhotometricDistort(Transform):
    """Jitter brightness, contrast, saturation and hue, and shuffle the channels, each with chance `p`.

    Contrast comes second or last of the four, with even chances.
    """

    def __init__(
        self,
        brightness: tuple[float, float] = (0.875, 1.125),
        contrast: tuple[float, float] = (0.5, 1.5),
        saturation: tuple[float, float] = (0.5, 1.5),
        hue: tuple[float, float] = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        for name, ends in zip(JITTERS, (brightness, contrast, saturation, hue), strict=True):
            jitter_range(name, list(checks.rising(name, checks.two_numbers(name, ends))))
        self.brightness = brightness
        self.contrast = contrast
        self.hue = hue
        self.saturation = saturation
        self.p = checks.number("p", p)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        channels, draws = query_chw(flat_inputs)[0], stream()
        params: dict[str, Any] = {
            factor: draws.uniform(*getattr(self, name)) if draws.rand() < self.p else None
            for name, factor in zip(JITTERS, _FACTORS, strict=True)
        }
        params["contrast_before"] = draws.rand() < 0.5
        params["channel_permutation"] = _draw_permutation(channels) if draws.rand() < self.p else None
        return params

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        inpt = _jitter_leaf(self, inpt, params, (0, 1, 2, 3) if params["contrast_before"] else (0, 2, 3, 1))
        if params["channel_permutation"] is None:
            return inpt
        return self._call_kernel(permute_channels, inpt, permutation=params["channel_permutation"])

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomPhotometricDistort(
            self.brightness, self.contrast, self.saturation, self.hue, self.p
        )


@dispatched(IndexError, IMAGE_TYPES)
def rgb_to_grayscale(inpt: Value, num_output_channels: int = 1) -> Value:
    """The image's luma, in 1 channel or repeated in 3."""
    if isinstance(inpt, PIL.Image.Image):
        warn_if_wider_than_8_bits(inpt)
    elif get_num_channels(inpt) not in (1, 3):
        raise ValueError(f"The image must be (..., 1, H, W) or (..., 3, H, W), but got {tuple(inpt.shape)}.")
    return on_pixels(functional.to_grayscale, inpt, num_output_channels)


def grey_or_rgb(img: Value, flat: bool = False) -> Value:
    """`img`, if it is a PIL image or a tensor of 1 or 3 channels. `flat` allows `(H, W)` too."""
    if isinstance(img, PIL.Image.Image):
        return img
    if get_num_channels(img) not in (1, 3) or (img.ndim == 2 and not flat):
        raise TypeError(f"The image must be (..., 1, H, W) or (..., 3, H, W), but got {tuple(img.shape)}.")
    return unwrapped(img)


def rgb_to_grayscale_v1(img: Value, num_output_channels: int = 1) -> Value:
    """The image's luma, in 1 channel or repeated in 3. As in torchvision, a tensor never gains channels."""
    plain = grey_or_rgb(img)
    if num_output_channels == 3 and not isinstance(img, PIL.Image.Image):
        return rgb_to_grayscale(plain, get_num_channels(plain))
    return rgb_to_grayscale(unwrapped_unless_grey(img), num_output_channels)


def to_grayscale_v1(img: PIL.Image.Image, num_output_channels: int = 1) -> PIL.Image.Image:
    """`rgb_to_grayscale` for a PIL image."""
    if not isinstance(img, PIL.Image.Image):
        raise TypeError(f"img must be a PIL image, but got {type(img).__name__}. Use rgb_to_grayscale.")
    return rgb_to_grayscale(img, num_output_channels)


class _Grayscale(BuiltinTransform):
    """Keep the luma, in 1 channel or repeated in 3."""

    _repr_format = "num_output_channels={num_output_channels}"

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = checks.one_of("num_output_channels", num_output_channels, (1, 3))

    def _operator(self, kind: Kind) -> native.Operator:
        # In v1 a tensor never gains channels, so 3 means as many as it has.
        if self.num_output_channels == 3 and kind is not Kind.PIL and not self._is_v2:
            return native.RandomGrayscale(1.0)
        return native.Grayscale(self.num_output_channels)


class GrayscaleV1(_Grayscale):
    def forward(self, img: Any) -> Any:
        return rgb_to_grayscale_v1(img, self.num_output_channels)


class GrayscaleV2(_Grayscale, Transform):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(rgb_to_grayscale, inpt, num_output_channels=self.num_output_channels)


class _RandomGrayscale(BuiltinTransform):
    """Turn grey with probability `p`, keeping the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        self.p = arguments.checked_probability(self, p)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomGrayscale(arguments.probability(self))


class RandomGrayscaleV1(_RandomGrayscale, RandomApplyBaseV1):
    def forward(self, img: Any) -> Any:
        channels = get_dimensions(img)[0]
        return rgb_to_grayscale_v1(img, channels) if self._applies() else img


class RandomGrayscaleV2(_RandomGrayscale, RandomApplyBaseV2):
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"num_input_channels": query_chw(flat_inputs)[0]}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(rgb_to_grayscale, inpt, num_output_channels=params["num_input_channels"])


@dispatched(IndexError, IMAGE_TYPES)
def grayscale_to_rgb(inpt: Value) -> Value:
    """A grey image repeated in 3 channels. A tensor with 3 or more stays as it is."""
    warn_if_wider_than_8_bits(inpt)
    return on_pixels(functional.to_rgb, inpt, share=get_num_channels(inpt) > 1)


class RGB(Transform):
    """Repeat a grey image in 3 channels. A PIL image of any mode is converted to RGB."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(grayscale_to_rgb, inpt)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RGB()


@dispatched(ValueError)
def permute_channels(inpt: Value, permutation: list[int]) -> Value:
    """Output channel `i` is input channel `permutation[i]`."""
    return on_pixels(functional.permute_channels, inpt, to_python(permutation))


def _draw_permutation(channels: int) -> Tensor:
    return Tensor._wrap(stream().randperm(channels))


class RandomChannelPermutation(Transform):
    """Shuffle the channels."""

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"permutation": _draw_permutation(query_chw(flat_inputs)[0])}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(permute_channels, inpt, params["permutation"])

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomChannelPermutation()
