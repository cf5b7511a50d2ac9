"""Transforms that jitter colours, turn grey and blur."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import native
from datarax_compat._chains import Kind
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.base import Body, ChanceBody

Range: TypeAlias = Sequence[float] | None
Amount: TypeAlias = float | Sequence[float]
JITTERS = ("brightness", "contrast", "saturation", "hue")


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


class ColorJitterBody(Body):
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


class ColorJitter(ColorJitterBody):
    """Change brightness, contrast, saturation and hue by random factors, in a random order.

    Each argument is a (low, high) range of factors, or the reach on both sides of no change. Hue is in turns
    of the colour wheel, from -0.5 to 0.5.
    """

    _shown = "brightness={brightness}, contrast={contrast}, saturation={saturation}, hue={hue}"

    def __init__(
        self, brightness: Amount = 0, contrast: Amount = 0, saturation: Amount = 0, hue: Amount = 0
    ) -> None:
        amounts = brightness, contrast, saturation, hue
        self.brightness, self.contrast, self.saturation, self.hue = map(jitter_range, JITTERS, amounts)

    def forward(self, img: Any) -> Any:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        adjustments = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue
        for index in order.tolist() if isinstance(order, Tensor) else order:
            if factors[index] is not None:
                img = adjustments[index](img, factors[index])
        return img


class GrayscaleBody(Body):
    _shown = "num_output_channels={num_output_channels}"

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = checks.one_of("num_output_channels", num_output_channels, (1, 3))

    def _operator(self, kind: Kind) -> native.Operator:
        return native.Grayscale(self.num_output_channels)


class Grayscale(GrayscaleBody):
    """Keep the luma, in 1 channel or repeated in 3."""

    def forward(self, img: Any) -> Any:
        return F.rgb_to_grayscale(img, self.num_output_channels)

    def _operator(self, kind: Kind) -> native.Operator:
        # In v1 a tensor never gains channels, so 3 means as many as it has.
        keeps_channels = self.num_output_channels == 3 and kind is not Kind.PIL
        return native.RandomGrayscale(1.0) if keeps_channels else super()._operator(kind)


class RandomGrayscaleBody(ChanceBody):
    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomGrayscale(self._chance())


class RandomGrayscale(RandomGrayscaleBody):
    """Turn grey with probability `p`, keeping the number of channels."""

    def forward(self, img: Any) -> Any:
        channels = F.get_dimensions(img)[0]
        return F.rgb_to_grayscale(img, channels) if stream().rand() < self.p else img


class GaussianBlurBody(Body):
    _shown = "kernel_size={kernel_size}, sigma={sigma}"

    def __init__(self, kernel_size: int | Sequence[int], sigma: Amount = (0.1, 2.0)) -> None:
        self.kernel_size = checks.pair("kernel_size", kernel_size)
        if not all(side > 0 and side % 2 for side in self.kernel_size):
            raise ValueError(f"kernel_size must be odd and positive, but got {kernel_size!r}.")
        self.sigma: Any = (sigma, sigma) if isinstance(sigma, Real) else sigma
        if not (
            isinstance(self.sigma, Sequence) and len(self.sigma) == 2 and 0 < self.sigma[0] <= self.sigma[1]
        ):
            raise ValueError(f"sigma must be a positive number, or (low, high), but got {sigma!r}.")

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """Draw the standard deviation."""
        return stream().uniform(sigma_min, sigma_max)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.GaussianBlur(self.kernel_size, self.sigma)


class GaussianBlur(GaussianBlurBody):
    """Blur with a standard deviation, in pixels, that is fixed or drawn from a range.

    `kernel_size` is one odd side, or (columns, rows).
    """

    def forward(self, img: Any) -> Any:
        return F.gaussian_blur(img, self.kernel_size, [self.get_params(self.sigma[0], self.sigma[1])] * 2)
