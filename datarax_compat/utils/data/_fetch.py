"""Calling the user's dataset and collate function, in the main process or in a worker."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from datarax_compat._chains import FallbackLog, LoaderScope, TranslationCache
from datarax_compat._random import scope, shared_with_torch
from datarax_compat._tensor import with_torch_inputs
from datarax_compat.utils.data._loaded import Cost, Loaded, Progress
from datarax_compat.utils.data._seeding import libraries_kept, owns_libraries, seed_libraries
from datarax_compat.utils.data._utils.collate import UnequalSamples, default_collate, default_convert
from datarax_compat.utils.data.dataset import Subset
from native import ImageCache, Key
from native._pipeline.engine import Job
from native.host import add_context

_COLLATE = 1 << 29
"""Where the key of a batch's collate function lies below its first sample's."""


class WorkerConfig(NamedTuple):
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


class EpochConfig(NamedTuple):
    """What changes from one epoch to the next. The mappings are by worker."""

    seed: int
    like_torch: bool
    progress: Mapping[int, Progress]
    """Where a pass over an iterable dataset goes on from."""
    carried: Mapping[int, Any]
    """The state that a stateful dataset had after its last pass, where it must be put back."""
    generators: Mapping[int, Any]
    """Under `like_torch`, what the generators of a worker that has been replaced had come to."""


class Failure(NamedTuple):
    """In place of a sample that is to be skipped."""

    reason: str


def _fetches_batches(dataset: Any) -> bool:
    while isinstance(dataset, Subset) and type(dataset).__getitems__ is Subset.__getitems__:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


class Fetcher:
    """Loads one epoch's batches. Unless it follows torch, each sample draws from a key of its own."""

    def __init__(self, config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> None:
        self._config = config
        self._epoch = epoch
        self._worker = worker
        self._translations = TranslationCache()
        self._log = FallbackLog()
        self._seeds_libraries = False

    def __call__(self, job: Job) -> Loaded:
        """The user's exception is a result too."""
        start = time.perf_counter()
        try:
            with self._scoped():
                loaded = self._fetch(job)
        except Exception as error:
            if isinstance(error, StopIteration):
                cause, error = error, RuntimeError(f"The dataset raised StopIteration: {error}")
                error.__cause__ = cause
            return Loaded(job, error=error, worker=self._worker)
        cost = Cost(time.perf_counter() - start, *self._log.drain(), self._log.deferred)
        return loaded._replace(worker=self._worker, cost=cost)

    @contextlib.contextmanager
    def _scoped(self) -> Iterator[None]:
        outer = scope.sample
        self._seeds_libraries = not self._epoch.like_torch and owns_libraries()
        try:
            with contextlib.ExitStack() as stack:
                if self._seeds_libraries:
                    stack.enter_context(libraries_kept())
                elif self._epoch.like_torch and owns_libraries():
                    stack.enter_context(shared_with_torch())
                if self._config.cache is not None:
                    stack.enter_context(self._config.cache.serving())
                yield
        finally:
            scope.sample = outer

    def _enter(self, words: Any) -> None:
        if self._seeds_libraries:
            seed_libraries(words)
        if not self._epoch.like_torch:
            scope.sample = LoaderScope(words, self._translations, self._log)

    def _fetch(self, job: Job) -> Loaded:
        indices = list(job.local_indices)
        keys = list(zip(*(words.tolist() for words in job.local_keys().words), strict=True))
        if self._config.batched and _fetches_batches(self._config.dataset):
            samples = self._load_together(indices, keys)
        else:
            samples = self._load_each(indices, keys)
        if self._config.skips:
            return Loaded(job, samples, size=job.size)
        return Loaded(job, self._collate(samples, indices, job.key, job.start), size=job.size)

    def _load_each(self, indices: list[Any], keys: list[Any]) -> list[Any]:
        # Not `map`, which a dataset's StopIteration would end without a word.
        return [self._load(index, words) for index, words in zip(indices, keys, strict=True)]

    def _load(self, index: Any, words: Any) -> Any:
        self._enter(words)
        try:
            return self._config.dataset[index]
        except Exception as error:
            if self._config.skips:
                return Failure(f"{type(error).__name__}: {error}")
            add_context(error, f"while loading sample {index}")
            raise

    def _load_together(self, indices: list[Any], keys: list[Any]) -> Any:
        self._enter(keys[0])
        try:
            return self._config.dataset.__getitems__(indices)
        except Exception as error:
            if self._config.skips:
                return self._load_each(indices, keys)
            add_context(error, f"while loading the samples {indices}")
            raise

    def collate(self, samples: list[Any], indices: list[Any], job: Job) -> Any:
        with self._scoped():
            return self._collate(samples, indices, job.key, job.start)

    def _collate(self, samples: Any, indices: list[Any], key: Key, start: int) -> Any:
        if self._config.collate_fn not in (default_collate, default_convert):
            self._enter(key.child(start).child(_COLLATE).words)
        if isinstance(scope.sample, LoaderScope):
            scope.sample.collating = True
        try:
            return with_torch_inputs(self._config.collate_fn)(samples if self._config.batched else samples[0])
        except UnequalSamples as error:
            which = (
                f"samples {indices[0]} and {indices[error.row]}" if error.row < len(indices) else "samples"
            )
            add_context(error, f"while collating {which}")
            raise
        except Exception as error:
            add_context(error, f"while collating the samples {indices}")
            raise
