"""Operators that change colours and sharpness."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.image_operator import ImageOperator, Options, Params
from native._core.keys import Draws
from native.functional import Picture, Size
from native.kernels import namespace

_ADJUSTMENTS = {
    "brightness": F.adjust_brightness,
    "contrast": F.adjust_contrast,
    "saturation": F.adjust_saturation,
    "hue": F.adjust_hue,
}


def _jitter_range(name: str, amount: Any) -> tuple[float, float] | None:
    neutral, least, most = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0, np.inf)
    if amount is None:
        return None
    if np.ndim(amount) == 0:
        reach = checks.span(name, amount, 0, most)[0]
        amount = max(neutral - reach, least), neutral + reach
    low, high = checks.span(name, amount, least, most)
    return None if low == high == neutral else (low, high)


class ColorJitter(ImageOperator):
    """Change brightness, contrast, saturation and hue by random factors, in a random order.

    Each argument is a (low, high) range of factors, or the reach on both sides of no change. It draws `order`,
    a permutation of 0 to 3 in the order of the arguments, and a factor under the name of each argument in use.
    """

    _branches = True

    def __init__(
        self,
        brightness: float | Sequence[float] | None = 0,
        contrast: float | Sequence[float] | None = 0,
        saturation: float | Sequence[float] | None = 0,
        hue: float | Sequence[float] | None = 0,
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
        def step(name: str) -> Any:
            factor = params.get(name)
            return lambda picture: picture if factor is None else _ADJUSTMENTS[name](picture, factor)

        steps = [step(name) for name in _ADJUSTMENTS]
        if namespace(params["order"]) is np:
            for index in params["order"]:
                image = steps[index](image)
            return image
        return jax.lax.scan(
            lambda planes, index: (jax.lax.switch(index, steps, planes), None), image, params["order"]
        )[0]


class Grayscale(ImageOperator):
    """Keep the luma, in 1 channel or repeated in 3."""

    _random = False
    _cheap = True

    def __init__(self, num_output_channels: int = 1, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        if num_output_channels not in (1, 3):
            raise ValueError(f"num_output_channels must be 1 or 3, but got {num_output_channels!r}.")
        self.num_output_channels = num_output_channels

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.to_grayscale(image, self.num_output_channels)


class RandomGrayscale(ImageOperator):
    """Turn grey with probability `p`, keeping the number of channels. It draws `apply`."""

    _cheap = True

    def __init__(self, p: float = 0.1, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.p = checks.probability("p", p)

    def _draw(self, draws: Draws, size: Size) -> Params:
        return {"apply": draws.chance(self.p)}

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.where(
            params["apply"], lambda picture: F.to_grayscale(picture, F.channels_of(picture)), image
        )


class GaussianBlur(ImageOperator):
    """Blur with a random standard deviation. It draws `sigma`, as (horizontal, vertical).

    Args:
        kernel_size: one odd side, or (columns, rows), in torchvision's order.
        sigma: a fixed value in pixels, or a range.
    """

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        sigma: float | Sequence[float] = (0.1, 2.0),
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.kernel_size = checks.size("kernel_size", kernel_size)
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"kernel_size must be odd, but got {kernel_size!r}.")
        self.sigma = checks.span("sigma", sigma, least=1e-30)

    def _draw(self, draws: Draws, size: Size) -> Params:
        sigma = draws.uniform(*self.sigma)
        return {"sigma": (sigma, sigma)}

    def _image(self, image: Picture, params: Params) -> Picture:
        horizontal, vertical = params["sigma"]
        return F.gaussian_blur(image, self.kernel_size[::-1], (vertical, horizontal))
