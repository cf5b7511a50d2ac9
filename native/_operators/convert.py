"""Operators that change an image's dtype, range, arithmetic or layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.image_operator import ImageOperator, Options, Params
from native.functional import Picture, Planes


class _Conversion(ImageOperator):
    _random = False
    _cheap = True


class ToTensor(_Conversion):
    """Scale uint8 to float32 in [0, 1]. Other dtypes, and the layout, stay as they are."""

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.to_tensor(image)


class PILToTensor(_Conversion):
    """Keep the values, and give the later steps of this chain torchvision's tensor arithmetic.

    A uint8 image otherwise gets the pixels that Pillow would give.
    """

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.as_tensor(image)


class ToPILImage(_Conversion):
    """Turn floats in [0, 1] to uint8, and give the later steps of this chain Pillow's arithmetic."""

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.as_pillow(image) if isinstance(image, Planes) else image


class ConvertImageDtype(_Conversion):
    """Change the dtype and scale the values with it: floats span [0, 1], and integers 0 to their maximum."""

    def __init__(self, dtype: Any, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.dtype = np.dtype(dtype)

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.convert_dtype(F.as_tensor(image), self.dtype)


class Normalize(_Conversion):
    """`(image - mean) / std` for a float image, with one value or one for each channel."""

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], **options: Unpack[Options]
    ) -> None:
        super().__init__(**options)
        self.mean = checks.numbers("mean", mean)
        self.std = checks.numbers("std", std)
        if 0 in self.std:
            raise ValueError(f"Normalize would divide by zero: std is {std!r}.")

    def _image(self, image: Picture, params: Params) -> Picture:
        channels = F.channels_of(image)
        if not {len(self.mean), len(self.std)} <= {1, channels}:
            raise RuntimeError(
                f"Normalize has {len(self.mean)} means and {len(self.std)} stds, but the image has {channels} "
                "channel(s). Give one value, or one for each channel."
            )
        return F.normalize(F.as_tensor(image), self.mean, self.std)


class ChannelsFirst(_Conversion):
    """Give images as `(N, C, H, W)`. Put it last: a batch that enters an operator is always channels-last."""

    def _image(self, image: Picture, params: Params) -> Picture:
        planes = image if isinstance(image, Planes) else F.as_tensor(image)
        return Planes(planes.data, planes.pillow, "CHW")
