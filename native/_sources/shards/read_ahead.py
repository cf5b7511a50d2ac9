"""Fetches blocks before they are wanted, where reading a sample alone would be slow.

What comes next is told from the reads themselves, so it works in any thread or worker and after a resume.
Reads in rising order are followed by the next blocks. Reads that keep to a sampler's plan are followed by the
plan's next window. Any others are scattered, and get a warning.
"""

import collections
import contextlib
import os
import threading
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from native._sources.shards.block_cache import BlockCache, Scratch
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.order import UNPLANNED
from native._sources.shards.process import PerProcess
from native._sources.shards.remote import RemoteFile
from native.host._threads import task

WINDOWS_KEPT = 4
"""The last, this one and the next, and room to make room in."""

_THREADS = 16
_BYTES_AHEAD = 64 << 20
_STREAK = 4
"""How many reads in a row show a pattern."""
_LONGEST_STEP = 256
"""How far a read in rising order may lie from the last, as when threads or processes take turns."""


class BlockTable(NamedTuple):
    """The blocks of all shards."""

    starts: np.ndarray
    """The index of each one's first sample."""
    sizes: np.ndarray
    shards: np.ndarray

    def of(self, indices: Any) -> Any:
        return self.starts.searchsorted(indices, "right") - 1


class _Plan(NamedTuple):
    """The window in which a sampler will read each block during one epoch."""

    version: Any = None
    windows: np.ndarray | None = None

    def window_of(self, block: int) -> int:
        return UNPLANNED if self.windows is None else int(self.windows[block])

    def blocks_from(self, window: int) -> Iterator[int]:
        """The blocks of a window, and then those of the next."""
        for number in (window, window + 1):
            yield from np.flatnonzero(self.windows == number).tolist()


class _ReadHistory(threading.local):
    """One thread's last read, and how many before it were in rising order or kept to the plan."""

    index = window = -2
    rising = planned = 0

    def fits(self, window: int) -> bool:
        """Whether a read in this window keeps to the plan."""
        return window != UNPLANNED and 0 <= window - self.window <= 1


class _State:
    """What one process knows of its reads, and of the threads that fetch for it."""

    def __init__(self) -> None:
        self.history = _ReadHistory()
        self.lock = threading.Lock()
        self.wanted: collections.deque[int] = collections.deque()
        self.followed: collections.deque[Any] = collections.deque(maxlen=8)
        self.fetched: set[int] = set()
        """Since the last cue, which spares each read a look at the cache."""
        self.threads = 0
        self.plan = _Plan()
        self.trusted: Any = None
        """The version of the last plan that was followed."""
        self.scatter = 0.0


