"""Using the memory of large outputs again, without ever changing a batch that someone holds.

On a CPU, the page faults of a fresh 38 MB output cost six times the arithmetic that fills it. So a program
writes into a private array that is donated to it, and the caller gets an alias of that array. The private
array is donated again only after the alias, and everything that shares its memory, is gone.
"""

import collections
import math
import weakref
from collections.abc import Sequence

import jax
import numpy as np

from native import host

_LARGE = 8 << 20
"""Below this many bytes the allocator reuses memory by itself, and a ring would only add its wait."""
_KEEP = 3


def _is_large(spec: jax.ShapeDtypeStruct) -> bool:
    is_key = jax.dtypes.issubdtype(spec.dtype, jax.dtypes.extended)
    return not is_key and math.prod(spec.shape) * spec.dtype.itemsize >= _LARGE


class OutputRing:
    """The private arrays of one shape and dtype."""

    def __init__(self, spec: jax.ShapeDtypeStruct) -> None:
        self._spec = spec
        self._free: collections.deque[jax.Array] = collections.deque(maxlen=_KEEP)

    def spare(self) -> jax.Array:
        """An array to donate."""
        if not self._free:
            # JAX lets go of the NumPy arrays behind dead aliases only during its next call.
            jax.device_put(np.float32(0))
        if self._free:
            return self._free.pop()
        # `jnp.zeros` would compile a program. JAX reads an aligned NumPy array in place, and then refuses to
        # write into it, so this one is made to start off the line.
        size, dtype = math.prod(self._spec.shape), self._spec.dtype
        zeros = np.zeros(size + 1, dtype)
        return jax.device_put(zeros[int(zeros.ctypes.data % 16 == 0) :][:size].reshape(self._spec.shape))

    def alias(self, private: jax.Array) -> jax.Array:
        """An array with `private`'s values, for the caller to keep."""
        ring = weakref.ref(self._free)

        def give_back() -> None:
            if (free := ring()) is not None:
                free.append(private)

        loan = host.lend(np.asarray(private), give_back)
        return jax.device_put(loan.view(private.dtype).reshape(private.shape))


def rings_for(specs: Sequence[jax.ShapeDtypeStruct]) -> dict[int, OutputRing]:
    """A ring for each output that is worth one, by its place among the leaves."""
    return {place: OutputRing(spec) for place, spec in enumerate(specs) if _is_large(spec)}
