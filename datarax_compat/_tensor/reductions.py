"""Sums, statistics and extremes over dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._tensor.arguments import Dims, array_of, axes, axis, floats_of
from datarax_compat._tensor.core import Tensor, wrap
from datarax_compat._tensor.dtypes import is_float, numpy_dtype, widened
from datarax_compat._tensor.elementwise import maximum, minimum
from datarax_compat._tensor.forms import function, in_place_too, method

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "max",
    "mean", "median", "min", "norm", "prod", "quantile", "softmax", "std", "std_mean", "sum", "var",
    "var_mean",
]  # fmt: skip


class ValuesAndIndices(NamedTuple):
    """A result along an axis, as from `max`, and where each value lay."""

    values: Tensor
    indices: Tensor


class MinAndMax(NamedTuple):
    """The result of `aminmax`."""

    min: Tensor
    max: Tensor


def _result(values: Any, dtype: Any = None) -> Tensor:
    return wrap(np.asarray(values, dtype, order="C"))


def _accumulate(kernel: Callable[..., Any], input: Tensor, dtype: Any, **options: Any) -> Tensor:
    """Integers add up in int64. Floats add up in float64, as NumPy's float32 drifts along a strided axis."""
    array = array_of(input)
    if dtype is not None:
        array = array.astype(numpy_dtype(dtype), copy=False)
    floating = is_float(array.dtype)
    total = kernel(array, dtype=np.float64 if floating else np.int64, **options)
    return _result(total, array.dtype if floating or dtype is not None else None)


@method
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return _accumulate(np.ndarray.sum, input, dtype, axis=axes(dim, array_of(input).ndim), keepdims=keepdim)


@method
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return _accumulate(np.prod, input, dtype, axis=axes(dim, array_of(input).ndim), keepdims=keepdim)


@in_place_too
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    return _accumulate(np.cumsum, input, dtype, axis=dim).reshape(input.shape)


@in_place_too
def cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    return _accumulate(np.cumprod, input, dtype, axis=dim).reshape(input.shape)


def _average(array: np.ndarray, over: tuple[int, ...], keepdim: bool, correction: float = 0) -> Any:
    count = math.prod(array.shape[one] for one in over) - correction
    return array.sum(over, np.float64, keepdims=keepdim) / np.maximum(count, 0.0)


@method
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    array = floats_of(input if dtype is None else array_of(input).astype(numpy_dtype(dtype)))
    return _result(_average(array, axes(dim, array.ndim), keepdim), array.dtype)


