"""Timing the steps of a loader's samples, for `explain()`."""

import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

from datarax_compat._chains.translation import name_of

BUILT_IN_STEPS = "built-in steps"
_MOST_NAMES = 128


def label_of(step: Any, index: int) -> str:
    """The name to time a step of the user's under. It tells two `Lambda`s of one chain apart."""
    inner = getattr(step, "lambd", None)
    return f"step {index} ({name_of(step)}{'' if inner is None else ' of ' + name_of(inner)})"


class StepClock:
    """Adds up the seconds in each named piece of work, without those of the pieces inside it.

    Attributes:
        name: of the piece that is running.
        steps: where it isn't None, chains note the names of their steps in it.
    """

    def __init__(self) -> None:
        self.name = ""
        self.steps: dict[str, None] | None = None
        self._seconds: dict[str, float] = {}
        self._inner = 0.0

    def run(self, name: str, call: Callable[..., Any], *arguments: Any) -> Any:
        outer, outer_name, start = self._inner, self.name, perf_counter()
        self._inner, self.name = 0.0, name
        try:
            return call(*arguments)
        finally:
            spent = perf_counter() - start
            if name in self._seconds or len(self._seconds) < _MOST_NAMES:
                self._seconds[name] = self._seconds.get(name, 0.0) + spent - self._inner
            self._inner, self.name = outer + spent, outer_name

    def drain(self) -> dict[str, float]:
        """The seconds since the last call."""
        seconds, self._seconds, self._inner = self._seconds, {}, 0.0
        return seconds


class _Timing(threading.local):
    """The clock of the batch that this thread is loading, if any."""

    clock: StepClock | None = None


timing = _Timing()
