"""The engine under both `Pipeline` and the facade's `DataLoader`: jobs go in, and batches or errors come out.

It has no order, seed or position of its own.
"""

import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import NamedSharding

from native import host
from native._core import checks
from native._core.snapshot import Snapshot
from native._pipeline.explanation import Explanation
from native._pipeline.graph import linear
from native._pipeline.job import Job
from native._pipeline.loading import Selection, Work, loader_for
from native._pipeline.placement import on_accelerator
from native._pipeline.plan import Plan
from native._pipeline.prefetch import Prefetcher
from native._pipeline.processes import Processes
from native._pipeline.stacking import UnequalSamples
from native._pipeline.workspace import hold_workspace
from native._sources.protocol import Rows
from native.host._buffers import trim_heap
from native.host._threads import ThreadPool, Turns

_MOST_THREADS = 32
"""A photo holds the GIL for up to a fifteenth of its time, so more threads would mostly wait for it."""
_TRIM_AFTER_SECONDS = 0.1
"""Trimming the heap takes a few milliseconds, which a shorter pass would notice."""


class Result(NamedTuple):
    """A job's batch, or the error that it ended in."""

    job: Job
    batch: Any = None
    error: Exception | None = None

    @property
    def has_unequal_samples(self) -> bool:
        """Whether every sample loaded, and the error is only that they don't stack."""
        return isinstance(self.error, UnequalSamples)


