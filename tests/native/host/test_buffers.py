import collections
import tracemalloc

import numpy as np
import pytest

from native.host import BufferPool

MB = 1 << 20


@pytest.fixture
def allocated():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


@pytest.mark.parametrize("pools", [1, 4])
def test_changes_of_shape_leave_little_behind(allocated, pools):
    pools, held = [BufferPool() for _ in range(pools)], collections.deque(maxlen=3)
    for change in range(40):
        for _ in range(5):
            held.append(pools[change % len(pools)].take((10 + change, MB), np.uint8))
            # One free buffer of the present size is what a pool is for.
            assert allocated() - sum(array.nbytes for array in held) < 33 * MB + held[-1].nbytes


def test_large_fields_that_take_turns_keep_their_buffers(allocated):
    pool = BufferPool()
    for batch in range(80):
        for size in (40, 400):
            before = allocated()
            array = pool.take((size, MB), np.uint8)
            assert batch < 2 or allocated() - before < MB
            del array


def test_an_idle_pool_lets_go(allocated):
    idle, busy = BufferPool(), BufferPool()
    busy.take((MB,), np.uint8)
    idle.take((100, MB), np.uint8)
    assert allocated() > 100 * MB
    for _ in range(100):
        busy.take((MB,), np.uint8)
    assert allocated() < 2 * MB
