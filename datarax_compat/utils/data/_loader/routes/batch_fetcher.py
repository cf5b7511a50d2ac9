"""The whole-batch route inside a worker, for a loader with a function of the user's that must run there."""

from datarax_compat._chains import BUILT_IN_STEPS, DECODING, TORCH, Chain, TranslationCache
from datarax_compat._contents import NeedsSamples
from datarax_compat.utils.data._loader.messages import EpochConfig, Loaded, WorkerConfig
from datarax_compat.utils.data._loader.routes.dataset_view import DatasetView
from datarax_compat.utils.data._loader.routes.fetch import Fetcher
from datarax_compat.utils.data._loader.routes.host_rows import HostRows, host_rows
from datarax_compat.utils.data._loader.routes.whole_batches import Engines
from native._pipeline.engine import ThreadExecutor
from native._pipeline.job import Job


class BatchFetcher(Fetcher):
    """Does each job's host part on the engine."""

    def __init__(self, config: WorkerConfig, epoch: EpochConfig, worker: int) -> None:
        super().__init__(config, epoch, worker)
        self._engines = Engines()
        self._translations = TranslationCache()
        self._generators: dict[Chain, set[str]] = {}

    def _fetch(self, job: Job) -> Loaded:
        if (view := self._view()) is None:
            return super()._fetch(job)
        self._translated_torchvision = view.has_torchvision
        try:
            rows = self._host_rows(view, job)
        except NeedsSamples:
            rows = None
        return self._stand_in(job, view) if rows is None else self._assemble(job, rows)

    def _view(self) -> DatasetView | None:
        """The user's functions may edit this worker's copy of the dataset, so it is read for each job."""
        try:
            view = DatasetView(self._config.dataset, self._translations)
        except NeedsSamples:
            return None
        if self._epoch.hooked and view.chain not in self._generators:
            self._generators = {view.chain: view.generators()}
        # Keyed draws would pass over a generator that `worker_init_fn` has set.
        return None if self._epoch.hooked.keys() & self._generators.get(view.chain, set()) else view

    def _host_rows(self, view: DatasetView, job: Job) -> HostRows:
        picked = view.pick(job.local_indices, self._config.cache)
        failed: set[int] | None = set() if self._config.skips else None
        engine = self._engines.engine(view, picked, TORCH, 1)
        executor = ThreadExecutor(engine, 0, None, threaded=False, tail=False)
        ticket = executor.submit_from(job, picked.source, picked.indices, failed=failed)
        _, result = self._clock.run(
            DECODING if view.is_encoded else BUILT_IN_STEPS, executor.collect, [ticket]
        )
        return host_rows(view, picked, result, failed or ())
