"""Our background threads, and keeping them out of the way of a fork.

A fork copies every lock but only one thread, so a lock that another thread held stays held for ever. Any
import, library call or code of the user's may hold one. So all our threads work in tasks, and a fork happens
only between them.
"""

import atexit
import concurrent.futures
import contextlib
import os
import queue
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any

Future = concurrent.futures.Future[Any]

PATIENCE = 10.0
"""The seconds for which the end of a pass, or an exit, waits for a task."""
_FORK_PATIENCE = 60.0
"""After so many seconds a task is taken to be blocked, perhaps until the fork has happened."""
STREAM_PATIENCE = 3.0
"""The same, for the read of a stream, which may well have nothing to give."""
_POLL_SECONDS = 0.001
_THREAD_NAME = "native-pipeline"


class _Gate:
    """Which threads are in a task, and whether they may begin one.

    Tasks take no lock, since a finalizer that stops a pool can run inside any allocation. A thread first
    enters itself and then looks at `pauses`, and a pause does the reverse, so one always sees the other.
    """

    def __init__(self) -> None:
        self.tasks: dict[int, float] = {}
        """By thread, the time until which a fork waits for its task."""
        self.waiting: set[int] = set()
        """The threads that wait for tasks."""
        self.given_up: weakref.WeakValueDictionary[int | None, Any] = weakref.WeakValueDictionary()
        """The threads that were still in a task when their pool had stopped waiting for them."""
        self.exiting = False
        self.pausing = threading.RLock()
        self.pauses: list[int] = []

    def is_open(self) -> bool:
        """During a pause, tasks still begin if the pause can't end without them."""
        if not self.pauses:
            return True
        return any(self.exiting or each in self.tasks or each in self.pauses for each in self.waiting.copy())

    def holds_up(self, thread: int, now: float) -> bool:
        """Whether a fork has to wait for this thread."""
        # A task that has only just ended may have let others begin, so the caller is to look again.
        until = self.tasks.get(thread, float("inf"))
        if now < until and not ((left := self.given_up.get(thread)) and left.is_alive()):
            return True
        # An import's lock is one that a child is likely to meet, however long the import takes.
        return now < until + _FORK_PATIENCE and _is_importing(thread)


_gate = _Gate()


@contextlib.contextmanager
def task(patience: float | None = None) -> Iterator[None]:
    """Work on a background thread, which no fork interrupts within `patience` seconds."""
    gate, thread = _gate, threading.get_ident()
    try:
        while True:
            gate.tasks[thread] = time.monotonic() + (patience or _FORK_PATIENCE)
            if gate.is_open():
                break
            del gate.tasks[thread]
            time.sleep(_POLL_SECONDS)
        yield
    finally:
        gate.tasks.pop(thread, None)


def _is_importing(thread: int) -> bool:
    frame = sys._current_frames().get(thread)
    return frame is not None and any(
        each.f_globals.get("__name__") == "importlib._bootstrap" for each, _ in traceback.walk_stack(frame)
    )


def _pause(timeout: float | None = None) -> bool:
    gate, thread = _gate, threading.get_ident()
    # A stream that only has nothing to give must not make the wait time out.
    deadline = time.monotonic() + max(timeout or float("inf"), STREAM_PATIENCE)
    # A task may fork too, as when a pipeline's source is a loader. Two of those can't wait for each other.
    own = gate.tasks.pop(thread, None)
    gate.pausing.acquire()
    gate.pauses.append(thread)
    if own is not None:
        gate.tasks[thread] = own
    while True:
        now = time.monotonic()
        if not any(gate.holds_up(other, now) for other in gate.tasks.copy() if other != thread):
            return True
        if now > deadline:
            return False
        time.sleep(_POLL_SECONDS)


def _resume() -> None:
    # Ctrl-C can end a pause before it has begun, and a fork's child has a new gate.
    if threading.get_ident() in _gate.pauses:
        _gate.pauses.pop()
        _gate.pausing.release()


@contextlib.contextmanager
def tasks_paused(timeout: float | None = None) -> Iterator[bool]:
    """Hold back new tasks, and wait for the running ones. It gives False if that takes over `timeout`."""
    try:
        yield _pause(timeout)
    finally:
        _resume()


def _renew_gate() -> None:
    global _gate
    _gate = _Gate()


@atexit.register
def _pause_for_exit() -> None:
    """A thread that is inside a library as Python is taken apart can crash the process."""
    _pause(PATIENCE)
    _gate.exiting = True


if hasattr(os, "register_at_fork"):
    # This covers the user's own forks, such as those of torch's loader.
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_renew_gate)


class Turns(threading.Semaphore):
    """How many threads may read a source at once. A copy of it starts with none reading."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._count = count

    def __reduce__(self) -> tuple[Any, ...]:
        return Turns, (self._count,)


class ThreadPool:
    """Runs tasks in order on up to `count` threads.

    Unlike `ThreadPoolExecutor`'s, the threads keep clear of forks, and a blocked one can't hold up an exit.

    Args:
        patience: as for `task`.
    """

    def __init__(self, count: int, patience: float | None = None) -> None:
        self._count, self._patience = count, patience
        self._process = os.getpid()
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._stopped = False

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        self._check_process()
        self._queue.put((future := Future(), function, arguments))
        if len(self._threads) < self._count:
            (thread := threading.Thread(target=self._work, name=_THREAD_NAME, daemon=True)).start()
            self._threads.append(thread)
        return future

    def wait(self, futures: Collection[Future], timeout: float | None = None) -> bool:
        """Whether the tasks have ended within `timeout`. Waiting in any other way could hold up a fork."""
        self._check_process()
        gate, thread = _gate, threading.get_ident()
        try:
            gate.waiting.add(thread)
            return not concurrent.futures.wait(futures, timeout).not_done
        finally:
            gate.waiting.discard(thread)

    def stop(self, timeout: float | None = None) -> None:
        """Drop the tasks that haven't begun. One that doesn't end within `timeout` is taken to be blocked."""
        if sys.is_finalizing():
            # No thread runs any more, and Python is taking apart the modules that the rest needs.
            return
        self._stopped = True
        self._queue.put(None)
        # The garbage collector can get here on a thread that the pool's own are waiting for.
        is_ours = threading.current_thread().name == _THREAD_NAME or threading.get_ident() in _gate.pauses
        if not is_ours:
            deadline = time.monotonic() + ((self._patience or PATIENCE) if timeout is None else timeout)
            for thread in self._threads:
                thread.join(max(deadline - time.monotonic(), 0))
                if thread.is_alive():
                    _gate.given_up[thread.ident] = thread

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise RuntimeError(
                "This iterator was started before the process forked, and its threads were left behind. "
                "Start another here."
            )

    def _work(self) -> None:
        while (item := self._queue.get()) is not None:
            with task(self._patience):
                self._run(*item)
                # Letting go of its arguments may run finalizers.
                del item
        self._queue.put(None)

    def _run(self, future: Future, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        if self._stopped:
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)
                # The error's traceback holds this frame.
                del future