class ReadAhead:
    """Watches a source's reads, and fetches the blocks that will come next.

    `grows` says whether the cache's limit may rise to hold a plan's windows.
    """

    def __init__(
        self,
        shards: Sequence[Any],
        blocks: BlockTable,
        scratch: Scratch,
        decoded: DecodedCache,
        cache: BlockCache | None,
        grows: bool,
    ) -> None:
        self._files = [shard.file for shard in shards]
        self._blocks, self._scratch, self._decoded = blocks, scratch, decoded
        self._cache, self._grows = cache or BlockCache(scratch, 0), grows
        self._ends = blocks.sizes.cumsum()
        self._firsts = blocks.shards.searchsorted(np.arange(len(shards)))
        self._step = min(max(sum(shard.length for shard in shards) // 16, 1), _LONGEST_STEP)
        self._remote_bytes = blocks.sizes[
            np.array([file.remote for file in self._files])[blocks.shards]
        ].sum()
        self._whole_bytes = blocks.sizes[
            np.array([shard.whole_blocks for shard in shards])[blocks.shards]
        ].sum()
        self._state = PerProcess(_State)
        self._warned = False

    def check_window(self, window: int) -> None:
        needed = min(WINDOWS_KEPT * max(window, self._blocks.sizes.max()), self._remote_bytes)
        if not self._grows and self._cache.limit < needed:
            raise ValueError(
                f"cache_limit is {self._cache.limit} bytes, so blocks would be dropped before they are used. "
                f"Raise it to {needed}, which holds {WINDOWS_KEPT} windows, or lower window."
            )

    def announce(self, plan: np.ndarray) -> None:
        """Gives each block's window to every reader. It goes by a file, since workers may be running."""
        self._scratch.renew()
        partial = os.path.join(self._scratch.path, f"{uuid.uuid4().hex}.npy")
        np.save(partial, plan)
        os.replace(partial, os.path.join(self._scratch.path, "plan.npy"))

    def note(self, index: int) -> None:
        """Is called before a sample is read, and waits for its block, unless the reads are scattered."""
        state, block = self._state(), int(self._blocks.of(index))
        history, plan = state.history, state.plan
        if not history.fits(window := plan.window_of(block)):
            # A sampler may have begun another epoch.
            plan = self._latest_plan(state)
            window = plan.window_of(block)
        if index != history.index:
            history.rising = history.rising + 1 if 0 < index - history.index <= self._step else 0
            if window != UNPLANNED:
                history.planned = history.planned + 1 if history.fits(window) else 0
                history.window = window
            history.index = index
            state.scatter += (float(not (history.rising or history.planned)) - state.scatter) / 12
        # A new plan is trusted at once, so that an epoch's first blocks don't come one after another.
        if window != UNPLANNED and (history.planned >= _STREAK or state.trusted != plan.version):
            state.trusted = plan.version
            self._follow(state, (plan.version, window), plan.blocks_from(window))
        elif history.rising >= _STREAK:
            stop = max(self._ends.searchsorted(self._ends[block] + _BYTES_AHEAD), block + 2)
            self._follow(state, block, range(block + 1, min(stop, len(self._ends))))
        elif state.scatter > 0.75:
            self.warn_of_scatter()
            if self._remote_bytes > self._cache.limit:
                return
        if block not in state.fetched:
            self._fetch(state, block)

    def _latest_plan(self, state: _State) -> _Plan:
        path = os.path.join(self._scratch.path, "plan.npy")
        try:
            status = os.stat(path)
            if (version := (status.st_ino, status.st_mtime_ns)) == state.plan.version:
                return state.plan
            plan = np.load(path)
        except FileNotFoundError:
            with state.lock:
                self._scratch.renew()
            return _Plan()
        used = plan != UNPLANNED
        largest = int(np.bincount(plan[used], self._blocks.sizes[used], 1).max())
        self._decoded.limit = max(self._decoded.limit, 2 * largest)
        if self._grows:
            self._cache.limit = max(self._cache.limit, WINDOWS_KEPT * largest)
        state.plan = _Plan(version, plan)
        return state.plan

    def _follow(self, state: _State, cue: Any, blocks: Iterable[Any]) -> None:
        """Has threads fetch `blocks` in place of what still waits, unless this cue was followed lately."""
        if not self._remote_bytes or cue in state.followed:
            return
        with state.lock:
            state.followed.append(cue)
            state.fetched = set()
            state.wanted = collections.deque(map(int, blocks))
        self._add_thread(state)

    def _add_thread(self, state: _State) -> None:
        """Each new thread adds the next, since a start waits for its thread and would hold up the reader."""
        with state.lock:
            if not state.wanted or state.threads >= _THREADS:
                return
            state.threads += 1
        # They end when nothing waits, and don't hold up an exit.
        threading.Thread(target=self._work, args=(state,), name="shard-read-ahead", daemon=True).start()

    def _work(self, state: _State) -> None:
        while True:
            # The read that needs the block tries again, and raises the error where the sample is known.
            with task(), contextlib.suppress(Exception):
                with state.lock:
                    if not state.wanted:
                        state.threads -= 1
                        return
                    block = state.wanted.popleft()
                self._add_thread(state)
                self._fetch(state, block)

    def _fetch(self, state: _State, block: int) -> None:
        shard = self._blocks.shards[block]
        if isinstance(file := self._files[shard], RemoteFile):
            file.fetch(block - self._firsts[shard])
            state.fetched.add(block)

    def warn_of_scatter(self, stacklevel: int = 2) -> None:
        is_kept = not self._grows and self._remote_bytes <= self._cache.limit
        if self._remote_bytes and not is_kept:
            cost = "they are remote, and each read waits for the network"
        elif self._whole_bytes > self._decoded.limit:
            cost = "their images are compressed in groups, and each read decodes a whole group"
        else:
            return
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"These shards are read in a scattered order, as shuffle=True gives. That is slow, since "
                f"{cost}. Give the loader sampler=datarax_compat.utils.data.BlockShuffleSampler(dataset).",
                stacklevel=stacklevel,
            )
