"""Iterating over a sampler so that a resumed run can make it give the same order again.

A sampler can't be saved, so it is replayed from the start of its epoch. If it draws from a shared generator
as it goes, a validation pass or the training loop may draw in between. So it always finds each generator as
it left it, and its order depends only on the generators' states at the start.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from datarax_compat._tensor import Tensor, is_torch_tensor
from datarax_compat.utils.data._generators import Handle


@dataclasses.dataclass
class SamplerRecord:
    """What replaying a sampler needs, beyond the states of the loader's generators at the epoch's start.

    Attributes:
        start: by name, the states that the other generators had then.
        pulls: how often it has been asked for a batch, counting `iter`. Prefetching runs ahead of delivery.
        parted: the generators from which it has drawn after something else had.
    """

    start: dict[str, Any] = dataclasses.field(default_factory=dict)
    pulls: int = 0
    parted: set[str] = dataclasses.field(default_factory=set)


class SamplerPass:
    """The batches of indices of one epoch.

    While nothing else draws from a generator, the sampler's draws move it on, as they do in torch.

    Args:
        watched: by name, the generators that the sampler may draw from after its first batch.

    Attributes:
        drawn_from: the names of those that it has drawn from.
    """

    def __init__(self, record: SamplerRecord, watched: Mapping[str, Handle]) -> None:
        self.pulls = 0
        self.drawn_from: set[str] = set()
        self._record = record
        self._watched = watched
        self._own: dict[str, Any] = {}
        self._batches: Iterator[Any] = iter(())

    def follow(self) -> None:
        """Have the sampler go on from the generators as they are now."""
        self._own = {name: handle.get() for name, handle in self._watched.items()}

    def open(self, sampler: Any) -> None:
        self.follow()
        self._batches = self._pull(lambda: iter(sampler))

    def __iter__(self) -> "SamplerPass":
        return self

    def __next__(self) -> Any:
        return self._pull(self._batches.__next__)

    def _pull(self, ask: Callable[[], Any]) -> Any:
        self.pulls += 1
        self._record.pulls = max(self._record.pulls, self.pulls)
        shared = {name: now for name, own in self._own.items() if (now := self._watched[name].get()) != own}
        for name in shared:
            self._watched[name].set(self._own[name])
        try:
            return ask()
        finally:
            for name, handle in self._watched.items():
                self._settle(name, handle, shared.get(name))

    def _settle(self, name: str, handle: Handle, shared: Any) -> None:
        """Keep the sampler's state of a generator, and put back everyone else's if that is another."""
        before, self._own[name] = self._own[name], handle.get()
        if self._own[name] != before:
            self.drawn_from.add(name)
            if shared is not None and name not in self._record.parted:
                # The others would draw what the sampler has drawn, and so would its own next epoch.
                self._record.parted.add(name)
                shared = handle.stirred(shared)
        if shared is not None:
            handle.set(shared)


def unshared(indices: Any) -> list[Any]:
    """A batch's indices as a list that the sampler can't change by using its objects again."""
    indices = list(_copied(indices))
    return indices if set(map(type, indices)) <= {int} else list(map(_copied, indices))


def _copied(value: Any) -> Any:
    if isinstance(value, Tensor) or is_torch_tensor(value):
        return value.clone()
    return value.copy() if type(value) in (list, dict, np.ndarray) else value
