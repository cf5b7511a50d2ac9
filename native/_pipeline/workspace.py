"""The memory and the compiled programs that are kept for reuse, under one budget for the process."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from native import host
from native._pipeline.outputs import OutputPool
from native.host._jpeg_index import hold_index
from native.host._threads import tasks_paused

T = TypeVar("T")

_MOST_PROGRAMS = 64
"""Each takes a few MB. Multi-scale training uses up to a few dozen in turn."""
_SPARE_PROGRAMS = 8
"""How many outlive the last loader, so that a script that makes a loader for each epoch compiles once."""
_MOST_BUFFERS = 32
_MOST_LATEST = 4


class Workspace:
    """The buffers that all loaders and pipelines share. Each holds it, so it goes with the last of them.

    Attributes:
        buffers: host memory for batches.
        outputs: memory for the programs' results.
        index: keeps the JPEG index alive.
    """

    def __init__(self, index: object = None) -> None:
        self.index = index
        self.buffers = host.BufferPool(_MOST_BUFFERS)
        self.outputs = OutputPool()
        self._latest: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return hold_workspace, ()

    def paused(self, timeout: float | None) -> contextlib.AbstractContextManager[bool]:
        """A block in which none of our threads works. It gives False if one still does after `timeout`."""
        return tasks_paused(timeout)

    def remember(self, program: Hashable, arguments: Any) -> None:
        """Keep a program's arguments for `explain` to time, while it is among the last few to have run."""
        if self._latest.pop(program, None) is None and len(self._latest) >= _MOST_LATEST:
            self._latest.pop(list(self._latest)[0], None)  # noqa: RUF015 (another thread may add to it)
        self._latest[program] = arguments

    def latest(self, program: Hashable) -> Any:
        return self._latest.get(program)


_held: Callable[[], Workspace | None] = lambda: None  # noqa: E731


def hold_workspace() -> Workspace:
    """The process's workspace, which lives for as long as the caller keeps it."""
    global _held
    workspace = _held()
    if workspace is None:
        _held = weakref.ref(workspace := Workspace(hold_index()))
        weakref.finalize(workspace, _keep_programs, _SPARE_PROGRAMS).atexit = False
    return workspace


def workspace() -> Workspace:
    """The process's workspace if anything holds it, and otherwise one for the moment."""
    return _held() or Workspace()


class Kept:
    """A compiled program in the cache, which holds the only strong reference to it."""

    def __init__(self, program: Any) -> None:
        self._program = program
        self.last_used = next(_clock)

    def use(self) -> Any:
        self.last_used = next(_clock)
        return self._program


# No lock: a finalizer can run inside any allocation, and each dict call here is atomic.
_programs: dict[Hashable, Kept] = {}
_clock = itertools.count()


def keep_program(key: Hashable, make: Callable[[], Any]) -> Kept:
    """The program for `key`. A new one may push out the one that has gone unused for longest."""
    kept = _programs.get(key)
    if kept is None:
        _keep_programs(_MOST_PROGRAMS - 1)
        kept = _programs[key] = Kept(make())
    return kept


def _keep_programs(count: int) -> None:
    newest_first = sorted(_programs.copy().items(), key=lambda item: -item[1].last_used)
    for key, _ in newest_first[count:]:
        _programs.pop(key, None)
