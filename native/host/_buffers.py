"""Large host arrays whose memory is used again once nothing refers to it.

The first touch of fresh memory costs a page fault for each 4 KB, which for a batch is more than the
arithmetic.
"""

import collections
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

_ALIGNMENT = 64
"""What XLA needs in order to read a NumPy array in place."""
_SMALL = 1 << 16


def lend(memory: np.ndarray, on_return: Callable[[], object]) -> np.ndarray:
    """A flat view of `memory`'s bytes. `on_return` is called once the view and all made from it are gone."""
    # NumPy points a view of a view at their common owner. A memoryview in between makes this the owner.
    loan = np.frombuffer(memory.reshape(-1).view(np.uint8).data, np.uint8)
    weakref.finalize(loan, on_return).atexit = False
    return loan


class BufferPool:
    """Hands out uninitialised arrays. An array that anything still refers to is never handed out again."""

    def __init__(self, keep: int = 8) -> None:
        self._free: collections.deque[np.ndarray] = collections.deque(maxlen=keep)

    def take(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        dtype = np.dtype(dtype)
        size = math.prod(shape) * dtype.itemsize
        if size < _SMALL or dtype.hasobject:
            return np.empty(shape, dtype)
        memory = self._reuse(size)
        if memory is None:
            memory = np.empty(size + _ALIGNMENT, np.uint8)
            memory = memory[-memory.ctypes.data % _ALIGNMENT :][:size]
        pool = weakref.ref(self._free)

        def give_back() -> None:
            if (free := pool()) is not None:
                free.append(memory)

        return lend(memory, give_back)[:size].view(dtype).reshape(shape)

    def _reuse(self, size: int) -> np.ndarray | None:
        # No lock: a finalizer can run inside any allocation, and each of these deque calls is atomic.
        for _ in range(len(self._free)):
            try:
                memory = self._free.pop()
            except IndexError:
                break
            if size <= len(memory) <= 8 * size:
                return memory
            self._free.appendleft(memory)
        return None
