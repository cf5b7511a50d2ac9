"""Calling the user's dataset and collate function, in the main process or in a worker."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from datarax_compat._chains import (
    BUILT_IN_STEPS,
    DECODING,
    FallbackLog,
    LoaderScope,
    TranslationCache,
    name_of,
)
from datarax_compat._random import scope, shared_with_torch
from datarax_compat._tensor import with_torch_inputs
from datarax_compat.utils.data._host_rows import HostRows
from datarax_compat.utils.data._loaded import Cost, Loaded, Progress
from datarax_compat.utils.data._seeding import libraries_kept, owns_libraries, seed_libraries
from datarax_compat.utils.data._utils.collate import UnequalSamples, default_collate, default_convert
from datarax_compat.utils.data.dataset import Subset
from native import ImageCache, Key, StorageError
from native._pipeline.engine import Job, lazy_images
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
    whole_batches: bool = False
    """Whether workers are to load a built-in dataset a batch at a time."""


class Failure(NamedTuple):
    """In place of a sample that is to be skipped."""

    reason: str


def _words_of(job: Job) -> list[Any]:
    """Each sample's key."""
    return list(zip(*(words.tolist() for words in job.local_keys().words), strict=True))


def _fetches_batches(dataset: Any) -> bool:
    while isinstance(dataset, Subset) and type(dataset).__getitems__ is Subset.__getitems__:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


def dataset_call(dataset: Any, iterable: bool) -> str:
    """The name of what a loader calls for a sample."""
    return f"{type(dataset).__name__}.{'__iter__' if iterable else '__getitem__'}"


class Fetcher:
    """Loads one epoch's batches. Unless it follows torch, each sample draws from a key of its own."""

    def __init__(self, config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> None:
        self._config = config
        self._epoch = epoch
        self._worker = worker
        self._translations = TranslationCache()
        self._log = FallbackLog()
        self._seeds_libraries = False
        self._source = ""

    def __call__(self, job: Job) -> Loaded:
        """The user's exception is a result too."""
        return self._run(self._fetch, job)

    def assemble(self, job: Job, rows: HostRows) -> Loaded:
        """What calling it gives, for a job whose images the engine has loaded."""
        return self._run(self._assemble, job, rows)

    def _run(self, fetch: Callable[..., Loaded], job: Job, *more: Any) -> Loaded:
        log, self._source = self._log, ""
        try:
            with self._scoped():
                name = dataset_call(self._config.dataset, self._config.iterable)
                loaded = log.clock.run(name, fetch, job, *more)
        except Exception as error:
            if isinstance(error, StopIteration):
                cause, error = error, RuntimeError(f"The dataset raised StopIteration: {error}")
                error.__cause__ = cause
            log.clock.drain()
            return Loaded(job, error=error, worker=self._worker)
        seconds = log.clock.drain()
        if self._source:
            del seconds[name]
        cost = Cost(seconds, *log.drain(), log.deferred, log.translated_torchvision, self._source)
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
                stack.enter_context(lazy_images(functools.partial(self._log.clock.run, DECODING)))
                yield
        finally:
            scope.sample = outer

    def _enter(self, words: Any) -> None:
        if self._seeds_libraries:
            seed_libraries(words)
        if not self._epoch.like_torch:
            scope.sample = LoaderScope(words, self._translations, self._log)

    def _fetch(self, job: Job) -> Loaded:
        indices, keys = list(job.local_indices), _words_of(job)
        if self._config.batched and _fetches_batches(self._config.dataset):
            return self._finish(job, self._load_together(indices, keys), indices)
        return self._finish(job, self._load_each(indices, keys), indices)

    def _finish(self, job: Job, samples: Any, indices: list[Any]) -> Loaded:
        if self._config.skips:
            return Loaded(job, samples, size=job.size)
        return Loaded(job, self._collate(samples, indices, job.key, job.start), size=job.size)

    def _assemble(self, job: Job, rows: HostRows) -> Loaded:
        indices, config, self._source = list(job.local_indices), self._config, rows.source
        self._log.deferred = True
        if config.collate_fn is default_collate and not config.skips:
            targets = rows.targets
            if rows.target_transform is not None:
                targets = self._load_each(indices, _words_of(job), functools.partial(self._target, rows))
            labels = self._collate(tuple(targets), indices, job.key, job.start)
            return Loaded(job, [rows.images.tensor(), labels], size=job.size)

        def sample(row: int) -> Any:
            if row in rows.failed:
                return config.dataset[indices[row]]
            return rows.images.row(row).tensor(), self._target(rows, row)

        if rows.target_transform is None and not rows.failed:
            return self._finish(job, list(map(sample, range(len(indices)))), indices)
        return self._finish(job, self._load_each(indices, _words_of(job), sample), indices)

    def _target(self, rows: HostRows, row: int) -> Any:
        if rows.target_transform is None:
            return rows.targets[row]
        if isinstance(scope.sample, LoaderScope):
            # The image's transform was the sample's first call.
            scope.sample.calls = 1
        self._log.add(rows.target_transform, None)
        return self._log.clock.run("target_transform", rows.target_transform, rows.targets[row])

    def _load_each(self, indices: list[Any], keys: list[Any], of_row: Any = None) -> list[Any]:
        """`of_row` takes a sample's row, and stands in for the dataset."""
        # Not `map`, which a dataset's StopIteration would end without a word.
        return [self._load(index, keys[row], of_row, row) for row, index in enumerate(indices)]

    def _load(self, index: Any, words: Any, of_row: Any, row: int) -> Any:
        self._enter(words)
        try:
            return self._config.dataset[index] if of_row is None else of_row(row)
        except Exception as error:
            if self._config.skips and not isinstance(error, StorageError):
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
        if not (is_ours := self._config.collate_fn in (default_collate, default_convert)):
            self._enter(key.child(start).child(_COLLATE).words)
        if isinstance(scope.sample, LoaderScope):
            scope.sample.collating = True
        try:
            collate, given = self._config.collate_fn, samples if self._config.batched else samples[0]
            name = BUILT_IN_STEPS if is_ours else name_of(collate)
            return self._log.clock.run(name, with_torch_inputs(collate), given)
        except UnequalSamples as error:
            which = (
                f"samples {indices[0]} and {indices[error.row]}" if error.row < len(indices) else "samples"
            )
            add_context(error, f"while collating {which}")
            raise
        except Exception as error:
            add_context(error, f"while collating the samples {indices}")
            raise
