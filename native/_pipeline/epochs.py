"""A pipeline's epochs: its order's jobs run on the engine, or gathered for a scan."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from native._core.fields import batch_length, set_aside
from native._pipeline import small_batches
from native._pipeline.engine import Engine, Result
from native._pipeline.job import Job
from native._pipeline.order import Batching
from native._pipeline.plan import Plan
from native._pipeline.processes import Processes
from native._pipeline.scan import ScanInputs
from native._pipeline.state import Cursor
from native._pipeline.stream import Stream, for_checksum

NO_BATCH = "The pipeline has no batch: its source is empty, or shorter than one batch with drop_last=True."


class Epochs:
    """Runs the rest of a cursor's epoch, and moves the cursor along."""

    def __init__(
        self, engine: Engine, batching: Batching, stream: Stream | None, prefetch: int, timeout: float | None
    ) -> None:
        self._engine = engine
        self._batching = batching
        self._stream = stream
        self._prefetch = prefetch
        self._timeout = timeout

    def run(
        self, jobs: Iterable[Job], *, tail: bool = True, may_differ: bool = False
    ) -> Generator[Result, None, None]:
        if self._stream is not None:
            raise TypeError("This pipeline's source is a stream, which has no indices.")
        return self._engine.run(jobs, self._prefetch, self._timeout, tail=tail, may_differ=may_differ)

    def _results(self, cursor: Cursor, seeds: list[int]) -> Generator[Result, None, None]:
        if self._stream is not None:
            return self._streamed(self._stream, cursor, seeds, tail=True)
        jobs = self._batching.remaining_jobs(cursor, seeds)
        if small_batches.applies(self._engine, self._batching.batch_size):
            return small_batches.run(self._engine, jobs, self.run)
        return self.run(jobs, may_differ=not self._batching.batch_size)

    def _streamed(
        self, stream: Stream, cursor: Cursor, seeds: list[int], tail: bool
    ) -> Generator[Result, None, None]:
        engine, of_samples = self._engine, self._batching.streams_samples
        # Whole batches with nothing to do to them may be anything, and pass untouched.
        has_work = bool(of_samples or engine.graph.nodes or engine.sharding)
        jobs = stream.jobs(
            cursor.copy(), seeds, lambda each: batch_length(set_aside(each)[0]) if has_work else 0
        )
        if of_samples:
            results = engine.run(jobs, self._prefetch, None, tail=tail)
        else:
            # The host has nothing to do for a whole batch.
            runs = tail and has_work
            results = (
                Result(job, engine.plan().run_tail(job.samples, job.words) if runs else job.samples)
                for job in jobs
            )
        with contextlib.closing(jobs), contextlib.closing(results):
            for job, batch, _ in results:
                yield Result(for_checksum(job), batch)
                # A scan has yet to run on its batches, and may fail.
                if tail:
                    stream.deliver(cursor)

    def batches(self, cursor: Cursor, seeds: list[int]) -> Iterator[Any]:
        """The rest of the epoch. At its end the cursor moves on to the next."""
        with contextlib.closing(self._results(cursor, seeds)) as results:
            for job, batch, _ in results:
                if self._batching.pad_last:
                    batch = job.masked(batch, job.size, len(job.indices), self._engine.sharding)
                self._batching.check_loaded(cursor)
                cursor.position.advance(job)
                yield batch
                del batch
        cursor.next_epoch()

    def scan_inputs(self, cursor: Cursor, seeds: list[int], length: int | None) -> tuple[Plan, ScanInputs]:
        """Gather `length` batches, or the rest of an epoch, for a scan. It moves the cursor past them."""
        plan, source, sharding = self._engine.plan(), self._engine.source, self._engine.sharding
        in_place = self._engine.loader.gathers and not plan.cut
        processes = Processes(sharding)
        if not in_place and processes.are_several:
            raise ValueError(
                "Across processes, scan needs a MemorySource of one image size. Iterate instead."
            )
        jobs: list[Job] = []
        batches: list[Any] = []
        while len(jobs) < (length or 1):
            from_start, before = cursor.position.batches == 0, len(jobs)
            wanted = length and length - before
            loaded: Iterator[Result]
            if self._stream is None:
                some = itertools.islice(self._batching.remaining_jobs(cursor, seeds), wanted)
                loaded = map(Result, some) if in_place else self.run(some, tail=False)
            else:
                loaded = itertools.islice(self._streamed(self._stream, cursor, seeds, tail=False), wanted)
            for job, batch, _ in loaded:
                jobs.append(job)
                batches.append(batch)
                self._batching.check_loaded(cursor)
                cursor.position.advance(job)
            if from_start and len(jobs) == before:
                raise ValueError(NO_BATCH)
            if len(jobs) == length:
                self._batching.turn_if_over(cursor)
            else:
                cursor.next_epoch()
        if processes.are_several and not self._batching.batch_size:
            processes.check_same_order(jobs)
        words = [job.words for job in jobs]
        real = np.array([job.size for job in jobs], np.int32) if self._batching.pad_last else None
        if in_place:
            rows = [job.indices % len(source) for job in jobs]
            # Padding to whole batches keeps the table's shape the same, so that calls share a program.
            needed = np.resize(np.concatenate(rows), len(rows) * max(map(len, rows)))
            if len(needed) >= len(source):
                return plan, ScanInputs(source._all_rows(sharding is not None), rows, words, real)
            table, ends = source[needed], np.cumsum([len(part) for part in rows])
        else:
            table = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
            ends = np.cumsum([batch_length(batch) for batch in batches])
        return plan, ScanInputs(table, np.split(np.arange(ends[-1]), ends[:-1]), words, real)
