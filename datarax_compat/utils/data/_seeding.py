"""The generators that users' own code draws from."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from datarax_compat._random import manual_seed


def seed_libraries(words: tuple[int, int]) -> None:
    """Seed `random` and `np.random` from a sample's key."""
    random.seed(words[0] << 32 | words[1])
    np.random.seed(words[0] ^ words[1])


def library_states() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state(legacy=False)


def set_library_states(states: tuple[Any, Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])


@contextlib.contextmanager
def libraries_kept() -> Iterator[None]:
    """Leave `random` and `np.random` as they were, for the training loop that shares them."""
    states = library_states()
    try:
        yield
    finally:
        set_library_states(states)


def seed_worker(base: int, worker: int, like_torch: bool) -> None:
    """Seed every generator in a worker process to what a torch worker's would hold."""
    seed = base + worker
    manual_seed(seed, like_torch)
    random.seed(seed)
    np.random.seed(np.random.SeedSequence([worker, base & 0xFFFFFFFF, base >> 32, 0]).generate_state(4))
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
