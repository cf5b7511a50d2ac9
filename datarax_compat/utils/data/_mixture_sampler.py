"""A sampler that mixes several datasets in given shares."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import NamedSharding

from datarax_compat._tensor import as_numpy
from datarax_compat.utils.data._block_order import BlockOrder, Blocks, sources_under, turns_of
from datarax_compat.utils.data._mixture_order import Turns, shares_of, shuffled
from datarax_compat.utils.data._resumable_sampler import Pass, ResumableSampler, check_positive
from datarax_compat.utils.data.dataset import ConcatDataset
from native import Key


class _Change(NamedTuple):
    """Where the weights were last changed, and how many samples had been drawn from each part by then."""

    epoch: int
    position: int
    drawn: list[int]


class MixtureSampler(ResumableSampler):
    """Draws from the parts of a `ConcatDataset` in exact shares, spread evenly over the epoch.

    A part is shuffled, and used up before any of it comes again. The next epoch goes on where this one
    stopped, so short epochs still reach every sample. Each pass is the next epoch until `set_epoch` is
    called, and from then on the epoch that it names. To change the weights, make the sampler with the new
    ones and load the old one's state.

    >>> sampler = MixtureSampler(ConcatDataset([range(90), range(10)]), weights=[0.7, 0.3], num_samples=20)
    >>> sum(index >= 90 for index in sampler)
    6

    Args:
        weights: each part's share. They need not add up to 1.
        num_samples: the length of an epoch, for all processes together. By default, the dataset's.
        window: shuffles the parts that are `Shards` by blocks, as `BlockShuffleSampler` does with it.
        num_replicas, rank, drop_last: as for `BlockShuffleSampler`.
    """

    def __init__(
        self,
        dataset: ConcatDataset[Any],
        weights: Sequence[float],
        num_samples: int | None = None,
        *,
        window: int | None = None,
        seed: int = 0,
        num_replicas: int | None = None,
        rank: int | None = None,
        drop_last: bool = False,
    ) -> None:
        if not hasattr(dataset, "cumulative_sizes"):
            raise TypeError(
                f"dataset must be a ConcatDataset of the parts, but is a {type(dataset).__name__}."
            )
        super().__init__(num_replicas, rank, drop_last)
        self.dataset, self.window, self.seed = dataset, window, operator.index(seed)
        self.num_samples = check_positive("num_samples", len(dataset) if num_samples is None else num_samples)
        self._starts = np.array([0, *dataset.cumulative_sizes])
        self._lengths: list[int] = np.diff(self._starts).tolist()
        self._weights = _checked_weights(weights, self._lengths, self.num_samples)
        self._blocks: dict[int, Blocks] = {}
        if window is not None:
            self.window = window = check_positive("window", window)
            self._blocks = {n: Blocks(part) for n, part in enumerate(dataset.datasets) if sources_under(part)}
            if not self._blocks:
                raise ValueError("window is for parts that are a datasets.Shards, and there are none.")
            for blocks in self._blocks.values():
                blocks.make_room(window)
        self._readers = (self.num_replicas or 1) if self._blocks else 1
        """The number of processes that have blocks of their own. A run keeps the one that it began with."""
        self._batch_size = 0
        """Under `sharding=`, that of the batches in which each reader's rows are put side by side."""
        self._is_loaded = self._is_set = self._has_ended = False
        self._change = _Change(0, 0, [0] * len(self._lengths))

    @property
    def weights(self) -> tuple[float, ...]:
        return tuple(self._weights)

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self._is_set, self._has_ended = True, False

    def __iter__(self) -> Iterator[int]:
        indices = super().__iter__()
        self._has_ended = False
        return indices

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "epoch": self.epoch + self._has_ended,
            "weights": list(self._weights),
            "change": [self._change.epoch, self._change.position, list(self._change.drawn)],
            "readers": self._readers,
            "batch_size": self._batch_size,
        }

    def _load(self, state: Mapping[str, Any], epoch: int, stored: Pass) -> None:
        weights, change = list(map(float, state["weights"])), _Change(*state["change"])
        self._readers, self._batch_size, self._is_loaded = (
            int(state["readers"]),
            int(state["batch_size"]),
            True,
        )
        if weights != self._weights:
            # Within a batch whose rows were regrouped, the samples so far are not the first of their parts.
            if self._regroups and stored.position % self._batch_size and stored.position < self.num_samples:
                raise ValueError("The weights can change only between two batches, and this state is in one.")
            position = min(stored.position, self.num_samples)
            start, drawn, turns = self._stretch(epoch, position, weights, change)
            before, _ = turns.between(position - start, position - start)
            change = _Change(epoch, position, (drawn + before).tolist())
        self._change, self._has_ended = change, False
        super()._load(state, epoch, stored)

    def _follow(self, sharding: NamedSharding, batch_size: int) -> np.ndarray:
        readers = super()._follow(sharding, batch_size)
        if self._blocks and not self._is_loaded:
            self._readers, self._batch_size = int(readers.max()) + 1, batch_size
        return readers

    def _divide(self, readers: int) -> None:
        if self._blocks and not self._is_loaded:
            self._readers = readers

    def _count_readers(self) -> int:
        return self._readers

    @property
    def _regroups(self) -> bool:
        return self._readers > 1 and self._batch_size > 0 and not self._batch_size % self._readers

    def _end_pass(self) -> None:
        super()._end_pass()
        self._has_ended = self._is_set
        self.epoch += not self._is_set

    def _length(self) -> int:
        return self.num_samples

    def _settings(self) -> dict[str, Any]:
        return {
            "lengths of the parts": self._lengths,
            "num_samples": self.num_samples,
            "window": self.window,
            "seed": self.seed,
        }

    def _plan(self) -> dict[str, Any]:
        return {"total": self.num_samples}

    def _stretch(
        self, epoch: int, position: int, weights: Sequence[float], change: _Change
    ) -> tuple[int, np.ndarray, Turns]:
        """The part of an epoch with these weights: its start, each part's draws before it, and its turns."""
        start, drawn = 0, np.array(change.drawn, np.int64)
        if epoch != change.epoch:
            drawn += shares_of(weights, self.num_samples - change.position)
            drawn += (epoch - change.epoch - 1) * np.array(shares_of(weights, self.num_samples))
        elif position >= change.position:
            start = change.position
        key = Key.of(self.seed).child(0).child(epoch)
        return start, drawn, Turns(shares_of(weights, self.num_samples - start), self._readers, key)

    def _order(self, plan: Mapping[str, Any]) -> Callable[[np.ndarray], np.ndarray]:
        return self._order_of(self.epoch, self._pass.position)

    def _order_of(self, epoch: int, position: int) -> Callable[[np.ndarray], np.ndarray]:
        start, drawn, turns = self._stretch(epoch, position, self._weights, self._change)
        streams = list(map(self._stream, range(len(self._lengths))))

        def at(places: np.ndarray) -> np.ndarray:
            if self._regroups:
                size, rows = self._batch_size, places % self._batch_size
                readers, ranks = np.divmod(rows, size // self._readers)
                is_whole = places - rows + size <= self.num_samples
                places = np.where(is_whole, places - rows + ranks * self._readers + readers, places)
            if len(places) > 1 and places[-1] < places[0] - self._batch_size:
                # The place that evens out a rank's share has wrapped around to the epoch's start.
                return np.r_[at(places[:-1]), at(places[-1:])]
            places = np.where(places < start, places % max(self.num_samples - start, 1), places - start)
            before, parts = turns.between(first := int(places.min()), int(places.max()) + 1)
            draws, parts = ((drawn + before)[parts] + turns_of(parts))[places - first], parts[places - first]
            indices = self._starts[parts]
            for part in np.unique(parts).tolist():
                indices[parts == part] += streams[part](draws[parts == part])
            return indices

        return at

    def _stream(self, part: int) -> Callable[[np.ndarray], np.ndarray]:
        """A function from the numbers of a part's draws to its samples."""
        length, key, window = self._lengths[part], Key.of(self.seed).child(1).child(part), self.window
        if part not in self._blocks or window is None:
            return functools.partial(shuffled, length=length, key=key)

        @functools.lru_cache(2)
        def order(number: int) -> BlockOrder:
            return BlockOrder(self._blocks[part], length, range(self._readers), window, key.child(number))

        def at(draws: np.ndarray) -> np.ndarray:
            passes, samples = np.divmod(draws, length)
            for number in np.unique(passes).tolist():
                samples[passes == number] = order(number).at(samples[passes == number])
            return samples

        return at

    def _samples_ahead(self) -> int:
        counts = [
            blocks.samples_per(self.window or 0) * sum(self._weights) / self._weights[part]
            for part, blocks in self._blocks.items()
            if blocks.is_remote and self._weights[part]
        ]
        return math.ceil(min(counts, default=0)) * self._processes

    def _announce(self, indices: np.ndarray) -> None:
        parts = self._starts.searchsorted(indices, "right") - 1
        for part, blocks in self._blocks.items():
            if len(own := indices[parts == part]):
                blocks.announce(own - self._starts[part])

    def _epoch_indices(self) -> Iterator[np.ndarray]:
        """The indices of the current epoch, in pieces, with no effect on the sampler or the shards."""
        at, step = self._order_of(self.epoch, 0), 1 << 16
        for start in range(0, self.num_samples, step):
            yield at(np.arange(start, min(start + step, self.num_samples)))


def _checked_weights(weights: Any, lengths: list[int], num_samples: int) -> list[float]:
    values = (
        as_numpy(weights).astype(np.float64) if hasattr(weights, "shape") else np.array(weights, np.float64)
    )
    if values.shape != (len(lengths),):
        raise ValueError(
            f"weights must be one number for each of the {len(lengths)} parts, but is {weights!r}."
        )
    if not (np.isfinite(values).all() and values.min() >= 0 and values.any()):
        raise ValueError(f"weights must be finite, not negative and not all zero, but is {weights!r}.")
    for part, count in enumerate(shares_of(values.tolist(), num_samples)):
        if values[part] and not lengths[part]:
            raise ValueError(f"Part {part} is empty, so its weight must be 0.")
        if values[part] and not count:
            raise ValueError(
                f"Part {part} would never be drawn, since its share of num_samples={num_samples} is under "
                "one sample. Raise num_samples or its weight."
            )
    return values.tolist()
