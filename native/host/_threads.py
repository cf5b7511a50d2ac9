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
from collections.abc import Callable, Collection, Iterator
from typing import Any

Future = concurrent.futures.Future[Any]

PATIENCE = 10.0
"""The seconds after which a task is taken to be blocked, and a fork or an exit no longer waits for it."""
_POLL_SECONDS = 0.001
_THREAD_NAME = "native-pipeline"


class _Gate:
    """Which threads are in a task, and whether they may begin one.

    Tasks take no lock, since a finalizer that stops a pool can run inside any allocation. A thread first
    enters itself and then looks at `pauses`, and a pause does the reverse, so one always sees the other.
    """

    def __init__(self) -> None:
        self.began: dict[int, float] = {}
        """By thread, when its task began."""
        self.waiting: set[int] = set()
        """The threads whose task waits for other tasks. Those must then be let through."""
        self.pausing = threading.RLock()
        self.pauses: list[int] = []


_gate = _Gate()


@contextlib.contextmanager
def task() -> Iterator[None]:
    """Work on a background thread, which no fork interrupts."""
    gate, thread = _gate, threading.get_ident()
    try:
        while True:
            gate.began[thread] = time.monotonic()
            if not gate.pauses or gate.waiting:
                break
            del gate.began[thread]
            time.sleep(_POLL_SECONDS)
        yield
    finally:
        gate.began.pop(thread, None)


def _pause(timeout: float | None = None) -> bool:
    gate, thread = _gate, threading.get_ident()
    deadline = time.monotonic() + (timeout or float("inf"))
    # A task may fork too, as when a pipeline's source is a loader. Two of those can't wait for each other.
    began = gate.began.pop(thread, None)
    gate.pausing.acquire()
    gate.pauses.append(thread)
    if began is not None:
        gate.began[thread] = began
    while others := [start for other, start in gate.began.copy().items() if other != thread]:
        if time.monotonic() >= min(max(others) + PATIENCE, deadline):
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _resume() -> None:
    # Ctrl-C can end a pause before it has begun, and a fork's child has a new gate.
    if threading.get_ident() in _gate.pauses:
        _gate.pauses.pop()
        _gate.pausing.release()


@contextlib.contextmanager
def tasks_paused(timeout: float | None = None) -> Iterator[bool]:
    """Hold back new tasks, and wait for the running ones. It gives False if one is blocked."""
    try:
        yield _pause(timeout)
    finally:
        _resume()


def _renew_gate() -> None:
    global _gate
    _gate = _Gate()


# A thread that is inside a library as Python is taken apart can crash the process.
atexit.register(_pause)
if hasattr(os, "register_at_fork"):
    # This covers the user's own forks, such as those of torch's loader.
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_renew_gate)


class ThreadPool:
    """Runs tasks in order on up to `count` threads.

    Unlike `ThreadPoolExecutor`'s, the threads keep clear of forks, and a blocked one can't hold up an exit.
    """

    def __init__(self, count: int) -> None:
        self._count = count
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
            if thread in gate.began or thread in gate.pauses:
                gate.waiting.add(thread)
            return not concurrent.futures.wait(futures, timeout).not_done
        finally:
            gate.waiting.discard(thread)

    def stop(self, timeout: float | None = PATIENCE) -> None:
        """Drop the tasks that haven't begun, and wait for the others."""
        if sys.is_finalizing():
            # No thread runs any more, and Python is taking apart the modules that the rest needs.
            return
        self._stopped = True
        self._queue.put(None)
        # The garbage collector can get here on a thread that the pool's own are waiting for.
        is_ours = threading.current_thread().name == _THREAD_NAME or threading.get_ident() in _gate.pauses
        if not is_ours:
            began = time.monotonic()
            for thread in self._threads:
                thread.join(None if timeout is None else max(began + timeout - time.monotonic(), 0))

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise RuntimeError(
                "This iterator was started before the process forked, and its threads were left behind. "
                "Start another here."
            )

    def _work(self) -> None:
        while (item := self._queue.get()) is not None:
            with task():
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
