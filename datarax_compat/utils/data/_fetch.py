"""Calling the user's dataset and collate function, in the main process or in a worker."""

import contextlib
import copy
import itertools
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._chains import LoaderScope, Seen, is_pending
from datarax_compat._random import scope
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat.utils.data._nested import leaves
from datarax_compat.utils.data._seeding import (
    libraries_kept,
    library_states,
    seed_libraries,
    set_library_states,
)
from datarax_compat.utils.data._tasks import Cost, Result, Task, padded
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


class Progress(NamedTuple):
    """How far one worker's pass over an iterable dataset has come."""

    samples: int
    digest: int
    """Of the last batch, by which a replay knows that it has come to the same place."""
    state: Any
    """The dataset's own, if it has `state_dict`."""


class Failure(NamedTuple):
    """In place of a sample that is to be skipped."""

    reason: str


def is_stateful(dataset: Any) -> bool:
    return hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")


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


class StreamFetcher(Fetcher):
    """One worker's pass over an iterable dataset.

    Its code may seed a generator once and rely on that across samples, so the whole pass has one key. A
    dataset that resumes from its own state can't rely on that, and gets a key for each sample.
    """

    def __init__(self, recipe: Recipe, round: Round, worker: int = 0) -> None:
        super().__init__(recipe, round, worker)
        self._key = self._key.child(worker)
        self._stateful = is_stateful(recipe.dataset)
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
