"""The generators that users' own code draws from."""

import contextlib
import hashlib
import random
import struct
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from datarax_compat._random import Seeds, default_generator, manual_seed
from datarax_compat._real_torch import torch_module
from native import Key
from native._core.generators import state_of
from native._pipeline.job import Job

_COLLATE = 1 << 29
"""Where the key of a batch's collate function lies below its first sample's."""


def torch_generator() -> Any:
    """torch's default generator if something has imported torch, as a real torchvision transform has."""
    return getattr(torch_module(), "default_generator", None)


def owns_libraries() -> bool:
    """Whether this thread may seed the libraries. From any other, that would disturb the training loop."""
    return threading.current_thread() is threading.main_thread()


def library_states(comparable: bool = True) -> tuple[Any, ...]:
    """A state of NumPy's that `==` compares takes longer to read and to set."""
    generator = torch_generator()
    numpy = state_of(np.random) if comparable else np.random.get_state(legacy=False)
    return state_of(random), numpy, generator and state_of(generator)


def set_library_states(states: tuple[Any, ...]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    if states[2] is not None and (generator := torch_generator()):
        generator.set_state(torch_module().from_numpy(np.frombuffer(states[2], np.uint8).copy()))


@contextlib.contextmanager
def libraries_kept() -> Iterator[None]:
    """Leave those generators as they were, for the training loop that shares them."""
    states = library_states(comparable=False)
    try:
        yield
    finally:
        set_library_states(states)


def all_states() -> tuple[Any, ...]:
    """Of the libraries, and then of this package's generator."""
    return *library_states(), state_of(default_generator)


def set_all_states(states: tuple[Any, ...]) -> None:
    set_library_states(states)
    default_generator.set_state(np.frombuffer(states[3], np.uint8))


def seed_worker(base: int, worker: int, like_torch: bool) -> None:
    """Seed every generator in a worker process to what a torch worker's would hold."""
    seed = base + worker
    manual_seed(seed, like_torch)
    random.seed(seed)
    np.random.seed(np.random.SeedSequence([worker, base & 0xFFFFFFFF, base >> 32, 0]).generate_state(4))
    if torch_module():
        torch_module().manual_seed(seed)


def keys_left_by_hook(before: tuple[Any, ...]) -> dict[str, Key]:
    """For each generator that has changed since `all_states`, a key made from its new state. Ours wins."""
    return {
        name: Key(*struct.unpack("<II", hashlib.blake2b(repr(new).encode(), digest_size=8).digest()))
        for name, old, new in zip((*Seeds._fields, "torch"), before, all_states(), strict=True)
        # A hook may have imported torch, whose first state is no seed of the user's.
        if old not in (None, new)
    }


def sample_seeds(job: Job, hooked: Mapping[str, Key]) -> list[tuple[int, int, int]]:
    """The `Seeds` of a job's samples. `hooked` has keys that stand in for the epoch's, by generator."""

    def of(key: Key) -> Seeds:
        return Seeds.of([words.astype(np.uint64) for words in job._replace(key=key).local_keys().words])

    return list(zip(*(column.tolist() for column in _mixed(of, job.key, hooked)), strict=True))


def collate_seeds(key: Key, start: int, hooked: Mapping[str, Key]) -> Seeds:
    """For the collate function of the batch that begins at the position `start`."""
    seeds = Seeds(*_mixed(lambda each: Seeds.of(each.child(start).child(_COLLATE).words), key, hooked))
    # Ours starts from all the bits of its seed there, as `random` does, so the two need different ones.
    return seeds._replace(python=seeds.python + 2**64)


def _mixed(seeds_of: Callable[[Key], Seeds], key: Key, hooked: Mapping[str, Key]) -> list[Any]:
    usual = seeds_of(key)
    return [getattr(seeds_of(hooked[name]) if name in hooked else usual, name) for name in Seeds._fields]
