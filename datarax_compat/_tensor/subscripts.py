"""torch's reading of `tensor[index]`, in NumPy's terms."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

_ALL = slice(None)
# torch reads a shorter list that holds slices, tensors or lists as a tuple.
_LONGEST_TUPLE = 31


def locate(array: np.ndarray, index: Any) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    """The view that the integers and slices pick, and what is left of the index if it holds arrays.

    torch applies integers first. NumPy counts them as index arrays, which can move a dimension to the front.
    """
    if type(index) is int:
        return array[index, ...], None
    if type(index) is tuple and all(map(_is_plain, index)):
        return array[(*index, ...)], None
    parts = [_normalise(part) for part in _as_tuple(index)]
    if not any(part is ... for part in parts):
        # With this, a single element is a view as well.
        parts.append(...)
    if not any(isinstance(part, np.ndarray) for part in parts):
        return array[tuple(parts)], None
    basic: list[Any] = []
    advanced: list[Any] = []
    for part in parts:
        if isinstance(part, np.ndarray):
            basic += [_ALL] * (part.ndim if part.dtype == bool else 1)
            advanced.append(part)
        else:
            basic.append(part)
            if not isinstance(part, int):
                advanced.append(... if part is ... else _ALL)
    return array[tuple(basic)], tuple(advanced)


def sliced_ranges(shape: tuple[int, ...], index: Any) -> list[range] | None:
    """What an index keeps of each axis, if it has only slices with no step, and perhaps an ellipsis."""
    parts = list(index) if type(index) is tuple else [index]
    gaps = [place for place, part in enumerate(parts) if part is ...]
    place = gaps[0] if gaps else len(parts)
    parts[place : place + 1] = [_ALL] * (len(shape) - len(parts) + bool(gaps))
    if len(parts) != len(shape) or any(type(part) is not slice or part.step is not None for part in parts):
        return None
    if not all(
        end is None or isinstance(end, int | np.integer) for part in parts for end in (part.start, part.stop)
    ):
        return None
    return [range(size)[part] for size, part in zip(shape, parts, strict=True)]


def _is_plain(part: Any) -> bool:
    return type(part) is int or (type(part) is slice and part.step is None)


def _as_tuple(index: Any) -> tuple[Any, ...]:
    if isinstance(index, tuple):
        return index
    short_list = isinstance(index, list) and len(index) <= _LONGEST_TUPLE
    if short_list and not all(isinstance(part, int | float | np.generic) for part in index):
        return tuple(index)
    return (index,)


def _normalise(part: Any) -> Any:
    if type(part) is int or part is None or part is ...:
        return part
    if isinstance(part, slice):
        if part.step is not None and part.step <= 0:
            raise ValueError(
                f"A slice's step must be positive, but got {part.step}. Reverse with .flip(dim)."
            )
        return part
    array = np.asarray(part)
    if isinstance(part, list | tuple | range) and not array.size:
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise IndexError(
            f"An index must hold integers or booleans, but got {array.dtype}. Call .long() on it."
        )
    if array.dtype == np.uint8 and not isinstance(part, np.generic):
        return array.astype(bool)
    return array if array.ndim or array.dtype == bool else operator.index(array)