def _spread(name: str, root: bool, with_mean: bool) -> Callable[..., Any]:
    def body(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Any:
        """Divides by n - 1 unless `unbiased` is False or `correction` says otherwise."""
        if isinstance(dim, bool):
            unbiased = dim
            dim = None
        array = floats_of(input)
        over = axes(dim, array.ndim)
        centre = _average(array, over, True)
        variance = _average(
            (array - centre) ** 2, over, keepdim, unbiased if correction is None else correction
        )
        spread = _result(np.sqrt(variance) if root else variance, array.dtype)
        return (spread, _result(centre.reshape(spread.shape), array.dtype)) if with_mean else spread

    body.__name__ = body.__qualname__ = name
    return function(body) if with_mean else method(body)


var, std = _spread("var", False, False), _spread("std", True, False)
var_mean, std_mean = _spread("var_mean", False, True), _spread("std_mean", True, True)


@method
def norm(input: Tensor, p: float | str = "fro", dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The p-norm of the elements. "fro" is the 2-norm."""
    array = floats_of(input)
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"p must be a number or 'fro', but got {p!r}. Use jax.numpy.linalg.norm.")
    order: Any = 2 if p in ("fro", None) else p
    wide = array.astype(np.float64)
    over: Any = axes(dim, array.ndim) or None
    return _result(np.linalg.vector_norm(wide, axis=over, keepdims=keepdim, ord=order), array.dtype)


def _truth(kernel: Callable[..., Any], input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    array = array_of(input)
    # torch keeps uint8, from the time when it was the dtype of masks.
    dtype = np.uint8 if array.dtype == np.uint8 else bool
    return _result(kernel(array, axes(dim, array.ndim), keepdims=keepdim), dtype)


@method
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(np.ndarray.all, input, dim, keepdim)


@method
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(np.ndarray.any, input, dim, keepdim)


@method
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    return sum(wrap(array_of(input) != 0), dim)


def _candidates(input: Tensor, dim: Dims, whole_error: type[Exception] = RuntimeError) -> np.ndarray:
    array = array_of(input)
    if not array.size and 0 in [array.shape[one] for one in axes(dim, array.ndim)]:
        error = whole_error if dim in (None, ()) else IndexError
        raise error(f"There is nothing to pick from in the shape {array.shape}. Check .numel() first.")
    return array


@method
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    array = _candidates(input, dim)
    return _result(array.max(axes(dim, array.ndim), keepdims=keepdim))


@method
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    array = _candidates(input, dim)
    return _result(array.min(axes(dim, array.ndim), keepdims=keepdim))


@method
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    return MinAndMax(amin(input, dim, keepdim), amax(input, dim, keepdim))


@method
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _result(np.argmax(_candidates(input, dim, IndexError), dim, keepdims=keepdim), np.int64)


@method
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _result(np.argmin(_candidates(input, dim, IndexError), dim, keepdims=keepdim), np.int64)


def _pick(input: Tensor, dim: int, keepdim: bool, find: Callable[..., np.ndarray]) -> ValuesAndIndices:
    source = _candidates(input, dim)
    array, along = np.atleast_1d(source), axis(dim, source.ndim)
    indices = find(array, along, keepdims=True)
    values = np.take_along_axis(array, indices, along)
    if not (keepdim and source.ndim):
        values, indices = values.squeeze(along), indices.squeeze(along)
    return ValuesAndIndices(_result(values), _result(indices, np.int64))


def _is_dim(value: Any) -> bool:
    return isinstance(value, int | np.integer)


@method
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The largest element; (values, indices) along `dim`; or of two tensors, the larger of each pair."""
    if _is_dim(dim):
        return _pick(input, dim, keepdim, np.argmax)
    other = dim if other is None else other
    return _result(_candidates(input, None).max()) if other is None else maximum(input, other)


@method
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The counterpart of `max`."""
    if _is_dim(dim):
        return _pick(input, dim, keepdim, np.argmin)
    other = dim if other is None else other
    return _result(_candidates(input, None).min()) if other is None else minimum(input, other)


def _argmedian(array: np.ndarray, along: int, keepdims: bool) -> np.ndarray:
    middle = np.argsort(widened(array), along, kind="stable").take([(array.shape[along] - 1) // 2], along)
    missing = np.isnan(array)
    return np.where(missing.any(along, keepdims=keepdims), missing.argmax(along, keepdims=keepdims), middle)


@method
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Of an even count, the lower of the two middle values. With `dim`, (values, indices)."""
    if dim is not None:
        return _pick(input, dim, keepdim, _argmedian)
    array = array_of(input)
    if not array.size and is_float(array.dtype):
        return _result(np.nan, array.dtype)
    return _pick(wrap(array.ravel()), 0, False, _argmedian).values


@method
def quantile(
    input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: Any = "linear"
) -> Tensor:
    array = floats_of(_candidates(input, None))
    return _result(
        np.quantile(widened(array), np.asarray(q), dim, method=interpolation, keepdims=keepdim), array.dtype
    )


@method
def softmax(input: Tensor, dim: int) -> Tensor:
    array = floats_of(input)
    weights = np.exp(widened(array) - array.max(dim, keepdims=True, initial=-np.inf))
    return _result(weights / weights.sum(dim, keepdims=True), array.dtype)
