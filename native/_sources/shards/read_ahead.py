"""Fetches blocks before they are wanted, where reading a sample alone would be slow.

A sampler announces the indices that it is about to give. Where none does, reads in rising order are followed
by the next blocks. Any others are scattered, and get a warning.
"""

import collections
import functools
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from native._sources.shards.announcements import Announcements
from native._sources.shards.block_cache import BlockCache
from native._sources.shards.block_folder import BlockFolder
from native._sources.shards.block_ring import BlockRing
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.process import PerProcess, io_threads
from native._sources.shards.remote import RemoteFile
from native._sources.shards.scratch import Scratch

WINDOWS_KEPT = 4
"""The last, this one and the next, and room to make room in."""

_SCRATCH_BYTES = 1 << 30
_BYTES_AHEAD = 64 << 20
_STREAK = 4
"""How many reads in a row show a rising order."""
_LONGEST_STEP = 256
"""How far a read in rising order may lie from the last, as when threads or processes take turns."""
_REMEMBERED = 4096


class BlockTable(NamedTuple):
    """The blocks of all shards."""

    starts: np.ndarray
    """The row of each one's first sample, among the rows of all shards end to end."""
    sizes: np.ndarray
    shards: np.ndarray

    def of(self, rows: Any) -> Any:
        return self.starts.searchsorted(rows, "right") - 1


class _ReadHistory(threading.local):
    """One thread's last read, and how many before it were in rising order."""

    row = followed = -2
    rising = 0

    def __init__(self) -> None:
        self.begun: set[int] = set()
        """The rows whose images are yet to come. A thread reads the targets of many before their images."""


class _State:
    """What one process expects, and the threads that fetch for it."""

    def __init__(self) -> None:
        self.history = _ReadHistory()
        self.lock = threading.Lock()
        self.expected: collections.OrderedDict[int, None] = collections.OrderedDict()
        """The blocks that were expected lately, the latest last."""
        self.expected_bytes = 0
        self.turns: set[int] = set()
        """Those that have been followed."""
        self.threads = io_threads()
        self.scatter = 0.0


