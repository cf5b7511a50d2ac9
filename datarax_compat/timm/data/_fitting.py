"""The steps of an evaluation chain that fit an image into a frame that is not its own shape."""

from collections.abc import Sequence
from typing import Any

from datarax_compat.timm.data._base import TimmTransform
from datarax_compat.transforms import InterpolationMode
from datarax_compat.transforms import functional as F


class ResizeKeepRatio(TimmTransform):
    """Scale an image until it just covers `size`, or with `inside` until it just fits within it."""

    _shown = ("size", "inside", "interpolation")

    def __init__(self, size: Sequence[int], inside: bool, interpolation: InterpolationMode) -> None:
        self.size = size
        self.inside = inside
        self.interpolation = interpolation

    def forward(self, img: Any) -> Any:
        sides = F.get_dimensions(img)[1:]
        shrink = (max if self.inside else min)(
            side / wanted for side, wanted in zip(sides, self.size, strict=True)
        )
        return F.resize(img, [round(side / shrink) for side in sides], self.interpolation)


class CenterCropOrPad(TimmTransform):
    """`CenterCrop`, which pads a smaller image with `fill`."""

    _shown = ("size", "fill")

    def __init__(self, size: Sequence[int], fill: tuple[int, ...]) -> None:
        self.size = size
        self.fill = fill

    def forward(self, img: Any) -> Any:
        sides = F.get_dimensions(img)[1:]
        down, across = (max(wanted - side, 0) for side, wanted in zip(sides, self.size, strict=True))
        padding = [across // 2, down // 2, across - across // 2, down - down // 2]
        return F.center_crop(F.pad(img, padding, self.fill) if any(padding) else img, list(self.size))
