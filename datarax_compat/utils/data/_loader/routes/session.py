"""What a loader keeps from one epoch to the next, and its choice of route."""

import collections
import dataclasses
import functools
import warnings
from typing import Any

import native
from datarax_compat._chains import DECODING
from datarax_compat._contents import NeedsSamples
from datarax_compat._frames import users_stacklevel
from datarax_compat.utils.data._loader.messages import EpochConfig, Loaded, Route, WorkerConfig
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.order import sampler_state
from datarax_compat.utils.data._loader.output.shapes import BatchShapes
from datarax_compat.utils.data._loader.output.to_device import BatchToDevice
from datarax_compat.utils.data._loader.routes.batch_fetcher import BatchFetcher
from datarax_compat.utils.data._loader.routes.fetchers import fetcher_for
from datarax_compat.utils.data._loader.routes.gaps import stand_ins_for
from datarax_compat.utils.data._loader.routes.in_worker import DatasetService
from datarax_compat.utils.data._loader.routes.per_sample import InProcessRoute, WorkerRoute
from datarax_compat.utils.data._loader.routes.whole_batches import CompiledRoute, Engines, NeedsWorkers
from datarax_compat.utils.data._loader.workers import jax_guard
from datarax_compat.utils.data._loader.workers.pool import Pool, Unpicklable
from datarax_compat.utils.data._loader.workers.processes import start_method_of
from native import host
from native._pipeline.workspace import hold_workspace


@dataclasses.dataclass
class Tally:
    """What a loader's batches have told it."""

    samples: int = 0
    seconds: dict[str, float] = dataclasses.field(default_factory=lambda: collections.defaultdict(float))
    steps: dict[str, None] = dataclasses.field(default_factory=dict)
    readers: dict[str, None] = dataclasses.field(default_factory=dict)
    translated_torchvision: bool = False
    source: str | None = None
    """`Cost.source` of the latest batch, or None if the engine made all of it."""
    shapes: BatchShapes = dataclasses.field(default_factory=BatchShapes)
    waited: float = 0.0
    """The seconds that the loop has spent asking for batches, but for each epoch's first."""
    worked: float = 0.0
    """The seconds that it has spent between them."""

    def add(self, loaded: Loaded) -> None:
        size, rows = loaded.size, loaded.job.rows
        self.samples += size if rows is None else int((rows < size).sum())
        if loaded.error is None:
            self.source = loaded.cost and loaded.cost.source
        if (cost := loaded.cost) is not None:
            for name, seconds in cost.seconds.items():
                self.seconds[name] += seconds
            self.steps.update(dict.fromkeys(cost.steps))
            self.readers.update(dict.fromkeys(cost.readers))
            self.translated_torchvision |= cost.translated_torchvision


