"""Rearranging one tensor. The result shares memory with it wherever torch's does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from datarax_compat._tensor import dtypes
from datarax_compat._tensor.arguments import Dims, array_of, axes, axis, integers
from datarax_compat._tensor.core import Tensor, pending_image, wrap
from datarax_compat._tensor.forms import alias, in_place_too, method

__all__ = [
    "broadcast_to", "diag", "flatten", "flip", "fliplr", "flipud", "moveaxis", "movedim", "narrow", "permute",
    "ravel", "repeat_interleave", "reshape", "roll", "rot90", "select", "squeeze", "swapaxes", "t", "tile",
    "transpose", "tril", "triu", "unflatten", "unsqueeze",
]  # fmt: skip


@method
def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """A view where the layout allows one, and otherwise a copy."""
    wanted = integers(sizes, shape)
    if min(wanted, default=0) < -1:
        raise RuntimeError(f"A size must be non-negative, or -1 to infer it, but got {wanted}.")
    return wrap(array_of(input).reshape(wanted))


@method
def view(self: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """The same memory in another shape, or read as another dtype."""
    if len(sizes) == 1 and type(sizes[0]).__name__ == "dtype":
        return wrap(self._array.view(dtypes.numpy_dtype(sizes[0])))
    result = reshape(self, *sizes, shape=size)
    if result._array.size and not np.may_share_memory(result._array, self._array):
        raise RuntimeError(
            f"This tensor's layout in memory has no view of shape {tuple(result.shape)}. "
            "Use .reshape(), or call .contiguous() first."
        )
    return result


@method
def view_as(self: Tensor, other: Tensor) -> Tensor:
    return view(self, other.shape)


@method
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    return reshape(self, other.shape)


@method
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    array = array_of(input)
    start, end = axis(start_dim, array.ndim), axis(end_dim, array.ndim) + 1
    if start >= end:
        raise RuntimeError(f"start_dim={start_dim} must not come after end_dim={end_dim}.")
    return wrap(array.reshape(*array.shape[:start], math.prod(array.shape[start:end]), *array.shape[end:]))


@method
def ravel(input: Tensor) -> Tensor:
    return wrap(array_of(input).ravel())


@method
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    shape = array_of(input).shape
    along = axis(dim, len(shape))
    return reshape(input, *shape[:along], *sizes, *shape[along + 1 :])


@method
def squeeze(input: Tensor, *dims: Any, dim: Dims = None) -> Tensor:
    """Drop those of the named dimensions, or of all, whose size is 1."""
    view = later.squeezed() if (later := pending_image(input)) is not None else None
    if view is not None and 1 not in view.shape and 0 in axes(integers(dims, dim), 3):
        return wrap(view)
    array = array_of(input)
    return wrap(array.squeeze(tuple(d for d in axes(integers(dims, dim), array.ndim) if array.shape[d] == 1)))


@method
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    view = later.unsqueezed() if (later := pending_image(input)) is not None else None
    if view is not None and axis(dim, 3) == 0:
        return wrap(view)
    array = array_of(input)
    return wrap(array[(slice(None),) * axis(dim, array.ndim + 1) + (None,)])


@method
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    wanted = integers(order, dims)
    if (later := pending_image(input)) is not None and (view := later.permuted(wanted)) is not None:
        return wrap(view)
    array = array_of(input)
    if len(wanted) != array.ndim:
        raise RuntimeError(f"permute needs each dimension of the shape {array.shape} once, but got {wanted}.")
    return wrap(array.transpose(wanted))


@method
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions. NumPy's `transpose` is `permute` here."""
    array = array_of(input)
    first, second = axis(dim0, array.ndim), axis(dim1, array.ndim)
    return wrap(array.swapaxes(first, second) if array.ndim else array)


@method
def t(input: Tensor) -> Tensor:
    array = array_of(input)
    if array.ndim > 2:
        raise RuntimeError(f"t() takes up to 2 dimensions, but got {array.ndim}. Use transpose or permute.")
    return wrap(array.T)


@method
def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    return wrap(np.moveaxis(array_of(input), source, destination))