class Engine:
    """Runs stages over the batches of a source: the host part on threads, and then the compiled tail.

    The tail is launched from the consumer's thread, so state and edits never need rolling back.

    Args:
        source: the source, or one of the kind and image size that every selection will have.
        threads: the default is one for each core if the source is thread-safe, and otherwise 1.
        one_size: whether the images of a batch must share a size after the first stages.
    """

    def __init__(
        self,
        stages: Sequence[Any],
        source: Any,
        sharding: NamedSharding | None,
        threads: int | None = None,
        one_size: bool = False,
    ) -> None:
        self.graph = linear(stages)
        self.source = source
        self.sharding = sharding
        self.loader = loader_for(source, one_size)
        if threads is None:
            threads = min(host.usable_cores(), _MOST_THREADS) if self.loader.thread_safe else 1
        self.threads = checks.count("num_threads", threads)
        self._turns = None if self.loader.thread_safe else Turns(self.threads)
        self._workspace = hold_workspace()
        self._planned: tuple[Snapshot, Plan] | None = None

    def plan(self) -> Plan:
        """The plan for the stages as they are now."""
        if self._planned is None or not self._planned[0].is_current():
            flat = self.graph.flattened()
            self._planned = Snapshot.of(self.graph), Plan(flat, self.loader.cut(flat), self.sharding)
        return self._planned[1]

    def in_turn(self, plan: Plan, task: Callable[[], None], samples: int) -> None:
        """A read that was blocked when its pass ended still counts among the source's `threads`."""
        with self._turns or contextlib.nullcontext():
            _timed(plan, task, samples)

    def batches_at_once(self, batch_size: int) -> int:
        """How many batches it takes to give every thread a task."""
        return min(-(-self.threads * self.loader.chunk // batch_size), self.threads)

    def explain(self) -> Explanation:
        return self.plan().explain((self.loader.name,))

    def run(
        self,
        jobs: Iterable[Job],
        prefetch: int,
        timeout: float | None,
        *,
        tail: bool = True,
        may_differ: bool = False,
    ) -> Generator[Result, None, None]:
        """Each job's result, up to the first error, which is raised. A `prefetch` of 0 starts no thread.

        With `may_differ`, the processes that share the sharding compare their jobs.
        """
        with contextlib.closing(Prefetcher[Result](jobs)) as prefetcher:
            if may_differ and (processes := Processes(self.sharding)).are_several:
                prefetcher.check_with(processes.check_same_order)
            prefetcher.attach(ThreadExecutor(self, prefetch, timeout, threaded=prefetch > 0, tail=tail))
            while (result := prefetcher.take()) is not None:
                if result.error is not None:
                    try:
                        raise result.error
                    finally:
                        del result
                yield result
                del result
            if prefetcher.error is not None:
                raise prefetcher.error


class Ticket:
    """A job that has been submitted to threads."""

    __slots__ = ("futures", "job", "plan", "selection", "sent", "work")
    futures: list[concurrent.futures.Future[None]]
    plan: Plan
    work: Work
    sent: Any
    """The host batch with its images on the device, if they went ahead."""

    def __init__(self, job: Job, selection: Selection) -> None:
        self.job = job
        self.selection = selection


class ThreadExecutor:
    """One pass of an engine, with threads of its own.

    Args:
        prefetch: how many batches to load ahead.
        threaded: False leaves all of the work to the consumer's thread.
        tail: False gives the host batches.
    """

    def __init__(
        self,
        engine: Engine,
        prefetch: int,
        timeout: float | None,
        *,
        threaded: bool = True,
        tail: bool = True,
    ) -> None:
        self._engine = engine
        self._prefetch = prefetch
        self._timeout = timeout
        self._tail = tail
        self._threads = ThreadPool(engine.threads) if threaded else None
        self._sends_ahead = tail and threaded and on_accelerator()
        self._wait_at_close = timeout
        self._threads_began = 0.0
        self._plan = engine.plan()

    @property
    def depth(self) -> int:
        # A thread that ran ahead would read a parameter before the training step had updated it.
        return 0 if self._plan.host.has_variables else self._prefetch

    def submit(self, job: Job) -> Ticket:
        return self.submit_from(job, job.samples or self._engine.source, job.local_indices)

    def submit_from(
        self,
        job: Job,
        source: Any,
        indices: np.ndarray,
        *,
        fields: Mapping[str, np.ndarray] | None = None,
        failed: set[int] | None = None,
        planar: bool = False,
    ) -> Ticket:
        """Start a job whose samples lie in another source than the engine's. See `Selection`."""
        ticket = Ticket(job, Selection(source, indices, fields or {}, failed, planar))
        self._start(ticket)
        return ticket

    def _start(self, ticket: Ticket) -> None:
        engine, plan = self._engine, self._plan
        parts = -(-engine.threads // max(self.depth, 1)) if self._threads else 1
        ticket.plan, ticket.futures, ticket.sent = plan, [], None
        ticket.work = work = engine.loader.work(ticket.job, ticket.selection, plan, parts)
        if self._threads and not work.quick:
            self._threads_began = self._threads_began or time.monotonic()
            ticket.futures = [self._threads.submit(engine.in_turn, plan, *task) for task in work.tasks]

    def collect(self, tickets: Sequence[Ticket]) -> tuple[int, Result]:
        self._follow_edits(tickets)
        ticket = tickets[0]
        if self._threads and ticket.futures and not self._threads.wait(ticket.futures, self._timeout):
            self._wait_at_close = 0
            raise TimeoutError(
                f"The batch of samples {np.asarray(ticket.job.local_indices).tolist()} timed out after "
                f"{self._timeout} seconds. Look for a read that hangs, or raise timeout."
            )
        try:
            batch = self._host_batch(ticket) if ticket.sent is None else ticket.sent
            result = Result(ticket.job, self._plan.run_tail(batch, ticket.job.words) if self._tail else batch)
        except Exception as error:
            return 0, Result(ticket.job, error=error)
        if self._sends_ahead and len(tickets) > 1:
            self._send_ahead(tickets[1])
        return 0, result

    def _send_ahead(self, ticket: Ticket) -> None:
        """Start the copy of a batch that is ready, so that it overlaps the training step before it."""
        if ticket.futures and all(future.done() and not future.exception() for future in ticket.futures):
            ticket.sent = self._plan.send_images(self._host_batch(ticket))

    def _follow_edits(self, tickets: Sequence[Ticket]) -> None:
        """Start again on the batches whose host part is no longer that of the stages."""
        before, self._plan = self._plan, self._engine.plan()
        if self._plan is not before and (self._plan.cut or before.cut):
            self.cancel(tickets)
            for ticket in tickets:
                self._start(ticket)

    def _host_batch(self, ticket: Ticket) -> Any:
        for future in ticket.futures:
            future.result()
        for task in () if ticket.futures else ticket.work.tasks:
            _timed(ticket.plan, *task)
        batch, fields = ticket.work.batch(), ticket.selection.fields
        if not fields:
            return batch
        return batch._replace(fields=dict(fields)) if type(batch) is Rows else {**batch, **fields}

    def cancel(self, tickets: Sequence[Ticket]) -> None:
        for ticket in tickets:
            for future in ticket.futures:
                future.cancel()

    def close(self, tickets: Sequence[Ticket]) -> None:
        if self._threads:
            self._threads.stop(self._wait_at_close)
        # The next pass's threads get other arenas of the heap, so what these freed would add up over epochs.
        if self._threads_began and time.monotonic() - self._threads_began > _TRIM_AFTER_SECONDS:
            trim_heap()


def _timed(plan: Plan, task: Callable[[], None], samples: int) -> None:
    start = time.perf_counter()
    task()
    plan.count_host_time(time.perf_counter() - start, samples)