class Session:
    """Owns a loader's workers, engines and cache. It belongs to one process, and isn't pickled.

    Attributes:
        refusal: why the latest epoch didn't take the whole-batch route. Empty if it did.
        unpicklable: why the dataset can't go to workers that aren't forks, once that has been found.
        used_jax: where a forked worker computed with JAX, once one has.
        promised: the length of an iterable dataset, once `len(loader)` has been asked.
    """

    def __init__(self, options: Options, cache: Any, cache_limit: int | None) -> None:
        self.engines = Engines()
        self.to_device = BatchToDevice(options.output, options.return_tensors)
        self.tally = Tally()
        self.refusal = self.unpicklable = self.used_jax = ""
        self.promised: int | None = None
        self._cache_arguments = cache, cache_limit
        self._cache: native.ImageCache | None = None
        self._workspace = hold_workspace()
        self._pool: Pool | None = None
        self._keeps_steps = False
        """What the workers were told."""
        self._warned: set[str] = set()

    def open_cache(self) -> native.ImageCache | None:
        if self._cache is None and self._cache_arguments[0] is not None:
            self._cache = native.ImageCache(*self._cache_arguments)
        return self._cache

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(message, stacklevel=users_stacklevel())

    def worker_config(self, options: Options) -> WorkerConfig:
        return WorkerConfig(
            dataset=options.dataset,
            collate_fn=options.collate_fn,
            batched=options.batched,
            iterable=options.iterable,
            batch_size=options.batch_size,
            drop_last=options.drop_last,
            pad_last=options.pad_last,
            skips=options.skips,
            refills=options.refills,
            fills_gaps=options.output.sharding is not None or options.keeps_steps,
            stand_ins=stand_ins_for(options) if options.keeps_steps else None,
            worker_init_fn=options.worker_init_fn,
            cache=self.open_cache(),
            channels_last=options.output.channels_last,
        )

    def route(self, options: Options, epoch: EpochConfig, turn: int, refusal: str = "") -> tuple[Route, int]:
        """The fastest route that is sure to give `dataset[i]`, and how many passes over the data it makes."""
        config = self.worker_config(options)
        fetcher = fetcher_for(config, epoch)
        self.refusal = refusal
        if not refusal:
            may_prefetch = sampler_state.can_be_asked_ahead(options.samplers())
            try:
                cache = self.open_cache()
                return CompiledRoute(options, self.engines, cache, fetcher, self.to_device, may_prefetch), 1
            except NeedsWorkers:
                epoch = epoch._replace(whole_batches=True)
                fetcher = BatchFetcher(config, epoch, 0)
            except NeedsSamples as error:
                self.refusal = str(error)
        if (pool := self._take_pool(options, config)) is None:
            return InProcessRoute(options, fetcher, self.to_device), 1
        release = self._keep_pool if options.persistent_workers else Pool.close
        return WorkerRoute(options, pool, epoch, turn, self.to_device, release), len(pool.workers)

    def _take_pool(self, options: Options, config: WorkerConfig) -> Pool | None:
        """The idle persistent workers, or new ones; or None where the work stays in this process."""
        if self._keeps_steps != options.keeps_steps:
            self._keeps_steps = options.keeps_steps
            self.close_pool()
        pool, self._pool = self._pool, None
        if pool is not None and pool.alive and len(pool.workers) == options.num_workers:
            pool.drain(options.timeout)
            if pool.alive:
                return pool
        if not options.num_workers or self.unpicklable:
            return None
        method = "spawn" if self.used_jax else start_method_of(options.multiprocessing_context)
        if method == "fork" and not jax_guard.can_guard_forks():
            method = "spawn"
            self.warn_once("guard", "Workers are spawned, since this release of JAX could hang in a fork.")
        if DECODING in self.tally.seconds or self.tally.steps:
            # Forks inherit the kernels once this process has them, and needn't load them in each epoch.
            host.warm_up(wait=False)
        try:
            return Pool(
                functools.partial(DatasetService, config), options.num_workers, method, options.timeout
            )
        except Unpicklable as error:
            problem = str(error)
        refusal = (
            f"{type(options.dataset).__name__} can't go to worker processes that start by {method}, because "
            f"{problem}."
        )
        fix = "To mend this, open files and connections on first use in __getitem__, not in __init__."
        if needs := [name for name in ("worker_init_fn", "timeout", "like_torch") if getattr(options, name)]:
            raise RuntimeError(f"{refusal} The main process can't honour {' or '.join(needs)}. {fix}")
        self.unpicklable = problem
        self.warn_once("unpicklable", f"{refusal} It loads in the main process, more slowly. {fix}")
        return None

    @property
    def has_idle_workers(self) -> bool:
        return self._pool is not None

    def close_pool(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def _keep_pool(self, pool: Pool) -> None:
        if pool.alive and self._pool is None:
            pool.end_epoch()
            self._pool = pool
        else:
            pool.close()

    def leave_forks(self, where: str) -> None:
        self.used_jax = where
        self.warn_once(
            "jax",
            f"A DataLoader worker computes with JAX, at {where}. That would hang in a fork, so this loader's "
            "workers are spawned instead, which takes seconds. Use NumPy there to keep forks, or pass "
            'multiprocessing_context="spawn" to say that this is meant.',
        )
