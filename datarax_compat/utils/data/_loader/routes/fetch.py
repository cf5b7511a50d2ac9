"""Calling the user's dataset and collate function, in the main process or in a worker."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from datarax_compat._chains import BUILT_IN_STEPS, StepClock, name_of, timing, with_torch_inputs
from datarax_compat._random import SampleScope, scope, shared_with_torch
from datarax_compat.utils.data._loader.messages import GO_ON, Cost, EpochConfig, Loaded, WorkerConfig
from datarax_compat.utils.data._loader.order.seeding import (
    collate_seeds,
    libraries_kept,
    owns_libraries,
    sample_seeds,
)
from datarax_compat.utils.data._loader.routes.dataset_view import DatasetView
from datarax_compat.utils.data._loader.routes.gaps import Failure, failures_in, filled
from datarax_compat.utils.data._loader.routes.host_rows import HostRows
from datarax_compat.utils.data._utils.collate import default_collate, default_convert
from datarax_compat.utils.data._utils.worker import get_worker_info
from datarax_compat.utils.data.dataset import Subset
from native import Key, StorageError
from native._pipeline.job import Job
from native._pipeline.pending import Tails, lazy_images
from native._pipeline.stacking import UnequalSamples
from native.host import add_context


def _fetches_batches(dataset: Any) -> bool:
    while isinstance(dataset, Subset) and type(dataset).__getitems__ is Subset.__getitems__:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


def dataset_call(dataset: Any, iterable: bool) -> str:
    """The name of what a loader calls for a sample."""
    return f"{type(dataset).__name__}.{'__iter__' if iterable else '__getitem__'}"


class Fetcher:
    """Loads one epoch's batches. Unless it follows torch, it seeds the generators for each sample."""

    def __init__(self, config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> None:
        self._config = config
        self._epoch = epoch
        self._worker = worker
        self._clock = StepClock()
        self._tails = Tails() if get_worker_info() is None else None
        self._scopes: dict[bool, SampleScope] = {}
        self._deferral: Any = None
        self._seeds_libraries = False
        self._steps: dict[str, None] = {}
        self._source = ""
        self._translated_torchvision = False

    def __call__(self, job: Job) -> Loaded:
        """The user's exception is a result too."""
        return self._run(self._fetch, job)

    def assemble(self, job: Job, rows: HostRows) -> Loaded:
        """What calling it gives, for a job whose images the engine has loaded."""
        return self._run(self._assemble, job, rows)

    def stand_in(self, job: Job, view: DatasetView) -> Loaded:
        """A job of the whole-batch route that the engine can't load, from the dataset and with its draws."""
        return self._run(self._stand_in, job, view)

    def _run(self, fetch: Callable[..., Loaded], job: Job, *more: Any) -> Loaded:
        clock, self._source, self._steps = self._clock, "", {}
        name = dataset_call(self._config.dataset, self._config.iterable)
        # One sample is enough to name the steps.
        clock.steps = self._steps
        try:
            with self._scoped():
                loaded = clock.run(name, fetch, job, *more)
                readers = list(self._deferral.readers if self._deferral else ())
                if self._deferral is not None:
                    clock.run(BUILT_IN_STEPS, self._deferral.end)
        except Exception as error:
            if isinstance(error, StopIteration):
                cause, error = error, RuntimeError(f"The dataset raised StopIteration: {error}")
                error.__cause__ = cause
            clock.drain()
            return Loaded(job, error=error, worker=self._worker)
        try:
            if self._epoch.check is not None:
                self._epoch.check()
        except ValueError as error:
            # A stream's progress stays, so that its pass still ends.
            loaded = loaded._replace(batch=None, error=ValueError(f"{error} {GO_ON}"))
        seconds = clock.drain()
        if self._source:
            del seconds[name]
        cost = Cost(seconds, list(self._steps), readers, self._translated_torchvision, self._source)
        return loaded._replace(worker=self._worker, cost=cost)

    @contextlib.contextmanager
    def _scoped(self) -> Iterator[None]:
        outer = scope.sample, scope.stream_seeds, timing.clock
        scope.stream_seeds = None
        self._seeds_libraries = not self._epoch.like_torch and owns_libraries()
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(self._generators_for_batch())
                if self._config.cache is not None:
                    stack.enter_context(self._config.cache.serving())
                timing.clock = self._clock
                self._deferral = stack.enter_context(lazy_images(self._clock, not self._config.channels_last))
                yield
        finally:
            scope.sample, scope.stream_seeds, timing.clock = outer

    def _scope(self) -> SampleScope | None:
        """None if it follows torch."""
        key = self._seeds_libraries
        if key not in self._scopes and not self._epoch.like_torch:
            self._scopes[key] = SampleScope(key)
        return self._scopes.get(key)

    def _generators_for_batch(self) -> contextlib.AbstractContextManager[Any]:
        if not owns_libraries():
            return contextlib.nullcontext()
        return shared_with_torch() if self._epoch.like_torch else libraries_kept()

    def _enter(self, seeds: tuple[int, int, int], all_bits: bool = False) -> None:
        """Seed the generators for what follows."""
        if (sample_scope := self._scope()) is not None:
            sample_scope.enter(seeds, all_bits)

    def _fetch(self, job: Job) -> Loaded:
        return self._finish(job, self._load(job))

    def _load(self, job: Job, view: DatasetView | None = None) -> Any:
        """The job's samples. With a `view`, they have the draws of the whole-batch route."""
        if view is not None:
            return self._load_each(job, view.keyed_samples(job))
        dataset, indices = self._config.dataset, list(job.local_indices)
        if self._config.batched and _fetches_batches(dataset):
            return self._load_together(job, indices)
        return self._load_each(job, lambda row: dataset[indices[row]])

    def _finish(self, job: Job, samples: Any, view: DatasetView | None = None) -> Loaded:
        config, indices, size = self._config, list(job.local_indices), job.size
        failed = failures_in(samples) if config.skips else {}
        if config.refills:
            return Loaded(job, samples, size=size, failed=failed)
        if failed and config.fills_gaps:
            samples = filled(job, samples, lambda alone: self._load(alone, view), config.stand_ins)
        elif failed:
            samples, indices = (
                [item for row, item in enumerate(items) if row not in failed] for items in (samples, indices)
            )
            size = len(samples)
        if failed and not samples:
            return Loaded(job, failed=failed)
        return Loaded(job, self._collate(samples, indices, job.key, job.start), size=size, failed=failed)

    def _stand_in(self, job: Job, view: DatasetView) -> Loaded:
        self._source = view.loading
        return self._finish(job, self._load(job, view), view)

    def _assemble(self, job: Job, rows: HostRows) -> Loaded:
        config, self._source = self._config, rows.view.loading
        transform = rows.view.target_transform
        target = functools.partial(self._target, transform, rows.targets)
        if config.collate_fn is default_collate and not (config.skips or rows.failed):
            targets = rows.targets if transform is None else self._load_each(job, target)
            labels = self._collate(tuple(targets), list(job.local_indices), job.key, job.start)
            return Loaded(job, [rows.stacked(), labels], size=job.size)
        images, from_dataset = rows.each(), rows.view.keyed_samples(job) if rows.failed else None

        def sample(row: int) -> Any:
            return from_dataset(row) if from_dataset and row in rows.failed else (images[row], target(row))

        if transform is None and not rows.failed:
            return self._finish(job, list(map(sample, range(len(images)))))
        return self._finish(job, self._load_each(job, sample), rows.view)

    def _target(self, transform: Any, targets: list[Any], row: int) -> Any:
        if transform is None:
            return targets[row]
        self._steps[name_of(transform)] = None
        return self._clock.run("target_transform", transform, targets[row])

    def _load_each(self, job: Job, load: Callable[[int], Any]) -> list[Any]:
        """`load` takes a sample's row."""
        samples, sample_scope = [], self._scope()
        for row, seeds in enumerate(sample_seeds(job, self._epoch.hooked)):
            if sample_scope is not None:
                sample_scope.enter(seeds)
            try:
                samples.append(load(row))
            except Exception as error:
                if not self._config.skips or isinstance(error, StorageError):
                    add_context(error, f"while loading sample {job.local_indices[row]}")
                    raise
                samples.append(Failure(f"{type(error).__name__}: {error}"))
            self._clock.steps = None
        return samples

    def _load_together(self, job: Job, indices: list[Any]) -> Any:
        self._enter(sample_seeds(job, self._epoch.hooked)[0])
        try:
            return self._config.dataset.__getitems__(indices)
        except Exception as error:
            if self._config.skips:
                return self._load_each(job, lambda row: self._load_alone(indices[row]))
            add_context(error, f"while loading the samples {indices}")
            raise

    def _load_alone(self, index: Any) -> Any:
        """A dataset with `__getitems__` may have no `__getitem__`, or one that does less."""
        batch = self._config.dataset.__getitems__([index])
        return batch[0] if isinstance(batch, list) and len(batch) == 1 else self._config.dataset[index]

    def collate(self, samples: list[Any], indices: list[Any], job: Job) -> Any:
        with self._scoped():
            return self._collate(samples, indices, job.key, job.start)

    def _collate(self, samples: Any, indices: list[Any], key: Key, start: int) -> Any:
        if not (is_ours := self._config.collate_fn in (default_collate, default_convert)):
            self._enter(collate_seeds(key, start, self._epoch.hooked), all_bits=True)
        if self._deferral is not None:
            # A few views of one sample aren't worth a compiled program, but a batch is.
            self._deferral.tails = self._tails
        try:
            collate, given = self._config.collate_fn, samples if self._config.batched else samples[0]
            name = BUILT_IN_STEPS if is_ours else name_of(collate)
            return self._clock.run(name, with_torch_inputs(collate), given)
        except UnequalSamples as error:
            which = (
                f"samples {indices[0]} and {indices[error.row]}" if error.row < len(indices) else "samples"
            )
            add_context(error, f"while collating {which}")
            raise
        except Exception as error:
            add_context(error, f"while collating the samples {indices}")
            raise
