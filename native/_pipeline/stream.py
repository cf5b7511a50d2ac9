"""The jobs of a stream, which can be read only in order: of samples, or of whole batches."""

import collections
import itertools
import threading
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from PIL import Image

from native._core.keys import Key
from native._pipeline.checkpoint import Position
from native._pipeline.job import Job, padded
from native._pipeline.order import Batching
from native._pipeline.state import Cursor
from native.host import add_context
from native.host._threads import STREAM_PATIENCE, ThreadPool

_PREVIEWED = 16
_DRAWS_AT_ONCE = 1024
_MARKED_VALUES = 256


def shuffled(items: Iterator[Any], size: int, key: Key) -> Iterator[Any]:
    """`items`, each drawn evenly from a buffer that holds the next `size` of them."""
    buffer = list(itertools.islice(items, size))
    for start in itertools.count(0, _DRAWS_AT_ONCE):
        high, low = key.child(np.arange(start, start + _DRAWS_AT_ONCE)).words
        for draw in (high.astype(np.uint64) << 32 | low).tolist():
            if not buffer:
                return
            index = draw % len(buffer)
            buffer[index], buffer[-1] = buffer[-1], buffer[index]
            yield buffer.pop()
            buffer.extend(itertools.islice(items, 1))


def _fingerprint(sample: Any) -> int:
    """A checksum of some of a sample's values, by which a resumed run knows that its stream is the same."""
    checksum = 0
    for leaf in jax.tree.leaves(sample)[:_MARKED_VALUES]:
        if isinstance(leaf, Image.Image):
            leaf = f"{leaf.mode} {leaf.size}"
        elif isinstance(leaf, int | float | str):
            leaf = repr(leaf)
        elif hasattr(leaf, "__array__") and not (array := np.asarray(leaf)).dtype.hasobject:
            leaf = array.flat[:: array.size // _MARKED_VALUES + 1].tobytes()
        if isinstance(leaf, str | bytes):
            checksum = zlib.crc32(leaf.encode() if isinstance(leaf, str) else leaf, checksum)
    return checksum


class Samples(dict[int, Any]):
    """A batch's samples, by their index in the stream."""

    fingerprint = 0


def for_checksum(job: Job) -> Job:
    """The job as a `Position` counts it. A stream's indices alone wouldn't tell that its samples changed."""
    if type(job.samples) is not Samples:
        return job._replace(size=0, samples=None)
    return job._replace(indices=job.indices ^ job.samples.fingerprint, samples=None)


class _Pass:
    """One reading of a stream. It keeps each job until told that it was delivered, so that none is lost.

    Attributes:
        delivered: the position after the jobs that it no longer keeps.
        error: what the stream raised in place of its next sample.
    """

    def __init__(self, epoch: int, jobs: Iterator[Job]) -> None:
        self.epoch = epoch
        self.delivered = Position()
        self.error: BaseException | None = None
        self.ended = False
        self._jobs = jobs
        self._kept: dict[int, Job] = {}
        self._count = 0
        self._lock = threading.Lock()

    def _read_through(self, number: int) -> None:
        with self._lock:
            while self._count <= number and not self.ended and self.error is None:
                try:
                    self._kept[self._count] = next(self._jobs)
                    self._count += 1
                except StopIteration:
                    self.ended = True
                except BaseException as error:
                    self.error = error

    def jobs(self, prefetch: int) -> Generator[Job, None, None]:
        """The jobs that are not yet delivered, read `prefetch` ahead on a thread."""
        thread = ThreadPool(1, STREAM_PATIENCE) if prefetch else None
        reads: collections.deque[Any] = collections.deque()
        try:
            for number in itertools.count(self.delivered.batches):
                if thread is None:
                    self._read_through(number)
                else:
                    while len(reads) <= prefetch:
                        reads.append(thread.submit(self._read_through, number + len(reads)))
                    thread.wait([reads.popleft()])
                if number < self.delivered.batches:
                    raise RuntimeError("Another loop has read on in this stream. Use one loop at a time.")
                if number == self._count:
                    if self.error is not None:
                        raise self.error
                    return
                yield self._kept[number]
        finally:
            if thread is not None:
                thread.stop()

    def deliver(self, batches: int) -> None:
        """Let go of the jobs before the one with this number."""
        while self.delivered.batches < min(batches, self._count):
            self.delivered.advance(for_checksum(self._kept.pop(self.delivered.batches)))


class Stream:
    """A stream's jobs. Each carries its whole batch, or its samples, which the engine takes as its source.

    Indexing it gives the first few samples, from which the engine plans.
    """

    def __init__(self, source: Iterable[Any], batching: Batching, prefetch: int) -> None:
        self._source = source
        self._batching = batching
        self._prefetch = prefetch
        self._first: list[Any] = []
        self._begun: Iterator[Any] | None = None
        self._pass: _Pass | None = None
        self._seeds: list[int] = []

    def __len__(self) -> int:
        if not self._first and self._begun is None and self._pass is None:
            items = iter(self._source)
            self._first = list(itertools.islice(items, _PREVIEWED))
            self._begun = itertools.chain(self._first, items)
        return len(self._first)

    def __getitem__(self, index: int) -> Any:
        return self._first[index]

    def jobs(
        self, cursor: Cursor, seeds: list[int], length_of: Callable[[Any], int]
    ) -> Generator[Job, None, None]:
        """The jobs from the cursor on. Those before it are read and passed over, unless they just were.

        `length_of` counts the samples of a whole batch.
        """
        reading, wanted = self._pass_for(cursor, seeds, length_of), cursor.position
        jobs = reading.jobs(self._prefetch)
        try:
            while reading.delivered.batches < wanted.batches and next(jobs, None):
                reading.deliver(reading.delivered.batches + 1)
            reached = reading.delivered
            if (reached.batches, reached.checksum) != (wanted.batches, wanted.checksum):
                raise ValueError(
                    f"Can't go on from batch {wanted.batches} of epoch {cursor.epoch}: the stream didn't "
                    "give the same samples up to there. It must repeat itself exactly, so leave shuffling to "
                    "shuffle_buffer, and random changes to sample_fn or the stages."
                )
            yield from jobs
        finally:
            jobs.close()
            if not (self._batching.streams_samples or self._batching.is_iterator):
                # Its iterator may own processes, as a loader's does.
                self._pass = None

    def deliver(self, cursor: Cursor) -> None:
        """Let go of the samples before the cursor."""
        if self._pass is not None and self._pass.epoch == cursor.epoch:
            self._pass.deliver(cursor.position.batches)

    def _pass_for(self, cursor: Cursor, seeds: list[int], length_of: Callable[[Any], int]) -> _Pass:
        last, once = self._pass, self._batching.is_iterator
        if last is not None:
            is_behind = last.epoch == cursor.epoch and last.delivered.batches <= cursor.position.batches
            if is_behind and self._seeds == seeds and (once or last.error is None):
                return last
            if once and not (last.ended and cursor.epoch > last.epoch):
                raise ValueError(
                    f"Can't go on from batch {cursor.position.batches} of epoch {cursor.epoch}: the source "
                    "is an iterator that has already been read. Make a new pipeline, or use an iterable that "
                    "can start again."
                )
        items, self._begun, self._seeds = self._begun, None, list(seeds)
        key, shuffle = (Key(*words).child(cursor.epoch) for words in (seeds[:2], seeds[2:]))
        if self._batching.streams_samples:
            samples = _numbered(self._source if items is None else items, self._first)
            if self._batching.shuffle_buffer:
                samples = shuffled(samples, self._batching.shuffle_buffer, shuffle)
            jobs = _jobs(samples, self._batching, key)
        else:
            jobs = _whole_jobs(iter(self._source), self._batching, key, length_of)
        self._pass = _Pass(cursor.epoch, jobs)
        return self._pass


def _numbered(source: Iterable[Any], first: list[Any]) -> Iterator[tuple[int, Any]]:
    """Each sample with its index. It adds to `first` those of the first few that it lacks."""
    count = 0
    try:
        for sample in source:
            if count == len(first) < _PREVIEWED:
                first.append(sample)
            yield count, sample
            count += 1
    except Exception as error:
        add_context(error, f"while reading sample {count} of the stream")
        raise


def _jobs(samples: Iterator[tuple[int, Any]], batching: Batching, key: Key) -> Iterator[Job]:
    size = batching.batch_size
    assert size
    for start in itertools.count(0, size):
        batch = Samples(itertools.islice(samples, size))
        if len(batch) < (size if batching.drop_last else 1):
            return
        indices = np.array(list(batch))
        batch.fingerprint = _fingerprint(batch[indices[0]])
        filled = padded(indices, size) if batching.pad_last else indices
        batching.check_divides(len(filled))
        yield Job(filled, key, start, len(batch), samples=batch)


def _whole_jobs(
    batches: Iterator[Any], batching: Batching, key: Key, length_of: Callable[[Any], int]
) -> Iterator[Job]:
    start = 0
    for batch in batches:
        batching.check_divides(length := length_of(batch))
        yield Job(np.arange(length), key, start, length, samples=batch)
        start += length
