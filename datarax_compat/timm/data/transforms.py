"""timm's crop and conversions, and its names for interpolations."""

import math
from collections.abc import Sequence
from typing import Any

from PIL import Image

import native
from datarax_compat._chains import TENSORS, Kind
from datarax_compat._random import python_random
from datarax_compat._tensor.conversion import is_tensor
from datarax_compat.timm.data._base import TimmTransform
from datarax_compat.transforms import InterpolationMode, PILToTensor, RandomResizedCrop, ToTensor
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._builtin.resizes import centred_window

__all__ = [
    "MaybePILToTensor", "MaybeToTensor", "RandomResizedCropAndInterpolation", "interp_mode_to_str",
    "str_to_interp_mode", "str_to_pil_interp",
]  # fmt: skip

_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "box", "hamming", "lanczos")


def str_to_interp_mode(mode_str: str) -> InterpolationMode:
    """The `InterpolationMode` for a name such as "bicubic"."""
    if mode_str not in _INTERPOLATIONS:
        raise ValueError(f"interpolation must be one of {list(_INTERPOLATIONS)}, but got {mode_str!r}.")
    return InterpolationMode(mode_str)


def str_to_pil_interp(mode_str: str) -> Image.Resampling:
    """Pillow's filter for a name such as "bicubic"."""
    return Image.Resampling[str_to_interp_mode(mode_str).name]


def interp_mode_to_str(mode: InterpolationMode) -> str:
    """The name of an `InterpolationMode`."""
    return mode.value


class RandomResizedCropAndInterpolation(TimmTransform):
    """Crop a random window and resize it to `size`, as `RandomResizedCrop` does, with timm's draws.

    Args:
        scale: the range of the window's share of the area.
        ratio: the range of its width over its height.
        interpolation: a name, or "random" to draw bilinear or bicubic for each image.
    """

    _shown = ("size", "scale", "ratio", "interpolation")

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
    ) -> None:
        # torchvision's class checks the same arguments.
        self.size = tuple(RandomResizedCrop(size, scale, ratio).size)
        self.scale = scale
        self.ratio = ratio
        self.interpolation: Any = (
            (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC)
            if interpolation == "random"
            else str_to_interp_mode(interpolation)
        )

    @staticmethod
    def get_params(img: Any, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, int, int, int]:
        """Draw (top, left, height, width). Where ten tries don't fit, it is the largest centred window."""
        (columns, rows), draws = F.get_image_size(img), python_random()
        for _ in range(10):
            area = draws.uniform(*scale) * (rows * columns)
            aspect = math.exp(draws.uniform(*map(math.log, ratio)))
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if height <= rows and width <= columns:
                return draws.randint(0, rows - height), draws.randint(0, columns - width), height, width
        return centred_window(rows, columns, ratio)

    def forward(self, img: Any) -> Any:
        window, mode = self.get_params(img, self.scale, self.ratio), self.interpolation
        mode = python_random().choice(mode) if isinstance(mode, list | tuple) else mode
        return F.resized_crop(img, *window, list(self.size), mode)

    def _operator(self, kind: Kind) -> native.Operator:
        modes = self.interpolation if isinstance(self.interpolation, list | tuple) else [self.interpolation]
        crops = [
            RandomResizedCrop(self.size, self.scale, self.ratio, mode)._translate(kind)[0] for mode in modes
        ]
        return crops[0] if len(crops) == 1 else native.random_choice(crops)


class _MaybeConverting(TimmTransform):
    """The base of the conversions that leave a tensor as it is."""

    _convert: Any

    def forward(self, pic: Any) -> Any:
        return pic if is_tensor(pic) else self._convert.forward(pic)

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        return (native.Identity(), kind) if kind in TENSORS else self._convert._translate(kind)


class MaybeToTensor(_MaybeConverting):
    """`ToTensor`, which leaves a tensor as it is."""

    _convert = ToTensor()


class MaybePILToTensor(_MaybeConverting):
    """`PILToTensor`, which leaves a tensor as it is."""

    _convert = PILToTensor()
