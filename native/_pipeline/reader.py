"""Which samples of a source make each batch."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from native import host
from native._core import checks
from native._core.keys import Key
from native._pipeline.feed import Feed, Job
from native._pipeline.placement import local_rows
from native._pipeline.state import Cursor
from native._pipeline.stream import Stream
from native._sources.files import ImageFileSource
from native._sources.memory import MemorySource
from native._sources.order import epoch_batches

Order: TypeAlias = Callable[[int], Iterable[Sequence[int]]]
_MOST_THREADS = 16


def _numbered(batches: Iterable[np.ndarray], key: Key, start: int = 0) -> Iterator[Job]:
    for indices in batches:
        yield Job(indices, key, start)
        start += len(indices)


class Reader:
    """A source with a pipeline's options for it, checked. `feed` is None for a stream of whole batches."""

    def __init__(
        self,
        source: Any,
        batch_size: int | None,
        shuffle: bool | None,
        drop_last: bool,
        order: Order | None,
        prefetch: int,
        num_threads: int | None,
        timeout: float | None,
        sharding: Any,
    ) -> None:
        self.source = source
        self.batch_size = None if batch_size is None else checks.count("batch_size", batch_size)
        self.prefetch = checks.count("prefetch", prefetch, 0)
        self._order = order
        self._sharding = sharding
        self.check_divides(0)
        indexed = hasattr(source, "__len__") and hasattr(source, "__getitem__")
        if isinstance(source, dict) or not (indexed or isinstance(source, Iterable)):
            raise TypeError(
                "source must have __len__ and __getitem__, or yield batches, but got "
                f"{type(source).__name__}. Wrap a dict of arrays in MemorySource."
            )
        if order is not None and (batch_size is not None or not callable(order)):
            raise ValueError(
                "order must be a function from an epoch to its batches' indices, in place of batch_size."
            )
        if batch_size is None and (shuffle or drop_last):
            raise ValueError("shuffle and drop_last need a batch_size.")
        if indexed != (batch_size is not None or order is not None):
            raise ValueError(
                "A source of samples needs a batch_size."
                if indexed
                else f"A {type(source).__name__} has no __len__ and __getitem__, so it must yield whole "
                "batches, with no batch_size."
            )
        if (num_threads is not None or timeout is not None) and not (self.prefetch and indexed):
            raise ValueError("num_threads and timeout need a source of samples and a prefetch above 0.")
        if not indexed and sharding is not None and not sharding.is_fully_addressable:
            raise ValueError(
                "A sharding that spans processes needs a source of samples, so that each reads its share."
            )
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be above 0, or None, but got {timeout!r}.")
        self.shuffle = bool(
            isinstance(source, MemorySource) and source.config.shuffle if shuffle is None else shuffle
        )
        self.drop_last = bool(drop_last)
        if self.batch_size:
            self.check_divides(self.batch_size)
            self.check_divides(0 if drop_last else len(source) % self.batch_size)
        if num_threads is None:
            ours = type(source) in (MemorySource, ImageFileSource)
            num_threads = min(host.usable_cores(), _MOST_THREADS) if ours else 1
        self.feed = (
            Feed(source, self.prefetch, checks.count("num_threads", num_threads), timeout)
            if indexed
            else None
        )
        self.stream = Stream(source, self.prefetch)

    def check_divides(self, length: int) -> None:
        local_rows(self._sharding, length)

    def settings(self) -> dict[str, Any]:
        """What must be the same for a stored place in the data to mean the same."""
        length = len(self.source) if self.feed else None
        return {
            "length": length,
            "batch_size": self.batch_size,
            "shuffle": self.shuffle,
            "drop_last": self.drop_last,
        }

    def count_batches(self) -> int:
        if self.batch_size is None:
            return len(self._order(0) if self._order else self.source)  # type: ignore[arg-type]
        whole, rest = divmod(len(self.source), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def turn_if_over(self, cursor: Cursor) -> bool:
        """Move a cursor that is known to be at the end of its epoch to the start of the next."""
        try:
            over = cursor.batch >= self.count_batches() if not self._order else False
        except TypeError:
            over = False
        if over:
            cursor.next_epoch()
        return over

    def jobs(self, batches: Iterable[Sequence[int]], key: Key, start: int = 0) -> Iterator[Job]:
        """A job for each of the user's lists of indices."""
        return _numbered(map(self._checked, batches), key, start)

    def _checked(self, batch: Sequence[int]) -> np.ndarray:
        indices, length = np.asarray(batch), len(self.source)
        if indices.ndim != 1 or not len(indices) or indices.dtype.kind not in "iu":
            raise TypeError(f"A batch must be a list of one or more integer indices, but got {batch!r}.")
        if indices.max() >= length or indices.min() < -length:
            outside = (indices >= length) | (indices < -length)
            raise IndexError(f"Index {indices[outside][0]} is out of range for {length} samples.")
        self.check_divides(len(indices))
        return indices

    def check_place(self, cursor: Cursor, seeds: list[int]) -> None:
        """Refuse a place that this order never reaches. The user's own order is checked on first use."""
        if self.batch_size:
            self.remaining_jobs(cursor, seeds)

    def remaining_jobs(self, cursor: Cursor, seeds: list[int]) -> Iterator[Job]:
        """The jobs of the cursor's epoch, from its batch on. Nothing before that is loaded."""
        key = Key(*seeds[:2]).child(cursor.epoch)
        if self._order:
            jobs = self.jobs(self._order(cursor.epoch), key)
        else:
            assert self.batch_size
            shuffle = Key(*seeds[2:]).child(cursor.epoch) if self.shuffle else None
            jobs = _numbered(epoch_batches(len(self.source), self.batch_size, self.drop_last, shuffle), key)
        replayed = Cursor(cursor.epoch)
        for job in itertools.islice(jobs, cursor.batch):
            replayed.advance(job.indices)
        if replayed != cursor:
            raise ValueError(
                f"Can't go on from batch {cursor.batch} of epoch {cursor.epoch}: the batches before it are "
                "not those that were given. Either the state is damaged, or the order doesn't depend on the "
                "epoch's number alone."
            )
        return jobs
