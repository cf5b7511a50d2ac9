"""Copies and casts, and the typed constructors such as `FloatTensor`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from datarax_compat._tensor import dtypes
from datarax_compat._tensor.arguments import array_of, axis
from datarax_compat._tensor.core import OwnTensor, Size, Tensor, is_torch_tensor, pending_image, wrap
from datarax_compat._tensor.devices import check_device
from datarax_compat._tensor.dtypes import is_float
from datarax_compat._tensor.forms import method
from datarax_compat._tensor.literals import from_legacy_arguments
from datarax_compat._tensor.memory_formats import contiguous_format, empty_in_format, has_format, keeps_format

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "HalfTensor",
    "IntTensor", "LongTensor", "ShortTensor", "clone", "detach", "inference_mode", "is_floating_point",
    "is_tensor", "no_grad", "numel",
]  # fmt: skip


def _copy(array: np.ndarray, dtype: np.dtype, memory_format: Any) -> np.ndarray:
    """By default it keeps the order of the dimensions in memory, unless the tensor is an expanded one."""
    if memory_format is None:
        return array.astype(dtype, "C" if 0 in array.strides else "K")
    copy = empty_in_format(array, dtype, memory_format)
    np.copyto(copy, array, "unsafe")
    return copy


def _copy_of(tensor: Tensor, dtype: np.dtype, memory_format: Any) -> Any:
    """`_copy` of a tensor's data, which stays pending where it can."""
    if memory_format is None and (image := pending_image(tensor)) is not None:
        same = dtype == image.dtype
        later = (
            image.copy()
            if same
            else image.pointwise(dtype.name, lambda table: table.astype(dtype), ("cast", dtype))
        )
        if later is not None:
            return later
    return _copy(tensor._array, dtype, memory_format)


def _is_already(tensor: Tensor, dtype: np.dtype, memory_format: Any) -> bool:
    return dtype == tensor._data.dtype and (
        memory_format is None or keeps_format(tensor._array, memory_format)
    )


def _plain(tensor: Tensor) -> Tensor:
    return tensor if type(tensor) is Tensor else wrap(tensor._data)


@method
def clone(input: Tensor, *, memory_format: Any = None) -> Tensor:
    tensor = input if isinstance(input, OwnTensor) else wrap(array_of(input))
    return tensor._like(_copy_of(tensor, tensor._data.dtype, memory_format))


@method
def detach(input: Tensor) -> Tensor:
    return input._like(input._data) if isinstance(input, OwnTensor) else wrap(array_of(input))


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    self.requires_grad = requires_grad
    return self


@method
def to(
    self: Tensor,
    *args: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: Any = None,
) -> Tensor:
    """Cast to a dtype, or to another tensor's. The device must be the CPU; `non_blocking` has no meaning."""
    flags = [value for value in args if isinstance(value, bool)]
    for value in args:
        if isinstance(value, OwnTensor | np.ndarray) or is_torch_tensor(value):
            dtype = value.dtype
        elif isinstance(value, np.dtype | type) or hasattr(value, "is_floating_point"):
            dtype = value
        elif not isinstance(value, bool):
            check_device(value)
    check_device(device)
    wanted = self._data.dtype if dtype is None else dtypes.numpy_dtype(dtype)
    if _is_already(self, wanted, memory_format) and not (copy or flags[1:] == [True]):
        return self
    return self._like(_copy_of(self, wanted, memory_format))


def _cast(tensor: Tensor, dtype: np.dtype, memory_format: Any = None) -> Tensor:
    if _is_already(tensor, dtype, memory_format):
        return _plain(tensor)
    return wrap(_copy_of(tensor, dtype, memory_format))


@method
def type_as(self: Tensor, other: Tensor) -> Tensor:
    return _cast(self, dtypes.numpy_dtype(other.dtype))


@method
def cpu(self: Tensor) -> Tensor:
    return _plain(self)


@method
def pin_memory(self: Tensor) -> Tensor:
    """It has no meaning here, and returns the same data."""
    return _plain(self)


@method
def is_pinned(self: Tensor) -> bool:
    """Always False, even after `pin_memory`."""
    return False


@method
def contiguous(self: Tensor, *, memory_format: Any = contiguous_format) -> Tensor:
    image = pending_image(self) if memory_format is contiguous_format else None
    if image is not None and (later := image.contiguous()) is not None:
        return _plain(self) if later is image else wrap(later)
    result = _cast(self, self._array.dtype, memory_format)
    if not has_format(result._array, memory_format):
        raise RuntimeError(
            "contiguous can't preserve a format that is not contiguous. Leave memory_format out."
        )
    return result


