"""State that belongs to one process, the threads that wait for storage, and optional packages."""

import importlib
import os
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from native.host._threads import ThreadPool

_T = TypeVar("_T")
_THREADS = 32


class PerProcess(Generic[_T]):
    """Gives each process its own `make()`, since locks, threads and sockets survive no fork or pickling."""

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make = make
        self._made: dict[int, _T] = {}

    def __call__(self) -> _T:
        pid = os.getpid()
        return self._made[pid] if pid in self._made else self._made.setdefault(pid, self._make())

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make,)


class IoThreads:
    """The pool that opens and downloads remote shards. Its threads end once nothing holds this object."""

    def __init__(self) -> None:
        self.pool = ThreadPool(_THREADS)
        weakref.finalize(self, self.pool.stop, 0).atexit = False


_threads: weakref.WeakValueDictionary[int, IoThreads] = weakref.WeakValueDictionary()


def io_threads() -> IoThreads:
    """This process's, which all its shards share."""
    return _threads.get(os.getpid()) or _threads.setdefault(os.getpid(), IoThreads())


def require(module: str, purpose: str, package: str = "'datarax-compat[shards]'") -> Any:
    """Imports an optional module."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module}. Run: pip install {package}", name=module
        ) from error
