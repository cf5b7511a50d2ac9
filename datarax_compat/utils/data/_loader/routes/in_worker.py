"""The per-sample route, as a worker process sees it."""

import functools
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from datarax_compat._random import scope
from datarax_compat._tensor import canvas_behind, pending_of
from datarax_compat.utils.data._loader.messages import EpochConfig, Loaded, WorkerConfig
from datarax_compat.utils.data._loader.order import seeding
from datarax_compat.utils.data._loader.routes.batch_fetcher import BatchFetcher
from datarax_compat.utils.data._loader.routes.fetch import Fetcher
from datarax_compat.utils.data._loader.routes.fetchers import fetcher_for
from datarax_compat.utils.data._loader.workers.pickling import Reducer, ResultReducer, dumps, loads
from datarax_compat.utils.data._loader.workers.worker import Identity
from datarax_compat.utils.data._utils.worker import WorkerInfo, set_worker_info
from native import Key
from native._pipeline import pending
from native._pipeline.job import Job
from native._pipeline.pending import KeyedGraph
from native._pipeline.workspace import hold_workspace
from native.host import add_context


class DatasetService:
    """Is told of each epoch, and then loads its jobs."""

    def __init__(self, config: WorkerConfig, identity: Identity, ids: dict[int, int] | None) -> None:
        self.reducer: Reducer = _BatchReducer(ids, config.refills)
        self._config = config
        self._identity = identity
        self._is_fork = ids is None
        self._workspace = hold_workspace()
        self._fetch: Fetcher | None = None
        self._like_torch = False
        self._init_error: Exception | None = None
        self._hooked: dict[str, Key] = {}
        self._memory: Any = None
        scope.sample = None
        # glibc's malloc keeps twice the largest block yet freed, of up to 32 MiB. A smaller heap would be
        # returned after each batch, and faulting it in again takes a tenth of a photo's time.
        np.empty(31 << 20, np.uint8)

    def __call__(self, message: EpochConfig | Job) -> Loaded | None:
        if isinstance(message, EpochConfig):
            self._start_epoch(message)
            return None
        assert self._fetch is not None
        loaded = self._fetch(message) if self._init_error is None else Loaded(message, error=self._init_error)
        if self._like_torch and self._is_fork and not self._config.iterable:
            # A spawned worker may have to take over.
            loaded = loaded._replace(generators=seeding.all_states())
        return loaded

    def _start_epoch(self, epoch: EpochConfig) -> None:
        worker = self._identity.id
        if self._fetch is None:
            self._initialise(epoch)
        if worker in epoch.generators:
            seeding.set_all_states(epoch.generators[worker])
        passes = epoch.persistent[1] if epoch.persistent else 0
        hooked = {name: key.child(passes) for name, key in self._hooked.items()}
        self._memory = epoch.persistent and (self._memory or epoch.memory)
        epoch = epoch._replace(hooked=hooked, memory=self._memory)
        self._fetch = (BatchFetcher if epoch.whole_batches else fetcher_for)(self._config, epoch, worker)
        self._like_torch = epoch.like_torch

    def _initialise(self, epoch: EpochConfig) -> None:
        worker, count, _ = self._identity
        seed = epoch.persistent[0] if epoch.persistent else epoch.seed
        seeding.seed_worker(seed, worker, epoch.like_torch)
        set_worker_info(WorkerInfo(worker, count, seed + worker, self._config.dataset))
        if self._config.worker_init_fn is None:
            return
        before = seeding.all_states()
        try:
            self._config.worker_init_fn(worker)
        except Exception as error:
            add_context(error, f"in worker_init_fn({worker})")
            self._init_error = error
        self._hooked = seeding.keys_left_by_hook(before)


class _BatchReducer(ResultReducer):
    """Sends pending tensors still pending.

    Args:
        samples: whether all single images stay pending too, since the main process will stack them.
            Otherwise those do that can cross as uint8.
    """

    def __init__(self, ids: dict[int, int] | None, samples: bool) -> None:
        super().__init__(ids)
        self._samples = samples

    def __call__(self, value: Any) -> Any:
        if (later := pending_of(value)) is not None and (
            self._samples or type(later) is pending.PendingBatch or later.widens
        ):
            return value._reduce_over(later)
        if (canvas := canvas_behind(value)) is not None:
            return value._reduce_over(canvas)
        if type(value) is KeyedGraph:
            return _keyed_graph, (self._once(value, lambda: value.graph),)
        return super().__call__(value)

    def _once(self, key: Any, make: Callable[[], Any]) -> bytes:
        if key not in self._pickled:
            self._pickled[key] = pickle.dumps([bytes(part) for part in dumps(make(), self)])
        return self._pickled[key]


@functools.lru_cache(maxsize=64)
def _keyed_graph(pickled: bytes) -> KeyedGraph:
    """Every batch from a worker names its operators, which must stay one object to keep their program."""
    return KeyedGraph(loads(pickle.loads(pickled)))
