"""A loader's workers, as the main process sees them."""

import collections
import contextlib
import itertools
import os
import select
import signal
import socket
import time
import weakref
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from datarax_compat.utils.data._fetch import Recipe, Round
from datarax_compat.utils.data._tasks import Result, Task
from datarax_compat.utils.data._workers import parcels
from datarax_compat.utils.data._workers.launch import Server, Unshippable, libraries, start_worker
from datarax_compat.utils.data._workers.server import Exited
from datarax_compat.utils.data._workers.work import Settings, sent_classes

_MOST_AHEAD = 64
"""Tasks for one worker. A socket holds a few hundred messages before its sender has to wait."""
_GRACE_SECONDS = 2.0
"""How long a worker has to finish its batch, which may be writing files, before it is killed."""


class _Worker:
    def __init__(self, id: int, server: Server | None) -> None:
        self.id = id
        self.pid, self.connection = start_worker(server)
        self.unwanted = 0
        """Answers that are still to come from an epoch that was left early."""
        self.ended = False

    def send(self, message: Any) -> None:
        # If it has died, the next read says how.
        with contextlib.suppress(ConnectionError):
            parcels.send(self.connection, message)

    def receive(self) -> Any:
        try:
            message = parcels.receive(self.connection)
        except EOFError:
            message = Exited(1)
        if not isinstance(message, Exited):
            return message
        self.ended = True
        how = f"exited with code {message.code}"
        if message.code < 0:
            how = f"was killed by {signal.Signals(-message.code).name}"
        raise RuntimeError(
            f"DataLoader worker {self.id} (pid {self.pid}) {how}. SIGKILL often means that memory ran out: "
            "try fewer workers or smaller batches. For a crash, num_workers=0 shows where it happens."
        )


def _ready(workers: Iterable[_Worker], deadline: float | None) -> _Worker | None:
    by_descriptor = {worker.connection.fileno(): worker for worker in workers}
    events = select.poll()
    for descriptor in by_descriptor:
        events.register(descriptor, select.POLLIN)
    ready = events.poll(None if deadline is None else max(deadline - time.monotonic(), 0) * 1000)
    return by_descriptor[ready[0][0]] if ready else None


def _stop(workers: list[_Worker], owner: int, grace: float) -> None:
    """Returns once the workers are gone."""
    mine = [worker for worker in workers if owner == os.getpid() and not worker.ended]
    for worker in mine:
        with contextlib.suppress(OSError):
            worker.connection.shutdown(socket.SHUT_WR)
    try:
        _drain(mine, time.monotonic() + grace)
    finally:
        for worker in mine:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker.pid, signal.SIGKILL)
        _drain(mine, time.monotonic() + _GRACE_SECONDS)
        while workers:
            workers.pop().connection.close()


def _drain(workers: list[_Worker], deadline: float) -> None:
    """Read until the server hangs up for each, which it does once the process has ended."""
    while workers and (worker := _ready(workers, deadline)):
        with contextlib.suppress(ConnectionError):
            if worker.connection.recv(1):
                continue
        workers.remove(worker)


class Pool:
    """Each worker has its own copy of the dataset as it was when the pool started.

    Raises:
        Unshippable: the recipe can't be pickled, or a worker can't unpickle it.
    """

    def __init__(self, recipe: Recipe, count: int, server: Server | None) -> None:
        self._server = server
        self._workers: list[_Worker] = []
        self._finalizer = weakref.finalize(self, _stop, self._workers, os.getpid(), _GRACE_SECONDS)
        try:
            self._start(recipe, count)
        except BaseException:
            self.kill()
            raise

    def _start(self, recipe: Recipe, count: int) -> None:
        classes: dict[int, type] = {}

        def note_class(value: Any) -> None:
            if isinstance(value, type):
                classes[id(value)] = sent_classes[id(value)] = value

        with contextlib.ExitStack() as stack:
            try:
                # `classes` is pickled last, by when it is complete.
                parcel = stack.enter_context(parcels.packed((recipe, _Later(classes)), note_class))
            except Exception as error:
                raise Unshippable(f"it can't be pickled ({type(error).__name__}: {error})") from error
            for id_ in range(count):
                self._workers.append(worker := _Worker(id_, self._server))
                worker.send(Settings.read(id_, count))
                parcels.send_packed(worker.connection, parcel)
        for worker in self._workers:
            if isinstance(answer := worker.receive(), str):
                raise Unshippable(f"a worker can't unpickle it ({answer})")
            libraries.update(dict.fromkeys(answer))

    @property
    def alive(self) -> bool:
        return self._finalizer.alive

    def close(self) -> None:
        self._finalizer()

    def kill(self) -> None:
        if self._finalizer.detach():
            _stop(self._workers, os.getpid(), 0)

    def run(
        self, round: Round, tasks: Iterator[Task], ahead: int, timeout: float, in_order: bool, first: int = 0
    ) -> Generator[tuple[int, Result] | None, None, None]:
        """Each result with its worker's id. Tasks and results go round the workers from `first`.

        It yields None once, when the workers have their first tasks. Any exception that it raises ends the
        pool.
        """
        queue: collections.deque[tuple[_Worker, Task]] = collections.deque()

        def assign(worker: _Worker) -> None:
            for task in itertools.islice(tasks, 1):
                worker.send(task)
                queue.append((worker, task))

        try:
            for worker in self._workers:
                worker.send(round)
            for worker in (self._workers[first:] + self._workers[:first]) * min(ahead, _MOST_AHEAD):
                assign(worker)
            yield None
            while queue:
                worker = self._wait([queue[0][0]] if in_order else [each for each, _ in queue], timeout)
                answer = worker.receive()
                if worker.unwanted:
                    worker.unwanted -= 1
                    continue
                place = next(place for place, (each, _) in enumerate(queue) if each is worker)
                task = queue[place][1]
                del queue[place]
                if answer is not None:
                    assign(worker)
                    result, raised = answer
                    yield worker.id, result._replace(task=task, error=raised and raised.rebuild(worker.id))
                    del answer, result
        except GeneratorExit:
            for worker, _ in queue:
                worker.unwanted += 1
            raise
        except BaseException:
            self.kill()
            raise

    def _wait(self, workers: list[_Worker], timeout: float) -> _Worker:
        worker = _ready(workers, time.monotonic() + timeout if timeout else None)
        if worker is None:
            raise RuntimeError(
                f"DataLoader timed out after {timeout} seconds, waiting for worker {workers[0].id} "
                f"(pid {workers[0].pid}). Look for a read that hangs, or raise timeout."
            )
        return worker


class _Later:
    """Pickles as the dict's contents at the moment that the pickler reaches it."""

    def __init__(self, items: dict[Any, Any]) -> None:
        self._items = items

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self._items.items()),)
