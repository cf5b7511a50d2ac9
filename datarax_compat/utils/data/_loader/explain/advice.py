"""The one change that would make a loader fastest, judged from what it has measured."""

import math
from collections.abc import Iterator, Mapping

from datarax_compat._chains import BUILT_IN_STEPS, DECODING
from datarax_compat.utils.data._loader.options import Options
from native import host

_KEEPS_UP = 0.05
"""A loop that waits for less than this share of its time has nothing to gain."""
_LEAST_GAIN = 1.25


def best_change(
    options: Options, seconds: Mapping[str, float], waiting: float | None, *, scales: bool, can_cache: bool
) -> str:
    """A sentence, from the `seconds` that a sample takes in each piece of work.

    Args:
        scales: whether more workers would share that work.
        can_cache: whether the dataset decodes files that a cache would keep, and there is none.
    """
    if waiting is not None and waiting < _KEEPS_UP:
        return "none, since the loop hardly waits for data"
    gain, change = max(_changes(options, seconds, scales, can_cache), default=(0.0, ""))
    return change if gain >= _LEAST_GAIN else "none that stands out, so more cores would gain most"


def _changes(
    options: Options, seconds: Mapping[str, float], scales: bool, can_cache: bool
) -> Iterator[tuple[float, str]]:
    """Each change, with the factor that it gains at most: from the idle cores, or from a step's time."""
    cores, workers = host.usable_cores(), max(options.num_workers, 1)
    if scales and workers < cores:
        yield cores / workers, f"set num_workers={cores}, since {workers} of {cores} cores now load samples"
    total = sum(seconds.values()) or 1
    for name, spent in seconds.items():
        gain = total / (total - spent) if spent < total else math.inf
        amount = f"{spent / total:.0%} of a sample's time on the host"
        if name == DECODING and can_cache:
            yield gain, f'pass cache="memory" if the decoded images fit, since {name} take {amount}'
        elif name not in (DECODING, BUILT_IN_STEPS):
            yield gain, f"speed up {name}, or put built-in steps in its place, since it takes {amount}"
