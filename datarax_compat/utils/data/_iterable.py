"""Passes over an iterable dataset, and resuming them."""

import copy
import itertools
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from datarax_compat._random import Seeds, scope
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor, pending_of
from datarax_compat.utils.data._fetch import EpochConfig, Fetcher, WorkerConfig
from datarax_compat.utils.data._loaded import Loaded, Progress
from datarax_compat.utils.data._nested import leaves
from datarax_compat.utils.data._seeding import library_states, set_library_states
from native import Key
from native._pipeline.engine import Job, padded
from native.host import add_context


def is_stateful(dataset: Any) -> bool:
    return hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")


class IterableFetcher(Fetcher):
    """One worker's pass over an iterable dataset.

    Its code may seed a generator once and rely on that across samples, so the whole pass has one key. A
    dataset that resumes from its own state can't rely on that, and gets a key for each sample.
    """

    def __init__(self, config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> None:
        super().__init__(config, epoch, worker)
        self._stateful = is_stateful(config.dataset)
        self._samples: Iterator[Any] = iter(())
        self._key = Key(0, 0)
        self._begun = False
        self._held: Any = None
        self._progress = Progress(0, 0, None)
        self._count = 0
        self._ended = False

    def _fetch(self, job: Job) -> Loaded:
        if not self._begun:
            self._begun, self._key = True, job.key.child(self._worker)
            self._begin(job)
        return self._next_batch(job)

    def _begin(self, job: Job) -> None:
        dataset, resumed = self._config.dataset, self._epoch.progress.get(self._worker)
        self._ended = True
        self._hold()
        if resumed and resumed.ended:
            self._progress, self._count = resumed, resumed.samples
            return
        if resumed and self._stateful:
            dataset.load_state_dict(copy.deepcopy(resumed.state))
            self._count = resumed.samples
        self._enter(Seeds.of(self._key.words), all_bits=True)
        if not resumed and self._worker in self._epoch.carried:
            self._samples = _pass_after(dataset, copy.deepcopy(self._epoch.carried[self._worker]))
        else:
            self._samples = iter(dataset)
        self._ended = False
        self._hold()
        if resumed and not self._stateful:
            self._replay(job, resumed)

    def _replay(self, job: Job, resumed: Progress) -> None:
        while self._count < resumed.samples and not self._ended:
            self._next_batch(job)
        if self._progress[:2] != resumed[:2]:
            self._ended = True
            raise RuntimeError(
                f"Can't resume exactly: replaying {resumed.samples} samples of "
                f"{type(self._config.dataset).__name__} gave other data than before. Make its order depend "
                "on the seed alone, or give it state_dict and load_state_dict."
            )

    def _hold(self) -> None:
        self._held = scope.sample, library_states() if self._seeds_libraries else None

    def _next_batch(self, job: Job) -> Loaded:
        config, start = self._config, self._count
        if self._ended:
            return Loaded(job, progress=self._progress._replace(ended=True))
        if not self._epoch.like_torch:
            scope.sample, states = self._held
            if states is not None and self._seeds_libraries:
                set_library_states(states)
        try:
            samples = list(itertools.islice(self._each(), config.batch_size or 1))
        finally:
            self._hold()
        size = len(samples)
        state = copy.deepcopy(config.dataset.state_dict()) if self._stateful else None
        digest = _digest(samples[-1]) if size else self._progress.digest
        self._progress = Progress(self._count, digest, state, self._ended)
        if not size or (config.drop_last and size != config.batch_size):
            return Loaded(job, progress=self._progress)
        if config.pad_last and config.batch_size:
            samples = padded(samples, config.batch_size)
        batch = self._collate(samples, list(range(start, self._count)), self._key, start)
        return Loaded(job, batch, size=size, progress=self._progress)

    def _each(self) -> Iterator[Any]:
        while True:
            if self._stateful:
                self._enter(Seeds.of(self._key.child(self._count).words), all_bits=True)
            try:
                sample = next(self._samples)
            except StopIteration:
                self._ended = True
                return
            except Exception as error:
                add_context(error, f"while loading sample {self._count} of the iterable dataset")
                raise
            self._count += 1
            yield sample


def _pass_after(dataset: Any, state: Any) -> Iterator[Any]:
    """The pass that follows the one which left the dataset in `state`.

    Some datasets end a pass by moving their state to the start of the next. Others leave it at the end, where
    loading it would give an empty pass, and start afresh by themselves.
    """
    fresh = copy.deepcopy(dataset.state_dict())
    dataset.load_state_dict(state)
    empty = True
    for sample in dataset:
        empty = False
        yield sample
    if empty:
        dataset.load_state_dict(fresh)
        yield from dataset


def _digest(sample: Any) -> int:
    checksum = 0
    for leaf in itertools.islice(leaves(sample), 64):
        if (pending := pending_of(leaf)) is not None:
            leaf = pending.for_checksum()
        if isinstance(leaf, Tensor | np.ndarray | np.generic) or is_torch_tensor(leaf):
            array = as_numpy(leaf)
            leaf = None if array.dtype.hasobject else array.flat[:: array.size // 256 + 1].tobytes()
        if isinstance(leaf, int | float | str):
            leaf = repr(leaf).encode()
        checksum = zlib.crc32(leaf, checksum) if isinstance(leaf, bytes) else checksum
    return checksum


def fetcher_for(config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> Fetcher:
    return (IterableFetcher if config.iterable else Fetcher)(config, epoch, worker)
