"""Transforms that remap levels or sharpen, with some probability."""

from typing import Any

from datarax_compat.transforms._families import tone as bodies
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._transform import _RandomApplyTransform


class RandomInvert(_RandomApplyTransform, bodies.RandomInvertBody):
    """Swap black and white, with probability `p`."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.invert, inpt)


class RandomAutocontrast(_RandomApplyTransform, bodies.RandomAutocontrastBody):
    """Stretch each channel to span black to white, with probability `p`."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.autocontrast, inpt)


class RandomEqualize(_RandomApplyTransform, bodies.RandomEqualizeBody):
    """Flatten each channel's histogram, with probability `p`."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.equalize, inpt)


class RandomPosterize(_RandomApplyTransform, bodies.RandomPosterizeBody):
    """Keep the highest `bits` of each value, with probability `p`."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.posterize, inpt, bits=self.bits)


class RandomSolarize(_RandomApplyTransform, bodies.RandomSolarizeBody):
    """Invert the values from `threshold` up, with probability `p`. It is on the image's own scale."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.solarize, inpt, threshold=self.threshold)


class RandomAdjustSharpness(_RandomApplyTransform, bodies.RandomAdjustSharpnessBody):
    """Blur (below 1) or sharpen (above 1), with probability `p`."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.adjust_sharpness, inpt, sharpness_factor=self.sharpness_factor)
