"""Changes of an image's kind, dtype and range."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import PIL.Image

import native
from datarax_compat._chains import PICTURES, TENSORS, BuiltinTransform, Kind, Untraceable
from datarax_compat._tensor import Tensor, dtypes, numpy_dtype, pending_of
from datarax_compat._tensor.joining import as_stack_of
from datarax_compat.transforms._core.arguments import TYPE_OF_KIND
from datarax_compat.transforms._core.base import identity_operator
from datarax_compat.transforms._core.dispatch import add_kernel, dispatched
from datarax_compat.transforms._core.samples import IMAGES, check_type, for_type, type_of
from datarax_compat.transforms._core.transform import Transform, refuse_pil
from datarax_compat.transforms._core.values import (
    Value,
    array_of,
    is_pure_tensor,
    is_tensor,
    later,
    on_array,
    tensor_like,
    to_python,
    unwrapped,
    warn_of_clipping,
    write_in_place,
)
from datarax_compat.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, TVTensor, Video
from datarax_compat.tv_tensors._pixels import planes_of
from native import functional, host, kernels
from native._pipeline import pending
from native.functional import Planes

_MISSING = object()
_TO_TENSOR = "ToTensor", kernels.convert_dtype, np.float32
_SIXTEEN_BITS = "I;16" if sys.byteorder == "little" else "I;16B"
# For each number of channels and dtype, the modes that can hold it. The first is the default.
_MODES = {
    (1, "uint8"): ("L",),
    (1, "int16"): (_SIXTEEN_BITS,),
    (1, "int32"): ("I",),
    (1, "float32"): ("F",),
    (2, "uint8"): ("LA",),
    (3, "uint8"): ("RGB", "YCbCr", "HSV"),
    (4, "uint8"): ("RGBA", "CMYK", "RGBX"),
}


def to_tensor(pic: PIL.Image.Image | np.ndarray) -> Tensor:
    """A PIL image, or an array `(H, W, C)` or `(H, W)`, as a Tensor `(C, H, W)`.

    uint8 becomes float32 in [0, 1]. Other dtypes keep their values; a 16-bit PIL image gives int32.

    >>> to_tensor(np.array([[0, 255]], np.uint8))
    tensor([[[0., 1.]]])
    """
    picture: functional.Picture
    values: Any
    if isinstance(pic, PIL.Image.Image):
        picture, values = pic, pending.from_pillow(pic, *_TO_TENSOR)
    elif not isinstance(pic, np.ndarray):
        hint = " It is a tensor already, so leave this step out." if is_tensor(pic) else ""
        raise TypeError(f"pic must be a PIL image or a NumPy array, but got {type(pic).__name__}.{hint}")
    elif pic.ndim not in (2, 3):
        raise ValueError(f"pic must have the shape (H, W, C) or (H, W), but got {pic.shape}.")
    else:
        picture = Planes.of(pic)
        values = pending.convert(picture.data, *_TO_TENSOR)
    if values is not None:
        return Tensor._wrap(values)
    return contiguous_tensor(functional.to_tensor(picture).data)


def contiguous_tensor(data: np.ndarray) -> Tensor:
    """A writable, C-contiguous Tensor, which shares `data`'s memory where it can."""
    if not (data.flags.c_contiguous and data.flags.writeable):
        data = data.copy()
    dtypes.dtype_of(data.dtype)  # Refuses a dtype that a Tensor can't have.
    return Tensor._wrap(data)


def to_tensor_v2(inpt: Any) -> Tensor:
    """v1's `to_tensor`, which torchvision deprecates here."""
    warnings.warn("to_tensor is deprecated in v2. Use to_image, then to_dtype with scale=True.", stacklevel=2)
    return to_tensor(inpt)


class _ToTensor(BuiltinTransform):
    """Turn a PIL image or an `(H, W, C)` NumPy array into a `(C, H, W)` tensor. uint8 becomes [0, 1].

    torchvision has deprecated v2's for `ToImage` and `ToDtype(float32, scale=True)`.
    """

    _takes = frozenset({Kind.PIL, Kind.NDARRAY})
    _gives = Kind.TENSOR

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ToTensor()


class ToTensorV1(_ToTensor):
    def forward(self, pic: Any) -> Any:
        return to_tensor(pic)


class ToTensorV2(_ToTensor, Transform):
    _transformed_types = (PIL.Image.Image, np.ndarray)
    _passes_through = TENSORS

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return to_tensor(inpt)


