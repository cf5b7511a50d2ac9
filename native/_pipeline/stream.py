"""A source that yields whole batches, and has no indices."""

import collections
import concurrent.futures
from collections.abc import Callable, Generator, Iterable
from typing import Any

from native._pipeline.feed import start_threads, stop_threads

_END = object()


class Stream:
    """Reads `prefetch` batches ahead on a thread.

    An iterator can't start again, so its place and the batches read ahead are kept for the next reader.
    """

    def __init__(self, source: Iterable[Any], prefetch: int) -> None:
        self._source = source
        self._prefetch = prefetch
        self._ahead: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
        self._reached = (0, 0, 0)
        """An iterator's epoch, and how many batches and samples of it were given."""

    def batches(
        self, epoch: int, skip: int, length_of: Callable[[Any], int]
    ) -> Generator[tuple[int, int, Any], None, None]:
        """For each batch after the first `skip`: the number of samples before it, its length, and itself."""
        items = iter(self._source)
        once = items is self._source
        number, start = self._reached[1:] if once and self._reached[0] == epoch else (0, 0)
        if number > skip:
            raise ValueError(
                f"Can't go on from batch {skip}: the source is an iterator that has already given {number} "
                "batches. Make a new pipeline, or use an iterable that can start again."
            )
        ahead = self._ahead if once else collections.deque()
        thread = start_threads(1) if self._prefetch else None
        try:
            while True:
                while thread and len(ahead) <= self._prefetch:
                    ahead.append(thread.submit(next, items, _END))
                batch = ahead.popleft().result() if ahead else next(items, _END)
                if batch is _END:
                    break
                length = length_of(batch)
                number, start = number + 1, start + length
                self._reached = epoch, number, start
                if number > skip:
                    yield start - length, length, batch
        finally:
            # Cancelling from the far end leaves no gap among the reads that do happen.
            while ahead and ahead[-1].cancel():
                ahead.pop()
            if thread:
                stop_threads(thread)
        if number < skip:
            raise ValueError(f"Can't go on from batch {skip}: the stream ended after {number} batches.")
