"""The whole-batch route, which loads a built-in dataset on the engine without calling `__getitem__`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import native
from datarax_compat._chains import Output, TranslationCache
from datarax_compat._contents import ImageRows, NeedsSamples, Picked
from datarax_compat.utils.data import _resident
from datarax_compat.utils.data._dataset_view import DatasetView, integer_labels
from datarax_compat.utils.data._loaded import Loaded
from datarax_compat.utils.data._options import Options
from datarax_compat.utils.data._utils.collate import default_collate
from native._pipeline.engine import (
    Engine,
    Job,
    Selection,
    ThreadExecutor,
    UnequalSamples,
    linear,
)

_MOST_ENGINES = 32
"""A sampler may set another size for each batch."""


def view_of(options: Options, translations: TranslationCache, snapshot: bool = False) -> DatasetView:
    """The dataset, if nothing of the user's runs between it and the batch.

    Raises:
        NeedsSamples: with what does.
    """
    obstacles = {
        "like_torch=True follows torch's draws sample by sample": options.like_torch,
        "batch_size=None makes no batches": not options.batched,
        "the loader has a collate_fn": options.collate_fn is not default_collate,
        "the loader has a worker_init_fn": options.worker_init_fn and options.num_workers,
        'on_error="skip" refills batches sample by sample': options.skips,
    }
    for reason, holds in obstacles.items():
        if holds:
            raise NeedsSamples(reason)
    view = DatasetView(options.dataset, translations, snapshot)
    if view.target_transform is not None:
        raise NeedsSamples("the dataset has a target_transform")
    return view


class Engines:
    """Keeps a loader's engines, and its images on the device, from one epoch to the next."""

    def __init__(self) -> None:
        self.latest: Engine | None = None
        self._engines: dict[Any, Engine] = {}
        self._resident: _resident.ResidentRows | None = None

    def engine(self, view: DatasetView, picked: Picked, output: Output, threads: int | None) -> Engine:
        key = view.chain, view.form, output, threads
        engine = self._engines.pop(key, None)
        if engine is None:
            graph = linear([view.chain.operator, *output.stages()])
            engine = Engine(graph, picked.source, output.sharding, threads)
        self.latest = self._engines[key] = engine
        if len(self._engines) > _MOST_ENGINES:
            del self._engines[next(iter(self._engines))]
        return engine

    def source(self, picked: Picked, output: Output, is_whole: bool) -> Any:
        """`picked.source`, or its copy on the accelerator."""
        source = picked.source
        if not (is_whole and isinstance(source, ImageRows) and output.sharding is None):
            return source
        if source.images.nbytes > _resident.MOST_BYTES or not _resident.on_accelerator():
            return source
        if self._resident is None or self._resident.images.shape != source.images.shape:
            self._resident = _resident.ResidentRows(source.images)
        self._resident.images = source.images
        return self._resident


class _Ticket(NamedTuple):
    job: Job
    picked: Picked | None = None
    """None if this route can't load the job."""
    running: Any = None
    """The engine's ticket."""
    refusal: str = ""


class CompiledRoute:
    """One epoch of whole batches. Where it can't be sure of giving `dataset[i]`, it steps aside.

    With workers, it sees the dataset as it was when the epoch began, as they would. With none, it looks again
    for each batch, and steps aside for a new `CompiledRoute` if something has changed.

    Args:
        plain: loads a job by calling the dataset.
        may_prefetch: whether the sampler can be asked ahead without anyone being able to tell.

    Raises:
        NeedsSamples: the loader has code of the user's in it.
    """

    exhausted = False

    def __init__(
        self,
        options: Options,
        engines: Engines,
        cache: native.ImageCache | None,
        plain: Callable[[Job], Loaded],
        may_prefetch: bool,
    ) -> None:
        self._options = options
        self._engines = engines
        self._cache = cache
        self._plain = plain
        self._translations = TranslationCache()
        self._is_live = not options.num_workers
        self._view = view_of(options, self._translations, snapshot=not self._is_live)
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
        has_idle_cores = not self._view.is_encoded or _resident.on_accelerator()
        return has_idle_cores and not self._is_live and not self._view.has_operators

    def submit(self, job: Job) -> _Ticket:
        try:
            if (picked := self._pick(job)) is None:
                return _Ticket(job)
            fields = {} if picked.targets is None else {"label": integer_labels(picked.targets)}
        except NeedsSamples as error:
            return _Ticket(job, refusal=str(error))
        source = self._engines.source(picked, self._options.output, self._view.is_one_dataset)
        return _Ticket(
            job, picked, self._executor(picked).submit(job, Selection(source, picked.indices, fields))
        )

    def _pick(self, job: Job) -> Picked | None:
        """None if the dataset no longer fits this route's engine."""
        view = self._view
        if self._is_live:
            try:
                view = view_of(self._options, self._translations)
            except NeedsSamples:
                return None
            if view.chain is not self._view.chain or view.form != self._view.form:
                return None
        return view.pick(job.local_indices, self._cache)

    def _executor(self, picked: Picked) -> ThreadExecutor:
        if self._threads is None:
            options = self._options
            engine = self._engines.engine(self._view, picked, options.output, options.num_workers or None)
            depth = options.prefetch_factor * engine.batches_at_once(len(picked.indices))
            self._threads = ThreadExecutor(engine, depth * self._prefetches, options.timeout or None)
        return self._threads

    def collect(self, tickets: Sequence[_Ticket]) -> tuple[int, Loaded]:
        job, picked, _, refusal = tickets[0]
        if picked is None or (self._is_live and self._prefetches and not self._is_current(job, picked)):
            return 0, Loaded(job, retry=True, refusal=refusal)
        assert self._threads is not None
        try:
            _, (_, batch, error) = self._threads.collect([each.running for each in tickets if each.running])
        except TimeoutError as timeout:
            raise RuntimeError(f"DataLoader timed out. {timeout}") from None
        if error is None:
            return 0, Loaded(job, [batch["image"], batch["label"]], size=job.size)
        if isinstance(error, UnequalSamples):
            return 0, Loaded(job, error=error)
        # The dataset's own error is the one to raise. If it has none, the fault is this route's.
        if (loaded := self._plain(job)).error is not None:
            return 0, loaded
        return 0, Loaded(job, retry=True, refusal=f"a whole batch failed where its samples load ({error!r})")

    def _is_current(self, job: Job, picked: Picked) -> bool:
        try:
            now = self._pick(job)
        except NeedsSamples:
            return False
        if now is None or now.names != picked.names:
            return False
        # 1 and 1.0 are equal, but don't collate alike.
        pairs = zip(now.targets or (), picked.targets or (), strict=True)
        return all(new is old or (type(new) is type(old) and new == old) for new, old in pairs)

    def finish(self, loaded: Loaded) -> Loaded:
        return loaded

    def close(self, tickets: Sequence[_Ticket]) -> None:
        if self._threads is not None:
            self._threads.close([each.running for each in tickets if each.running])