def pil_to_tensor(pic: PIL.Image.Image) -> Tensor:
    """A copy of a PIL image as `(C, H, W)`, with its values and dtype unchanged."""
    if not isinstance(pic, PIL.Image.Image):
        raise TypeError(f"pic must be a PIL image, but got {type(pic).__name__}.")
    return Tensor._wrap(pending.from_pillow(pic) or planes_of(pic))


class _PILToTensor(BuiltinTransform):
    """Turn a PIL image into a `(C, H, W)` tensor with the same values."""

    _takes = frozenset({Kind.PIL})
    _gives = Kind.TENSOR

    def _operator(self, kind: Kind) -> native.Operator:
        return native.PILToTensor()


class PILToTensorV1(_PILToTensor):
    def forward(self, pic: Any) -> Any:
        return pil_to_tensor(pic)


class PILToTensorV2(_PILToTensor, Transform):
    _transformed_types = (PIL.Image.Image,)
    _passes_through = TENSORS

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return pil_to_tensor(inpt)


def to_image(inpt: Value) -> Value:
    """A PIL image, a NumPy array `(H, W, C)` or a tensor as a `tv_tensors.Image`, with its values unchanged.

    A `jax.Array` stays one, since it counts as an image already.
    """
    if isinstance(inpt, jax.Array):
        if inpt.ndim < 2:
            raise ValueError(f"An image has the shape (..., C, H, W) or (H, W), but got {inpt.shape}.")
        return inpt[None] if inpt.ndim == 2 else inpt
    if isinstance(inpt, np.ndarray):
        if inpt.ndim > 3:
            raise RuntimeError(f"A NumPy image has the shape (H, W, C) or (H, W), but got {inpt.shape}.")
        return Image(contiguous_tensor(np.atleast_3d(inpt).transpose(2, 0, 1)))
    if not (isinstance(inpt, PIL.Image.Image) or is_tensor(inpt)):
        raise TypeError(
            f"inpt must be a PIL image, a NumPy array or a tensor, but got {type(inpt).__name__}."
        )
    return Image(unwrapped(inpt))


class ToImage(Transform):
    """Turn PIL images, `(H, W, C)` NumPy arrays and tensors into `tv_tensors.Image`, with the same values."""

    _transformed_types = (PIL.Image.Image, np.ndarray, is_pure_tensor)
    _takes = PICTURES | {Kind.NDARRAY}
    _gives = Kind.IMAGE

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return to_image(inpt)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.PILToTensor()


class ToPureTensor(Transform):
    """Turn every tv_tensor into a plain Tensor."""

    _transformed_types = (TVTensor,)
    _takes = TENSORS
    _gives = Kind.TENSOR

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return as_stack_of(inpt, inpt.as_subclass(Tensor))

    def _operator(self, kind: Kind) -> native.Operator:
        return identity_operator()


def to_pil_image(pic: Value, mode: str | None = None) -> PIL.Image.Image:
    """A tensor `(C, H, W)`, a NumPy array `(H, W, C)`, or either as `(H, W)`, as a PIL image.

    Floats in [0, 1] become uint8, unless `mode` is "F". By default the mode follows the channels and dtype.
    """
    if not (isinstance(pic, np.ndarray) or is_tensor(pic)):
        raise TypeError(f"pic must be a tensor or a NumPy array, but got {type(pic).__name__}.")
    if pic.ndim not in (2, 3):
        raise ValueError(f"pic must be one image, with 2 or 3 dimensions, but got {tuple(pic.shape)}.")
    if isinstance(pic, np.ndarray):
        planes = Planes.of(pic)
    else:
        planes = Planes.of(np.asarray(array_of(pic)), "CHW" if pic.ndim == 3 else "HW")
    channels = len(planes.data)
    if channels > 4:
        raise ValueError(
            f"A PIL image has at most 4 channels, but {tuple(pic.shape)} has {channels}. "
            "A tensor is read as (C, H, W), and a NumPy array as (H, W, C)."
        )
    if planes.dtype.kind == "f" and mode != "F":
        planes = functional.as_pillow(planes)
    modes = _MODES.get((channels, planes.dtype.name), ())
    if mode is not None and mode not in modes:
        raise ValueError(f"{channels} channels of {planes.dtype} fit the modes {modes}, but not {mode!r}.")
    if not modes:
        raise TypeError(f"No PIL mode holds {channels} channels of {planes.dtype}. Convert to uint8 first.")
    return host.from_pixels(planes.data.transpose(1, 2, 0), mode or modes[0])


