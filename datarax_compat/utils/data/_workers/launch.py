"""The main process's handles on the servers that fork workers."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from pathlib import Path

from datarax_compat.utils.data._workers import parcels
from datarax_compat.utils.data._workers.server import serve_as_fork
from datarax_compat.utils.data._workers.work import worker_environment

_START = """
import sys
sys.path[:] = sys.argv[2:]
from datarax_compat.utils.data._workers.server import serve
serve(int(sys.argv[1]), idle_seconds=30)
"""
_MOST_FORKED = 4

libraries: dict[str, None] = {}
"""What earlier workers had to import, such as torch. A server imports it once for all later ones."""


class Unshippable(Exception):
    """The dataset can't go to worker processes. Its message says why."""


class Server:
    """A process that has imported the package and not started JAX. It ends when this object goes."""

    def __init__(self, by_fork: bool) -> None:
        self._owner = os.getpid()
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = _Fork(theirs) if by_fork else _spawn(theirs)
        self._answered: list[bool] = []
        self.stop = weakref.finalize(self, _stop, self._owner, self._control, self._process, self._answered)

    @property
    def alive(self) -> bool:
        return self.stop.alive and self._owner == os.getpid() and self._process.poll() is None

    def fork(self, connection: socket.socket) -> int | None:
        """The new worker's pid, or None if the server has ended."""
        try:
            parcels.send(self._control, list(libraries))
            socket.send_fds(self._control, [b"."], [connection.fileno(), 1, 2])
            pid = int.from_bytes(self._control.recv(8, socket.MSG_WAITALL), "little")
        except ConnectionError:
            return None
        except BaseException:
            # An answer that is left unread would be taken for the next worker's.
            self.stop()
            raise
        self._answered[:] = [True]
        return pid or None


def _spawn(connection: socket.socket) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _START, str(connection.fileno()), *map(os.path.abspath, sys.path)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        env=worker_environment(),
        pass_fds=[connection.fileno()],
        # Ctrl-C then reaches the main process alone, which ends the workers quietly.
        start_new_session=True,
    )


class _Fork:
    """A server that is a copy of this process, with the part of `Popen`'s interface that is needed."""

    def __init__(self, connection: socket.socket) -> None:
        for stream in filter(None, (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
            stream.flush()
        self._ended = False
        self._pid = os.fork()
        if not self._pid:
            serve_as_fork(connection.fileno())

    def poll(self, options: int = getattr(os, "WNOHANG", 0)) -> int | None:
        try:
            self._ended = self._ended or os.waitpid(self._pid, options)[0] != 0
        except ChildProcessError:
            self._ended = True
        return 0 if self._ended else None

    def wait(self) -> None:
        self.poll(0)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self._pid, signal.SIGKILL)


def _stop(
    owner: int, control: socket.socket, process: subprocess.Popen[bytes] | _Fork, answered: list[bool]
) -> None:
    if owner == os.getpid():
        with contextlib.suppress(OSError):
            control.shutdown(socket.SHUT_RDWR)
        if not answered:
            # It has no workers to end, and may still be importing.
            process.kill()
        process.wait()
    control.close()


_shared: Server | None = None
_forked: weakref.WeakSet[Server] = weakref.WeakSet()
_lock = threading.RLock()


def _can_fork_safely() -> bool:
    """Whether the only threads are NumPy's, which handle a fork. JAX and CUDA name theirs."""
    try:
        names = {path.read_text() for path in Path("/proc/self/task").glob("*/comm")}
    except OSError:
        return False
    return len(names) == 1 and threading.active_count() == 1


def _shared_server() -> Server | None:
    global _shared
    if (_shared is None or not _shared.alive) and hasattr(os, "fork"):
        _shared = Server(by_fork=False)
    return _shared


def warm_up() -> Server | None:
    """A new loader's own server, if this process can fork one. If not, the shared one starts importing.

    A fork is ready at once and shares this process's memory. It isn't shared among loaders, since a later one
    may use modules that have been reloaded since.
    """
    with _lock:
        if len(_forked) < _MOST_FORKED and _can_fork_safely():
            _forked.add(server := Server(by_fork=True))
            return server
        _shared_server()
        return None


def start_worker(own: Server | None) -> tuple[int, socket.socket]:
    """A new worker's pid, and the socket to it."""
    with _lock:
        # The shared server may be ending, for lack of work, just as the request comes.
        for _ in range(2):
            server = own if own is not None and own.alive else _shared_server()
            if server is None:
                raise Unshippable("this system has no fork")
            ours, theirs = socket.socketpair()
            with theirs:
                if pid := server.fork(theirs):
                    return pid, ours
            ours.close()
            server.stop()
    raise RuntimeError("Can't start DataLoader workers: see the error above. num_workers=0 needs none.")
