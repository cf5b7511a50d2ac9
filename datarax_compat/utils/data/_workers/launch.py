"""The main process's handle on the server that forks workers."""

import atexit
import contextlib
import os
import socket
import subprocess
import sys
import threading

from datarax_compat.utils.data._workers import parcels

_START = """
import sys
sys.path[:] = sys.argv[2:]
from datarax_compat.utils.data._workers.server import serve
serve(int(sys.argv[1]))
"""
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

libraries: dict[str, None] = {}
"""What earlier workers had to import, such as torch. The server imports it once for all later ones."""


class Unshippable(Exception):
    """The dataset can't go to worker processes. Its message says why."""


def worker_environment() -> dict[str, str]:
    """This process's, with the accelerators hidden: a worker that opened one would take 500 MB of it."""
    return {
        **dict.fromkeys(_ONE_THREAD, "1"),
        **os.environ,
        "JAX_PLATFORMS": "cpu",
        "CUDA_VISIBLE_DEVICES": "",
    }


class _Server:
    def __init__(self) -> None:
        self.owner = os.getpid()
        self.control, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), *map(os.path.abspath, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=worker_environment(),
                pass_fds=[theirs.fileno()],
                # Ctrl-C then reaches the main process alone, which ends the workers quietly.
                start_new_session=True,
            )
        self.has_forked = False

    def fork(self, connection: socket.socket) -> int | None:
        """The new worker's pid, or None if the server has ended."""
        try:
            parcels.send(self.control, list(libraries))
            socket.send_fds(self.control, [b"."], [connection.fileno(), 1, 2])
            self.has_forked = True
            return int.from_bytes(self.control.recv(8, socket.MSG_WAITALL), "little") or None
        except ConnectionError:
            return None
        except BaseException:
            # An answer that is left unread would be taken for the next worker's.
            self.stop()
            raise

    def stop(self) -> None:
        if self.owner == os.getpid():
            with contextlib.suppress(OSError):
                self.control.shutdown(socket.SHUT_RDWR)
            if not self.has_forked:
                self.process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
        self.control.close()


_server: _Server | None = None
_lock = threading.RLock()


def warm_up() -> _Server | None:
    """Start the server, without waiting for its imports. None where the system can't fork."""
    global _server
    with _lock:
        if _server is not None and (_server.owner != os.getpid() or _server.process.poll() is not None):
            stop()
        if _server is None and hasattr(os, "fork"):
            _server = _Server()
        return _server


def start_worker() -> tuple[int, socket.socket]:
    """A new worker's pid, and the socket to it."""
    with _lock:
        # The first server may be ending, for lack of work, just as the request comes.
        for _ in range(2):
            if (server := warm_up()) is None:
                raise Unshippable("this system has no fork")
            ours, theirs = socket.socketpair()
            with theirs:
                if pid := server.fork(theirs):
                    return pid, ours
            ours.close()
            stop()
    raise RuntimeError("Can't start DataLoader workers: see the error above. num_workers=0 needs none.")


@atexit.register
def stop() -> None:
    global _server
    with _lock:
        server, _server = _server, None
        if server is not None:
            server.stop()
