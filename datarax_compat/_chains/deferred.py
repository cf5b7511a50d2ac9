"""Tensors whose chain has started, and finishes when something needs their values."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from datarax_compat import tv_tensors
from datarax_compat._chains.chain import Mix, Tail
from datarax_compat._chains.kinds import Kind
from datarax_compat._chains.output import TORCH, Output
from datarax_compat._random import scope
from datarax_compat._tensor import Size, Tensor, dtype_of
from native._pipeline.engine import GivenMix, stack_pixels, workspace

_may_compile = True


def finish_on_host() -> None:
    """From now on, have this process compute pending tensors without JAX, as a worker must."""
    global _may_compile
    _may_compile = False


class Pending(NamedTuple):
    """The work that is left for one image, or for a stack of M.

    Attributes:
        pixels: `(H, W, C)` for one image, which may still be `UnreadPixels`, and `(M, H, W, C)` for a stack.
        words: the key's two words for one image, and `(M, 2)` for a stack.
        lead: the axes before `(C, H, W)`, whose product is M.
        mix: what then mixes each image of a stack with the one before it.
    """

    tail: Tail
    pixels: Any
    words: Any
    lead: tuple[int, ...] = ()
    mix: Mix | None = None

    @staticmethod
    def stack(parts: Sequence["Pending"]) -> "Pending | None":
        """The parts along a new first axis, or None unless one program finishes them all."""
        tail, lead = parts[0].tail, parts[0].lead
        if any(part.tail is not tail or part.lead != lead or part.mix for part in parts):
            return None
        pixels = workspace().buffers.take((len(parts) * math.prod(lead), *tail.shape), tail.dtype)
        if lead:
            np.concatenate([part.pixels for part in parts], out=pixels)
        else:
            stack_pixels([part.pixels for part in parts], pixels)
        words = np.array([part.words for part in parts], np.uint32).reshape(-1, 2)
        return Pending(tail, pixels, words, (len(parts), *lead))

    def row(self, row: int) -> "Pending":
        """One image of a stack that isn't mixed."""
        return Pending(self.tail, self.pixels[row], tuple(self.words[row].tolist()))

    def tensor(self) -> "Deferred":
        is_image = not self.lead and self.tail.chain.kinds[-1] is Kind.IMAGE
        value = object.__new__(DeferredImage if is_image else Deferred)
        value._pending = self
        return value

    def on_device(self, output: Output) -> jax.Array:
        """A stack's values as `(M, ...)`, by one compiled program."""
        return self.tail.finish_batch(self.pixels, self.words, output, self.mix)

    def on_host(self) -> np.ndarray:
        if not self.lead:
            return self.tail.finish(np.asarray(self.pixels), self.words)
        # A few views of one sample aren't worth a compiled program.
        if _may_compile and getattr(scope.sample, "collating", True):
            images: Any = np.asarray(self.on_device(TORCH))
            values = workspace().buffers.take(images.shape, images.dtype)
            values[...] = images
        else:
            form = self.tail.result
            values = workspace().buffers.take((len(self.pixels), *form.shape), form.dtype)
            for row, words in enumerate(self.words.tolist()):
                values[row] = self.tail.finish(self.pixels[row], words)
            if self.mix is not None:
                values = GivenMix(self.mix.cuts).mixed(values, self.mix.drawn)
        return values.reshape(self.lead + values.shape[1:])


class Deferred(Tensor):
    """One image or a stack. Stacking keeps it pending; any other use computes it, with the same draws."""

    __slots__ = ("_pending", "_values")
    _concrete: ClassVar[type[Tensor]] = Tensor
    _pending: Pending | None

    @property
    def _array(self) -> np.ndarray:
        if self._pending is not None:
            self._array = self._pending.on_host()
        return self._values

    @_array.setter
    def _array(self, values: np.ndarray) -> None:
        self._values, self._pending = values, None

    @classmethod
    def _stack_lazily(cls, tensors: Sequence[Any], dim: int) -> Tensor | None:
        parts = [each._pending for each in tensors if type(each) is cls and each._pending]
        stack = Pending.stack(parts) if dim == 0 and len(parts) == len(tensors) else None
        return stack and stack.tensor()

    @classmethod
    def _wrap(cls, array: np.ndarray) -> Any:
        return cls._concrete._wrap(array)

    # Code that only checks a shape or a dtype doesn't cost the sample its place in the compiled batch.

    @property
    def shape(self) -> Size:
        pending = self._pending
        return Size(self._values.shape if pending is None else pending.lead + pending.tail.result.shape)

    @property
    def ndim(self) -> int:
        return self._values.ndim if self._pending is None else len(self.shape)

    @property
    def dtype(self) -> Any:
        return dtype_of((self._values if self._pending is None else self._pending.tail.result).dtype)


class DeferredImage(Deferred, tv_tensors.Image):
    """A pending `tv_tensors.Image`."""

    _concrete = tv_tensors.Image


def pending_of(value: object) -> Pending | None:
    """The work that is left for a value, if it is a tensor whose values don't exist yet."""
    return value._pending if type(value) in (Deferred, DeferredImage) else None  # type: ignore[attr-defined]


def fulfil(value: Deferred, values: np.ndarray) -> None:
    """Give a pending tensor the values that were computed for it elsewhere."""
    value._array = values
