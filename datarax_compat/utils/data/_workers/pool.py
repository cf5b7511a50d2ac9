"""A loader's workers, as the main process sees them."""

import contextlib
import multiprocessing.connection
import multiprocessing.util
import shutil
import signal
import socket
import tempfile
import time
import weakref
from multiprocessing.process import BaseProcess
from typing import Any

from datarax_compat import distributed
from datarax_compat.utils.data._fetch import WorkerConfig
from datarax_compat.utils.data._loaded import Loaded
from datarax_compat.utils.data._workers import ipc, jax_guard, processes, worker
from datarax_compat.utils.data._workers.pickling import DatasetReducer, dumps, loads

_GRACE_SECONDS = 2.0
"""How long a worker has to finish its batch, which may be writing files, before it is killed."""
_LOOK_EVERY = 1.0
"""A dead worker's own children may keep its socket open, so its state is looked at this often."""

_channels: weakref.WeakSet[ipc.Channel] = weakref.WeakSet()


class Unpicklable(Exception):
    """The dataset can't go to spawned workers. Its message says why."""


class Worker:
    """One process and the connection to it.

    Attributes:
        unwanted: how many answers are still to come from an epoch that was left early.
    """

    def __init__(self, id: int, channel: ipc.Channel, process: BaseProcess) -> None:
        self.id = id
        self.channel = channel
        self.process = process
        self.unwanted = 0

    def send(self, message: Any) -> None:
        # If it has died, the next read says how.
        with contextlib.suppress(ConnectionError):
            self.channel.send(message)

    def death(self) -> RuntimeError:
        self.process.join(_GRACE_SECONDS)
        code = self.process.exitcode
        how = (
            f"was killed by {signal.Signals(-code).name}" if code and code < 0 else f"exited with code {code}"
        )
        return RuntimeError(
            f"DataLoader worker {self.id} (pid {self.process.pid}) {how}. SIGKILL often means that memory "
            "ran out: try fewer workers or smaller batches. For a crash, num_workers=0 shows where."
        )


class Pool:
    """Each worker has its own copy of the dataset as it was when the pool started.

    Raises:
        Unpicklable: the workers aren't forks, and the dataset can't be pickled or unpickled.
    """

    def __init__(self, config: WorkerConfig, count: int, method: str) -> None:
        self.workers: list[Worker] = []
        self._folder = None if ipc.has_unnamed_files() else tempfile.mkdtemp(prefix="datarax-compat-")
        # Unlike weakref's, this finalizer also runs when a process that multiprocessing started ends.
        self._finalizer = multiprocessing.util.Finalize(
            self, _stop, (self.workers, self._folder), exitpriority=0
        )
        try:
            (self._fork if method == "fork" else self._spawn)(config, count, method)
        except BaseException:
            self.kill()
            raise

    def _start(self, count: int, method: str, target: Any, *arguments: Any) -> None:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setblocking(True)
        _channels.add(channel := ipc.Channel(ours, self._folder))
        membership = distributed.get_rank(), distributed.get_world_size(), distributed.is_initialized()
        identity = worker.Identity(len(self.workers), count, membership)
        with theirs:
            process = processes.start(method, target, ipc.Channel(theirs, self._folder), identity, *arguments)
        self.workers.append(Worker(identity.id, channel, process))

    def _fork(self, config: WorkerConfig, count: int, method: str) -> None:
        jax_guard.finish_computing()
        for _ in range(count):
            self._start(count, method, worker.run_forked, config, _channels)

    def _spawn(self, config: WorkerConfig, count: int, method: str) -> None:
        inheritance = processes.Inheritance.read()
        buffers: list[memoryview] = []
        for _ in range(count):
            self._start(count, method, worker.run_spawned, inheritance, payload := _Payload(config))
            stream, *own = payload.parts
            buffers = buffers or own
            if [part.nbytes for part in own] != [part.nbytes for part in buffers]:
                raise Unpicklable("it pickles differently each time")
            with contextlib.suppress(ConnectionError):
                self.workers[-1].channel.send_parts([stream])
        # The dataset's arrays go once, and the workers share their memory.
        first, *others = (each.channel for each in self.workers)
        with contextlib.suppress(ConnectionError):
            first.send_parts(buffers, others)
        for each in self.workers:
            if (problem := self._next_message([each], None)[1]) is not None:
                raise Unpicklable(f"a worker can't unpickle it ({problem})")

    @property
    def alive(self) -> bool:
        return self._finalizer.still_active()

    def close(self) -> None:
        self._finalizer()

    def kill(self) -> None:
        if self.alive:
            for each in self.workers:
                each.process.kill()
            self.close()

    def receive(self, workers: list[Worker], timeout: float) -> tuple[Worker, Loaded]:
        """The next answer from any of `workers`. An exception, or an answer of `retry`, ends the pool."""
        try:
            while True:
                sender, (loaded, raised) = self._next_message(workers, timeout or None)
                if loaded.retry:
                    self.kill()
                elif sender.unwanted:
                    sender.unwanted -= 1
                    continue
                return sender, loaded._replace(error=raised and raised.rebuild(sender.id))
        except BaseException:
            self.kill()
            raise

    def _next_message(self, workers: list[Worker], timeout: float | None) -> tuple[Worker, Any]:
        by_connection = {each.channel.connection: each for each in workers}
        deadline = time.monotonic() + (timeout or float("inf"))
        while True:
            dead = [each for each in workers if each.process.exitcode is not None]
            seconds = 0 if dead else min(_LOOK_EVERY, max(deadline - time.monotonic(), 0))
            for connection in multiprocessing.connection.wait(list(by_connection), seconds):
                sender = by_connection[connection]  # type: ignore[index]
                try:
                    parts = sender.channel.receive_parts()
                except EOFError:
                    raise sender.death() from None
                return sender, loads(parts)
            if dead:
                raise dead[0].death()
            if time.monotonic() >= deadline:
                raise RuntimeError(
                    f"DataLoader timed out after {timeout} seconds, waiting for worker {workers[0].id} "
                    f"(pid {workers[0].process.pid}). Look for a read that hangs, or raise timeout."
                )


class _Payload:
    """Pickles the dataset while its process is being started, the only time that locks allow it.

    The result is sent afterwards, since multiprocessing's own pipe would wait for the child's imports.
    """

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self.parts: list[memoryview] = []

    def __reduce__(self) -> tuple[Any, ...]:
        reducer = DatasetReducer()
        try:
            self.parts = dumps((self._config, _Later(reducer.classes)), reducer)
        except Exception as error:
            raise Unpicklable(f"it can't be pickled ({type(error).__name__}: {error})") from error
        return bool, ()


class _Later:
    """Pickles as the dict's contents at the moment that the pickler reaches it."""

    def __init__(self, items: dict[Any, Any]) -> None:
        self._items = items

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self._items.items()),)


def _stop(workers: list[Worker], folder: str | None) -> None:
    """Returns once the workers are gone."""
    for each in workers:
        with contextlib.suppress(OSError):
            each.channel.connection.shutdown(socket.SHUT_WR)
    deadline = time.monotonic() + _GRACE_SECONDS
    try:
        for each in workers:
            each.process.join(max(deadline - time.monotonic(), 0))
    finally:
        for each in workers:
            each.process.kill()
        for each in workers:
            each.process.join()
            each.channel.connection.close()
            each.process.close()
        if folder is not None:
            shutil.rmtree(folder, ignore_errors=True)