@method
def is_contiguous(self: Tensor, *, memory_format: Any = contiguous_format) -> bool:
    return has_format(self._array, memory_format)


@method
def stride(self: Tensor, dim: int | None = None) -> Any:
    """The step along each dimension, in elements."""
    steps = tuple(step // self._array.itemsize for step in self._array.strides)
    return steps if dim is None else steps[axis(dim, len(steps))]


@method
def element_size(self: Tensor) -> int:
    return self._array.itemsize


@method
def is_floating_point(input: Tensor) -> bool:
    return is_float((input._data if isinstance(input, OwnTensor) else array_of(input)).dtype)


@method
def new(self: Tensor, *args: Any, device: Any = None) -> Tensor:
    """A tensor of this dtype: zeros for sizes, and otherwise the given data."""
    check_device(device)
    if args and all(type(size) is int for size in args):
        return self.new_zeros(args)
    return wrap(from_legacy_arguments(args, self._data.dtype, Size))


def numel(input: Tensor) -> int:
    return array_of(input).size


def is_tensor(obj: object) -> bool:
    """Whether `obj` is a Tensor or a real torch tensor. NumPy and JAX arrays are not."""
    return isinstance(obj, OwnTensor) or is_torch_tensor(obj)


class _TensorType(type):
    """A class such as FloatTensor: calling it makes a Tensor, and `isinstance` looks at the dtype."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        check_device(device)
        return wrap(from_legacy_arguments(args, cls.dtype.dtype, Size))

    def __instancecheck__(cls, value: Any) -> bool:
        return is_tensor(value) and cls.dtype == value.dtype


DTYPE_OF_TYPE_NAME: dict[str, dtypes.dtype] = {}


def _tensor_type(name: str, dtype: dtypes.dtype) -> Any:
    """It also attaches the cast of the same name, such as `.float()`."""
    method(lambda self, *, memory_format=None: _cast(self, dtype.dtype, memory_format), name.lower())
    # Users' code compares `.type()` with torch's strings.
    DTYPE_OF_TYPE_NAME[f"torch.{name}Tensor"] = dtype
    return _TensorType(f"{name}Tensor", (), {"dtype": dtype, "__module__": "datarax_compat"})


BoolTensor = _tensor_type("Bool", dtypes.bool_)
ByteTensor = _tensor_type("Byte", dtypes.uint8)
CharTensor = _tensor_type("Char", dtypes.int8)
ShortTensor = _tensor_type("Short", dtypes.int16)
IntTensor = _tensor_type("Int", dtypes.int32)
LongTensor = _tensor_type("Long", dtypes.int64)
BFloat16Tensor = _tensor_type("BFloat16", dtypes.bfloat16)
HalfTensor = _tensor_type("Half", dtypes.float16)
FloatTensor = _tensor_type("Float", dtypes.float32)
DoubleTensor = _tensor_type("Double", dtypes.float64)


def _type(self: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """Cast to a dtype, a class such as FloatTensor or its name. With no argument, give that name."""
    if dtype is None:
        unsigned = f"torch.UInt{8 * self.dtype.itemsize}Tensor"
        return next((name for name, known in DTYPE_OF_TYPE_NAME.items() if known == self.dtype), unsigned)
    if dtype is Tensor:
        dtype = dtypes.float32
    elif isinstance(dtype, _TensorType):
        dtype = dtype.dtype
    elif isinstance(dtype, str):
        if dtype not in DTYPE_OF_TYPE_NAME:
            raise ValueError(f"There is no tensor type {dtype!r}. Use one of {list(DTYPE_OF_TYPE_NAME)}.")
        dtype = DTYPE_OF_TYPE_NAME[dtype]
    with np.errstate(all="ignore"):
        return _cast(self, dtypes.numpy_dtype(dtype))


Tensor.type = _type


@contextmanager
def _unchanged() -> Iterator[None]:
    yield


def no_grad(function: Any = None) -> Any:
    """A context manager and decorator that changes nothing, because no gradient is ever recorded here."""
    return _unchanged() if function is None else function


def inference_mode(mode: Any = True) -> Any:
    """As `no_grad`, whatever `mode` is."""
    return mode if callable(mode) else _unchanged()
