"""An order that shuffles blocks, and then the samples within a window of blocks.

It is worked out a window at a time, so its memory follows the number of blocks and not that of samples.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import native
from datarax_compat.utils.data.dataset import ConcatDataset, Subset
from native import Key


class Blocks:
    """The blocks that a dataset's samples lie in, seen through the `Subset`s and `ConcatDataset`s around it.

    Attributes:
        sources: the shards under it.
        sizes: each block's bytes.
        counts: how many of the dataset's samples each block holds.
        is_remote: whether some are remote, so that it pays to announce them.

    Raises:
        TypeError: a part of the dataset is not a `datasets.Shards`.
    """

    sizes: np.ndarray
    counts: np.ndarray

    def __init__(self, dataset: Any) -> None:
        self.length = len(dataset)
        self._members: np.ndarray | None = None
        """The samples, block by block. None if that is their own order."""
        self._indices: np.ndarray | None = None
        self._parts: list[Blocks] = []
        if isinstance(dataset, ConcatDataset | Subset):
            self._parts = list(map(Blocks, _parts_of(dataset)))
            self._starts = np.cumsum([0, *(part.length for part in self._parts)])
            self._firsts = np.cumsum([0, *(len(part.sizes) for part in self._parts)])
            self.sources: list[native.ShardSource] = [each for part in self._parts for each in part.sources]
            self.sizes = np.concatenate([part.sizes for part in self._parts])
            self.counts = np.concatenate([part.counts for part in self._parts])
            if isinstance(dataset, Subset):
                self._indices = checked_indices(dataset)
            is_in_order = self._indices is None and all(part._members is None for part in self._parts)
        else:
            self.sources = [source := _source_of(dataset)]
            self.sizes = source._blocks.sizes
            self.counts = np.diff(source._blocks.starts, append=len(source))
            is_in_order = source._order is None
        if not is_in_order:
            blocks = self.of(np.arange(self.length))
            self.counts = np.bincount(blocks, minlength=len(self.sizes))
            self._members = np.argsort(blocks, kind="stable")
        self._offsets = self.counts.cumsum() - self.counts
        self.is_remote = any(source._is_remote for source in self.sources)

    def of(self, samples: np.ndarray) -> np.ndarray:
        """The block of each of these samples."""
        if not self._parts:
            return self.sources[0]._blocks_of(samples)
        blocks = np.empty(len(samples), np.int64)
        for number, places, inner in self._split(samples):
            blocks[places] = self._firsts[number] + self._parts[number].of(inner)
        return blocks

    def samples_in(self, blocks: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """The sample of each rank within each block."""
        places = self._offsets[blocks] + ranks
        return places if self._members is None else self._members[places]

    def announce(self, samples: np.ndarray) -> None:
        """Tells the shards that these samples will be read soon."""
        if not self._parts:
            return self.sources[0]._announce(samples)
        for number, _, inner in self._split(samples):
            self._parts[number].announce(inner)

    def make_room(self, window: int) -> None:
        for source in self.sources:
            source._make_room(window)

    def samples_per(self, window: int) -> int:
        """About how many samples a window holds."""
        sizes = self.sizes[self.counts > 0]
        return int(max(window, sizes.max(initial=1)) * self.length / max(sizes.sum(), 1)) + 1

    def _split(self, samples: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """For each part that has some of the samples, its number, which they are, and their indices in it."""
        samples = samples if self._indices is None else self._indices[samples]
        owners = self._starts.searchsorted(samples, "right") - 1
        masks = ((owner, owners == owner) for owner in np.unique(owners).tolist())
        return [(owner, mask, samples[mask] - self._starts[owner]) for owner, mask in masks]


def checked_indices(subset: Subset[Any]) -> np.ndarray:
    """A subset's indices, counted from the start."""
    indices, length = np.asarray(subset.indices, np.int64), len(subset.dataset)
    if len(indices) and not -length <= indices.min() <= indices.max() < length:
        raise IndexError(
            f"A Subset has indices from {indices.min()} to {indices.max()}, for {length} samples."
        )
    return indices % max(length, 1)


def sources_under(dataset: Any) -> list[native.ShardSource]:
    """The shards among a dataset's parts."""
    if isinstance(dataset, ConcatDataset | Subset):
        return [source for part in _parts_of(dataset) for source in sources_under(part)]
    # Looked up on the instance alone, so that no `__getattr__` of the user's runs.
    source = getattr(dataset, "__dict__", {}).get("_source")
    return [source] if isinstance(source, native.ShardSource) else []


def _parts_of(dataset: ConcatDataset[Any] | Subset[Any]) -> Sequence[Any]:
    return [dataset.dataset] if isinstance(dataset, Subset) else dataset.datasets


