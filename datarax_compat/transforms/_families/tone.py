"""Transforms that remap levels or sharpen, with some probability."""

from typing import Any

import native
from datarax_compat._chains import Kind
from datarax_compat._random import stream
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.base import ChanceBody


class RandomInvertBody(ChanceBody):
    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomInvert(self._chance())


class RandomInvert(RandomInvertBody):
    """Swap black and white, with probability `p`."""

    def forward(self, img: Any) -> Any:
        return F.invert(img) if stream().rand() < self.p else img


class RandomAutocontrastBody(ChanceBody):
    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomAutocontrast(self._chance())


class RandomAutocontrast(RandomAutocontrastBody):
    """Stretch each channel to span black to white, with probability `p`."""

    def forward(self, img: Any) -> Any:
        return F.autocontrast(img) if stream().rand() < self.p else img


class RandomEqualizeBody(ChanceBody):
    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomEqualize(self._chance())


class RandomEqualize(RandomEqualizeBody):
    """Flatten each channel's histogram, with probability `p`. A tensor must be uint8."""

    _needs_uint8 = True

    def forward(self, img: Any) -> Any:
        return F.equalize(img) if stream().rand() < self.p else img


class RandomPosterizeBody(ChanceBody):
    _shown = "bits={bits},p={p}"

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        if not checks.is_integer(bits):
            raise TypeError(f"bits must be an integer, but got {bits!r}.")
        self.bits = bits

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomPosterize(self.bits, self._chance())


class RandomPosterize(RandomPosterizeBody):
    """Keep the highest `bits` of each value, with probability `p`. A tensor must be uint8."""

    _needs_uint8 = True

    def forward(self, img: Any) -> Any:
        return F.posterize(img, self.bits) if stream().rand() < self.p else img


class RandomSolarizeBody(ChanceBody):
    _shown = "threshold={threshold},p={p}"

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = checks.number("threshold", threshold)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomSolarize(self.threshold, self._chance())


class RandomSolarize(RandomSolarizeBody):
    """Invert the values from `threshold` up, with probability `p`. It is on the image's own scale."""

    def forward(self, img: Any) -> Any:
        return F.solarize(img, self.threshold) if stream().rand() < self.p else img


class RandomAdjustSharpnessBody(ChanceBody):
    _shown = "sharpness_factor={sharpness_factor},p={p}"

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = checks.number("sharpness_factor", sharpness_factor)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomAdjustSharpness(self.sharpness_factor, self._chance())


class RandomAdjustSharpness(RandomAdjustSharpnessBody):
    """Blur (below 1) or sharpen (above 1), with probability `p`."""

    def forward(self, img: Any) -> Any:
        return F.adjust_sharpness(img, self.sharpness_factor) if stream().rand() < self.p else img
