"""State that belongs to one process, and optional packages."""

import importlib
import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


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


def require(module: str, purpose: str, package: str = "'datarax-compat[shards]'") -> Any:
    """Imports an optional module."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module}. Run: pip install {package}", name=module
        ) from error