class _ToPILImage(BuiltinTransform):
    """Turn a `(C, H, W)` tensor or an `(H, W, C)` NumPy array into a PIL image. Floats span [0, 1]."""

    _takes = TENSORS | {Kind.NDARRAY}
    _gives = Kind.PIL

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def _operator(self, kind: Kind) -> native.Operator:
        if self.mode is not None:
            raise Untraceable("an array has no PIL mode")
        return native.ToPILImage()


class ToPILImageV1(_ToPILImage):
    def forward(self, pic: Any) -> Any:
        return to_pil_image(pic, self.mode)

    def extra_repr(self) -> str:
        return "" if self.mode is None else f"mode={self.mode}"


class ToPILImageV2(_ToPILImage, Transform):
    _transformed_types = (Image, np.ndarray, is_pure_tensor)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return to_pil_image(inpt, mode=self.mode)


def _cast(data: Any, dtype: np.dtype) -> Any:
    return data.astype(dtype)


def _scaled_as_in_v2(data: Any, dtype: np.dtype) -> Any:
    return kernels.convert_dtype(data, dtype, v2=True)


def _to_floats_later(image: Value, dtype: np.dtype, label: str, change: Any) -> Value | None:
    """A pending result, or None where the conversion runs at once."""
    values = pending_of(image)
    if values is not None and values.dtype == dtype:
        return image
    # Masks are widened later too, but their values are never scaled.
    widens = (
        change is _cast and image.dtype != dtype
        if isinstance(image, Mask)
        else dtype.kind == "f" and not isinstance(image, BoundingBoxes | KeyPoints)
    )
    return later(pending.convert, image, label, change, dtype) if widens else None


@dispatched(types=(Tensor, Image, Video))
def to_dtype(inpt: Value, dtype: Any = dtypes.float32, scale: bool = False) -> Value:
    """Cast a tensor. With `scale`, white stays white: 1 for floats, and an integer dtype's maximum."""
    wanted = numpy_dtype(dtype)
    if (
        result := _to_floats_later(inpt, wanted, "ToDtype", _scaled_as_in_v2 if scale else _cast)
    ) is not None:
        return result
    data = array_of(inpt)
    if scale:
        if data.dtype == bool and wanted.kind in "iu":
            raise TypeError(f"Booleans can't be scaled to {wanted}. Pass scale=False, and then multiply.")
        return tensor_like(_scaled_as_in_v2(data, wanted), inpt, share=True)
    if data.dtype == np.uint16 and wanted.kind == "i" and wanted.itemsize <= 2:
        # A cast would wrap bright pixels to negative numbers.
        limit = np.iinfo(wanted).max
        if not isinstance(data, jax.core.Tracer) and (data > limit).any():
            warn_of_clipping(str(wanted), "Pass scale=True, or convert to int32.")
        data = data.clip(max=limit)
    return tensor_like(data if data.dtype == wanted else data.astype(wanted), inpt, share=True)


def _cast_labels(inpt: Value, dtype: Any = dtypes.float32, scale: bool = False) -> Value:
    """Labels and positions are never scaled."""
    return to_dtype(inpt, dtype)


add_kernel(to_dtype, _cast_labels, Mask, BoundingBoxes, KeyPoints)


def _convert(image: Value, dtype: Any, scaled: Any) -> Value:
    had, wanted = (pending_of(image) or array_of(image)).dtype, numpy_dtype(dtype)
    # A tv_tensor survives a plain cast, and no arithmetic.
    original = image if had == wanted or had.kind == wanted.kind == "f" else unwrapped(image)
    if (result := _to_floats_later(original, wanted, "ConvertImageDtype", scaled)) is not None:
        return result
    return tensor_like(scaled(array_of(image), wanted), original, share=True)


def convert_image_dtype(image: Value, dtype: Any = dtypes.float32) -> Value:
    """Cast a tensor and scale its values: floats span [0, 1], and integers 0 to their dtype's maximum."""
    return _convert(image, dtype, kernels.convert_dtype)


