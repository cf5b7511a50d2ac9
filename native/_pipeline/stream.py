"""A source that yields whole batches, and has no indices."""

import collections
import concurrent.futures
import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import numpy as np

from native._core.keys import Key
from native._pipeline.job import Job
from native._pipeline.prefetch import Prefetcher
from native.host._threads import STREAM_PATIENCE, ThreadPool, Turns

_END = object()
_Read = concurrent.futures.Future[Any]


class _ReadExecutor:
    """Reads an iterator on one thread. What it has read and not delivered stays in `unclaimed`."""

    def __init__(self, read: Callable[[], Any], depth: int, unclaimed: collections.deque[_Read]) -> None:
        self.depth = depth
        self._read = read
        self._unclaimed = unclaimed
        self._thread = ThreadPool(1, STREAM_PATIENCE) if depth else None

    def submit(self, job: Job) -> _Read | None:
        if self._unclaimed:
            return self._unclaimed.popleft()
        return self._thread.submit(self._read) if self._thread else None

    def collect(self, tickets: Sequence[_Read | None]) -> tuple[int, _Read]:
        if (read := tickets[0]) is None:
            read = _Read()
            read.set_result(self._read())
        elif self._thread:
            self._thread.wait([read])
        return 0, read

    def close(self, tickets: Sequence[_Read | None]) -> None:
        # Cancelling from the far end leaves no gap among the reads that do happen.
        self._unclaimed.extendleft(read for read in reversed(tickets) if read and not read.cancel())
        if self._thread:
            self._thread.stop()


class BatchStream:
    """A stream of whole batches, read `prefetch` ahead on a thread.

    An iterator can't start again, so its position and the batches read ahead are kept for the next pass.
    """

    def __init__(self, source: Iterable[Any], prefetch: int) -> None:
        self._source = source
        self._prefetch = prefetch
        self._unclaimed: collections.deque[_Read] = collections.deque()
        self._reading = Turns(1)
        """A read that was blocked when its pass ended may still be going on."""
        self._reached = (0, 0, 0)
        """An iterator's epoch, and how many batches and samples of it were given."""

    def batches(
        self, epoch: int, key: Key, skip: int, length_of: Callable[[Any], int]
    ) -> Generator[tuple[Job, Any], None, None]:
        """Each batch after the first `skip`, with a job that numbers its samples."""
        items = iter(self._source)
        once = items is self._source
        number, start = self._reached[1:] if once and self._reached[0] == epoch else (0, 0)
        if number > skip:
            raise ValueError(
                f"Can't go on from batch {skip}: the source is an iterator that has already given {number} "
                "batches. Make a new pipeline, or use an iterable that can start again."
            )
        reading = self._reading if once else contextlib.nullcontext()

        def read_next() -> Any:
            with reading:
                return next(items, _END)

        with contextlib.closing(Prefetcher[_Read](itertools.repeat(Job((), key)))) as reads:
            reads.attach(
                _ReadExecutor(read_next, self._prefetch, self._unclaimed if once else collections.deque())
            )
            while (read := reads.take()) and (batch := read.result()) is not _END:
                length = length_of(batch)
                number, start = number + 1, start + length
                self._reached = epoch, number, start
                if number > skip:
                    yield Job(np.arange(length), key, start - length, length), batch
        if number < skip:
            raise ValueError(f"Can't go on from batch {skip}: the stream ended after {number} batches.")
