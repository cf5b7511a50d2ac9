"""Timing the steps of a loader's samples, for `explain()`."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from datarax_compat._chains.translation import name_of, own_code

BUILT_IN_STEPS = "built-in steps"
DECODING = "decoding and resizing"
_MOST_NAMES = 128


def label_of(step: Any, index: int) -> str:
    """The name to time a step under. It tells two `Lambda`s of one chain apart."""
    inner = getattr(step, "lambd", None)
    if inner is None and own_code(step) is None:
        return BUILT_IN_STEPS
    return f"step {index} ({name_of(step)}{'' if inner is None else ' of ' + name_of(inner)})"


class StepClock:
    """Adds up the seconds in each named piece of work, without those of the pieces inside it."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}
        self._inner = 0.0

    def run(self, name: str, call: Callable[..., Any], *arguments: Any) -> Any:
        outer, self._inner, start = self._inner, 0.0, perf_counter()
        try:
            return call(*arguments)
        finally:
            spent = perf_counter() - start
            if name in self._seconds or len(self._seconds) < _MOST_NAMES:
                self._seconds[name] = self._seconds.get(name, 0.0) + spent - self._inner
            self._inner = outer + spent

    def drain(self) -> dict[str, float]:
        """The seconds since the last call."""
        seconds, self._seconds, self._inner = self._seconds, {}, 0.0
        return seconds
