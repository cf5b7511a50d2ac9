"""torch's random functions and in-place methods. Each takes the same words from the stream as torch's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from datarax_compat._random.generator import scope, stream
from datarax_compat._random.streams import Stream
from datarax_compat._random.weighted import choose
from datarax_compat._tensor.arguments import array_of, floats_of, integers, new_dtype, operand, writable
from datarax_compat._tensor.core import Tensor, wrap
from datarax_compat._tensor.creation import empty, empty_like
from datarax_compat._tensor.dtypes import finfo, is_float, widened
from datarax_compat._tensor.forms import function, method

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn",
    "randn_like", "randperm",
]  # fmt: skip


def _source(generator: Any) -> Stream:
    sample = scope.sample
    return stream(sample.for_users_function() if generator is None and sample is not None else generator)


def _in_memory_order(array: np.ndarray, like: np.ndarray) -> np.ndarray:
    return (
        array
        if like.flags.c_contiguous
        else array.transpose(np.argsort(-np.abs(like.strides), kind="stable"))
    )


def _fill(tensor: Tensor, draw: Callable[[int], np.ndarray]) -> Tensor:
    """torch fills a tensor in the order of its memory, not of its indices."""
    target = _in_memory_order(writable(tensor._array), tensor._array)
    target[...] = draw(target.size).reshape(target.shape)
    return tensor


def _working_dtype(tensor: Tensor) -> np.dtype:
    dtype = tensor._array.dtype
    if not is_float(dtype):
        raise NotImplementedError(f"This distribution needs a floating-point tensor, but got {dtype}.")
    return np.dtype(np.float64 if dtype == np.float64 else np.float32)


@method
def uniform_(
    self: Tensor, low: float = 0.0, to: float = 1.0, *, generator: Any = None, **named: float
) -> Tensor:
    """Fill from [from, to)."""
    low, to = float(_from_keyword(low, named)), float(to)
    if self._array.size == 1 and self._array.dtype == np.float32:
        # Users' transforms draw their parameters like this, for every sample.
        writable(self._array)[...] = _source(generator).uniform(low, to)
        return self
    dtype, own = _working_dtype(self), self._array.dtype.type
    if not low <= to:
        raise RuntimeError(f"A uniform draw needs from <= to, but got from={low} and to={to}.")
    lo, hi = dtype.type(low), dtype.type(to)

    def draw(count: int) -> np.ndarray:
        values = _source(generator).uniforms(count, dtype)
        if (lo, hi) != (0, 1):
            # In float64, for the single rounding of torch's fused multiply-add.
            values = values * np.float64(hi - lo) + lo
        values = values.astype(dtype, copy=False).astype(own, copy=False)
        values[values == own(hi)] = lo
        return values

    return _fill(self, draw)


def _from_keyword(default: Any, named: dict[str, Any]) -> Any:
    """torch calls the lower bound `from`, which no Python signature can."""
    if unknown := named.keys() - {"from"}:
        raise TypeError(f"Unexpected arguments: {', '.join(sorted(unknown))}.")
    return named.get("from", default)


@method
def normal_(self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Any = None) -> Tensor:
    dtype, source = _working_dtype(self), _source(generator)
    if not std >= 0:
        raise RuntimeError(f"std must not be negative, but got {std}.")
    if self._array.flags.c_contiguous:
        return _fill(self, lambda count: source.normal(count, dtype) * float(std) + float(mean))
    return _fill(self, lambda count: source.serial_normals(count) * float(std) + float(mean))


@method
def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Any = None) -> Tensor:
    floats_of(self)
    if not lambd > 0:
        raise RuntimeError(f"lambd must be positive, but got {lambd}.")
    return _fill(self, lambda count: _source(generator).exponentials(count) / float(lambd))


@method
def random_(self: Tensor, low: Any = None, to: Any = None, *, generator: Any = None, **named: int) -> Tensor:
    """Fill with integers from [from, to), [0, to), or all the non-negative ones that the dtype holds."""
    if to is None and not named:
        low, to = None, low
    low = _from_keyword(low, named)
    dtype, source = self._array.dtype, _source(generator)
    if is_float(dtype):
        lowest, highest = -(2**63), int(2 / finfo(dtype).eps)
    else:
        lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if low is None and to is None:
        return _fill(self, lambda count: source.below(highest + 1, count, wide=dtype.itemsize == 8))
    low, to = integers((low or 0, highest + 1 if to is None else to))
    if not is_float(dtype) and (low < lowest or to - 1 > highest):
        raise RuntimeError(f"Integers from {low} to {to - 1} do not fit in {dtype}. Use a wider dtype.")
    return _fill(self, lambda count: source.integers(low, to, count))


@method
def bernoulli_(self: Tensor, p: Any = 0.5, *, generator: Any = None) -> Tensor:
    """Fill with ones at the probability `p`, a number or a tensor, and zeros otherwise."""
    chance = operand(p)
    chance = floats_of(chance) if isinstance(chance, np.ndarray) else np.asarray(chance, np.float64)
    if not ((chance >= 0) & (chance <= 1)).all():
        raise RuntimeError(f"Probabilities must be from 0 to 1, but got {chance.min()} to {chance.max()}.")
    chance = widened(chance)
    chances = _in_memory_order(np.broadcast_to(chance, self.shape), self._array).ravel()
    return _fill(self, lambda count: _source(generator).uniforms(count, chance.dtype) < chances)


@method
def bernoulli(input: Tensor, p: float | None = None, *, generator: Any = None) -> Tensor:
    """Ones at the probabilities in `input`, or at `p`, and zeros otherwise."""
    array = array_of(input)
    return bernoulli_(
        wrap(np.empty(array.shape, array.dtype)), array if p is None else p, generator=generator
    )


@method
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Any = None
) -> Tensor:
    """Indices drawn in proportion to the weights in each row."""
    return wrap(choose(_source(generator), array_of(input), num_samples, replacement))


@function
def rand(*sizes: Any, generator: Any = None, **options: Any) -> Tensor:
    """Uniform on [0, 1)."""
    if len(sizes) == 1 and not options and (sizes[0] == () or (type(sizes[0]) is int and 0 < sizes[0] <= 4)):
        # Users' transforms toss a coin or draw a corner like this for every sample.
        draw = _source(generator).rand
        return wrap(np.array(draw() if sizes[0] == () else [draw() for _ in range(sizes[0])], np.float32))
    return uniform_(empty(*sizes, **options), generator=generator)


@function
def rand_like(input: Tensor, *, generator: Any = None, **options: Any) -> Tensor:
    return uniform_(empty_like(input, **options), generator=generator)


@function
def randn(*sizes: Any, generator: Any = None, **options: Any) -> Tensor:
    """Standard normal."""
    return normal_(empty(*sizes, **options), generator=generator)


@function
def randn_like(input: Tensor, *, generator: Any = None, **options: Any) -> Tensor:
    return normal_(empty_like(input, **options), generator=generator)


@function
def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Any = None,
    **options: Any,
) -> Tensor:
    """Normal, with a mean and a deviation that are tensors, or that are numbers and come with a `size`."""
    if size is not None:
        return normal_(empty(size, **options), float(mean), float(std), generator=generator)
    centre, spread = operand(mean), operand(std)
    arrays = [value for value in (centre, spread) if isinstance(value, np.ndarray)]
    if not arrays:
        raise TypeError("normal needs a size when mean and std are both numbers, as in normal(0, 1, (3,)).")
    if not np.all(spread >= 0):
        raise RuntimeError(f"std must not be negative, but got {np.min(spread)}.")
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    noise = randn(shape, generator=generator, **{"dtype": arrays[0].dtype, **options})
    return noise.mul_(spread).add_(centre)


@function
def randint(
    *args: Any,
    low: int = 0,
    high: Any = None,
    size: Any = None,
    generator: Any = None,
    dtype: Any = None,
    **options: Any,
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: integers from low up to but without high."""
    if size is None and args:
        args, size = args[:-1], args[-1]
    if not isinstance(size, Sequence):
        raise TypeError(f"randint needs a tuple as its size, as in randint(0, 10, (1,)), but got {size!r}.")
    if size in ((1,), ()) and dtype is None and not options:
        drawn = _source(generator).randint(*integers(_bounds(args, low, high)))
        return wrap(np.array(drawn, np.int64, ndmin=len(size)))
    target = empty(size, dtype=np.int64 if dtype is None else dtype, **options)
    return random_(target, *_bounds(args, low, high), generator=generator)


@function
def randint_like(
    input: Tensor, *args: Any, low: int = 0, high: Any = None, generator: Any = None, **options: Any
) -> Tensor:
    return random_(empty_like(input, **options), *_bounds(args, low, high), generator=generator)


def _bounds(args: tuple[Any, ...], low: Any, high: Any) -> tuple[Any, ...]:
    given = args if high is None else (*args, high)
    if len(given) not in (1, 2):
        raise TypeError(f"Expected high, or low and high, but got {given}.")
    return (low, *given)[-2:]


@function
def randperm(n: int, *, generator: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    """0 to n - 1 in a random order."""
    wanted = new_dtype(dtype, np.int64, **options)
    if wanted.kind in "iu" and n - 1 > np.iinfo(wanted).max:
        raise RuntimeError(f"Integers up to {n - 1} do not fit in {wanted}. Use a wider dtype.")
    return wrap(_source(generator).randperm(*integers((n,))).astype(wanted, copy=False))
