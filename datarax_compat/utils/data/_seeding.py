"""The generators that users' own code draws from."""

import contextlib
import random
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from datarax_compat._random import default_generator, manual_seed
from datarax_compat._tensor import Tensor, as_numpy


def torch_generator() -> Any:
    """torch's default generator if something has imported torch, as a real torchvision transform has."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def owns_libraries() -> bool:
    """Whether this thread may seed the libraries. From any other, that would disturb the training loop."""
    return threading.current_thread() is threading.main_thread()


def seed_libraries(words: tuple[int, int]) -> None:
    """Seed `random`, `np.random` and any torch from a sample's key."""
    random.seed(seed := words[0] << 32 | words[1])
    np.random.seed(words[0] ^ words[1])
    if "torch" in sys.modules and (generator := torch_generator()):
        generator.manual_seed(seed)


def library_states() -> tuple[Any, ...]:
    generator = torch_generator()
    return random.getstate(), np.random.get_state(legacy=False), generator and generator.get_state().numpy()


def set_library_states(states: tuple[Any, ...]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    if states[2] is not None and (generator := torch_generator()):
        generator.set_state(sys.modules["torch"].from_numpy(states[2]))


@contextlib.contextmanager
def libraries_kept() -> Iterator[None]:
    """Leave those generators as they were, for the training loop that shares them."""
    states = library_states()
    try:
        yield
    finally:
        set_library_states(states)


def all_states() -> tuple[Any, ...]:
    """Of the libraries, and of this package's generator."""
    return library_states(), as_numpy(default_generator.get_state())


def set_all_states(states: tuple[Any, ...]) -> None:
    set_library_states(states[0])
    default_generator.set_state(Tensor._wrap(states[1]))


def seed_worker(base: int, worker: int, like_torch: bool) -> None:
    """Seed every generator in a worker process to what a torch worker's would hold."""
    seed = base + worker
    manual_seed(seed, like_torch)
    random.seed(seed)
    np.random.seed(np.random.SeedSequence([worker, base & 0xFFFFFFFF, base >> 32, 0]).generate_state(4))
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def seed_marks() -> list[Any]:
    """For each generator, a value that changes when it gets another seed."""
    generator = torch_generator()
    return [
        random.getstate()[1],
        str(np.random.get_state(legacy=False)["state"]),
        default_generator.initial_seed(),
        generator and generator.initial_seed(),
    ]


def has_new_seed(before: list[Any], worker_seed: int) -> bool:
    """Whether a generator has changed since `seed_marks`, other than by the usual recipe.

    That recipe seeds each library from the worker's own seed, which a loader does for each sample anyway.
    """
    usual = [before]
    for seed in (worker_seed, worker_seed % 2**32):
        numpy_state = np.random.RandomState(seed % 2**32).get_state(legacy=False)["state"]
        usual.append([random.Random(seed).getstate()[1], str(numpy_state), seed, seed])
    return any(mark not in allowed for mark, *allowed in zip(seed_marks(), *usual, strict=True))
