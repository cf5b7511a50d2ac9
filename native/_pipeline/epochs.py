"""A pipeline's epochs: its order's jobs run on the engine, or gathered for a scan."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from native._core.fields import batch_length, set_aside
from native._core.keys import Key
from native._pipeline import small_batches
from native._pipeline.engine import Engine, Result
from native._pipeline.job import Job
from native._pipeline.order import Batching
from native._pipeline.plan import Plan
from native._pipeline.processes import Processes
from native._pipeline.sample_stream import SampleStream, for_checksum
from native._pipeline.scan import ScanInputs
from native._pipeline.state import Cursor
from native._pipeline.stream import BatchStream

NO_BATCH = "The pipeline has no batch: its source is empty, or shorter than one batch with drop_last=True."


class Epochs:
    """Runs the rest of a cursor's epoch, and moves the cursor along."""

    def __init__(self, engine: Engine, batching: Batching, prefetch: int, timeout: float | None) -> None:
        self._engine = engine
        self._batching = batching
        self._prefetch = prefetch
        self._timeout = timeout
        self._stream = BatchStream(engine.source, prefetch)

    def run(self, jobs: Iterable[Job], *, tail: bool = True) -> Generator[Result, None, None]:
        if not self._batching.indexed:
            raise TypeError("This pipeline's source is a stream, which has no indices.")
        return self._engine.run(jobs, self._prefetch, self._timeout, tail=tail)

    def _results(
        self, cursor: Cursor, seeds: list[int], *, tail: bool = True
    ) -> Generator[Result, None, None]:
        if self._batching.indexed:
            jobs = self._batching.remaining_jobs(cursor, seeds)
            if tail and small_batches.applies(self._engine, self._batching.batch_size):
                return small_batches.run(self._engine, jobs, self.run)
            return self.run(jobs, tail=tail)
        return (self._of_samples if self._batching.streams_samples else self._of_batches)(cursor, seeds, tail)

    def _of_samples(self, cursor: Cursor, seeds: list[int], tail: bool) -> Generator[Result, None, None]:
        stream: SampleStream = self._engine.source
        with (
            contextlib.closing(stream.jobs(cursor.copy(), seeds)) as jobs,
            contextlib.closing(self._engine.run(jobs, self._prefetch, None, tail=tail)) as results,
        ):
            for job, batch, _ in results:
                yield Result(for_checksum(job), batch)
                # A scan has yet to run on its batches, and may fail.
                if tail:
                    stream.deliver(cursor)

    def _of_batches(self, cursor: Cursor, seeds: list[int], tail: bool) -> Generator[Result, None, None]:
        engine = self._engine
        has_work = bool(engine.graph.nodes or engine.sharding)

        def length_of(batch: Any) -> int:
            return batch_length(set_aside(batch)[0]) if has_work else 0

        key = Key(*seeds[:2]).child(cursor.epoch)
        batches = self._stream.batches(cursor.epoch, key, cursor.position.batches, length_of)
        with contextlib.closing(batches):
            for job, batch in batches:
                self._batching.check_divides(job.size)
                batch = engine.plan().run_tail(batch, job.words) if tail and has_work else batch
                # A stream has no indices to take a checksum of.
                yield Result(job._replace(size=0), batch)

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
        if not in_place and Processes(sharding).are_several:
            raise ValueError(
                "Across processes, scan needs a MemorySource of one image size. Iterate instead."
            )
        jobs: list[Job] = []
        batches: list[Any] = []
        while len(jobs) < (length or 1):
            from_start, before = cursor.position.batches == 0, len(jobs)
            wanted = length and length - before
            loaded: Iterator[Result]
            if self._batching.indexed:
                some = itertools.islice(self._batching.remaining_jobs(cursor, seeds), wanted)
                loaded = map(Result, some) if in_place else self.run(some, tail=False)
            else:
                loaded = itertools.islice(self._results(cursor, seeds, tail=False), wanted)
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
