"""Calling the user's dataset and collate function, in the main process or in a worker."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._chains import LoaderScope, Seen
from datarax_compat._random import scope
from datarax_compat.utils.data._seeding import (
    libraries_kept,
    seed_libraries,
)
from datarax_compat.utils.data._tasks import Cost, Result, Task
from datarax_compat.utils.data._utils.collate import UnequalSamples, default_collate, default_convert
from datarax_compat.utils.data.dataset import Subset
from native import ImageCache, Key
from native.host import add_context, simd_resizing

_COLLATE = 1 << 29
"""Where the key of a batch's collate function lies below its first sample's."""


class Recipe(NamedTuple):
    """All that a worker needs from the loader."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    batched: bool
    iterable: bool
    batch_size: int | None
    drop_last: bool
    pad_last: bool
    skips: bool
    worker_init_fn: Callable[[int], Any] | None
    cache: ImageCache | None


class Round(NamedTuple):
    """What changes from one epoch to the next."""

    seed: int
    like_torch: bool
    resumed: dict[int, Any]
    """For an iterable dataset, each worker's last `Progress`."""


class Failure(NamedTuple):
    """In place of a sample that is to be skipped."""

    reason: str


def _fetches_batches(dataset: Any) -> bool:
    while isinstance(dataset, Subset) and type(dataset).__getitems__ is Subset.__getitems__:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


class Fetcher:
    """Loads one epoch's batches. Unless it follows torch, each sample draws from a key of its own."""

    def __init__(self, recipe: Recipe, round: Round, worker: int = 0) -> None:
        self._recipe = recipe
        self._round = round
        self._worker = worker
        self._key = Key.of(round.seed).child(0)
        self.seen = Seen()

    def __call__(self, task: Task) -> Result | None:
        """None once an iterable dataset is used up. The user's exception is a result too."""
        start = time.perf_counter()
        try:
            with self._scoped():
                result = self._fetch(task)
            return result and result._replace(cost=Cost(time.perf_counter() - start, *self.seen.news()))
        except Exception as error:
            if isinstance(error, StopIteration):
                cause, error = error, RuntimeError(f"The dataset raised StopIteration: {error}")
                error.__cause__ = cause
            return Result(task, error=error)

    @contextlib.contextmanager
    def _scoped(self) -> Iterator[None]:
        outer = scope.sample
        try:
            with contextlib.ExitStack() as stack:
                if not self._round.like_torch:
                    stack.enter_context(libraries_kept())
                    stack.enter_context(simd_resizing())
                if self._recipe.cache is not None:
                    stack.enter_context(self._recipe.cache.serving())
                yield
        finally:
            scope.sample = outer

    def _enter(self, words: Any) -> None:
        if not self._round.like_torch:
            seed_libraries(words)
            scope.sample = LoaderScope(words, self.seen)

    def _fetch(self, task: Task) -> Result | None:
        rows = np.arange(len(task.indices)) if task.rows is None else task.rows
        indices = list(task.indices) if task.rows is None else [task.indices[row] for row in rows.tolist()]
        keys = list(zip(*(word.tolist() for word in self._key.child(task.start + rows).words), strict=True))
        if self._recipe.batched and _fetches_batches(self._recipe.dataset):
            samples = self._load_together(indices, keys)
        else:
            samples = self._load_each(indices, keys)
        return Result(task, samples if self._recipe.skips else self._collate(samples, indices, task.start))

    def _load_each(self, indices: list[Any], keys: list[Any]) -> list[Any]:
        # Not `map`, which a dataset's StopIteration would end without a word.
        return [self._load(index, words) for index, words in zip(indices, keys, strict=True)]

    def _load(self, index: Any, words: Any) -> Any:
        self._enter(words)
        try:
            return self._recipe.dataset[index]
        except Exception as error:
            if self._recipe.skips:
                return Failure(f"{type(error).__name__}: {error}")
            add_context(error, f"while loading sample {index}")
            raise

    def _load_together(self, indices: list[Any], keys: list[Any]) -> Any:
        self._enter(keys[0])
        try:
            return self._recipe.dataset.__getitems__(indices)
        except Exception as error:
            if self._recipe.skips:
                return self._load_each(indices, keys)
            add_context(error, f"while loading the samples {indices}")
            raise

    def collate(self, samples: list[Any], indices: list[Any], start: int) -> Any:
        with self._scoped():
            return self._collate(samples, indices, start)

    def _collate(self, samples: Any, indices: list[Any], start: int) -> Any:
        if self._recipe.collate_fn not in (default_collate, default_convert):
            self._enter(self._key.child(start).child(_COLLATE).words)
        if isinstance(scope.sample, LoaderScope):
            scope.sample.collating = True
        try:
            return self._recipe.collate_fn(samples if self._recipe.batched else samples[0])
        except UnequalSamples as error:
            which = (
                f"samples {indices[0]} and {indices[error.row]}" if error.row < len(indices) else "samples"
            )
            add_context(error, f"while collating {which}")
            raise
        except Exception as error:
            add_context(error, f"while collating the samples {indices}")
            raise
