"""Transforms that jitter colours, change the channels and blur."""

from collections.abc import Iterable, Sequence
from typing import Any

import native
from datarax_compat._chains import Kind
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families import color as bodies
from datarax_compat.transforms._families.color import JITTERS, Amount
from datarax_compat.transforms._ops.values import plain
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._transform import Transform, _RandomApplyTransform
from datarax_compat.transforms.v2._utils import query_chw
from datarax_compat.transforms.v2._warps import two_floats

_FACTORS = tuple(f"{name}_factor" for name in JITTERS)
_ADJUSTMENTS = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue


def _draw_permutation(channels: int) -> Tensor:
    return Tensor._wrap(stream().randperm(channels))


class _Jittering(Transform):
    def _adjust(self, inpt: Any, params: dict[str, Any], order: Iterable[int]) -> Any:
        for index in order:
            name = _FACTORS[index]
            if params[name] is not None:
                inpt = self._call_kernel(_ADJUSTMENTS[index], inpt, **{name: params[name]})
        return inpt


class ColorJitter(_Jittering, bodies.ColorJitterBody):
    """Change brightness, contrast, saturation and hue by random factors, in a random order.

    Each argument is None, a (low, high) range of factors, or the reach on both sides of no change. Hue is in
    turns of the colour wheel, from -0.5 to 0.5.
    """

    def __init__(
        self,
        brightness: Amount | None = None,
        contrast: Amount | None = None,
        saturation: Amount | None = None,
        hue: Amount | None = None,
    ) -> None:
        amounts = (0 if amount is None else amount for amount in (brightness, contrast, saturation, hue))
        self.brightness, self.contrast, self.saturation, self.hue = map(bodies.jitter_range, JITTERS, amounts)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        drawn = bodies.draw_jitter(self.brightness, self.contrast, self.saturation, self.hue)
        return dict(zip(("fn_idx", *_FACTORS), drawn, strict=True))

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._adjust(inpt, params, plain(params["fn_idx"]))


class RandomPhotometricDistort(_Jittering):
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
            bodies.jitter_range(name, list(checks.rising(name, checks.two_numbers(name, ends))))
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
        inpt = self._adjust(inpt, params, (0, 1, 2, 3) if params["contrast_before"] else (0, 2, 3, 1))
        if params["channel_permutation"] is None:
            return inpt
        return self._call_kernel(F.permute_channels, inpt, permutation=params["channel_permutation"])

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomPhotometricDistort(
            self.brightness, self.contrast, self.saturation, self.hue, self.p
        )


class RandomChannelPermutation(Transform):
    """Shuffle the channels."""

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"permutation": _draw_permutation(query_chw(flat_inputs)[0])}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.permute_channels, inpt, params["permutation"])

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomChannelPermutation()


class Grayscale(Transform, bodies.GrayscaleBody):
    """Keep the luma, in 1 channel or repeated in 3."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.rgb_to_grayscale, inpt, num_output_channels=self.num_output_channels)


class RandomGrayscale(_RandomApplyTransform, bodies.RandomGrayscaleBody):
    """Turn grey with probability `p`, keeping the number of channels."""

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"num_input_channels": query_chw(flat_inputs)[0]}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.rgb_to_grayscale, inpt, num_output_channels=params["num_input_channels"])


class RGB(Transform):
    """Repeat a grey image in 3 channels. A PIL image of any mode is converted to RGB."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.grayscale_to_rgb, inpt)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RGB()


class GaussianBlur(Transform, bodies.GaussianBlurBody):
    """Blur with a standard deviation, in pixels, that is fixed or drawn from a range.

    `kernel_size` is one odd side, or (columns, rows).
    """

    def __init__(self, kernel_size: int | Sequence[int], sigma: Amount = (0.1, 2.0)) -> None:
        super().__init__(kernel_size, two_floats("sigma", sigma))

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"sigma": [stream().uniform(self.sigma[0], self.sigma[1])] * 2}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.gaussian_blur, inpt, self.kernel_size, **params)
