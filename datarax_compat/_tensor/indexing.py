"""Reading and writing elements by index or by mask."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from datarax_compat._tensor.arguments import array_of, axis, in_common, number_as, operand, writable
from datarax_compat._tensor.core import Tensor, canvas_behind, canvas_part, pending_image, wrap
from datarax_compat._tensor.forms import function, method
from datarax_compat._tensor.subscripts import locate

__all__ = [
    "argwhere", "gather", "index_add", "index_fill", "index_select", "masked_fill", "masked_select",
    "nonzero", "scatter", "scatter_add", "take", "where",
]  # fmt: skip


def _is_computed_into(target: np.ndarray, value: Any) -> bool:
    """Computes a pending image straight into its place, as when a collate function pads it."""
    return (image := pending_image(value)) is not None and image.write_to(writable(target))


def _is_copied_later(target: Tensor, index: Any, value: Any) -> bool:
    if (canvas := canvas_behind(target)) is None or (image := pending_image(value)) is None:
        return False
    return (part := canvas_part(canvas, index)) is not None and part.copy(image)


def _assign(self: Tensor, index: Any, value: Any) -> None:
    if self._pending is not None and _is_copied_later(self, index, value):
        return
    view, arrays = locate(self._array, index)
    if arrays is None and _is_computed_into(view, value):
        return
    source = operand(value)
    if not isinstance(source, np.ndarray):
        source = number_as(source, view.dtype)
    elif arrays is not None and source.ndim:
        _check_same_dtype(view, source)
    while source.ndim > 1 and len(source) == 1:
        source = source[0]
    target = writable(view, repeats_allowed=not source.ndim)
    try:
        with np.errstate(all="ignore"):
            target[... if arrays is None else arrays] = source.astype(view.dtype, copy=False)
    except ValueError:
        shape = (view if arrays is None else view[arrays]).shape
        raise RuntimeError(
            f"Can't assign a value of shape {source.shape} to a part of shape {shape}."
        ) from None


Tensor._assign = _assign


def _copying_too(body: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Attach an in-place method, and return the form without the underscore, which works on a copy."""

    def on_a_copy(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return body(wrap(array_of(input).copy()), *args, **kwargs)

    method(body)
    return method(on_a_copy, body.__name__.removesuffix("_"))


def _check_same_dtype(target: np.ndarray, source: np.ndarray) -> None:
    if source.dtype != target.dtype:
        raise RuntimeError(
            f"Can't write {source.dtype} values by index into a {target.dtype} tensor. "
            "Convert them with .to(tensor.dtype)."
        )


def _mask_of(mask: Tensor) -> np.ndarray:
    array = array_of(mask)
    if array.dtype != bool:
        raise RuntimeError(f"A mask must be boolean, but got {array.dtype}. Call .bool() on it.")
    return array


def _indices_of(index: Tensor, lowest: int, size: int, error: type[Exception]) -> np.ndarray:
    array = array_of(index)
    if not array.size:
        return array.astype(np.int64)
    if array.dtype not in (np.int64, np.int32):
        raise RuntimeError(f"An index must be int64 or int32, but got {array.dtype}. Call .long() on it.")
    if not lowest <= array.min() <= array.max() < size:
        raise error(f"Indices from {array.min()} to {array.max()} are out of range for a size of {size}.")
    return array


@method
def fill_(self: Tensor, value: Any) -> Tensor:
    number = number_as(value, self._data.dtype)
    if (canvas := canvas_behind(self)) is None or not canvas.fill(number):
        writable(self._array, repeats_allowed=True)[...] = number
    return self


@method
def zero_(self: Tensor) -> Tensor:
    return fill_(self, 0)


@method
def copy_(self: Tensor, other: Any, non_blocking: bool = False) -> Tensor:
    """Overwrite with `other`, broadcast and cast. `non_blocking` has no meaning here."""
    if _is_copied_later(self, ..., other):
        return self
    target = writable(self._array)
    if not _is_computed_into(target, other):
        np.copyto(target, np.broadcast_to(operand(other), target.shape), "unsafe")
    return self


@method
def masked_fill_(self: Tensor, mask: Tensor, value: Any) -> Tensor:
    target = writable(self._array, repeats_allowed=True)
    np.copyto(target, number_as(value, target.dtype), where=_mask_of(mask))
    return self


@method
def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    filled = np.broadcast_arrays(array_of(input), array_of(mask))[0].copy()
    return masked_fill_(wrap(filled), mask, value)


@method
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    array, chosen = np.broadcast_arrays(array_of(input), _mask_of(mask))
    return wrap(array[chosen])


@method
def argwhere(input: Tensor) -> Tensor:
    return wrap(np.argwhere(array_of(input)).astype(np.int64, order="C"))


@method
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """One row of coordinates for each non-zero element, or with `as_tuple` one tensor for each dimension."""
    if not as_tuple:
        return argwhere(input)
    return tuple(wrap(line.astype(np.int64)) for line in np.atleast_1d(array_of(input)).nonzero())


@function
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where the condition holds and `other` elsewhere. With neither, its true coordinates."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    chosen = array_of(condition)
    return wrap(
        np.where(chosen if chosen.dtype == np.uint8 else _mask_of(condition), *in_common(input, other))
    )


method(lambda self, condition, other: where(condition, self, other), "where")


@method
def take(input: Tensor, index: Tensor) -> Tensor:
    array = array_of(input)
    return wrap(array.take(_indices_of(index, -array.size, array.size, IndexError)))


def _slabs(array: np.ndarray, dim: int, index: Tensor, negative: bool = False) -> tuple[Any, ...]:
    """The subscript that picks whole slices along `dim`."""
    along = axis(dim, array.ndim)
    size = array.shape[along]
    indices = _indices_of(index, -size if negative else 0, size, IndexError)
    if indices.ndim > 1:
        raise IndexError(f"The index must have one dimension, but got the shape {indices.shape}.")
    return (*(slice(None),) * along, indices.ravel())


@method
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    array = array_of(input)
    return wrap(np.ascontiguousarray(array[_slabs(array, dim, index)]))


def index_fill_(self: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    target = writable(self._array)
    target[_slabs(target, dim, index, negative=True)] = number_as(value, target.dtype)
    return self


def index_add_(self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    target, amounts = writable(self._array), array_of(source)
    _check_same_dtype(target, amounts)
    np.add.at(target, _slabs(target, dim, index), amounts * number_as(alpha, target.dtype))
    return self


def _cells(array: np.ndarray, dim: int, index: Tensor) -> tuple[np.ndarray, ...]:
    """The subscript that picks one element for each of `index`. Unlike in NumPy, nothing is broadcast."""
    along = axis(dim, array.ndim)
    indices = np.atleast_1d(_indices_of(index, 0, array.shape[along], RuntimeError))
    if indices.ndim != array.ndim or any(
        d != along and indices.shape[d] > array.shape[d] for d in range(array.ndim)
    ):
        raise RuntimeError(
            f"An index of shape {indices.shape} must have as many dimensions as the tensor of {array.shape}, "
            f"and be no larger outside dimension {along}."
        )
    grid = np.indices(indices.shape, sparse=True)
    return (*grid[:along], indices, *grid[along + 1 :])


@method
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    array = np.atleast_1d(array_of(input))
    return wrap(np.ascontiguousarray(array[_cells(array, dim, index)]).reshape(index.shape))


def _scattered(target: np.ndarray, index: Tensor, src: Any) -> np.ndarray:
    source = operand(src)
    if not isinstance(source, np.ndarray):
        return number_as(source, target.dtype)
    _check_same_dtype(target, source)
    source, shape = np.atleast_1d(source), tuple(index.shape) or (1,)
    if source.ndim != len(shape) or any(have < need for have, need in zip(source.shape, shape, strict=True)):
        raise RuntimeError(f"src of shape {source.shape} must cover the index of shape {shape}.")
    return source[tuple(map(slice, shape))]


def scatter_(self: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None) -> Tensor:
    target = np.atleast_1d(writable(self._array))
    if array_of(index).size:
        target[_cells(target, dim, index)] = _scattered(target, index, value if src is None else src)
    return self


def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    target = np.atleast_1d(writable(self._array))
    if array_of(index).size:
        np.add.at(target, _cells(target, dim, index), _scattered(target, index, array_of(src)))
    return self


index_fill, index_add = _copying_too(index_fill_), _copying_too(index_add_)
scatter, scatter_add = _copying_too(scatter_), _copying_too(scatter_add_)
