"""The one ordered prefetch: jobs go in, run ahead on threads or in processes, and come out as results."""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from native._pipeline.job import Job

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
_CHECKED_AT_ONCE = 64


class Executor(Protocol[R_co]):
    """Where jobs run. A ticket is whatever it needs to find a job's result again."""

    @property
    def depth(self) -> int:
        """How many jobs to keep running while the consumer works on a batch."""

    def submit(self, job: Job) -> Any:
        """Start a job, and return its ticket."""

    def collect(self, tickets: Sequence[Any]) -> tuple[int, R_co]:
        """Wait for the oldest ticket, or for any if order doesn't matter. Returns its index and result."""

    def close(self, tickets: Sequence[Any]) -> None:
        """End this pass. The results of `tickets` aren't wanted."""


class Prefetcher(Generic[R]):
    """Keeps an executor `depth` jobs ahead. It can change executors in mid-epoch, and loses no job.

    Attributes:
        error: what `jobs` raised. It ends the jobs, so that the batches before it still arrive.
    """

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._fresh = iter(jobs)
        self._waiting: collections.deque[Job] = collections.deque()
        self._running: collections.deque[Job] = collections.deque()
        self._tickets: collections.deque[Any] = collections.deque()
        self._executor: Executor[R] | None = None
        self._check: Callable[[list[Job]], None] | None = None
        self._checked = 0
        """How many of the next jobs it has been given."""
        self.error: Exception | None = None

    def check_with(self, check: Callable[[list[Job]], None], *, throughout: bool = True) -> None:
        """Give `check` the next jobs now, and with `throughout`, more whenever those have been taken.

        That doesn't depend on the executor's depth, so processes that talk in `check` do so at the same step.
        """
        check(jobs := self.peek(_CHECKED_AT_ONCE))
        self._check, self._checked = (
            check if throughout and len(jobs) == _CHECKED_AT_ONCE else None,
            len(jobs),
        )

    def peek(self, count: int = 1) -> list[Job]:
        """The next `count` jobs, or as many as there are."""
        while len(self._running) + len(self._waiting) < count and self._pull():
            pass
        return [*self._running, *self._waiting][:count]

    def _pull(self) -> bool:
        try:
            self._waiting.append(next(self._fresh))
        except StopIteration:
            return False
        except Exception as error:
            self.error, self._fresh = error, iter(())
            return False
        return True

    def attach(self, executor: Executor[R]) -> None:
        """Run the jobs that are not yet delivered on `executor`, starting now."""
        self.close()
        self._executor = executor
        self._fill(executor, executor.depth)

    def put_back(self, job: Job) -> None:
        """Close the executor, and have the next one begin with `job`."""
        self.close()
        self._waiting.appendleft(job)
        self._checked += 1

    def _fill(self, executor: Executor[R], depth: int) -> None:
        while len(self._running) < depth and (self._waiting or self._pull()):
            self._tickets.append(executor.submit(self._waiting[0]))
            self._running.append(self._waiting.popleft())

    def take(self) -> R | None:
        """The next result, or None when the jobs have run out."""
        executor = self._executor
        assert executor is not None
        if self._check is not None and not self._checked:
            self.check_with(self._check)
        self._checked -= 1
        self._fill(executor, max(executor.depth, 1))
        if not self._running:
            return None
        index, result = executor.collect(self._tickets)
        del self._running[index], self._tickets[index]
        self._fill(executor, executor.depth)
        return result

    def close(self) -> None:
        executor, self._executor = self._executor, None
        tickets = list(self._tickets)
        self._waiting.extendleft(reversed(self._running))
        self._running.clear()
        self._tickets.clear()
        if executor is not None:
            executor.close(tickets)
