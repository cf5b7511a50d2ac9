"""The generators that users' own code draws from."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from datarax_compat._random import manual_seed


def _torch_generator() -> Any:
    """torch's default generator if something has imported torch, as a real torchvision transform has."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed_libraries(words: tuple[int, int]) -> None:
    """Seed `random`, `np.random` and any torch from a sample's key."""
    random.seed(seed := words[0] << 32 | words[1])
    np.random.seed(words[0] ^ words[1])
    if "torch" in sys.modules and (generator := _torch_generator()):
        generator.manual_seed(seed)


def library_states() -> tuple[Any, ...]:
    generator = _torch_generator()
    return random.getstate(), np.random.get_state(legacy=False), generator and generator.get_state()


def set_library_states(states: tuple[Any, ...]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    if states[2] is not None:
        _torch_generator().set_state(states[2])


@contextlib.contextmanager
def libraries_kept() -> Iterator[None]:
    """Leave those generators as they were, for the training loop that shares them."""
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
