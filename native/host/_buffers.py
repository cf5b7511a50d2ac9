"""Large host arrays whose memory is used again once nothing refers to it.

The first touch of fresh memory costs a page fault for each 4 KB, which for a batch is more than the
arithmetic.
"""

import ctypes
import functools
import itertools
import math
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

_ALIGNMENT = 64
"""What XLA needs in order to read a NumPy array in place."""
_SMALL = 1 << 16
_LEAST_GATHERED = 1 << 18
"""The bytes of gathered rows from which reusing their memory pays."""
_SPARE_BYTES = 32 << 20
_MOST_WASTE = 2
"""An array that the user keeps holds at most this many times its own size."""
_RECENT_SIZES = 16
_IDLE_TAKES = 64
"""A size is no longer wanted once the pools have handed out this many buffers since it was asked for."""


def lend(memory: np.ndarray, on_return: Callable[[], object]) -> np.ndarray:
    """A flat view of `memory`'s bytes. `on_return` is called once the view and all made from it are gone."""
    # NumPy points a view of a view at their common owner. A memoryview in between makes this the owner.
    loan = np.frombuffer(memory.reshape(-1).view(np.uint8).data, np.uint8)
    weakref.finalize(loan, on_return).atexit = False
    return loan


def trim_heap() -> None:
    """Give the system the pages that `malloc` holds free. Only glibc needs to be asked, or can be."""
    if sys.platform != "linux" or sys.is_finalizing():
        return
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class BufferPool:
    """Hands out uninitialised arrays. An array that anything still refers to is never handed out again.

    It keeps up to `keep` free buffers. Those of sizes that are no longer asked for take at most 32 MB, in all
    pools together.
    """

    # There is no lock: a finalizer can run inside any allocation, and each call on a dict is atomic.

    def __init__(self, keep: int = 8) -> None:
        self._keep = keep
        self._free: dict[int, tuple[np.ndarray, int]] = {}
        """Each buffer and the size that it last served, by the time of that."""
        self._asked: dict[int, int] = {}
        """When each recent size was last asked for."""

    def take(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        dtype = np.dtype(dtype)
        size = math.prod(shape) * dtype.itemsize
        if size < _SMALL or dtype.hasobject:
            return np.empty(shape, dtype)
        memory = self._reuse(size)
        # A new size that no buffer fits suggests that the shapes have changed.
        now = _pools.tick(self, is_change=memory is None and size not in self._asked)
        self._asked[size] = now
        for old, _ in sorted(self._asked.copy().items(), key=lambda item: -item[1])[_RECENT_SIZES:]:
            self._asked.pop(old, None)
        _pools.trim()
        if memory is None:
            memory = np.empty(size + _ALIGNMENT, np.uint8)
            memory = memory[-memory.ctypes.data % _ALIGNMENT :][:size]
        owner = weakref.ref(self)

        def give_back() -> None:
            if (pool := owner()) is not None:
                pool._free[now] = memory, size
                for time in sorted(pool._free.copy(), reverse=True)[pool._keep :]:
                    pool._free.pop(time, None)
                _pools.trim()

        return lend(memory, give_back)[:size].view(dtype).reshape(shape)

    def gather(self, array: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """`array[indices]`, for indices that are in range. A large result lies in the pool's memory."""
        if not array.flags.c_contiguous:
            # `take` would first copy the whole array.
            return array[indices]
        if len(indices) * array.strides[0] < _LEAST_GATHERED:
            return array.take(indices, 0)
        # With any other mode NumPy fills a copy of `out` first.
        return array.take(indices, 0, self.take((len(indices), *array.shape[1:]), array.dtype), "wrap")

    def _reuse(self, size: int) -> np.ndarray | None:
        """The smallest free buffer that is large enough, and of those the one that was used last."""
        for length, time in sorted((len(free[0]), -time) for time, free in self._free.copy().items()):
            if size <= length <= _MOST_WASTE * size and (free := self._free.pop(-time, None)) is not None:
                return free[0]
        return None


class _Pools:
    """All the pools, with a clock that counts the buffers that they hand out."""

    def __init__(self) -> None:
        self._pools: dict[int, weakref.ref[BufferPool]] = {}
        self._clock, self._wanted_since = itertools.count(), 0

    def tick(self, pool: BufferPool, is_change: bool) -> int:
        if id(pool) not in self._pools:
            self._pools[id(pool)] = weakref.ref(pool, functools.partial(self._pools.pop, id(pool)))
        now = next(self._clock)
        self._wanted_since = now if is_change else max(self._wanted_since, now - _IDLE_TAKES)
        return now

    def trim(self) -> None:
        """Of the free buffers whose sizes are no longer wanted, keep the newest that fit the bound."""
        unwanted = {
            time: (pool, len(memory))
            for reference in self._pools.copy().values()
            if (pool := reference()) is not None
            for time, (memory, size) in pool._free.copy().items()
            if pool._asked.get(size, -1) < self._wanted_since
        }
        room = _SPARE_BYTES
        for time in sorted(unwanted, reverse=True):
            owner, length = unwanted[time]
            if length > room:
                owner._free.pop(time, None)
            else:
                room -= length


_pools = _Pools()
