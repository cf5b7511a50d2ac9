"""Sorting, searching and counting. Every sort is stable."""

from __future__ import annotations

from typing import Any

import numpy as np

from datarax_compat._tensor.arguments import array_of, axis, in_common
from datarax_compat._tensor.core import Tensor, wrap
from datarax_compat._tensor.dtypes import widened
from datarax_compat._tensor.forms import function, method
from datarax_compat._tensor.indexing import gather
from datarax_compat._tensor.reductions import ValuesAndIndices

__all__ = ["argsort", "bincount", "bucketize", "isin", "searchsorted", "sort", "topk", "unique"]


@method
def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    """Equal values keep their order whatever `stable` says, which torch allows."""
    source = array_of(input)
    array, along = np.atleast_1d(widened(source)), axis(dim, source.ndim)
    if descending:
        order = array.shape[along] - 1 - np.flip(np.flip(array, along).argsort(along, "stable"), along)
    else:
        order = array.argsort(along, "stable")
    return wrap(order.astype(np.int64, order="C").reshape(source.shape))


@method
def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> ValuesAndIndices:
    order = argsort(input, dim, descending, stable=stable)
    return ValuesAndIndices(gather(input, dim, order), order)


@method
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> ValuesAndIndices:
    """The results are in order whatever `sorted` says, which torch allows."""
    values, order = sort(input, dim, largest)
    if not 0 <= k <= values.size(dim):
        raise RuntimeError(f"k must be from 0 to the dimension's size, {values.size(dim)}, but got {k}.")
    return ValuesAndIndices(values.narrow(dim, 0, k).contiguous(), order.narrow(dim, 0, k).contiguous())


@method
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, in order whatever `sorted` says, as on torch's CPU."""
    array = array_of(input)
    options: dict[str, Any] = {"return_inverse": return_inverse, "return_counts": return_counts}
    found = np.unique(array, axis=dim, equal_nan=False, **options)
    if not isinstance(found, tuple):
        return wrap(np.ascontiguousarray(found))
    parts = [np.ascontiguousarray(part) for part in found]
    if return_inverse:
        parts[1] = parts[1].reshape(array.shape if dim is None else -1)
    return tuple(map(wrap, parts))


@method
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    array = array_of(input)
    if array.dtype.kind not in "iu":
        raise NotImplementedError(f"bincount takes integers, but got {array.dtype}. Call .long() on them.")
    if weights is None:
        return wrap(np.bincount(array, minlength=minlength))
    amounts = array_of(weights)
    totals = np.bincount(array, amounts, minlength)
    return wrap(totals.astype(np.float32) if amounts.dtype == np.float32 else totals)


@function
def searchsorted(sorted_sequence: Tensor, input: Any, *, right: bool = False, side: Any = None) -> Tensor:
    """Where each value would go: in one sorted row, or in its own row of several."""
    if right and side == "left":
        raise RuntimeError("right=True contradicts side='left'. Pass only one of them.")
    side = side or ("right" if right else "left")
    rows, values = in_common(array_of(sorted_sequence), input)
    if rows.ndim == 1:
        return wrap(rows.searchsorted(values, side))
    if rows.shape[:-1] != values.shape[:-1]:
        raise RuntimeError(f"The shapes {rows.shape} and {values.shape} may differ only in the last size.")
    places = np.empty(values.shape, np.int64)
    for row in np.ndindex(rows.shape[:-1]):
        places[row] = rows[row].searchsorted(values[row], side)
    return wrap(places)


@function
def bucketize(input: Any, boundaries: Tensor, *, right: bool = False) -> Tensor:
    if array_of(boundaries).ndim != 1:
        raise RuntimeError(f"boundaries must have one dimension, but got the shape {boundaries.shape}.")
    return searchsorted(boundaries, input, right=right)


@function
def isin(elements: Any, test_elements: Any, *, invert: bool = False) -> Tensor:
    values, members = in_common(elements, test_elements)
    return wrap(np.isin(values, members, invert=invert))
