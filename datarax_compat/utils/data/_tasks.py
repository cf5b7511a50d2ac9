"""The units of a loader's work, and their results."""

import collections
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")


class Task(NamedTuple):
    """One batch of a map-style dataset."""

    indices: Sequence[Any]
    start: int
    """How many samples of the epoch come before it."""
    size: int
    """How many of `indices` aren't padding."""
    rows: np.ndarray | None = None
    """The places in `indices` that this process loads, where it shares the batch with others."""


class Cost(NamedTuple):
    """What the user's side took for a batch, and the steps and reasons that no earlier batch has told."""

    seconds: float
    at_once: list[str]
    reasons: list[str]


class Result(NamedTuple):
    task: Task
    batch: Any = None
    error: BaseException | None = None
    note: Any = None
    """From an iterable dataset, what resuming after this batch needs."""
    size: int | None = None
    """How many samples of the batch aren't padding, where the task doesn't say."""
    cost: Cost | None = None

    @property
    def real_size(self) -> int:
        """How many samples of the batch aren't padding."""
        return self.task.size if self.size is None else self.size


def padded(items: Sequence[T], size: int) -> list[T]:
    """`items`, repeated from the first on until there are `size`."""
    return list(itertools.islice(itertools.cycle(items), size))


def add_to_checksum(checksum: int, indices: Sequence[Any]) -> int:
    try:
        data = np.array(indices, "<i8").tobytes()
    except (TypeError, ValueError, OverflowError):
        data = "".join(map(repr, indices)).encode()
    return zlib.crc32(data, checksum)


class Backlog:
    """An epoch's tasks. Each new iterator begins again with those that are still undone.

    So the work can move to another way of running in mid-epoch, with no sample lost or repeated.

    Attributes:
        error: what the sampler raised. It ends the tasks, so that the batches before it still arrive.
    """

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._fresh = iter(tasks)
        self._undone: collections.deque[Task] = collections.deque()
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[Task]:
        yield from list(self._undone)
        try:
            for task in self._fresh:
                self._undone.append(task)
                yield task
        except Exception as error:
            self.error = error

    def first(self) -> Task | None:
        return next(iter(self), None)

    def finish(self, task: Task) -> None:
        del self._undone[next(place for place, undone in enumerate(self._undone) if undone is task)]