def convert_image_dtype_v2(image: Value, dtype: Any = dtypes.float32) -> Value:
    """Cast a tensor and scale its values, as `to_dtype` does with `scale=True`."""
    return _convert(image, dtype, _scaled_as_in_v2)


def traceable_dtype(dtype: Any) -> np.dtype:
    wanted = numpy_dtype(dtype)
    if jax.dtypes.canonicalize_dtype(wanted) != wanted:
        raise Untraceable(f"JAX has no {wanted} unless jax_enable_x64 is set")
    return wanted


class _ConvertImageDtype(BuiltinTransform):
    """Change a tensor's dtype and scale its values: floats span [0, 1], and integers 0 to their maximum.

    v2 casts masks, boxes and keypoints too, and doesn't scale them.
    """

    _takes = TENSORS

    def __init__(self, dtype: Any) -> None:
        numpy_dtype(dtype)
        self.dtype = dtype

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ConvertImageDtype(traceable_dtype(self.dtype))


class ConvertImageDtypeV1(_ConvertImageDtype):
    def forward(self, image: Any) -> Any:
        return convert_image_dtype(image, self.dtype)


class ConvertImageDtypeV2(_ConvertImageDtype, Transform):
    def __init__(self, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(to_dtype, inpt, dtype=self.dtype, scale=True)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ToDtype(traceable_dtype(self.dtype), scale=True)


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
        if by_type and Tensor in dtype and dtype.keys() & {Image, Video}:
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
            return self._call_kernel(to_dtype, inpt, dtype=dtype, scale=self.scale)
        if is_image and self.scale:
            warnings.warn("scale=True does nothing, as dtype gives None for the image.", stacklevel=2)
        return inpt

    def _operator(self, kind: Kind) -> native.Operator:
        dtype = for_type(self.dtype, TYPE_OF_KIND[kind])
        if dtype is None:
            raise Untraceable(f"its dtype has none for {kind.value}")
        return native.ToDtype(traceable_dtype(dtype), self.scale)


def _is_dtype(value: Any) -> bool:
    try:
        numpy_dtype(value)
    except TypeError:
        return False
    return value is not None and not isinstance(value, str)


@dispatched(types=(Tensor, Image, Video))
def normalize(inpt: Value, mean: list[float], std: list[float], inplace: bool = False) -> Value:
    """`(inpt - mean) / std` for a float tensor `(..., C, H, W)`, with one value or one for each channel."""
    result = later(pending.normalize, inpt, mean, std)
    if result is None:
        result = tensor_like(on_array(kernels.normalize, inpt, to_python(mean), to_python(std)), inpt)
    return write_in_place(inpt, result) if inplace else result


def normalize_v1(tensor: Value, mean: list[float], std: list[float], inplace: bool = False) -> Value:
    """`(tensor - mean) / std` for floats `(..., C, H, W)`, with one value or one for each channel."""
    if type(tensor) is Tensor and not inplace and (values := pending.normalize(tensor._pending, mean, std)):
        return Tensor._wrap(values)
    result = normalize(unwrapped(tensor), mean, std, inplace)
    if result.shape != tensor.shape:
        raise RuntimeError(
            f"mean and std have {result.shape[-3]} values, but an image of shape {tuple(tensor.shape)} has "
            f"{tensor.shape[-3]} channel. Give one value each, or convert the image to RGB."
        )
    return result


def _per_channel(value: Any) -> Any:
    values = np.asarray(value)
    return values.ravel() if values.shape[1:] == (1, 1) else values


class _Normalize(BuiltinTransform):
    """`(tensor - mean) / std` for a float `(..., C, H, W)` tensor, with one value or one for each channel."""

    _takes = TENSORS
    _repr_format = "mean={mean}, std={std}"

    def __init__(self, mean: Sequence[float], std: Sequence[float], inplace: bool = False) -> None:
        if self._is_v2:
            if not (np.ndim(mean) and np.ndim(std)):
                raise TypeError(f"mean and std must be sequences, such as [0.5], but got {mean!r}, {std!r}.")
            mean, std = list(mean), list(std)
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


class NormalizeV1(_Normalize):
    def forward(self, tensor: Any) -> Any:
        return normalize_v1(tensor, self.mean, self.std, self.inplace)


class NormalizeV2(_Normalize, Transform):
    def check_inputs(self, sample: Any) -> None:
        refuse_pil(self, sample)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(normalize, inpt, mean=self.mean, std=self.std, inplace=self.inplace)
