"""Using the memory of large outputs again, without ever changing a batch that someone holds.

On a CPU, the page faults of a fresh 38 MB output cost six times the arithmetic that fills it. So a program
writes into a private array that is donated to it, and the caller gets an alias of that array. The private
array is donated again only after the alias, and everything that shares its memory, is gone.
"""

import collections
import contextlib
import math
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from native import host

_LARGE = 8 << 20
"""Below this many bytes the allocator reuses memory by itself, and a pool would only add its wait."""
_BUDGET = 128 << 20
_KEEP = 4
"""Free arrays take at most `_BUDGET` bytes, or this many times the newest of them if that is more."""
_RECENT = 16
"""Arrays of a shape that none of the last so many requests has asked for are freed."""


def large_outputs(specs: Sequence[jax.ShapeDtypeStruct]) -> dict[int, jax.ShapeDtypeStruct]:
    """The outputs that are worth pooling, by their index among the leaves."""
    return {
        index: spec
        for index, spec in enumerate(specs)
        if not jax.dtypes.issubdtype(spec.dtype, jax.dtypes.extended)
        and math.prod(spec.shape) * spec.dtype.itemsize >= _LARGE
    }


class OutputPool:
    """The private arrays that nothing refers to any more."""

    def __init__(self) -> None:
        # No lock: a finalizer can run inside any allocation, and each of these deque calls is atomic.
        self._free: collections.deque[jax.Array] = collections.deque()
        self._asked: collections.deque[tuple[Any, ...]] = collections.deque(maxlen=_RECENT)

    def spare(self, spec: jax.ShapeDtypeStruct) -> jax.Array:
        """An array to donate."""
        self._asked.append((spec.shape, spec.dtype))
        found = self._take(spec)
        if found is None:
            # JAX lets go of the NumPy arrays behind dead aliases only during its next call.
            jax.device_put(np.float32(0))
            found = self._take(spec)
        if found is not None:
            return found
        # `jnp.zeros` would compile a program. JAX reads an aligned NumPy array in place and then can't donate
        # it, so this one is misaligned on purpose, and gets copied.
        size = math.prod(spec.shape)
        zeros = np.zeros(size + 1, spec.dtype)
        return jax.device_put(zeros[int(zeros.ctypes.data % 16 == 0) :][:size].reshape(spec.shape))

    def _take(self, spec: jax.ShapeDtypeStruct) -> jax.Array | None:
        """Also frees the arrays whose shapes are no longer in use."""
        found, asked = None, set(self._asked.copy())
        for array in reversed(self._drain()):
            if found is None and (array.shape, array.dtype) == (spec.shape, spec.dtype):
                found = array
            elif (array.shape, array.dtype) in asked:
                self._free.appendleft(array)
        return found

    def _drain(self) -> list[jax.Array]:
        arrays = []
        with contextlib.suppress(IndexError):
            while True:
                arrays.append(self._free.popleft())
        return arrays

    def _give_back(self, private: jax.Array) -> None:
        arrays = [*self._drain(), private]
        room = max(_BUDGET, _KEEP * private.nbytes)
        for array in reversed(arrays):
            if (room := room - array.nbytes) >= 0:
                self._free.appendleft(array)

    def alias(self, private: jax.Array) -> jax.Array:
        """An array with `private`'s values, for the caller to keep."""
        pool = weakref.ref(self)

        def give_back() -> None:
            if (alive := pool()) is not None:
                alive._give_back(private)

        loan = host.lend(np.asarray(private), give_back)
        return jax.device_put(loan.view(private.dtype).reshape(private.shape))
