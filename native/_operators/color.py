"""Operators that change colours and sharpness."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flax import nnx
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.gradients import not_learned
from native._core.image_operator import ImageOperator, Options, Params, when
from native._core.keys import Draws, Key
from native._core.live import Amount, Live
from native.functional import Picture, Size
from native.kernels import namespace

_ADJUSTMENTS = {
    "brightness": F.adjust_brightness,
    "contrast": F.adjust_contrast,
    "saturation": F.adjust_saturation,
    "hue": F.adjust_hue,
}


def _jitter_range(name: str, amount: Any) -> Any:
    neutral, least, most = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0, np.inf)
    if amount is None:
        return None
    if isinstance(amount, nnx.Variable):
        return Live.range(name, amount, least, most, centre=neutral)
    if np.ndim(amount) == 0:
        reach = checks.span(name, amount, 0, most)[0]
        amount = max(neutral - reach, least), neutral + reach
    low, high = checks.span(name, amount, least, most)
    return None if low == high == neutral else (low, high)


class ColorJitter(ImageOperator):
    """Change brightness, contrast, saturation and hue by random factors, in a random order.

    Each argument is a (low, high) range of factors, or the reach on both sides of no change. It draws
    `order`, a permutation of 0 to 3 that numbers the arguments, and a factor under the name of each in use.
    """

    _loops_from = 0

    def __init__(
        self,
        brightness: Amount | None = 0,
        contrast: Amount | None = 0,
        saturation: Amount | None = 0,
        hue: Amount | None = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.brightness = _jitter_range("brightness", brightness)
        self.contrast = _jitter_range("contrast", contrast)
        self.saturation = _jitter_range("saturation", saturation)
        self.hue = _jitter_range("hue", hue)

    def _draw(self, draws: Draws, size: Size) -> Params:
        order = draws.permutation(4)
        ranges = {name: getattr(self, name) for name in _ADJUSTMENTS}
        return {"order": order} | {name: draws.uniform(*span) for name, span in ranges.items() if span}

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.jitter(image, params["order"], [params.get(name) for name in _ADJUSTMENTS])


class Grayscale(ImageOperator):
    """Keep the luma, in 1 channel or repeated in 3."""

    _random = False
    _cheap = _sets_channels = True

    def __init__(self, num_output_channels: int = 1, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        if num_output_channels not in (1, 3):
            raise ValueError(f"num_output_channels must be 1 or 3, but got {num_output_channels!r}.")
        self.num_output_channels = num_output_channels

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.to_grayscale(image, self.num_output_channels)


class RGB(ImageOperator):
    """Repeat a grey image in 3 channels. One that has 3 or more stays as it is."""

    _random = False
    _cheap = _sets_channels = True

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.to_rgb(image)


def _permute(image: Picture, permutation: Any) -> Picture:
    if isinstance(permutation, Key):
        ranks = permutation.uniform((F.channels_of(image),))
        permutation = namespace(ranks).argsort(ranks, stable=True)
    return F.permute_channels(image, permutation)


class RandomChannelPermutation(ImageOperator):
    """Shuffle the channels.

    The draw can't know their number, so `permutation` is drawn as a `Key`. `apply` also takes the indices.
    """

    _cheap = True

    def _draw(self, draws: Draws, size: Size) -> Params:
        return {"permutation": draws.key()}

    def _image(self, image: Picture, params: Params) -> Picture:
        return _permute(image, params["permutation"])


class RandomPhotometricDistort(ImageOperator):
    """SSD's colour changes, each with probability `p`: four factors from their ranges, and a channel shuffle.

    It draws a factor under the name of each range; `permutation`, as `RandomChannelPermutation` does;
    `apply`, a dict with a bool under each of those five names; and `contrast_before`, which puts contrast
    ahead of saturation and hue.
    """

    _loops_from = 0

    def __init__(
        self,
        brightness: Sequence[float] | nnx.Variable = (0.875, 1.125),
        contrast: Sequence[float] | nnx.Variable = (0.5, 1.5),
        saturation: Sequence[float] | nnx.Variable = (0.5, 1.5),
        hue: Sequence[float] | nnx.Variable = (-0.05, 0.05),
        p: float | nnx.Variable = 0.5,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.brightness = checks.live_span("brightness", brightness, least=0)
        self.contrast = checks.live_span("contrast", contrast, least=0)
        self.saturation = checks.live_span("saturation", saturation, least=0)
        self.hue = checks.live_span("hue", hue, -0.5, 0.5)
        self.p = checks.probability("p", p)

    def _draw(self, draws: Draws, size: Size) -> Params:
        params = {name: draws.uniform(*getattr(self, name)) for name in _ADJUSTMENTS}
        params["permutation"] = draws.key()
        chosen = {name: draws.chance(self.p) for name in params}
        return params | {"apply": chosen, "contrast_before": draws.chance(0.5)}

    def _image(self, image: Picture, params: Params) -> Picture:
        changes: dict[str, Any] = _ADJUSTMENTS | {"permutation": _permute}
        early = params["contrast_before"]
        turns = {1: early, 4: namespace(early).logical_not(early)}
        for at, name in enumerate(("brightness", "contrast", "saturation", "hue", "contrast", "permutation")):

            def change(picture: Picture, name: str = name) -> Picture:
                return changes[name](picture, params[name])

            image = when(params["apply"][name] & turns.get(at, True), change, image)
        return image


class GaussianBlur(ImageOperator):
    """Blur with a random standard deviation. It draws `sigma`, as (horizontal, vertical).

    Args:
        kernel_size: one odd side, or (columns, rows), in torchvision's order.
        sigma: a fixed value in pixels, or a range.
    """

    _loops_from = 0

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        sigma: Amount = (0.1, 2.0),
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.kernel_size = checks.size("kernel_size", kernel_size)
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"kernel_size must be odd, but got {kernel_size!r}.")
        if self.kernel_size == (1, 1):
            not_learned("sigma", sigma, "a kernel of one pixel blurs nothing")
        self.sigma = checks.live_span("sigma", sigma, least=1e-30)

    def _draw(self, draws: Draws, size: Size) -> Params:
        sigma = draws.uniform(*self.sigma)
        return {"sigma": (sigma, sigma)}

    def _image(self, image: Picture, params: Params) -> Picture:
        horizontal, vertical = params["sigma"]
        return F.gaussian_blur(image, self.kernel_size[::-1], (vertical, horizontal))
