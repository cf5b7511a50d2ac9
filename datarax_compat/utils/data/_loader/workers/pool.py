"""A loader's workers, as the main process sees them."""

import contextlib
import errno
import multiprocessing.connection
import multiprocessing.util
import os
import pickle
import shutil
import signal
import socket
import tempfile
import time
import weakref
from collections.abc import Iterator
from multiprocessing.process import BaseProcess
from typing import Any

from datarax_compat import distributed
from datarax_compat.utils.data._loader.messages import Loaded
from datarax_compat.utils.data._loader.workers import ipc, jax_guard, processes, settings, worker
from datarax_compat.utils.data._loader.workers.pickling import DatasetReducer, dumps, loads
from native._pipeline.workspace import workspace
from native.host import add_context

_GRACE_SECONDS = 2.0
"""How long a worker has to finish its batch, which may be writing files, before it is killed."""
_LOOK_EVERY = 1.0
"""A dead worker's own children may keep its socket open, so its state is looked at this often."""

_channels: weakref.WeakSet[ipc.Channel] = weakref.WeakSet()


class Unpicklable(Exception):
    """The dataset can't go to spawned workers. Its message says why."""


class Worker:
    """One process and the connection to it."""

    def __init__(self, id: int, channel: ipc.Channel, process: BaseProcess) -> None:
        self.id = id
        self.channel = channel
        self.process = process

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

    Args:
        timeout: the most seconds for any one wait, or 0 for no limit.

    Raises:
        Unpicklable: the workers aren't forks, and the dataset can't be pickled or unpickled.
    """

    def __init__(self, make: worker.MakeService, count: int, method: str, timeout: float) -> None:
        self.workers: list[Worker] = []
        self._owner = os.getpid()
        self._folder = None if ipc.has_unnamed_files() else tempfile.mkdtemp(prefix="datarax-compat-")
        # Unlike weakref's, this finalizer also runs when a process that multiprocessing started ends.
        self._finalizer = multiprocessing.util.Finalize(
            self, _stop, (self.workers, self._folder), exitpriority=0
        )
        try:
            (self._fork if method == "fork" else self._spawn)(make, count, method, timeout)
        except BaseException as error:
            self.kill()
            if isinstance(error, OSError) and error.errno == errno.EMFILE:
                add_context(
                    error, "each worker takes 5 descriptors, so raise `ulimit -n` or use fewer workers"
                )
            raise

    def _start(self, count: int, method: str, target: Any, *arguments: Any) -> None:
        ours, theirs = ipc.Channel.pair(self._folder)
        _channels.add(ours)
        membership = distributed.get_rank(), distributed.get_world_size(), distributed.is_initialized()
        identity = worker.Identity(len(self.workers), count, membership)
        try:
            with theirs.connection:
                process = processes.start(method, target, theirs, identity, *arguments)
        except BaseException:
            ours.close()
            raise
        self.workers.append(Worker(identity.id, ours, process))

    def _fork(self, make: worker.MakeService, count: int, method: str, timeout: float) -> None:
        jax_guard.finish_computing()
        with workspace().paused(timeout) as is_safe:
            if not is_safe:
                raise RuntimeError(
                    f"DataLoader timed out after {timeout} seconds, waiting to fork its workers until "
                    "another loader's or pipeline's threads have finished a read. Look for a read that "
                    "hangs, or raise timeout."
                )
            for _ in range(count):
                self._start(count, method, worker.run_forked, make, _channels)

    def _spawn(self, make: worker.MakeService, count: int, method: str, timeout: float) -> None:
        inheritance, sent = processes.Inheritance.read(), (make, settings.read())
        sizes = None
        with contextlib.closing(ipc.Mailbox.new(self._folder)) as arrays:
            for _ in range(count):
                self._start(count, method, worker.run_spawned, inheritance, arrays, payload := _Payload(sent))
                stream, *buffers = payload.parts
                if sizes is None:
                    # The dataset's arrays go once, and the workers share their memory.
                    arrays.put(buffers)
                    sizes = [part.nbytes for part in buffers]
                elif sizes != [part.nbytes for part in buffers]:
                    raise Unpicklable("it pickles differently each time")
                with contextlib.suppress(ConnectionError):
                    self.workers[-1].channel.send_parts([stream])
        for each in self.workers:
            if (problem := self._next_message([each], timeout)[1]) is not None:
                raise Unpicklable(f"a worker can't unpickle it ({problem})")

    @property
    def alive(self) -> bool:
        return self._finalizer.still_active() and os.getpid() == self._owner

    def close(self) -> None:
        self._finalizer()

    def kill(self) -> None:
        if self.alive:
            for each in self.workers:
                each.process.kill()
            self.close()

    def send(self, receiver: Worker, message: Any) -> None:
        # If it has died, the next read says how.
        with self._ended_by_errors(), contextlib.suppress(ConnectionError):
            receiver.channel.send(message)

    def end_epoch(self) -> None:
        """Have each worker say when it has done the jobs that it was given."""
        for each in self.workers:
            self.send(each, worker.END_OF_EPOCH)

    def drain(self, timeout: float) -> None:
        """Drop the answers up to there, which would otherwise pile up."""
        with self._ended_by_errors():
            for each in self.workers:
                while (answer := self._next_message([each], timeout)[1]) is not worker.END_OF_EPOCH:
                    if answer[0].retry:
                        return self.kill()

    def receive(self, workers: list[Worker], timeout: float) -> tuple[Worker, Loaded]:
        """The next answer from any of `workers`. An exception, or an answer of `retry`, ends the pool."""
        with self._ended_by_errors():
            sender, (loaded, raised) = self._next_message(workers, timeout)
        if loaded.retry:
            self.kill()
        return sender, loaded._replace(error=raised and raised.rebuild(sender.id))

    @contextlib.contextmanager
    def _ended_by_errors(self) -> Iterator[None]:
        """Ctrl-C can leave a message half sent or half read."""
        try:
            yield
        except BaseException:
            self.kill()
            raise

    def _next_message(self, workers: list[Worker], timeout: float) -> tuple[Worker, Any]:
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

    def __init__(self, sent: tuple[worker.MakeService, settings.Settings]) -> None:
        self._make, self._settings = sent
        self.parts: list[memoryview] = []

    def __reduce__(self) -> tuple[Any, ...]:
        reducer = DatasetReducer()
        try:
            stream, *buffers = dumps((self._make, _Later(reducer.classes)), reducer)
            dataset = [bytes(stream), *map(pickle.PickleBuffer, buffers)]
            self.parts = dumps((self._settings, reducer.modules(), dataset))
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
    """Returns once the workers are gone, or the system won't let them go."""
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
        # Even a killed process stays for as long as the system holds it in a read, as of a lost mount.
        deadline = time.monotonic() + _GRACE_SECONDS
        for each in workers:
            each.process.join(max(deadline - time.monotonic(), 0))
            # A fork of the user's may hold the file open for much longer.
            each.channel.incoming.clear()
            each.channel.close()
            if each.process.exitcode is not None:
                each.process.close()
        if folder is not None:
            shutil.rmtree(folder, ignore_errors=True)
