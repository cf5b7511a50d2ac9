"""The host's side of a pipeline: reading samples and running the host part, ahead of the consumer."""

import collections
import concurrent.futures
import functools
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from native import host
from native._core.keys import Key
from native._pipeline.placement import local_rows
from native._pipeline.plan import Plan
from native._pipeline.stacking import Stacker
from native._sources.files import ImageFileSource
from native._sources.memory import MemorySource

_NAME = "native-pipeline"
_CHUNK = 8
"""Samples in one task: enough to hide the cost of a task, and few enough for the threads to share a batch."""


class Job(NamedTuple):
    """One batch of an epoch."""

    indices: np.ndarray
    key: Key
    """The epoch's."""
    start: int
    """How many samples of the epoch come before it."""

    @property
    def words(self) -> np.ndarray:
        return np.array([*self.key.words, self.start], np.uint32)


class _Started(NamedTuple):
    job: Job
    plan: Plan
    tasks: list[Any]
    """Futures, or else functions for the consumer to call."""
    stacker: Stacker | None

    @property
    def is_threaded(self) -> bool:
        return not callable(self.tasks[0])


class Feed:
    """Loads the batches of a source that has `__getitem__`. With a `prefetch` of 0 it starts no thread."""

    def __init__(self, source: Any, prefetch: int, threads: int, timeout: float | None) -> None:
        self.source = source
        self._prefetch = prefetch
        self._threads = threads
        self._timeout = timeout
        self._pool = host.BufferPool(prefetch + 3)

    def batches(
        self, jobs: Iterator[Job], current_plan: Callable[[], Plan]
    ) -> Iterator[tuple[Job, Plan, Any]]:
        """Each job with its host batch, made by the plan that is current when the batch is asked for."""
        threads = start_threads(self._threads) if self._prefetch else None
        queue: collections.deque[_Started] = collections.deque()
        wait = True
        try:
            while True:
                plan = current_plan()
                if queue and queue[-1].plan is not plan and (plan.cut or queue[-1].plan.cut):
                    stale, queue = queue, collections.deque()
                    for started in stale:
                        for task in started.tasks if started.is_threaded else ():
                            task.cancel()
                    queue.extend(self._start(started.job, plan, threads) for started in stale)
                more = itertools.islice(jobs, self._prefetch + 1 - len(queue))
                queue.extend(self._start(job, plan, threads) for job in more)
                if not queue:
                    return
                yield queue[0].job, plan, self._collect(queue.popleft())
        except TimeoutError:
            wait = False
            raise
        finally:
            if threads:
                stop_threads(threads, wait)

    def _start(self, job: Job, plan: Plan, threads: concurrent.futures.Executor | None) -> _Started:
        stacker, mine = None, local_rows(plan.sharding, len(job.indices))
        indices = job.indices if mine is None else job.indices[mine]
        if type(self.source) is MemorySource and not plan.cut:
            if self.source._table is not None and plan.sharding is None:
                return _Started(job, plan, [functools.partial(self.source._rows, job.indices)], None)
            tasks = [functools.partial(self._gather, indices, plan)]
            threads = None if self.source._is_quick(len(indices)) else threads
        else:
            length = len(indices)
            stacker = Stacker(length, self._pool)
            keys = job.key.child(job.start + (np.arange(length) if mine is None else mine)).each()
            rows = list(zip(range(length), indices.tolist(), keys, strict=True))
            chunk = min(_CHUNK, -(-length // self._threads))
            tasks = [
                functools.partial(self._load, rows[at : at + chunk], plan, stacker)
                for at in range(0, length, chunk)
            ]
        return _Started(job, plan, [threads.submit(task) for task in tasks] if threads else tasks, stacker)

    def _gather(self, indices: np.ndarray, plan: Plan) -> Any:
        start = time.perf_counter()
        batch = self.source._gather(indices, self._pool)
        plan.count_host_time(time.perf_counter() - start, len(indices))
        return batch

    @host.simd_resizing()
    def _load(self, rows: list[tuple[int, int, Key]], plan: Plan, stacker: Stacker) -> None:
        start = time.perf_counter()
        # Pixels push the interpreter out of the processor's caches, so each kind of step is done in a run.
        started = [_naming(index, plan.host.start, self.source, index, key) for _, index, key in rows]
        samples: Any = (_naming(index, finish) for (_, index, _), finish in zip(rows, started, strict=True))
        # Another source may write each sample into one buffer.
        samples = list(samples) if type(self.source) is ImageFileSource else samples
        for (row, index, _), sample in zip(rows, samples, strict=True):
            stacker.put(row, index, sample)
        plan.count_host_time(time.perf_counter() - start, len(rows))

    def _collect(self, started: _Started) -> Any:
        threaded = started.is_threaded
        if threaded and concurrent.futures.wait(started.tasks, self._timeout).not_done:
            raise TimeoutError(
                f"The batch of samples {started.job.indices.tolist()} timed out after {self._timeout} "
                "seconds. Look for a read that hangs, or raise timeout."
            )
        results = [task.result() if threaded else task() for task in started.tasks]
        return started.stacker.batch() if started.stacker else results[0]


def _naming(index: int, fn: Callable[..., Any], *args: Any) -> Any:
    try:
        return fn(*args)
    except Exception as error:
        host.add_context(error, f"while loading sample {index}")
        if isinstance(error, StopIteration):
            raise RuntimeError(f"The source raised StopIteration for sample {index}.") from error
        raise


def start_threads(count: int) -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(count, thread_name_prefix=_NAME)


def stop_threads(threads: concurrent.futures.Executor, wait: bool = True) -> None:
    if sys.is_finalizing():
        # Python has joined the threads already, and is taking apart the modules that stopping them needs.
        return
    # The garbage collector can close an iterator from one of its own threads, which can't wait for itself.
    wait = wait and not threading.current_thread().name.startswith(_NAME)
    threads.shutdown(wait=wait, cancel_futures=True)
