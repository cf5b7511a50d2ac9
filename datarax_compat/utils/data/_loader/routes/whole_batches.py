"""The whole-batch route, which loads a built-in dataset on the engine without calling `__getitem__`."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

import native
from datarax_compat._chains import Output, TranslationCache
from datarax_compat._contents import ImageRows, NeedsSamples, Picked
from datarax_compat._tensor import Tensor
from datarax_compat.utils.data._loader.messages import Loaded
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.output.to_device import BatchToDevice
from datarax_compat.utils.data._loader.routes import resident
from datarax_compat.utils.data._loader.routes.dataset_view import DatasetView, integer_labels
from datarax_compat.utils.data._loader.routes.fetch import Fetcher
from datarax_compat.utils.data._loader.routes.host_rows import host_rows
from datarax_compat.utils.data._utils.collate import default_collate
from native._pipeline.engine import Engine, Result, ThreadExecutor
from native._pipeline.job import Job
from native._pipeline.placement import on_accelerator

_MOST_ENGINES = 32
"""A sampler may set another size for each batch."""


class NeedsWorkers(Exception):
    """The batches can be whole, but a function of the user's must run in worker processes."""


def view_of(options: Options, translations: TranslationCache, snapshot: bool = False) -> DatasetView:
    """The dataset, if nothing of the user's runs between its images and their transform's result.

    Raises:
        NeedsSamples: with what does.
    """
    if options.like_torch:
        raise NeedsSamples("like_torch=True follows torch's draws sample by sample")
    if not options.batched:
        raise NeedsSamples("batch_size=None makes no batches")
    view = DatasetView(options.dataset, translations, snapshot)
    if view.ends_in_torchvision and options.collate_fn is not default_collate:
        raise NeedsSamples("the chain ends in torchvision's step, so collate_fn must get torch's tensors")
    return view


def has_functions(options: Options, view: DatasetView) -> bool:
    """Whether the user's code runs on the samples, or in workers before them."""
    initialises = bool(options.worker_init_fn and options.num_workers)
    return initialises or options.collate_fn is not default_collate or view.target_transform is not None


class Engines:
    """Keeps a loader's engines, and its images on the device, from one epoch to the next."""

    def __init__(self) -> None:
        self.latest: Engine | None = None
        self.has_torchvision = False
        self._engines: LRUCache[Any, Engine] = LRUCache(_MOST_ENGINES)
        self._resident: resident.ResidentRows | None = None

    def engine(self, view: DatasetView, picked: Picked, output: Output, threads: int | None) -> Engine:
        key = view.chain, view.form, output, threads
        engine = self._engines.get(key)
        if engine is None:
            stages = [view.chain.operator, *output.stages()]
            engine = Engine(stages, picked.source, output.sharding, threads)
        self.latest = self._engines[key] = engine
        self.has_torchvision = view.has_torchvision
        return engine

    def source(self, picked: Picked, output: Output, may_stay: bool) -> Any:
        """`picked.source`, or its copy on the accelerator."""
        source = picked.source
        if not (may_stay and isinstance(source, ImageRows) and output.sharding is None):
            return source
        if source.images.nbytes > resident.MOST_BYTES or not on_accelerator():
            return source
        if self._resident is None or self._resident.images.shape != source.images.shape:
            self._resident = resident.ResidentRows(source.images)
        self._resident.images = source.images
        return self._resident


class _Ticket(NamedTuple):
    """A job that has been submitted to this route."""

    job: Job
    picked: Picked | None = None
    """None if the engine can't load the job."""
    running: Any = None
    """The engine's ticket."""
    is_stale: bool = False
    """Whether the dataset no longer fits this route's engine."""
    failed: set[int] | None = None


