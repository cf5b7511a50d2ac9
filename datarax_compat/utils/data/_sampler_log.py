"""Iterating over a sampler so that a resumed run can make it give the same order again.

A sampler can't be saved, so it is replayed from the start of its epoch. That fails if it draws from a shared
generator as it goes, because a validation pass or the training loop may draw in between. So each time that it
draws after something else has, the state that it found is logged.
"""

import dataclasses
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from datarax_compat._tensor import Tensor, is_torch_tensor
from datarax_compat.utils.data._generators import Handle

_MOST_ENTRIES = 16
"""After so many, the sampler goes on from a generator of its own, so that the stored state stays small."""


@dataclasses.dataclass
class SamplerRecord:
    """What replaying a sampler needs, beyond the generators' states at the start of the epoch.

    Attributes:
        pulls: how often it has been asked for a batch, counting `iter`. Prefetching runs ahead of delivery.
        entries: for some pulls, the states of generators by name.
    """

    pulls: int = 0
    entries: dict[int, dict[str, Any]] = dataclasses.field(default_factory=dict)


class SamplerLog:
    """The batches of indices of one epoch. It repeats the pulls that `record` has, and then adds to it.

    Args:
        watched: by name, the generators that the sampler may draw from after its first batch.

    Attributes:
        drawn_from: the names of those that it has drawn from.
    """

    def __init__(self, record: SamplerRecord, watched: Mapping[str, Handle]) -> None:
        self.record = record
        self.pulls = 0
        self.drawn_from: set[str] = set()
        self._watched = watched
        self._left: dict[str, Any] = {}
        self._own: dict[str, Any] = {}
        self._batches: Iterator[Any] = iter(())

    def expect(self, names: list[str]) -> None:
        """Take note that a replay will have these generators in the states that they have now."""
        self._left.update({name: self._watched[name].get() for name in names if name in self._watched})

    def open(self, sampler: Any) -> None:
        self._batches = self._pull(lambda: iter(sampler))

    def __iter__(self) -> "SamplerLog":
        return self

    def __next__(self) -> Any:
        return self._pull(self._batches.__next__)

    def _pull(self, ask: Callable[[], Any]) -> Any:
        number, self.pulls = self.pulls, self.pulls + 1
        is_new = number >= self.record.pulls
        self.record.pulls = max(self.record.pulls, self.pulls)
        if not self._watched:
            return ask()
        shared = {name: self._watched[name].get() for name in self._own}
        for name, state in (self._own | self.record.entries.get(number, {})).items():
            self._watched[name].set(state)
        before = {name: handle.get() for name, handle in self._watched.items()}
        try:
            return ask()
        finally:
            self._note(number, before, is_new)
            for name, state in shared.items():
                self._watched[name].set(state)

    def _note(self, number: int, before: dict[str, Any], is_new: bool) -> None:
        after = {name: state for name in before if (state := self._watched[name].get()) != before[name]}
        moved = {
            name: before[name] for name in after.keys() - self._own if before[name] != self._left.get(name)
        }
        self.drawn_from |= after.keys()
        self._left |= after
        self._own |= {name: after[name] for name in after.keys() & self._own}
        entries = self.record.entries
        if moved and is_new:
            entries[number] = moved
        if number in entries and sum(earlier <= number for earlier in entries) >= _MOST_ENTRIES:
            for name, state in entries[number].items():
                # A new seed, since going on from here would repeat what the others draw next.
                self._own[name] = self._watched[name].seeded(zlib.crc32(repr(state).encode()))


def unshared(indices: Any) -> list[Any]:
    """A batch's indices as a list that the sampler can't change by using its objects again."""
    indices = list(_copied(indices))
    return indices if set(map(type, indices)) <= {int} else list(map(_copied, indices))


def _copied(value: Any) -> Any:
    if isinstance(value, Tensor) or is_torch_tensor(value):
        return value.clone()
    return value.copy() if type(value) in (list, dict, np.ndarray) else value
