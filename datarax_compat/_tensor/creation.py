"""Making tensors.

Besides `dtype`, each constructor takes `device` (only the CPU), `requires_grad` (only False) and
`pin_memory` (which has no meaning here).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from datarax_compat._tensor.arguments import array_of, integers, new_dtype, number_as, operand
from datarax_compat._tensor.core import OwnTensor, Tensor, as_numpy, is_torch_tensor, wrap
from datarax_compat._tensor.dtypes import float32, is_float, numpy_dtype, result_dtype
from datarax_compat._tensor.forms import function, method
from datarax_compat._tensor.literals import from_data
from datarax_compat._tensor.memory_formats import empty_in_format
from native._pipeline.pending import canvas_of

__all__ = [
    "arange", "as_tensor", "empty", "empty_like", "eye", "from_numpy", "frombuffer", "full", "full_like",
    "linspace", "ones", "ones_like", "tensor", "zeros", "zeros_like",
]  # fmt: skip


def tensor(data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """A copy of `data`. Python's floats give float32 and its ints int64; an array keeps its dtype."""
    wanted = new_dtype(dtype, float32, **options)
    return wrap(
        from_data(as_numpy(data) if is_torch_tensor(data) else data, None if dtype is None else wanted)
    )


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """As `tensor`, but it shares memory with a tensor or a writable array that has the right dtype."""
    if isinstance(data, OwnTensor):
        return data.to(device=device, dtype=dtype)
    if isinstance(data, np.ndarray) or is_torch_tensor(data):
        array = as_numpy(data)
        if array.flags.writeable and array.dtype.isnative:
            return wrap(array.astype(new_dtype(dtype, array.dtype, device=device), copy=False).view())
    return tensor(data, dtype=dtype, device=device)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares the array's memory. A read-only array is copied, so that the tensor can change."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes an ndarray, but got {type(ndarray).__name__}. Use as_tensor.")
    return as_tensor(ndarray)


def frombuffer(buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0) -> Tensor:
    return from_numpy(np.frombuffer(buffer, numpy_dtype(dtype), count, offset))


@function
def full(size: Sequence[int], fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    wanted = new_dtype(dtype, result_dtype(_number(fill_value)), **options)
    shape, fill = integers((size,)), number_as(fill_value, wanted)
    return wrap(canvas_of(shape, fill) or np.full(shape, fill))


@function
def full_like(
    input: Tensor, fill_value: Any, *, dtype: Any = None, memory_format: Any = None, **options: Any
) -> Tensor:
    array = array_of(input)
    filled = empty_in_format(array, new_dtype(dtype, array.dtype, **options), memory_format)
    filled[...] = number_as(fill_value, filled.dtype)
    return wrap(filled)


@method
def new_full(
    self: Tensor, size: Sequence[int], fill_value: Any, *, dtype: Any = None, **options: Any
) -> Tensor:
    return full(size, fill_value, dtype=self.dtype if dtype is None else dtype, **options)


@method
def new_tensor(self: Tensor, data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    return tensor(data, dtype=self.dtype if dtype is None else dtype, **options)


def _constant(name: str, value: int) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """The constructor and its `_like` form. It attaches the `new_` method."""

    def make(*sizes: Any, size: Any = None, dtype: Any = None, **options: Any) -> Tensor:
        if not sizes and size is None:
            raise TypeError(f"{name} needs a size, such as {name}(2, 3). For a single number, pass ().")
        allocate = np.ones if value else np.zeros
        layout = options.pop("memory_format", None) if name == "empty" else None
        shape, wanted = integers(sizes, size), new_dtype(dtype, float32, **options)
        made = wrap(canvas_of(shape, np.array(value, wanted)) or allocate(shape, wanted))
        return made if layout is None else made.contiguous(memory_format=layout)

    def like(input: Tensor, *, dtype: Any = None, **options: Any) -> Tensor:
        return full_like(input, value, dtype=dtype, **options)

    def new(self: Tensor, *sizes: Any, dtype: Any = None, **options: Any) -> Tensor:
        return make(*sizes, dtype=self.dtype if dtype is None else dtype, **options)

    make.__name__ = make.__qualname__ = name
    like.__name__ = like.__qualname__ = f"{name}_like"
    method(new, f"new_{name}")
    return function(make), function(like)


zeros, zeros_like = _constant("zeros", 0)
ones, ones_like = _constant("ones", 1)
# Zeros cost no more than untouched memory, and keep a forgotten element from varying between runs.
empty, empty_like = _constant("empty", 0)


def _number(value: Any) -> Any:
    number = operand(value)
    return number.item() if isinstance(number, np.ndarray) else number


@function
def arange(start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any) -> Tensor:
    """From `start` up to but without `end`. A single argument is the end."""
    start, end, step = map(_number, (0, start, step) if end is None else (start, end, step))
    if not step or (end - start) * step < 0 or not math.isfinite(end - start):
        raise RuntimeError(f"arange can't get from {start} to {end} in steps of {step}.")
    wanted = new_dtype(dtype, result_dtype(start, end, step), **options)
    return wrap((start + step * np.arange(math.ceil((end - start) / step))).astype(wanted, copy=False))


@function
def linspace(start: Any, end: Any, steps: int, *, dtype: Any = None, **options: Any) -> Tensor:
    """`steps` evenly spaced values, with both ends."""
    wanted = new_dtype(dtype, float32, **options)
    if steps < 0:
        raise RuntimeError(f"steps must not be negative, but got {steps}.")
    working = wanted if is_float(wanted) else np.dtype(np.float64)
    first, last = np.array([_number(start), _number(end)]).astype(wanted).astype(working)
    step = float((last - first) / working.type(max(steps - 1, 1)))
    places = np.arange(steps)
    # Each half is measured from its own end, as in torch, so that both ends are exact.
    from_first = places < max(steps // 2, 1)
    return wrap(np.where(from_first, first + step * places, last - step * places[::-1]).astype(wanted))


@function
def eye(n: int, m: int | None = None, *, dtype: Any = None, **options: Any) -> Tensor:
    return wrap(np.eye(n, m, dtype=new_dtype(dtype, float32, **options)))