class CompiledRoute:
    """One epoch of whole batches. A batch that the engine can't load comes from the dataset, with its draws.

    With workers, it sees the dataset as it was when the epoch began, as they would. With none, it looks again
    for each batch, and steps aside for a new `CompiledRoute` if something has changed.

    Usually the engine makes the whole batch. Where samples are skipped, or go through a function of the
    user's, it does only the host part, and the rest is as on the per-sample route.

    Args:
        fetcher: calls the dataset and the user's functions.
        may_prefetch: whether the sampler can be asked ahead without anyone being able to tell.

    Raises:
        NeedsSamples: the dataset or its transform has code of the user's in it.
        NeedsWorkers: torch would call a function of the user's in a worker.
    """

    exhausted = False

    def __init__(
        self,
        options: Options,
        engines: Engines,
        cache: native.ImageCache | None,
        fetcher: Fetcher,
        to_device: BatchToDevice,
        may_prefetch: bool,
    ) -> None:
        self._options = options
        self._engines = engines
        self._cache = cache
        self._fetcher = fetcher
        self._to_device = to_device
        self._translations = TranslationCache()
        self._is_live = not options.num_workers
        self._view = view_of(options, self._translations, snapshot=not self._is_live)
        if options.num_workers and has_functions(options, self._view):
            raise NeedsWorkers
        self._assembles = options.skips or self._view.reads_targets or has_functions(options, self._view)
        # An edit to an array's pixels doesn't show in what was picked, so live arrays are never read ahead.
        self._prefetches = not self._is_live or (may_prefetch and self._view.is_encoded)
        self._threads: ThreadExecutor | None = None

    @property
    def depth(self) -> int:
        return int(self._prefetches) if self._threads is None else self._threads.depth

    @property
    def runs_ahead(self) -> bool:
        # With no threads to keep the cores busy, the next program runs while Python prepares the one after.
        # A native operator's parameters may change with each step, so it is never run early.
        has_idle_cores = not self._view.is_encoded or on_accelerator()
        return has_idle_cores and not self._is_live and not (self._view.has_operators or self._assembles)

    def submit(self, job: Job) -> _Ticket:
        try:
            if (picked := self._pick(job)) is None:
                return _Ticket(job, is_stale=True)
        except NeedsSamples:
            return _Ticket(job)
        fields = {}
        if picked.targets is not None and not self._assembles and self._options.return_tensors == "jax":
            # Other targets are collated when the batch is collected.
            with contextlib.suppress(NeedsSamples):
                fields["label"] = integer_labels(picked.targets)
        may_stay = self._view.is_one_dataset and not self._assembles
        source = self._engines.source(picked, self._options.output, may_stay)
        failed: set[int] | None = set() if self._options.skips else None
        planar = not (self._assembles or self._options.output.channels_last or on_accelerator())
        running = self._executor(picked).submit_from(
            job, source, picked.indices, fields=fields, failed=failed, planar=planar
        )
        return _Ticket(job, picked, running, failed=failed)

    def _pick(self, job: Job) -> Picked | None:
        """None if the dataset no longer fits this route's engine."""
        view = self._view
        if self._is_live:
            try:
                view = view_of(self._options, self._translations)
            except NeedsSamples:
                return None
            if not view.is_like(self._view):
                return None
        return view.pick(job.local_indices, self._cache)

    def _executor(self, picked: Picked) -> ThreadExecutor:
        if self._threads is None:
            options = self._options
            engine = self._engines.engine(self._view, picked, options.output, options.num_workers or None)
            depth = options.prefetch_factor * engine.batches_at_once(len(picked.indices))
            self._threads = ThreadExecutor(
                engine, depth * self._prefetches, options.timeout or None, tail=not self._assembles
            )
        return self._threads

    def collect(self, tickets: Sequence[_Ticket]) -> tuple[int, Loaded]:
        job, picked, _, is_stale, failed = tickets[0]
        if self._is_live and self._prefetches and not is_stale:
            picked, is_stale = self._picked_again(job, picked)
        if is_stale:
            return 0, Loaded(job, retry=True)
        if picked is None:
            return 0, self._stand_in(job)
        assert self._threads is not None
        try:
            _, result = self._threads.collect([each.running for each in tickets if each.running])
        except TimeoutError as timeout:
            raise RuntimeError(f"DataLoader timed out. {timeout}") from None
        if not self._assembles:
            return 0, self._loaded(result, picked)
        try:
            rows = host_rows(self._view, picked, result, failed or ())
        except NeedsSamples:
            rows = None
        return 0, self._stand_in(job) if rows is None else self._fetcher.assemble(job, rows)

    def _stand_in(self, job: Job) -> Loaded:
        loaded = self._fetcher.stand_in(job, self._view)
        return loaded if self._assembles else self._to_device.finish(loaded, private=True)

    def _loaded(self, result: Result, picked: Picked) -> Loaded:
        job, batch, error = result
        if error is not None:
            # The dataset's own error is the one to raise, if it has one.
            return Loaded(job, error=error) if result.has_unequal_samples else self._stand_in(job)
        try:
            if "label" not in batch:
                batch = batch | {"label": self._to_device.beside_images(self._collated_targets(job, picked))}
        except Exception as failure:
            return Loaded(job, error=failure)
        return Loaded(job, [batch["image"], batch["label"]], size=job.size, is_computing=True)

    def _collated_targets(self, job: Job, picked: Picked) -> Any:
        if picked.targets is not None:
            with contextlib.suppress(NeedsSamples):
                return Tensor._wrap(np.array(integer_labels(picked.targets)))
        return self._fetcher.collate(picked.listed_targets(), list(job.local_indices), job)

    def _picked_again(self, job: Job, picked: Picked | None) -> tuple[Picked | None, bool]:
        """The job's samples as they are now, and whether what was loaded ahead no longer fits them."""
        try:
            now = self._pick(job)
        except NeedsSamples:
            return None, picked is not None
        if now is None or picked is None or now.names != picked.names:
            return None, True
        # 1 and 1.0 are equal, but don't collate alike.
        pairs = zip(now.listed_targets(), picked.listed_targets(), strict=True)
        fits = self._assembles or all(
            new is old or (type(new) is type(old) and new == old) for new, old in pairs
        )
        return now, not fits

    def finish(self, loaded: Loaded) -> Loaded:
        if not self._assembles:
            return loaded
        return self._to_device.finish(loaded, private=self._options.collate_fn is default_collate)

    def close(self, tickets: Sequence[_Ticket]) -> None:
        if self._threads is not None:
            self._threads.close([each.running for each in tickets if each.running])
