"""Fetches blocks before they are wanted, where reading a sample alone would be slow.

A sampler announces the indices that it is about to give. Where none does, reads in rising order are followed
by the next blocks. Any others are scattered, and get a warning.
"""

import collections
import contextlib
import functools
import threading
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from native._sources.shards.announcements import Announcements
from native._sources.shards.block_cache import BlockCache
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.process import PerProcess
from native._sources.shards.remote import RemoteFile
from native._sources.shards.scratch import Scratch
from native.host._threads import task

WINDOWS_KEPT = 4
"""The last, this one and the next, and room to make room in."""

_THREADS = 16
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
        self.waiting: collections.OrderedDict[int, None] = collections.OrderedDict()
        self.turns: set[int] = set()
        """Those that have been followed."""
        self.threads = 0
        self.scatter = 0.0


class ReadAhead:
    """Fetches the blocks that will come next.

    Args:
        scratch, cache: None if no shard is remote.
        grows: whether the cache's limit may rise to hold a sampler's windows.
    """

    def __init__(
        self,
        shards: Sequence[Any],
        blocks: BlockTable,
        decoded: DecodedCache,
        scratch: Scratch | None,
        cache: BlockCache | None,
        grows: bool,
    ) -> None:
        self._files = [shard.file for shard in shards]
        self._blocks, self._scratch, self._decoded = blocks, scratch, decoded
        self._cache, self._grows = cache or BlockCache("", 0), grows
        self._ends = blocks.sizes.cumsum()
        self._firsts = blocks.shards.searchsorted(np.arange(len(shards)))
        self._step = min(max(sum(shard.length for shard in shards) // 16, 1), _LONGEST_STEP)
        self.remote_bytes, self._whole_bytes = (
            int(blocks.sizes[np.array(flags)[blocks.shards]].sum())
            for flags in ([file.remote for file in self._files], [shard.whole_blocks for shard in shards])
        )
        self._window = 0
        """The most bytes of blocks that a sampler has open at once."""
        self._announcements = scratch and Announcements(scratch, blocks.sizes)
        self._state = PerProcess(_State)
        for shard, first in zip(shards, self._firsts.tolist(), strict=True):
            if scratch and isinstance(shard.file, RemoteFile):
                # No method of this object, which would make a cycle and keep the scratch folder.
                about = self._state, scratch, self._cache, self.remote_bytes, first
                shard.file.divide(shard.blocks().ranges, functools.partial(_is_worth_fetching, *about))
        self._warned = False

    def make_room(self, window: int) -> None:
        """For a sampler that has `window` bytes of blocks open at once."""
        window = max(window, self._window, int(self._blocks.sizes.max()))
        needed = min(WINDOWS_KEPT * window, self.remote_bytes)
        if not self._grows and self._cache.limit < needed:
            raise ValueError(
                f"cache_limit is {self._cache.limit} bytes, so blocks would be dropped before they are used. "
                f"Raise it to {needed}, which holds {WINDOWS_KEPT} windows, or lower window."
            )
        self._window, self._decoded.limit = window, max(self._decoded.limit, 2 * window)
        if self._grows:
            self._cache.limit = max(self._cache.limit, WINDOWS_KEPT * window)
        if self._announcements:
            self._announcements.open()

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
                state.turns = state.turns | {turn} if len(state.turns) < _REMEMBERED else {turn}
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
        sizes, count = self._blocks.sizes, 0
        with state.lock:
            for block in blocks:
                if block not in state.expected:
                    state.expected_bytes += sizes[block]
                    state.expected[block] = state.waiting[block] = None
                state.expected.move_to_end(block)
                count += 1
            # An older block may have left the cache, so it is fetched again if it comes again.
            while state.expected_bytes > (WINDOWS_KEPT - 1) * ahead and len(state.expected) > count:
                block, _ = state.expected.popitem(last=False)
                state.expected_bytes -= sizes[block]
                state.waiting.pop(block, None)
        self._add_thread(state)

    def _add_thread(self, state: _State) -> None:
        """Each new thread adds the next, since a start waits for its thread and would hold up the reader."""
        with state.lock:
            if not state.waiting or state.threads >= _THREADS:
                return
            state.threads += 1
        # They end when nothing waits, and don't hold up an exit.
        threading.Thread(target=self._work, args=(state,), name="shard-read-ahead", daemon=True).start()

    def _work(self, state: _State) -> None:
        while True:
            # The read that needs the block tries again, and raises the error where the sample is known.
            with task(), contextlib.suppress(Exception):
                with state.lock:
                    if not state.waiting:
                        state.threads -= 1
                        return
                    block, _ = state.waiting.popitem(last=False)
                self._add_thread(state)
                shard = self._blocks.shards[block]
                if isinstance(file := self._files[shard], RemoteFile):
                    file.fetch(block - self._firsts[shard], waits=False)

    def warn_of_scatter(self, stacklevel: int = 2, fix: str = "") -> None:
        is_kept = not self._grows and self.remote_bytes <= self._cache.limit
        if self.remote_bytes and not is_kept:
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


def _is_worth_fetching(
    state: PerProcess[_State], scratch: Scratch, cache: BlockCache, remote_bytes: int, first: int, block: int
) -> bool:
    """Whether the rest of a shard's block would be read before the cache drops it."""
    scratch.renew()
    return remote_bytes <= cache.limit or first + block in state().expected
