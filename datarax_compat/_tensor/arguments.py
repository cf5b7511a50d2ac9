"""Reading and checking the arguments that torch's functions share."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from datarax_compat._tensor.core import OwnTensor, as_numpy
from datarax_compat._tensor.devices import check_device
from datarax_compat._tensor.dtypes import OF_NUMBER, float32, is_float, numpy_dtype, result_dtype
from datarax_compat._tensor.missing import NO_AUTOGRAD

Dims = int | Sequence[int] | None


def array_of(value: Any) -> np.ndarray:
    """The data of an argument that must be a tensor. Other libraries' arrays pass as tensors."""
    if isinstance(value, OwnTensor):
        return value._array
    if not hasattr(value, "__array__"):
        raise TypeError(f"Expected a tensor, but got {type(value).__name__}. Convert it with tensor().")
    return as_numpy(value)


def operand(value: Any) -> Any:
    """An array or a Python number, for an argument that may be either."""
    if isinstance(value, OwnTensor):
        return value._array
    if type(value) in OF_NUMBER:
        return value
    if isinstance(value, np.generic):
        return value.item()
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    return array_of(value)


def in_common(*values: Any, floating: bool = False) -> list[np.ndarray]:
    """Tensors and numbers as arrays of their promoted dtype, which `floating` raises to at least a float."""
    operands = list(map(operand, values))
    dtype = result_dtype(*operands)
    if floating and not is_float(dtype):
        dtype = float32.dtype
    return [np.asarray(value).astype(dtype, copy=False) for value in operands]


def floats_of(value: Any) -> np.ndarray:
    """The data of a tensor, for an operation that torch refuses on integers."""
    array = array_of(value)
    if not is_float(array.dtype):
        raise RuntimeError(f"Expected a floating-point tensor, but got {array.dtype}. Call .float() on it.")
    return array


def number_as(value: Any, dtype: np.dtype) -> np.ndarray:
    """A fill value in `dtype`. As in torch, a small negative number wraps in an unsigned one."""
    number = operand(value)
    if isinstance(number, np.ndarray):
        if number.ndim:
            raise RuntimeError(f"A fill value must be one number, but got the shape {number.shape}.")
        number = number.item()
    lowest, highest = _limits(dtype, isinstance(number, int))
    if not (lowest <= number <= highest or (dtype.kind not in "iu" and not math.isfinite(number))):
        raise RuntimeError(f"The value {number} does not fit in {dtype}. Use a wider dtype.")
    return np.asarray(number).astype(dtype)


@functools.cache
def _limits(dtype: np.dtype, for_integer: bool) -> tuple[float, float]:
    if dtype.kind not in "iu":
        most = math.inf if dtype.kind == "b" else float(jnp.finfo(dtype).max)
        return -most, most
    limits = np.iinfo(dtype)
    return -limits.max if dtype.kind == "u" and for_integer else limits.min, limits.max


def axis(dim: int, ndim: int) -> int:
    """A dimension counted from the front. A tensor with none accepts 0 and -1."""
    count, dim = max(ndim, 1), operator.index(dim)
    if not -count <= dim < count:
        raise IndexError(f"Dimension {dim} is out of range: it must be from {-count} to {count - 1}.")
    return dim % count


def axes(dim: Dims, ndim: int) -> tuple[int, ...]:
    """The dimensions to reduce over: all of them, if none is named."""
    if dim is None:
        return tuple(range(ndim))
    named = [axis(one, ndim) for one in ((dim,) if type(dim) is int else integers((dim,)))]
    if len(set(named)) < len(named):
        raise RuntimeError(f"A dimension appears more than once in {dim}.")
    return tuple(named) if named and ndim else tuple(range(ndim))


def integers(arguments: tuple[Any, ...], by_keyword: Any = None) -> tuple[int, ...]:
    """Sizes or dimensions, which torch takes one by one, as a single sequence, or by keyword."""
    if by_keyword is not None:
        if arguments:
            raise TypeError("Give the sizes by position or by keyword, not both.")
        arguments = (by_keyword,)
    if len(arguments) == 1 and isinstance(arguments[0], Sequence):
        arguments = tuple(arguments[0])
    try:
        return tuple(map(operator.index, arguments))
    except TypeError:
        raise TypeError(f"Sizes and dimensions must be integers, but got {arguments}.") from None


def new_dtype(
    dtype: Any, default: Any, *, device: Any = None, requires_grad: bool = False, pin_memory: bool = False
) -> np.dtype:
    """The dtype of a new tensor, once its other options are checked. `pin_memory` has no meaning here."""
    check_device(device)
    if requires_grad:
        raise RuntimeError(f"A Tensor can't require a gradient. {NO_AUTOGRAD}")
    return numpy_dtype(default if dtype is None else dtype)


def writable(array: np.ndarray, repeats_allowed: bool = False) -> np.ndarray:
    if not array.flags.writeable:
        raise RuntimeError("This tensor's memory is read-only. Call .clone() before changing it.")
    if not repeats_allowed and array.size and 0 in array.strides:
        sizes = [size for size, stride in zip(array.shape, array.strides, strict=True) if not stride]
        if max(sizes) > 1:
            raise RuntimeError(
                "An expanded tensor's elements share memory. Call .clone() before changing it."
            )
    return array
