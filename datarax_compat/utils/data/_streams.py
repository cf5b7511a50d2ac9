"""Passes over an iterable dataset, and resuming them."""

import copy
import itertools
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._chains import is_pending
from datarax_compat._random import scope
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat.utils.data._fetch import Fetcher, Recipe, Round
from datarax_compat.utils.data._nested import leaves
from datarax_compat.utils.data._seeding import (
    library_states,
    set_library_states,
)
from datarax_compat.utils.data._tasks import Result, Task, padded
from native.host import add_context


class Progress(NamedTuple):
    """How far one worker's pass over an iterable dataset has come."""

    samples: int
    digest: int
    """Of the last batch, by which a replay knows that it has come to the same place."""
    state: Any
    """The dataset's own, if it has `state_dict`."""


def _is_stateful(dataset: Any) -> bool:
    return hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")


class StreamFetcher(Fetcher):
    """One worker's pass over an iterable dataset.

    Its code may seed a generator once and rely on that across samples, so the whole pass has one key. A
    dataset that resumes from its own state can't rely on that, and gets a key for each sample.
    """

    def __init__(self, recipe: Recipe, round: Round, worker: int = 0) -> None:
        super().__init__(recipe, round, worker)
        self._key = self._key.child(worker)
        self._stateful = _is_stateful(recipe.dataset)
        self._samples: Iterator[Any] | None = None
        self._count = 0
        self._held: Any = None

    def _fetch(self, task: Task) -> Result | None:
        if self._samples is None:
            self._samples = iter(())
            self._begin()
        return self._next_batch(task)

    def _begin(self) -> None:
        dataset, resumed = self._recipe.dataset, self._round.resumed.get(self._worker)
        if resumed and self._stateful:
            dataset.load_state_dict(resumed.state)
            self._count = resumed.samples
        self._enter(self._key.words)
        self._samples = iter(dataset)
        self._hold()
        replayed = None
        while resumed and self._count < resumed.samples and (replayed := self._next_batch(Task((), 0, 0))):
            pass
        if resumed and not self._stateful and (replayed is None or replayed.note != resumed):
            self._samples = iter(())
            raise RuntimeError(
                f"Can't resume exactly: replaying {resumed.samples} samples of {type(dataset).__name__} gave "
                "other data than before. Make its order depend on the seed alone, or give it state_dict and "
                "load_state_dict."
            )

    def _hold(self) -> None:
        self._held = scope.sample, library_states()

    def _next_batch(self, task: Task) -> Result | None:
        recipe, start = self._recipe, self._count
        if not self._round.like_torch:
            scope.sample = self._held[0]
            self._held[0].collating = False
            set_library_states(self._held[1])
        try:
            samples = list(itertools.islice(self._each(), recipe.batch_size or 1))
        finally:
            self._hold()
        size = len(samples)
        if not size or (recipe.drop_last and size != recipe.batch_size):
            return None
        state = copy.deepcopy(recipe.dataset.state_dict()) if self._stateful else None
        note = Progress(self._count, _digest(samples[-1]), state)
        if recipe.pad_last and recipe.batch_size:
            samples = padded(samples, recipe.batch_size)
        batch = self._collate(samples, list(range(start, self._count)), start)
        return Result(task, batch, note=note, size=size)

    def _each(self) -> Iterator[Any]:
        assert self._samples is not None
        while True:
            if self._stateful:
                self._enter(self._key.child(self._count).words)
            try:
                sample = next(self._samples)
            except StopIteration:
                self._samples = iter(())
                return
            except Exception as error:
                add_context(error, f"while loading sample {self._count} of the iterable dataset")
                raise
            self._count += 1
            yield sample


def _digest(sample: Any) -> int:
    checksum = 0
    for leaf in itertools.islice(leaves(sample), 64):
        if is_pending(leaf):
            leaf = leaf._pixels
        if isinstance(leaf, Tensor | np.ndarray | np.generic) or is_torch_tensor(leaf):
            array = as_numpy(leaf)
            leaf = None if array.dtype.hasobject else array.flat[:: array.size // 256 + 1].tobytes()
        if isinstance(leaf, int | float | str):
            leaf = repr(leaf).encode()
        checksum = zlib.crc32(leaf, checksum) if isinstance(leaf, bytes) else checksum
    return checksum


def fetcher_for(recipe: Recipe, round: Round, worker: int = 0) -> Fetcher:
    return (StreamFetcher if recipe.iterable else Fetcher)(recipe, round, worker)
