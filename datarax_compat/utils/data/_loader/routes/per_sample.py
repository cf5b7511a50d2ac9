"""The per-sample route, which calls the dataset for each sample: in this process, or in workers."""

from collections.abc import Callable, Sequence
from typing import Any

from datarax_compat.utils.data._loader.messages import EpochConfig, Loaded
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.output.to_device import BatchToDevice
from datarax_compat.utils.data._loader.routes.fetch import Fetcher
from datarax_compat.utils.data._loader.workers.pool import Pool, Worker
from datarax_compat.utils.data._utils.collate import default_collate
from native._pipeline.job import Job
from native._pipeline.placement import on_accelerator

_MOST_AHEAD = 64
"""Jobs for one worker. A socket holds a few hundred messages before its sender has to wait."""


class InProcessRoute:
    """Loads each batch when it is asked for."""

    depth = 0
    runs_ahead = False

    def __init__(self, options: Options, fetcher: Fetcher, to_device: BatchToDevice) -> None:
        self._fetcher = fetcher
        self._to_device = to_device
        self._private = options.collate_fn is default_collate
        self.exhausted = False

    def submit(self, job: Job) -> Job:
        return job

    def collect(self, tickets: Sequence[Job]) -> tuple[int, Loaded]:
        loaded = self._fetcher(tickets[0])
        self.exhausted = loaded.progress is not None and loaded.progress.ended
        return 0, loaded

    def finish(self, loaded: Loaded) -> Loaded:
        return self._to_device.finish(loaded, self._private)

    def close(self, tickets: Sequence[Job]) -> None:
        pass


class WorkerRoute:
    """Deals jobs round the workers, as torch does. Each gets another when one of its batches is taken.

    Args:
        turn: the worker that gets the first job.
        release: is given the pool when the epoch is over.
    """

    def __init__(
        self,
        options: Options,
        pool: Pool,
        epoch: EpochConfig,
        turn: int,
        to_device: BatchToDevice,
        release: Callable[[Pool], None],
    ) -> None:
        self._options = options
        self._pool = pool
        self._to_device = to_device
        self._release = release
        self._ahead = min(options.prefetch_factor, _MOST_AHEAD)
        self._live = set(pool.workers)
        self._free = (pool.workers[turn:] + pool.workers[:turn]) * self._ahead
        for worker in pool.workers:
            pool.send(worker, epoch)

    @property
    def depth(self) -> int:
        return len(self._live) * self._ahead

    @property
    def exhausted(self) -> bool:
        return not self._live

    @property
    def runs_ahead(self) -> bool:
        # A worker's chain is a copy, so no parameter of it can change while its batch waits.
        return self._options.in_order and not self._options.skips and on_accelerator()

    def submit(self, job: Job) -> tuple[Worker, Job]:
        worker = self._free.pop(0)
        self._pool.send(worker, job)
        return worker, job

    def collect(self, tickets: Sequence[tuple[Worker, Job]]) -> tuple[int, Loaded]:
        waited_for = [tickets[0][0]] if self._options.in_order else [worker for worker, _ in tickets]
        worker, loaded = self._pool.receive(waited_for, self._options.timeout)
        if loaded.retry:
            # The pool has ended, so it takes no more jobs.
            self._live.clear()
            return 0, loaded._replace(job=tickets[0][1])
        index = next(index for index, ticket in enumerate(tickets) if ticket[0] is worker)
        if loaded.progress is not None and loaded.progress.ended:
            self._live.discard(worker)
            self._free = [each for each in self._free if each is not worker]
        elif worker in self._live:
            self._free.append(worker)
        return index, loaded._replace(job=tickets[index][1])

    def finish(self, loaded: Loaded) -> Loaded:
        private = not self._options.refills or self._options.collate_fn is default_collate
        return self._to_device.finish(loaded, private)

    def close(self, tickets: Sequence[tuple[Worker, Any]]) -> None:
        self._release(self._pool)