class ReadAhead:
    """Fetches the blocks that will come next. `cache_dir` and `cache_limit` are a `ShardSource`'s."""

    def __init__(
        self,
        shards: Sequence[Any],
        blocks: BlockTable,
        decoded: DecodedCache,
        cache_dir: str | os.PathLike[str] | None,
        cache_limit: int | None,
    ) -> None:
        self._files = [shard.file for shard in shards]
        self._blocks, self._decoded = blocks, decoded
        self._grows = cache_dir is None and cache_limit is None
        """Whether the cache's limit may rise to hold a sampler's windows."""
        self._ends = blocks.sizes.cumsum()
        self._step = min(max(sum(shard.length for shard in shards) // 16, 1), _LONGEST_STEP)
        self.remote_bytes, self._whole_bytes = (
            int(blocks.sizes[np.array(flags)[blocks.shards]].sum())
            for flags in ([file.remote for file in self._files], [shard.whole_blocks for shard in shards])
        )
        self._window = 0
        """The most bytes of blocks that a sampler has open at once."""
        self._state = PerProcess(_State)
        self._warned = False
        self._announcements: Announcements | None = None
        if not self.remote_bytes:
            return
        self._announcements = Announcements(scratch := Scratch(), blocks.sizes)
        limit = _SCRATCH_BYTES if cache_limit is None else cache_limit
        self._cache: BlockCache = (
            BlockRing(scratch, limit, len(blocks.sizes), self.remote_bytes)
            if cache_dir is None
            else BlockFolder(cache_dir, cache_limit)
        )
        # No method of this object, which would make a cycle and keep the scratch folder.
        is_worth_fetching = functools.partial(_is_worth_fetching, self._state, self._cache, self.remote_bytes)
        for shard, first in zip(shards, blocks.shards.searchsorted(np.arange(len(shards))), strict=True):
            if isinstance(shard.file, RemoteFile):
                shard.file.divide(shard.blocks().ranges, int(first), self._cache, is_worth_fetching)

    def make_room(self, window: int) -> None:
        """For a sampler that has `window` bytes of blocks open at once."""
        window = max(window, self._window, int(self._blocks.sizes.max()))
        if self._announcements:
            if self._grows:
                self._cache.limit = max(self._cache.limit, WINDOWS_KEPT * window)
            elif self._cache.limit < (needed := min(WINDOWS_KEPT * window, self.remote_bytes)):
                raise ValueError(
                    f"cache_limit is {self._cache.limit} bytes, so blocks would be dropped before they are "
                    f"used. Raise it to {needed}, which holds {WINDOWS_KEPT} windows, or lower window."
                )
            if self._announcements.open() is None and not self._warned:
                # Its reads will look scattered, though not through the sampler's fault.
                self._warned = True
                warnings.warn(
                    "Cannot write to the temporary folder, so remote shards are not read ahead, which is "
                    "slow. Set TMPDIR to a folder that has room and can be written to.",
                    stacklevel=2,
                )
        self._window, self._decoded.limit = window, max(self._decoded.limit, 2 * window)

    def announce(self, rows: np.ndarray) -> None:
        """These rows will be read in this order, after those that were announced before."""
        if self._announcements and len(rows):
            self._announcements.add(rows, self._blocks.of(rows), 2 * self._window)

    def note(self, row: int, is_image: bool) -> None:
        """Is called before a field of a sample is read."""
        state = self._state()
        history = state.history
        if is_image and row in history.begun:
            history.begun.remove(row)
            return
        if row == history.row:
            return
        if len(history.begun) == _REMEMBERED:
            history.begun.clear()
        if not is_image:
            history.begun.add(row)
        turn = self._announcements.take(row) if self._announcements else None
        history.rising = history.rising + 1 if turn is None and 0 < row - history.row <= self._step else 0
        history.row = row
        # Local shards hear of no samples, and only know that a sampler shuffles their blocks.
        is_planned = turn is not None if self._announcements else self._window
        state.scatter += (float(not (is_planned or history.rising)) - state.scatter) / 12
        if self._announcements and turn is not None:
            if turn not in state.turns:
                if len(state.turns) >= _REMEMBERED:
                    state.turns.clear()
                state.turns.add(turn)
                self._expect(state, self._announcements.blocks_from(turn, self._window), self._window)
        elif history.rising >= _STREAK:
            if self.remote_bytes and (block := int(self._blocks.of(row))) != history.followed:
                history.followed, ahead = block, min(_BYTES_AHEAD, self._cache.limit // WINDOWS_KEPT)
                stop = max(self._ends.searchsorted(self._ends[block] + ahead), block + 2)
                self._expect(state, range(block, min(stop, len(self._ends))), ahead)
        elif state.scatter > 0.75:
            self.warn_of_scatter()

    def _expect(self, state: _State, blocks: Iterable[int], ahead: int) -> None:
        """Has threads fetch those of `blocks` that weren't expected lately. They hold about `ahead` bytes."""
        size_of, new, count = self._blocks.sizes.item, [], 0
        with state.lock:
            for block in blocks:
                if block not in state.expected:
                    state.expected_bytes += size_of(block)
                    state.expected[block] = None
                    new.append(block)
                state.expected.move_to_end(block)
                count += 1
            # An older block may have left the cache, so it is fetched again if it comes again.
            while state.expected_bytes > (WINDOWS_KEPT - 1) * ahead and len(state.expected) > count:
                state.expected_bytes -= size_of(state.expected.popitem(last=False)[0])
        for block in new:
            if isinstance(file := self._files[self._blocks.shards[block]], RemoteFile):
                # An error stays in the future. The read that needs the block tries again, and raises it.
                state.threads.pool.submit(_fetch, weakref.ref(file), state.expected, block)

    def warn_of_scatter(self, stacklevel: int = 2, fix: str = "") -> None:
        if self.remote_bytes and (self._grows or self.remote_bytes > self._cache.limit):
            cost = "they are remote, and each read waits for the network"
        elif self._whole_bytes > self._decoded.limit:
            cost = "their images are compressed in groups, and each read decodes a whole group"
        else:
            return
        if not self._warned:
            self._warned = True
            fix = fix or "Give the loader sampler=datarax_compat.utils.data.BlockShuffleSampler(dataset)."
            warnings.warn(
                f"These shards are read in a scattered order, as shuffle=True gives. That is slow, since "
                f"{cost}. {fix}",
                stacklevel=stacklevel,
            )


def _fetch(file: Callable[[], RemoteFile | None], expected: Container[int], block: int) -> None:
    """A block is passed over if its turn has gone by, or its shards are no longer in use."""
    if block in expected and (held := file()) is not None:
        held.fetch(block, waits=False)


def _is_worth_fetching(state: PerProcess[_State], cache: BlockCache, remote_bytes: int, block: int) -> bool:
    """Whether the rest of a block would be read before the cache drops it."""
    return remote_bytes <= cache.limit or block in state().expected
