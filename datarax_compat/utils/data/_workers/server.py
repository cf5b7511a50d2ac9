"""The process that forks workers, reports how each one ended, and kills them all when its parent goes."""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
import traceback
from typing import NamedTuple, NoReturn

from datarax_compat.utils.data._workers import parcels
from datarax_compat.utils.data._workers.work import work


class Exited(NamedTuple):
    code: int
    """Negative for a signal."""


def serve_as_fork(descriptor: int) -> NoReturn:
    """`serve`, in a fork of the main process, after letting go of that one's files, signals and terminal."""
    try:
        os.setsid()
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        # Objects still refer to these numbers, so they are pointed elsewhere and not closed.
        inherited = set(map(int, os.listdir("/proc/self/fd"))) - {2, descriptor}
        nothing = os.open(os.devnull, os.O_RDWR)
        for open_file in inherited:
            os.dup2(nothing, open_file)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        serve(descriptor, idle_seconds=None)
    finally:
        os._exit(1)


def serve(descriptor: int, idle_seconds: float | None) -> NoReturn:
    """A request is the libraries to import, then a worker's socket, stdout and stderr. It answers the pid.

    It ends when its parent hangs up, or after `idle_seconds` with no worker.
    """
    control = socket.socket(fileno=descriptor)
    workers: dict[int, socket.socket] = {}
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(waker.fileno())
    events = select.poll()
    events.register(control, select.POLLIN)
    events.register(woken, select.POLLIN)
    with contextlib.suppress(OSError, EOFError):
        while ready := dict(events.poll(None if workers or not idle_seconds else idle_seconds * 1000)):
            if woken.fileno() in ready:
                woken.recv(4096)
                _reap(workers)
            if control.fileno() in ready:
                _preload(parcels.receive(control))
                _, descriptors, _, _ = socket.recv_fds(control, 1, 3)
                if not descriptors:
                    break
                connection = socket.socket(fileno=descriptors[0])
                if (pid := os.fork()) == 0:
                    _become_worker(connection, descriptors[1:], [control, woken, waker, *workers.values()])
                workers[pid] = connection
                for output in descriptors[1:]:
                    os.close(output)
                control.sendall(pid.to_bytes(8, "little"))
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    os._exit(0)


def _preload(libraries: list[str]) -> None:
    for name in libraries:
        # The worker will meet the same error, and can report it.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    # A collection in a worker would otherwise write to, and so copy, every page of the imported modules.
    gc.freeze()


def _reap(workers: dict[int, socket.socket]) -> None:
    for pid in list(workers):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with workers.pop(pid) as connection, contextlib.suppress(OSError):
                parcels.send(connection, Exited(os.waitstatus_to_exitcode(status)))


def _become_worker(connection: socket.socket, outputs: list[int], others: list[socket.socket]) -> NoReturn:
    code = 1
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for other in others:
            other.close()
        for standard, output in enumerate(outputs, 1):
            os.dup2(output, standard)
            os.close(output)
        work(connection)
        code = 0
    except (EOFError, ConnectionError):
        code = 0
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
