"""The block of code inside which images may wait."""

import contextlib
import contextvars
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Protocol

DECODING = "decoding and resizing"
_SWITCH = "DATARAX_COMPAT_LAZY_IMAGES"


class Clock(Protocol):
    """Adds up the time in named pieces of work."""

    name: str
    """Of the piece that is running."""

    def run(self, name: str, call: Callable[..., Any], *arguments: Any) -> Any: ...


class _NoClock:
    """For a caller that has no use for the times."""

    name = ""

    def run(self, name: str, call: Callable[..., Any], *arguments: Any) -> Any:
        return call(*arguments)


NO_CLOCK = _NoClock()


class Deferral:
    """The loading of one batch, during which operations on images are recorded and not run.

    Attributes:
        clock: a step is charged to the piece of work that recorded it, whenever it is computed.
        planar: whether the batch will be wanted channels-first.
        tails: what finishes a stack whose values are asked for, while that is worth a compiled program.
        readers: the pieces of work that have asked for a tensor's values.
    """

    __slots__ = ("_holders", "clock", "planar", "readers", "tails")

    def __init__(self, clock: Clock, planar: bool) -> None:
        self.clock = clock
        self.planar = planar
        self.tails: Any = None
        self.readers: dict[str, None] = {}
        self._holders: list[tuple[weakref.ref[Any], Callable[[Any], None]]] = []

    def at_end(self, holder: Any, let_go: Callable[[Any], None]) -> None:
        """Call `let_go(holder)` at the end of the block, if the holder is still alive then."""
        self._holders.append((weakref.ref(holder), let_go))

    def end(self) -> None:
        holders, self._holders = self._holders, []
        for alive, let_go in holders:
            if (holder := alive()) is not None:
                let_go(holder)


_current: contextvars.ContextVar[Deferral | None] = contextvars.ContextVar("deferral", default=None)
current = _current.get
"""This thread's deferral, or None where everything runs at once."""


def timed(name: str, call: Callable[..., Any], *arguments: Any) -> Any:
    deferral = current()
    return call(*arguments) if deferral is None else deferral.clock.run(name, call, *arguments)


@contextlib.contextmanager
def deferring(clock: Clock = NO_CLOCK, planar: bool = True) -> Iterator[Deferral | None]:
    """Let images wait on this thread, unless `DATARAX_COMPAT_LAZY_IMAGES` is 0."""
    deferral = None if os.environ.get(_SWITCH) == "0" else Deferral(clock, planar)
    token = _current.set(deferral)
    try:
        yield deferral
    finally:
        try:
            if deferral is not None:
                deferral.end()
        finally:
            _current.reset(token)
