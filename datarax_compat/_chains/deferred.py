"""Tensors whose chain has started, and finishes when something needs their values."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from datarax_compat import tv_tensors
from datarax_compat._chains.chain import Tail
from datarax_compat._chains.kinds import Kind
from datarax_compat._chains.output import TORCH, Output
from datarax_compat._random import scope
from datarax_compat._tensor import Size, Tensor, dtype_of
from native.host import BufferPool

_pool = BufferPool(16)


class Deferred(Tensor):
    """One image or a stack. Stacking keeps it pending; any other use computes it, with the same draws.

    Attributes:
        _tail: what is left to do, or None once the values exist.
        _pixels: `(H, W, C)` for one image, and `(M, H, W, C)` for a stack.
        _words: the key's two words for one image, and `(M, 2)` for a stack.
        _lead: the axes before `(C, H, W)`, whose product is M.
    """

    __slots__ = ("_lead", "_pixels", "_tail", "_values", "_words")
    _concrete: ClassVar[type[Tensor]] = Tensor
    _tail: Any
    _pixels: Any
    _words: Any
    _lead: tuple[int, ...]

    @property
    def _array(self) -> np.ndarray:
        if self._tail is not None:
            self._array = self._compute()
        return self._values

    @_array.setter
    def _array(self, values: np.ndarray) -> None:
        self._values = values
        self._tail = self._pixels = None

    def _compute(self) -> np.ndarray:
        if not self._lead:
            return self._tail.finish(self._pixels, self._words)
        if getattr(scope.sample, "collating", True):
            finished = np.asarray(self._to_jax(TORCH))
            values = _pool.take(finished.shape, finished.dtype)
            values[...] = finished
            return values
        # A few views of one sample aren't worth a compiled program.
        images = np.stack(list(map(self._tail.finish, self._pixels, self._words.tolist())))
        return images.reshape(self._lead + images.shape[1:])

    def _to_jax(self, output: Output) -> jax.Array:
        """A pending stack's values, by one compiled program."""
        images = self._tail.finish_batch(self._pixels, self._words, output)
        return images if len(self._lead) == 1 else images.reshape(self._lead + images.shape[1:])

    @classmethod
    def _stack_lazily(cls, tensors: Sequence[Any], dim: int) -> Tensor | None:
        tail, lead = tensors[0]._tail, tensors[0]._lead
        if tail is None or dim != 0:
            return None
        if not all(type(each) is cls and each._tail is tail and each._lead == lead for each in tensors):
            return None
        lead = (len(tensors), *lead)
        parts = [each._pixels for each in tensors]
        pixels = _pool.take((math.prod(lead), *tail.shape), tail.dtype)
        np.concatenate(parts, out=pixels.reshape(-1, *parts[0].shape[1:]))
        words = np.array([each._words for each in tensors], np.uint32).reshape(-1, 2)
        return pending(tail, pixels, words, lead)

    @classmethod
    def _wrap(cls, array: np.ndarray) -> Any:
        return cls._concrete._wrap(array)

    # Code that only checks a shape or a dtype doesn't cost the sample its place in the batch.

    @property
    def shape(self) -> Size:
        return Size(self._values.shape if self._tail is None else self._lead + self._tail.result.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return dtype_of((self._values if self._tail is None else self._tail.result).dtype)


class DeferredImage(Deferred, tv_tensors.Image):
    _concrete = tv_tensors.Image


def pending(tail: Tail, pixels: np.ndarray, words: Any, lead: tuple[int, ...] = ()) -> Deferred:
    value = object.__new__(DeferredImage if tail.chain.gives is Kind.IMAGE and not lead else Deferred)
    value._tail, value._pixels, value._words, value._lead = tail, pixels, words, lead
    return value


def is_pending(value: object) -> bool:
    return isinstance(value, Deferred) and value._tail is not None


def reduce_pending(value: Deferred) -> tuple[Any, ...]:
    """For a pickler that leaves the rest of the chain to the process that reads it."""
    return pending, (value._tail, value._pixels, value._words, value._lead)
