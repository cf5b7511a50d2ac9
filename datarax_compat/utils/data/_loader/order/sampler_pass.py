"""Iterating over a sampler so that a resumed run can make it give the same order again."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._tensor import Tensor, is_torch_tensor
from datarax_compat.utils.data._loader.order import sampler_state
from datarax_compat.utils.data._loader.order.generators import Handle
from datarax_compat.utils.data._loader.order.own_draws import OwnDraws
from datarax_compat.utils.data._loader.order.sampler_state import States
from native._pipeline.checkpoint import Position

_FIRST_BATCH = 2
"""The number of the pull that gives it, since `iter` is the first."""
_MOST_MARKED = 1 << 18
"""The characters of a state that is too large to copy after every batch."""


class Bookmark(NamedTuple):
    """A place inside an epoch, from which a sampler whose own state holds its position can go on."""

    samples: int
    states: States
    next_checksum: int
    """Of the indices that follow, by which a resumed run knows that the sampler has gone on from there."""


@dataclasses.dataclass
class SamplerRecord:
    """What replaying a sampler needs, beyond the states of the loader's generators at the epoch's start.

    Attributes:
        start: by name, the states that the other generators had then.
        pulls: how often it has been asked for a batch, counting `iter`. Prefetching runs ahead of delivery.
        parted: as in `OwnDraws`.
        states: the samplers' own, at the epoch's start.
        bookmark: that of the latest checkpoint, if there is one.
        draws_late: whether it has drawn after its first batch.
        ended: whether it had nothing more to give at the latest checkpoint. Set only if it has a state.
    """

    start: dict[str, Any] = dataclasses.field(default_factory=dict)
    pulls: int = 0
    parted: set[str] = dataclasses.field(default_factory=set)
    states: States = dataclasses.field(default_factory=dict)
    bookmark: Bookmark | None = None
    draws_late: bool = False
    ended: bool = False


class SamplerPass:
    """The batches of indices of one epoch.

    Args:
        samplers: the one to iterate over, and then each that it wraps.
        watched: by name, the generators that the sampler may draw from after its first batch.
        delivered: the epoch's position, behind which no bookmark is needed.

    Attributes:
        samples: how many indices it has given.
        may_be_spent: whether a state from between two passes has just been loaded. Some samplers leave theirs
            at the end of a pass, so that loading it gives an empty one before the next.
        holds_position: whether the samplers' own states say how far they have come.
        left_state: whether the pass has changed a sampler that has no `state_dict`, in a way that its next
            pass may depend on. None until the pass is closed.
        found, left: the samplers' fingerprints before the pass, and once it is closed.
        counted: the counters that the user's samplers have moved by themselves, as they left them.
    """

    def __init__(
        self,
        samplers: list[Any],
        batched: bool,
        record: SamplerRecord,
        watched: Mapping[str, Handle],
        delivered: Position,
    ) -> None:
        self.pulls = self.samples = 0
        self.may_be_spent = False
        self.draws = OwnDraws(watched, record.parted)
        self.left_state: bool | None = None
        self._samplers = samplers
        self._batched = batched
        self._record = record
        self._delivered = delivered
        self._batches: Iterator[Any] = iter(())
        self.found = self.left = sampler_state.fingerprint(samplers)
        self.counted: dict[str, int] = {}
        self._counting = [] if sampler_state.are_built_in(samplers) else samplers
        self.holds_position = bool(record.states) and sampler_state.hold_no_indices(samplers, record.states)
        self._marks = collections.deque[tuple[int, States]]() if self.holds_position else None

    def open(self) -> None:
        self.draws.follow()
        self._mark()
        with self._pulling():
            self._batches = iter(self._samplers[0] if self._samplers else ())

    def __iter__(self) -> "SamplerPass":
        return self

    def __next__(self) -> list[Any]:
        # The first batch may change a state for the whole epoch, so the second tells if it holds a position.
        tells = self._marks is not None and self.pulls == _FIRST_BATCH
        before = sampler_state.read_states(self._samplers) if tells else None
        try:
            with self._pulling():
                batch = self._next_batch()
        except StopIteration:
            self.close()
            raise
        indices = _unshared(batch if self._batched else [batch])
        self.samples += len(indices)
        self._mark(before)
        return indices

    def _next_batch(self) -> Any:
        if self.may_be_spent:
            self.may_be_spent = False
            with contextlib.suppress(StopIteration):
                return next(self._batches)
            self.draws.write(self.draws.states)
            self._batches = iter(self._samplers[0])
        return next(self._batches)

    def close(self) -> None:
        if self.left_state is None:
            self.left = sampler_state.fingerprint(self._samplers)
            self.left_state = self.left != self.found

    def latest_mark(self) -> tuple[int, States] | None:
        """The samples and the states at the end of the last batch of indices that is wholly delivered."""
        while self._marks and len(self._marks) > 1 and self._marks[1][0] <= self._delivered.samples:
            self._marks.popleft()
        return self._marks[0] if self._marks else None

    def _mark(self, unmoved: States | None = None) -> None:
        if self._marks is None:
            return
        states = sampler_state.read_states(self._samplers)
        if unmoved is not None and (states == unmoved or len(json.dumps(states)) > _MOST_MARKED):
            self._marks, self.holds_position = None, states != unmoved
        else:
            self._marks.append((self.samples, states))
            self.latest_mark()

    @contextlib.contextmanager
    def _pulling(self) -> Iterator[None]:
        self.pulls += 1
        self._record.pulls = max(self._record.pulls, self.pulls)
        before, counters = self.draws.states, sampler_state.counters(self._counting)
        try:
            with self.draws.running():
                yield
        finally:
            self.counted.update(sampler_state.counters(self._counting).items() - counters.items())
        self._record.draws_late |= self.pulls > _FIRST_BATCH and self.draws.states != before


def _unshared(indices: Any) -> list[Any]:
    """A batch's indices as a list that the sampler can't change by using its objects again."""
    indices = list(_copied(indices))
    return indices if set(map(type, indices)) <= {int} else list(map(_copied, indices))


def _copied(value: Any) -> Any:
    if isinstance(value, Tensor) or is_torch_tensor(value):
        return value.clone()
    return value.copy() if type(value) in (list, dict, np.ndarray) else value
