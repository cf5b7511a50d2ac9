"""The samples that a sampler is about to give, in a file that its process shares with the loader's workers.

A loader asks its sampler far ahead of the reads. So an announcement fetches nothing. It gives the sample's
block a turn, and whoever then reads the sample fetches the blocks whose turns come next.
"""

import collections
import contextlib
import threading

import numpy as np

from native._sources.shards.process import PerProcess
from native._sources.shards.scratch import Scratch, SharedFile

_SAMPLES = 1 << 18
_TURNS = 1 << 16
"""How many of each the file holds. A newer one takes an older one's place, which costs only time."""
_COUNT, _SLOTS, _BLOCKS = 0, 1, 1 + 2 * _SAMPLES
"""Where the file has the number of turns so far; each sample's row plus one, and its turn; and each turn's
block."""


class _Turns:
    """The turns that one process gave last, and the bytes of their blocks."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.by_block: collections.OrderedDict[int, int] = collections.OrderedDict()
        self.held = 0


class Announcements:
    """`sizes` holds each block's bytes. Without room for the file, nothing is ever announced."""

    def __init__(self, scratch: Scratch, sizes: np.ndarray) -> None:
        self._file, self._sizes = SharedFile(scratch, "announcements", _BLOCKS + _TURNS), sizes
        self._turns = PerProcess(_Turns)
        self._is_open = False

    def open(self) -> memoryview | None:
        """Makes the file, and gives its words. Workers that start later read it."""
        self._is_open = True
        with contextlib.suppress(OSError):
            return self._file.open().words
        return None

    def add(self, rows: np.ndarray, blocks: np.ndarray, memory: int) -> None:
        """A block keeps its turn until `memory` bytes of other blocks have been announced since its last."""
        if (words := self.open()) is None:
            return
        own, turns = self._turns(), []
        with own.lock:
            for block in blocks.tolist():
                if block not in own.by_block:
                    own.by_block[block] = turn = words[_COUNT]
                    words[_BLOCKS + turn % _TURNS], words[_COUNT] = block, turn + 1
                    own.held += self._sizes.item(block)
                own.by_block.move_to_end(block)
                turns.append(own.by_block[block])
                while own.held > memory and len(own.by_block) > 1:
                    own.held -= self._sizes.item(own.by_block.popitem(last=False)[0])
        slots = np.asarray(words[_SLOTS:_BLOCKS]).reshape(-1, 2)
        slots[rows % _SAMPLES] = np.stack([rows + 1, turns], axis=1)

    def take(self, row: int) -> int | None:
        """The turn of an announced sample. Once it is taken, the sample is no longer announced."""
        if not self._is_open or (words := self._words()) is None:
            return None
        if words[slot := _SLOTS + 2 * (row % _SAMPLES)] != row + 1:
            return None
        words[slot] = 0
        return words[slot + 1]

    def blocks_from(self, turn: int, size: int) -> list[int]:
        """The block of a turn, and about `size` bytes of those that follow it."""
        words = self._words()
        assert words is not None
        blocks: list[int] = []
        left = size + self._sizes.item(words[_BLOCKS + turn % _TURNS])
        while turn < words[_COUNT] and left > 0 and len(blocks) < _TURNS:
            blocks.append(words[_BLOCKS + turn % _TURNS])
            turn, left = turn + 1, left - max(self._sizes.item(blocks[-1]), 1)
        return blocks

    def _words(self) -> memoryview | None:
        return file.words if (file := self._file.current()) else self.open()
