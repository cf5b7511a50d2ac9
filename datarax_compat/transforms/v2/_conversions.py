"""Transforms that change a leaf's kind, dtype or range."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image

import native
from datarax_compat import tv_tensors
from datarax_compat._chains import PICTURES, TENSORS, Kind, Untraceable
from datarax_compat._tensor import Tensor, numpy_dtype
from datarax_compat._tensor.dtypes import float32
from datarax_compat.transforms import functional as v1
from datarax_compat.transforms._families import conversions as bodies
from datarax_compat.transforms._families.base import unchanged
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._transform import TYPES, Transform
from datarax_compat.transforms.v2._utils import IMAGES, check_type, for_type, is_pure_tensor, type_of

_MISSING = object()


def refuse_pil(transform: Transform, leaves: list[Any]) -> None:
    if any(isinstance(leaf, PIL.Image.Image) for leaf in leaves):
        raise TypeError(
            f"{type(transform).__name__} takes tensors, but got a PIL image. Put it after ToImage."
        )


class ToTensor(Transform, bodies.ToTensorBody):
    """Turn PIL images and `(H, W, C)` NumPy arrays into `(C, H, W)` tensors. uint8 becomes [0, 1].

    torchvision has deprecated it for `ToImage` and `ToDtype(float32, scale=True)`.
    """

    _transformed_types = (PIL.Image.Image, np.ndarray)
    _passes = TENSORS

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return v1.to_tensor(inpt)


class PILToTensor(Transform, bodies.PILToTensorBody):
    """Turn PIL images into `(C, H, W)` tensors with the same values."""

    _transformed_types = (PIL.Image.Image,)
    _passes = TENSORS

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return F.pil_to_tensor(inpt)


class ToImage(Transform):
    """Turn PIL images, `(H, W, C)` NumPy arrays and tensors into `tv_tensors.Image`, with the same values."""

    _transformed_types = (PIL.Image.Image, np.ndarray, is_pure_tensor)
    _takes = PICTURES | {Kind.NDARRAY}
    _gives = Kind.IMAGE

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return F.to_image(inpt)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.PILToTensor()


class ToPILImage(Transform, bodies.ToPILImageBody):
    """Turn `(C, H, W)` tensors and `(H, W, C)` NumPy arrays into PIL images. Floats span [0, 1]."""

    _transformed_types = (tv_tensors.Image, np.ndarray, is_pure_tensor)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return F.to_pil_image(inpt, mode=self.mode)


class ToPureTensor(Transform):
    """Turn every tv_tensor into a plain Tensor."""

    _transformed_types = (tv_tensors.TVTensor,)
    _takes = TENSORS
    _gives = Kind.TENSOR

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return inpt.as_subclass(Tensor)

    def _operator(self, kind: Kind) -> native.Operator:
        return unchanged()


class ConvertImageDtype(Transform, bodies.ConvertImageDtypeBody):
    """Change every tensor's dtype, and scale the values of images and videos with it."""

    def __init__(self, dtype: Any = float32) -> None:
        super().__init__(dtype)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.to_dtype, inpt, dtype=self.dtype, scale=True)


class ToDtype(Transform):
    """Change the dtype of images and videos.

    With `scale`, floats span [0, 1] and integers 0 to their maximum. `dtype` may be a dict by type, such as
    `{tv_tensors.Mask: int64, "others": None}`, where None changes nothing.
    """

    _transformed_types = (Tensor,)
    _takes = TENSORS

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        by_type = isinstance(dtype, dict)
        for value in [value for value in dtype.values() if value is not None] if by_type else [dtype]:
            if not _is_dtype(value):
                raise ValueError(
                    f"dtype must be a dtype, such as float32, or a dict of them, but got {dtype!r}."
                )
        if by_type and Tensor in dtype and dtype.keys() & {tv_tensors.Image, tv_tensors.Video}:
            warnings.warn(
                "dtype has an entry for Tensor, but beside an Image or a Video plain tensors pass through.",
                stacklevel=2,
            )
        self.dtype = dtype
        self.scale = scale

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        is_image = check_type(inpt, IMAGES)
        if not (is_image or isinstance(self.dtype, dict)):
            return inpt
        dtype = for_type(self.dtype, type_of(inpt), _MISSING)
        if dtype is _MISSING:
            raise ValueError(
                f"dtype has no entry for {type_of(inpt).__name__}. Add one, or add 'others': None to leave "
                "the rest as they are."
            )
        if dtype is not None:
            return self._call_kernel(F.to_dtype, inpt, dtype=dtype, scale=self.scale)
        if is_image and self.scale:
            warnings.warn("scale=True does nothing, as dtype gives None for the image.", stacklevel=2)
        return inpt

    def _operator(self, kind: Kind) -> native.Operator:
        dtype = for_type(self.dtype, TYPES[kind])
        if dtype is None:
            raise Untraceable(f"its dtype has none for {kind.value}")
        return native.ToDtype(bodies.traceable_dtype(dtype), self.scale)


def _is_dtype(value: Any) -> bool:
    try:
        numpy_dtype(value)
    except TypeError:
        return False
    return value is not None and not isinstance(value, str)


class Normalize(Transform, bodies.NormalizeBody):
    """`(x - mean) / std` for float images and videos, with one value or one for each channel."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        if not (np.ndim(mean) and np.ndim(std)):
            raise TypeError(f"mean and std must be sequences, such as [0.5], but got {mean!r} and {std!r}.")
        super().__init__(list(mean), list(std), inplace)

    def check_inputs(self, sample: Any) -> None:
        refuse_pil(self, sample)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.normalize, inpt, mean=self.mean, std=self.std, inplace=self.inplace)
