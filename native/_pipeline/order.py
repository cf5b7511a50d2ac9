"""Which samples of a pipeline's source make each batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from jax.sharding import NamedSharding

from native._core import checks
from native._core.keys import Key
from native._pipeline.checkpoint import Position
from native._pipeline.job import Job
from native._pipeline.placement import local_rows
from native._pipeline.processes import Processes
from native._pipeline.state import Cursor
from native._sources.protocol import Source, is_indexed
from native._sources.shards.old_order import check_none_reordered, from_old_indices

Order: TypeAlias = Callable[[int], Iterable[Sequence[int]]]
_SHUFFLE_BUFFER = 1000


class Batching:
    """A pipeline's options for its order, checked.

    Attributes:
        indexed: False for a stream.
        streams_samples: whether it is a stream of samples, and not one of whole batches.
        is_iterator: whether it is a stream that can't start again.
        shuffle_buffer: how many samples a stream is shuffled among, or None.
    """

    def __init__(
        self,
        source: Any,
        batch_size: int | None,
        shuffle: bool | None,
        drop_last: bool,
        order: Order | None,
        sharding: NamedSharding | None,
        shuffle_by_default: bool,
        pad_last: bool = False,
        shuffle_buffer: int | None = None,
    ) -> None:
        self._source = source
        self.batch_size = None if batch_size is None else checks.count("batch_size", batch_size)
        self._order = order
        self._sharding = sharding
        self.check_divides(0)
        self.indexed = indexed = is_indexed(source)
        if isinstance(source, dict) or not (indexed or isinstance(source, Iterable)):
            raise TypeError(
                "source must have __len__ and __getitem__, or be iterable, but got "
                f"{type(source).__name__}. Wrap a dict of arrays in MemorySource."
            )
        if order is not None and (batch_size is not None or not callable(order)):
            raise ValueError(
                "order must be a function from an epoch to its batches' indices, in place of batch_size."
            )
        if batch_size is None and (shuffle or drop_last):
            raise ValueError("shuffle and drop_last need a batch_size.")
        if pad_last and (batch_size is None or drop_last):
            raise ValueError("pad_last needs a batch_size, and can't go with drop_last.")
        if indexed and batch_size is None and order is None:
            raise ValueError("A source of samples needs a batch_size.")
        if not indexed and order is not None:
            raise ValueError(
                f"order needs __len__ and __getitem__, but a {type(source).__name__} is a stream."
            )
        self.streams_samples = not indexed and batch_size is not None
        self.is_iterator = not indexed and isinstance(source, Iterator)
        if shuffle_buffer is not None and (shuffle is False or not self.streams_samples):
            raise ValueError(
                "shuffle_buffer is for a stream of samples with a batch_size, and can't go with "
                "shuffle=False. shuffle=True shuffles all of a source that has __len__ and __getitem__."
            )
        if shuffle_buffer is None and shuffle and self.streams_samples:
            shuffle_buffer = _SHUFFLE_BUFFER
        self.shuffle_buffer = (
            None if shuffle_buffer is None else checks.count("shuffle_buffer", shuffle_buffer)
        )
        if not indexed and Processes(sharding).are_several:
            raise ValueError(
                "A sharding that spans processes needs a source of samples with __len__ and __getitem__, so "
                "that each reads its share."
            )
        self.shuffle = bool(shuffle_by_default or self.shuffle_buffer if shuffle is None else shuffle)
        self.drop_last = bool(drop_last)
        self.pad_last = bool(pad_last)
        if self.batch_size:
            self.check_divides(self.batch_size)
            self.check_divides(0 if drop_last or pad_last or not indexed else len(source) % self.batch_size)

    def check_divides(self, length: int) -> None:
        local_rows(self._sharding, length)

    def settings(self) -> dict[str, Any]:
        """What must be the same for a stored position to mean the same."""
        length = len(self._source) if self.indexed else None
        return {
            "length": length,
            "batch_size": self.batch_size,
            "shuffle": self.shuffle,
            "drop_last": self.drop_last,
            **({"shuffle_buffer": self.shuffle_buffer} if self.streams_samples else {}),
        }

    def count_batches(self) -> int:
        if self.batch_size is None:
            return len(self._order(0) if self._order else self._source)  # type: ignore[arg-type]
        whole, rest = divmod(len(self._source), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def turn_if_over(self, cursor: Cursor) -> bool:
        """Move a cursor that is known to be at the end of its epoch to the start of the next."""
        if self._order or self.streams_samples or self.is_iterator:
            # A stream's length may be an estimate.
            return False
        try:
            over = cursor.position.batches >= self.count_batches()
        except TypeError:
            over = False
        if over:
            cursor.next_epoch()
        return over

    def jobs(self, batches: Iterable[Sequence[int]], key: Key, start: int = 0) -> Iterator[Job]:
        """A job for each of the user's lists of indices."""
        return Job.each(map(self._checked, batches), key, self._sharding, start)

    def _checked(self, batch: Sequence[int]) -> np.ndarray:
        indices, length = np.asarray(batch), len(self._source)
        if indices.ndim != 1 or not len(indices) or indices.dtype.kind not in "iu":
            raise TypeError(f"A batch must be a list of one or more integer indices, but got {batch!r}.")
        if indices.max() >= length or indices.min() < -length:
            outside = (indices >= length) | (indices < -length)
            raise IndexError(f"Index {indices[outside][0]} is out of range for {length} samples.")
        return indices

    def check_cursor(self, cursor: Cursor, seeds: list[int]) -> None:
        """Refuse a position that this order never reaches. The user's own order is checked on first use."""
        if self.batch_size and self.indexed:
            self.remaining_jobs(cursor, seeds)
        else:
            self._old_order(cursor)

    def _old_order(self, cursor: Cursor) -> np.ndarray | None:
        if not cursor.is_old:
            return None
        parts = self._source._parts() if self._is_built_in() else [None]
        return from_old_indices(parts, self.indexed and self._order is None)

    def check_loaded(self, cursor: Cursor) -> None:
        """Refuse a batch of an older release's epoch that may hold other samples than it did then."""
        if cursor.is_old and not self._is_built_in():
            check_none_reordered()

    def _is_built_in(self) -> bool:
        return isinstance(self._source, Source) and self._source._reads_batches()

    def remaining_jobs(self, cursor: Cursor, seeds: list[int]) -> Iterator[Job]:
        """The jobs of the cursor's epoch, from its batch on. Nothing before that is loaded."""
        key = Key(*seeds[:2]).child(cursor.epoch)
        if self._order:
            jobs = self.jobs(self._order(cursor.epoch), key)
        else:
            assert self.batch_size
            shuffle = Key(*seeds[2:]).child(cursor.epoch) if self.shuffle else None
            batches = _epoch_batches(len(self._source), self.batch_size, self.drop_last, shuffle)
            jobs = Job.each(batches, key, self._sharding, pad_to=self.batch_size * self.pad_last)
        reached, stored = Position.replay(jobs, batches=cursor.position.batches)[0], cursor.position
        if (reached.batches, reached.checksum) != (stored.batches, stored.checksum):
            raise ValueError(
                f"Can't go on from batch {stored.batches} of epoch {cursor.epoch}: the batches before it are "
                "not those that were given. Either the state is damaged, or the order doesn't depend on the "
                "epoch's number alone."
            )
        table = self._old_order(cursor)
        return (job.moved(table) for job in jobs)


def _epoch_batches(
    length: int, batch_size: int, drop_last: bool, shuffle: Key | None
) -> Iterator[np.ndarray]:
    """The indices of each batch of one epoch."""
    order = np.arange(length)
    if shuffle is not None:
        # Sorting by our own hash gives the same order in every version of NumPy, as a resumed run needs.
        high, low = shuffle.child(order).words
        order = np.argsort(high.astype(np.uint64) << 32 | low)
    stop = length - length % batch_size if drop_last else length
    return (order[start : start + batch_size] for start in range(0, stop, batch_size))
