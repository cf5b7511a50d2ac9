"""The whole-batch route inside a worker, for a loader with a function of the user's that must run there."""

from datarax_compat._chains import BUILT_IN_STEPS, DECODING, TORCH
from datarax_compat._contents import NeedsSamples
from datarax_compat.utils.data._compiled import Engines
from datarax_compat.utils.data._dataset_view import DatasetView
from datarax_compat.utils.data._fetch import EpochConfig, Fetcher, WorkerConfig
from datarax_compat.utils.data._host_rows import HostRows, host_rows
from datarax_compat.utils.data._loaded import Loaded
from native._pipeline.engine import Job, Selection, ThreadExecutor


class BatchFetcher(Fetcher):
    """Does each job's host part on the engine, until a job shows that the dataset must be called instead."""

    def __init__(self, config: WorkerConfig, epoch: EpochConfig, worker: int) -> None:
        super().__init__(config, epoch, worker)
        self._engines: Engines | None = Engines()

    def _fetch(self, job: Job) -> Loaded:
        if self._engines is not None:
            try:
                rows = self._host_rows(self._engines, job)
            except NeedsSamples as error:
                self._engines = None
                self._log.add_reason(str(error))
            else:
                return self._assemble(job, rows)
        return super()._fetch(job)

    def _host_rows(self, engines: Engines, job: Job) -> HostRows:
        # The user's functions may edit this worker's copy of the dataset, so it is read for each job.
        view = DatasetView(self._config.dataset, self._translations)
        picked = view.pick(job.local_indices, self._config.cache)
        self._log.translated_torchvision = view.has_torchvision
        failed: set[int] | None = set() if self._config.skips else None
        executor = ThreadExecutor(engines.engine(view, picked, TORCH, 1), 0, None, threaded=False, tail=False)
        ticket = executor.submit(job, Selection(picked.source, picked.indices, failed=failed))
        _, result = self._log.clock.run(
            DECODING if view.is_encoded else BUILT_IN_STEPS, executor.collect, [ticket]
        )
        return host_rows(view, picked, result, failed or ())