def _rebinding(original: Any) -> None:
    def rebind(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        self._array, self._pending = original(self, *args, **kwargs)._array, None
        return self

    method(rebind, f"{original.__name__}_")


for _original in (squeeze, unsqueeze, transpose, t):
    _rebinding(_original)


@method
def expand(self: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """A view that repeats dimensions of size 1 without copying. -1 keeps a size."""
    array, wanted = array_of(self), integers(sizes, size)
    added = len(wanted) - array.ndim
    current = (1,) * added + array.shape
    shape = [current[d] if new == -1 and d >= added else new for d, new in enumerate(wanted)]
    if added < 0 or any(new < 0 or old not in (1, new) for old, new in zip(current, shape, strict=True)):
        raise RuntimeError(f"Can't expand {array.shape} to {wanted}: only dimensions of size 1 can grow.")
    strides = [0 if old == 1 else s for old, s in zip(current, (0,) * added + array.strides, strict=True)]
    return wrap(as_strided(array, shape, strides))


@method
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    return expand(self, other.shape)


@method
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    return expand(input, size)


@method
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    array = array_of(input)
    along = axis(dim, array.ndim)
    size = array.shape[along]
    if not -size <= start <= size:
        raise IndexError(f"start={start} is out of range for a dimension of size {size}.")
    begin = start + size if start < 0 else start
    if not 0 <= length <= size - begin:
        raise RuntimeError(f"length={length} from start={start} does not fit in a dimension of size {size}.")
    return wrap(array[(slice(None),) * along + (slice(begin, begin + length),)])


@method
def select(input: Tensor, dim: int, index: int) -> Tensor:
    array = array_of(input)
    return wrap(array)[(slice(None),) * axis(dim, array.ndim) + (index,)]


@method
def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows along a dimension, as a new last one. This is the usual way to cut patches."""
    along = axis(dimension, self.ndim)
    if step <= 0:
        raise RuntimeError(f"step must be positive, but got {step}.")
    windows = sliding_window_view(self._array, size, along, writeable=self._array.flags.writeable)
    return wrap(windows[(slice(None),) * along + (slice(None, None, step),)])


@method
def tile(input: Tensor, *counts: Any, dims: Any = None) -> Tensor:
    return wrap(np.asarray(np.tile(array_of(input), integers(counts, dims)), order="C"))


@method
def repeat(self: Tensor, *counts: Any, repeats: Any = None) -> Tensor:
    """Tile the whole tensor. NumPy's `repeat` is `repeat_interleave` here."""
    wanted = integers(counts, repeats)
    if len(wanted) < self.ndim:
        raise RuntimeError(f"repeat needs a count for each of {self.ndim} dimensions, but got {wanted}.")
    return tile(self, wanted)


@method
def repeat_interleave(input: Tensor, repeats: Any, dim: int | None = None) -> Tensor:
    return wrap(array_of(input).repeat(np.asarray(repeats), dim))


@method
def flip(input: Tensor, *named: Any, dims: Any = None) -> Tensor:
    """A reversed copy."""
    array, wanted = array_of(input), integers(named, dims)
    return wrap(np.flip(array, axes(wanted, array.ndim) if wanted else ()).copy("K"))


@method
def fliplr(input: Tensor) -> Tensor:
    return wrap(np.fliplr(array_of(input)).copy("K"))


@method
def flipud(input: Tensor) -> Tensor:
    return wrap(np.flipud(array_of(input)).copy("K"))


@method
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    turned: Any = integers((dims,))
    return wrap(np.rot90(array_of(input), int(k), turned).copy())


@method
def roll(input: Tensor, shifts: Any, dims: Any = ()) -> Tensor:
    amounts, along = integers((shifts,)), integers((() if dims is None else dims,))
    if len(amounts) != max(len(along), 1):
        raise RuntimeError(f"roll needs one shift for each dimension, but got {amounts} for {along}.")
    return wrap(np.asarray(np.roll(array_of(input), amounts, along or None), order="C"))


@method
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    return wrap(np.diag(array_of(input), diagonal).copy())


def _matrices(input: Tensor) -> np.ndarray:
    array = array_of(input)
    if array.ndim < 2:
        raise RuntimeError(f"A triangle needs at least 2 dimensions, but got the shape {array.shape}.")
    return array


@in_place_too
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return wrap(np.tril(_matrices(input), diagonal))


@in_place_too
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return wrap(np.triu(_matrices(input), diagonal))


swapaxes, moveaxis = alias("swapaxes", transpose), alias("moveaxis", movedim)