def _source_of(dataset: Any) -> native.ShardSource:
    if not isinstance(source := getattr(dataset, "_source", None), native.ShardSource):
        raise TypeError(
            "dataset must be a datasets.Shards, or a Subset or ConcatDataset of those, but is a "
            f"{type(dataset).__name__}. If it wraps a Shards and keeps its indices, pass that Shards here."
        )
    if len(dataset) != len(source):
        raise ValueError(f"{type(dataset).__name__} changes the length of its shards. Use a Subset for that.")
    return source


class BlockOrder:
    """One pass over a dataset.

    The blocks are shuffled, and laid end to end. Each reader gets a stretch of them, so a block has one
    reader unless it is at an end of a stretch. A reader shuffles the samples within each of its windows.

    Args:
        total: the number of places. With more than there are samples the first samples are repeated, and with
            fewer the last are left out.
        readers: which reader has each place, as a pattern that repeats.
        window: the most bytes in a window, which is at least one block.
        key: None keeps the samples in their own order.
    """

    def __init__(
        self, blocks: Blocks, total: int, readers: Sequence[int], window: int, key: Key | None
    ) -> None:
        self._blocks, self._window, self._key = blocks, window, key
        self._readers = np.asarray(readers)
        self._shares = np.bincount(self._readers)
        self._turns = turns_of(self._readers)
        periods, rest = divmod(total, len(readers))
        lengths = periods * self._shares + np.bincount(self._readers[:rest], minlength=len(self._shares))
        self._edges = np.r_[0, lengths.cumsum()]
        self._windows: dict[int, np.ndarray] = {}
        self._open: dict[int, tuple[int, np.ndarray]] = {}
        """By reader, its latest window's number and shuffled samples."""
        if key is not None and total:
            order = np.argsort(_ranks(key.child(0), np.arange(len(blocks.sizes))), kind="stable")
            self._order = order[blocks.counts[order] > 0]
            self._ends = blocks.counts[self._order].cumsum()

    def at(self, places: np.ndarray) -> np.ndarray:
        """The samples at these places, which is quickest if they rise from call to call."""
        periods, columns = np.divmod(places, len(self._readers))
        readers = self._readers[columns]
        spots = self._edges[readers] + periods * self._shares[readers] + self._turns[columns]
        if self._key is None:
            return spots % self._blocks.length
        samples = np.empty(len(places), np.int64)
        for reader in np.unique(readers).tolist():
            own, edges = np.flatnonzero(readers == reader), self._windows_of(reader)
            numbers = edges.searchsorted(spots[own], "right") - 1
            for number in np.unique(numbers).tolist():
                if self._open.get(reader, (-1,))[0] != number:
                    self._open[reader] = number, self._shuffled(np.arange(*edges[number : number + 2]))
                found = own[numbers == number]
                samples[found] = self._open[reader][1][spots[found] - edges[number]]
        return samples

    def _windows_of(self, reader: int) -> np.ndarray:
        """Where the reader's windows start and end, among the samples of the shuffled blocks."""
        if reader not in self._windows:
            (start, stop), length, count = (
                self._edges[reader : reader + 2],
                self._blocks.length,
                len(self._ends),
            )
            first, last = (
                spot // length * count + self._ends.searchsorted(spot % length, "right")
                for spot in (start, stop - 1)
            )
            laps, runs = np.divmod(np.arange(first, last + 1), count)
            ends, held = laps * length + self._ends[runs], self._blocks.sizes[self._order[runs]].cumsum()
            # A lone block that is gone through twice is still one block.
            edges, run = [start], len(runs) if count == 1 else 0
            while run < len(runs):
                room = (held[run - 1] if run else 0) + self._window
                run = max(int(held.searchsorted(room, "right")), run + 1)
                edges.append(ends[run - 1])
            self._windows[reader] = np.array([*(edges[:-1] or edges), stop])
        return self._windows[reader]

    def _shuffled(self, spots: np.ndarray) -> np.ndarray:
        assert self._key is not None
        runs = self._ends.searchsorted(spots := spots % self._blocks.length, "right")
        blocks = self._order[runs]
        samples = self._blocks.samples_in(blocks, spots - self._ends[runs] + self._blocks.counts[blocks])
        return samples[np.argsort(_ranks(self._key.child(1), samples), kind="stable")]


def turns_of(values: np.ndarray) -> np.ndarray:
    """For each of some small integers, how often it has come before."""
    counts, turns = np.bincount(values), np.empty(len(values), np.int64)
    turns[np.argsort(values, kind="stable")] = np.arange(len(values)) - np.repeat(
        counts.cumsum() - counts, counts
    )
    return turns


def _ranks(key: Key, items: np.ndarray) -> np.ndarray:
    # Sorting by our own hash gives the same order in every version of NumPy, as a resumed run needs.
    high, low = key.child(items).words
    return high.astype(np.uint64) << 32 | low
