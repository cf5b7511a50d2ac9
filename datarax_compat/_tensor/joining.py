"""Joining tensors into one, and cutting one into views."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from datarax_compat._tensor.arguments import array_of, axis, integers
from datarax_compat._tensor.core import OwnTensor, Tensor, wrap
from datarax_compat._tensor.dtypes import promote
from datarax_compat._tensor.forms import function, into, method, retyped
from datarax_compat._tensor.shapes import expand, narrow
from native._pipeline import pending

__all__ = [
    "broadcast_tensors", "cat", "chunk", "concat", "concatenate", "hstack", "meshgrid", "split", "stack",
    "tensor_split", "unbind", "vstack",
]  # fmt: skip


def _check_sequence(tensors: Any, when_empty: type[Exception] = RuntimeError) -> None:
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"Expected a list or a tuple of tensors, but got {type(tensors).__name__}.")
    if not tensors:
        raise when_empty("Expected at least one tensor, but the list is empty.")


def _common_dtype(arrays: list[np.ndarray]) -> np.dtype:
    return reduce(promote, {array.dtype for array in arrays})


@function
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    _check_sequence(tensors)
    if dim == 0 and (later := stack_later(tensors)) is not None:
        return later
    arrays = [array_of(tensor) for tensor in tensors]
    shape = arrays[0].shape
    for place, array in enumerate(arrays):
        if array.shape != shape:
            raise RuntimeError(
                f"stack needs tensors of one shape, but entry 0 has {shape} and entry {place} has "
                f"{array.shape}. Resize or pad them first."
            )
    along = axis(dim, len(shape) + 1)
    if along:
        stacked = np.empty((*shape[:along], len(arrays), *shape[along:]), _common_dtype(arrays))
        return wrap(np.stack(arrays, along, out=stacked))
    return as_stack_of(tensors[0], wrap(np.array(arrays, _common_dtype(arrays), order="C")))


def stack_later(tensors: Sequence[Any]) -> Tensor | None:
    """`stack(tensors)` with its values pending, if some of theirs are."""
    if not isinstance(tensors[0], OwnTensor) or (tensors[0].ndim < 3 and tensors[0]._pending is None):
        return None
    if not all(issubclass(kind, OwnTensor) for kind in set(map(type, tensors))):
        return None
    batch = pending.PendingBatch.of([tensor._pending or tensor._array for tensor in tensors])
    return None if batch is None else as_stack_of(tensors[0], wrap(batch))


def as_stack_of(first: Any, stacked: Tensor) -> Tensor:
    """`stacked`, which stays a plain tensor as in torch, with a note of its rows' `tv_tensors` class."""
    kind: type = getattr(first, "_stack_of", type(first))
    if (role := _role_of(kind)) is not None:
        stacked._stack_of = role
    return stacked


@lru_cache(maxsize=256)
def _role_of(kind: type) -> type | None:
    packages = "datarax_compat.tv_tensors.", "torchvision.tv_tensors."
    return next((cls for cls in kind.__mro__ if cls.__module__.startswith(packages)), None)


def cat(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None, out: Any = None) -> Tensor:
    """Join tensors along a dimension that they have. One of shape (0,) is skipped, so it can start a loop."""
    _check_sequence(tensors, ValueError)
    joined = wrap(_concatenate([array_of(tensor) for tensor in tensors], dim if axis is None else axis))
    return retyped(joined, (tensors,)) if out is None else into(out, joined)


def _concatenate(arrays: list[np.ndarray], dim: int) -> np.ndarray:
    dtype = _common_dtype(arrays)
    kept = {place: array for place, array in enumerate(arrays) if array.shape != (0,)}
    if not kept:
        return np.empty(0, dtype)
    if not all(array.ndim for array in arrays):
        raise RuntimeError("cat can't join tensors that have no dimensions. Use stack.")
    first, shape = next((place, array.shape) for place, array in kept.items())
    along = axis(dim, len(shape))
    before, after = shape[:along], shape[along + 1 :]
    for place, array in kept.items():
        if (array.ndim, array.shape[:along], array.shape[along + 1 :]) != (len(shape), before, after):
            raise RuntimeError(
                f"cat needs shapes that differ only in dimension {along}, but entry {first} has {shape} and "
                f"entry {place} has {array.shape}."
            )
    joined = np.empty((*before, sum(array.shape[along] for array in kept.values()), *after), dtype)
    return np.concatenate(list(kept.values()), along, out=joined)


concat = concatenate = cat


@function
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    _check_sequence(tensors)
    arrays = [np.atleast_1d(array_of(tensor)) for tensor in tensors]
    return wrap(_concatenate(arrays, 0 if arrays[0].ndim == 1 else 1))


@function
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    _check_sequence(tensors)
    return wrap(_concatenate([np.atleast_2d(array_of(tensor)) for tensor in tensors], 0))


def _length(input: Tensor, dim: int) -> int:
    array = array_of(input)
    if not array.ndim:
        raise RuntimeError("A tensor with no dimensions can't be split.")
    return array.shape[axis(dim, array.ndim)]


@method
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    array = array_of(input)
    before: Any = (slice(None),) * axis(dim, array.ndim)
    return tuple([wrap(array[(*before, place, ...)]) for place in range(array.shape[dim])])


@method
def split(
    tensor: Tensor, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None
) -> tuple[Tensor, ...]:
    """Pieces of one size, the last of which may be shorter, or of the listed sizes.

    torch calls the sizes `split_size_or_sections` in the function and `split_size` in the method.
    """
    length = _length(tensor, dim)
    wanted = split_size_or_sections if split_size is None else split_size
    sizes: Sequence[int] = integers((wanted,))
    if not isinstance(wanted, Sequence):
        if sizes[0] < 0 or (length and not sizes[0]):
            raise RuntimeError(f"The size of a piece must be positive, but got {wanted}.")
        sizes = [min(sizes[0], length - start) for start in range(0, length, sizes[0] or 1)] or [0]
    if sum(sizes) != length:
        raise RuntimeError(f"The sizes {list(sizes)} must add up to the dimension's size, {length}.")
    return tuple(
        narrow(tensor, dim, end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)
    )


@method
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` pieces, all of one size but the last."""
    if chunks <= 0:
        raise RuntimeError(f"chunks must be positive, but got {chunks}.")
    return split(input, -(-_length(input, dim) // chunks) or [0] * chunks, dim)


@method
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Exactly so many pieces of nearly equal size, or the pieces between the listed indices."""
    cuts = np.asarray(indices_or_sections).tolist()
    return tuple(map(wrap, np.array_split(array_of(input), cuts, axis(dim, array_of(input).ndim))))


@function
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    shape = np.broadcast_shapes(*(array_of(tensor).shape for tensor in tensors))
    return tuple(expand(tensor, shape) for tensor in tensors)


@function
def meshgrid(*tensors: Any, indexing: Any = None) -> tuple[Tensor, ...]:
    """Coordinate grids. Unlike in NumPy, the default `indexing` is "ij"."""
    if len(tensors) == 1 and isinstance(tensors[0], list | tuple):
        tensors = tuple(tensors[0])
    arrays = [array_of(tensor) for tensor in tensors]
    if len({array.dtype for array in arrays}) != 1 or any(array.ndim > 1 for array in arrays):
        raise RuntimeError("meshgrid needs tensors of one dtype, each with at most one dimension.")
    lines = np.meshgrid(*arrays, indexing=indexing or "ij", sparse=True, copy=False)
    return broadcast_tensors(*map(wrap, lines))
