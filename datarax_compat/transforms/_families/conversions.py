"""Transforms that change an image's kind, dtype or range."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

import native
from datarax_compat._chains import TENSORS, Kind, Untraceable
from datarax_compat._tensor import numpy_dtype
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._families.base import Body


def traceable_dtype(dtype: Any) -> np.dtype:
    wanted = numpy_dtype(dtype)
    if jax.dtypes.canonicalize_dtype(wanted) != wanted:
        raise Untraceable(f"JAX has no {wanted} unless jax_enable_x64 is set")
    return wanted


class ToTensorBody(Body):
    _takes = frozenset({Kind.PIL, Kind.NDARRAY})
    _gives = Kind.TENSOR

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ToTensor()


class ToTensor(ToTensorBody):
    """Turn a PIL image or an `(H, W, C)` NumPy array into a `(C, H, W)` tensor. uint8 becomes [0, 1]."""

    def forward(self, pic: Any) -> Any:
        return F.to_tensor(pic)


class PILToTensorBody(Body):
    _takes = frozenset({Kind.PIL})
    _gives = Kind.TENSOR

    def _operator(self, kind: Kind) -> native.Operator:
        return native.PILToTensor()


class PILToTensor(PILToTensorBody):
    """Turn a PIL image into a `(C, H, W)` tensor with the same values."""

    def forward(self, pic: Any) -> Any:
        return F.pil_to_tensor(pic)


class ToPILImageBody(Body):
    _takes = TENSORS | {Kind.NDARRAY}
    _gives = Kind.PIL

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def _operator(self, kind: Kind) -> native.Operator:
        if self.mode is not None:
            raise Untraceable("an array has no PIL mode")
        return native.ToPILImage()


class ToPILImage(ToPILImageBody):
    """Turn a `(C, H, W)` tensor or an `(H, W, C)` NumPy array into a PIL image. Floats span [0, 1]."""

    def forward(self, pic: Any) -> Any:
        return F.to_pil_image(pic, self.mode)

    def extra_repr(self) -> str:
        return "" if self.mode is None else f"mode={self.mode}"


class ConvertImageDtypeBody(Body):
    _takes = TENSORS

    def __init__(self, dtype: Any) -> None:
        numpy_dtype(dtype)
        self.dtype = dtype

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ConvertImageDtype(traceable_dtype(self.dtype))


class ConvertImageDtype(ConvertImageDtypeBody):
    """Change a tensor's dtype and scale its values: floats span [0, 1], and integers 0 to their maximum."""

    def forward(self, image: Any) -> Any:
        return F.convert_image_dtype(image, self.dtype)


class NormalizeBody(Body):
    _takes = TENSORS
    _shown = "mean={mean}, std={std}"

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        for name, value in (("mean", mean), ("std", std)):
            if np.asarray(value).dtype.kind not in "biuf":
                raise TypeError(f"{name} must be a number or a sequence of numbers, but got {value!r}.")
        if not np.asarray(std).all():
            raise ValueError(f"Normalize would divide by zero: std is {std!r}.")
        self.mean: Any = mean
        self.std: Any = std
        self.inplace = inplace

    def _operator(self, kind: Kind) -> native.Operator:
        return native.Normalize(_per_channel(self.mean), _per_channel(self.std))


def _per_channel(value: Any) -> Any:
    values = np.asarray(value)
    return values.ravel() if values.shape[1:] == (1, 1) else values


class Normalize(NormalizeBody):
    """`(tensor - mean) / std` for a float `(..., C, H, W)` tensor, with one value or one for each channel."""

    def forward(self, tensor: Any) -> Any:
        return F.normalize(tensor, self.mean, self.std, self.inplace)
