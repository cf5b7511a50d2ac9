"""Running a graph over a reader's batches."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from native._core.fields import batch_length, image_size, set_aside
from native._core.keys import Key
from native._pipeline.feed import Job
from native._pipeline.graph import Graph
from native._pipeline.plan import Plan, host_steps
from native._pipeline.program import Snapshot
from native._pipeline.reader import Reader
from native._pipeline.scan import Schedule
from native._pipeline.state import Cursor
from native._sources.files import ImageFileSource
from native._sources.memory import MemorySource

NO_BATCH = "The pipeline has no batch: its source is empty, or shorter than one batch with drop_last=True."


class Runner:
    """The tail is launched from the consumer's thread, so state and edits never need rolling back."""

    def __init__(self, graph: Graph, reader: Reader, sharding: NamedSharding | None) -> None:
        self.graph = graph
        self.sharding = sharding
        self._reader = reader
        self._planned: tuple[Snapshot, Plan] | None = None

    def plan(self) -> Plan:
        """The plan for the stages as they are now."""
        if self._planned is None or not self._planned[0].is_current():
            flat = self.graph.flattened()
            self._planned = Snapshot(self.graph), Plan(flat, self._cut(flat), self.sharding)
        return self._planned[1]

    def _cut(self, flat: Graph) -> int:
        source = self._reader.source
        if isinstance(source, MemorySource):
            size = source._image_size()
            cut, final = host_steps(flat, size) if size else (0, None)
            # Branches that leave the sizes different can't be batched, and tracing them says which they are.
            return cut if final or self._reader.batch_size in (1, None) else 0
        if self._reader.feed is None:
            return 0
        cut, _ = host_steps(flat, None)
        # Users' operators are slow on the host, so they go there only where the sizes are known to vary.
        ours = all(flat.modules[place]._is_built_in() for place in range(cut))
        return cut if ours or isinstance(source, ImageFileSource) or _sizes_vary(source) else 0

    def run(self, jobs: Iterator[Job], cursor: Cursor | None = None) -> Generator[Any, None, None]:
        with contextlib.closing(self._host_batches(jobs)) as batches:
            for job, plan, batch in batches:
                batch = plan.run_tail(batch, job.words)
                if cursor:
                    cursor.advance(job.indices)
                yield batch
                del batch

    def _host_batches(self, jobs: Iterator[Job]) -> Any:
        if self._reader.feed is None:
            raise TypeError("This pipeline's source is a stream of batches, which has no indices.")
        return self._reader.feed.batches(jobs, self.plan)

    def _stream(self, cursor: Cursor, seeds: list[int]) -> Generator[tuple[Job, Any], None, None]:
        """The rest of a stream's epoch."""

        def length_of(batch: Any) -> int:
            return batch_length(set_aside(batch)[0]) if self.graph.nodes or self.sharding else 0

        key = Key(*seeds[:2]).child(cursor.epoch)
        with contextlib.closing(
            self._reader.stream.batches(cursor.epoch, cursor.batch, length_of)
        ) as batches:
            for start, length, batch in batches:
                self._reader.check_divides(length)
                yield Job(np.arange(length), key, start), batch

    def epoch(self, cursor: Cursor, seeds: list[int]) -> Iterator[Any]:
        """The rest of the cursor's epoch, moving the cursor along and then on to the next epoch."""
        if self._reader.feed is not None:
            yield from self.run(self._reader.remaining_jobs(cursor, seeds), cursor)
        else:
            for job, batch in self._stream(cursor, seeds):
                if self.graph.nodes or self.sharding:
                    batch = self.plan().run_tail(batch, job.words)
                cursor.advance(None)
                yield batch
        cursor.next_epoch()

    def schedule(self, cursor: Cursor, seeds: list[int], length: int | None) -> tuple[Plan, Schedule]:
        """Gather `length` batches, or the rest of an epoch, for a scan. It moves the cursor past them."""
        plan, source = self.plan(), self._reader.source
        in_place = type(source) is MemorySource and not plan.cut
        if not in_place and self.sharding is not None and not self.sharding.is_fully_addressable:
            raise ValueError(
                "Across processes, scan needs a MemorySource of one image size. Iterate instead."
            )
        jobs: list[Job] = []
        batches: list[Any] = []
        while len(jobs) < (length or 1):
            from_start, before = cursor.batch == 0, len(jobs)
            wanted = length and length - before
            loaded: Iterator[tuple[Job, Any]]
            if self._reader.feed is None:
                loaded = itertools.islice(self._stream(cursor, seeds), wanted)
            else:
                some = itertools.islice(self._reader.remaining_jobs(cursor, seeds), wanted)
                loaded = (
                    ((job, None) for job in some)
                    if in_place
                    else ((job, batch) for job, _, batch in self._host_batches(some))
                )
            for job, batch in loaded:
                jobs.append(job)
                batches.append(batch)
                cursor.advance(job.indices if self._reader.feed else None)
            if from_start and len(jobs) == before:
                raise ValueError(NO_BATCH)
            if len(jobs) == length:
                self._reader.turn_if_over(cursor)
            else:
                cursor.next_epoch()
        words = [job.words for job in jobs]
        if in_place:
            rows = [job.indices % len(source) for job in jobs]
            # Padding to whole batches keeps the table's shape the same, so that calls share a program.
            needed = np.resize(np.concatenate(rows), len(rows) * max(map(len, rows)))
            if len(needed) >= len(source):
                return plan, Schedule(
                    source.data if source._table is None or self.sharding else source._table, rows, words
                )
            table, ends = source[needed], np.cumsum([len(part) for part in rows])
        else:
            table = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
            ends = np.cumsum([batch_length(batch) for batch in batches])
        return plan, Schedule(table, np.split(np.arange(ends[-1]), ends[:-1]), words)


def _sizes_vary(source: Any) -> bool:
    """Whether a few samples, spread over the source, differ in size."""
    length = len(source)
    return len({image_size(source[index]) for index in range(0, length, max(length // 16, 1))}) > 1
