"""The samples that a sampler is about to give, in a file that its process shares with the loader's workers.

A loader asks its sampler far ahead of the reads. So an announcement fetches nothing. It gives the sample's
block a turn, and whoever then reads the sample fetches the blocks whose turns come next.
"""

import collections
import contextlib
import os
import threading

import numpy as np

from native._sources.shards.process import PerProcess
from native._sources.shards.scratch import Scratch

_SAMPLES = 1 << 18
_TURNS = 1 << 16
"""How many of each the file holds. A newer one takes an older one's place, which costs only time."""
_LAYOUT = np.dtype([("count", "<i8", 1), ("samples", "<i8", (_SAMPLES, 2)), ("blocks", "<i8", _TURNS)])
"""The number of turns so far; each sample's row plus one, and its turn; and each turn's block."""


class _Mapped:
    """One process's view of the file, and the turns that it gave last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.arrays: list[np.ndarray] | None = None
        self.turns: collections.OrderedDict[int, int] = collections.OrderedDict()
        self.held = 0


class Announcements:
    """`sizes` holds each block's bytes. Without room for the file, nothing is ever announced."""

    def __init__(self, scratch: Scratch, sizes: np.ndarray) -> None:
        self._scratch, self._sizes = scratch, sizes
        self._mapped = PerProcess(_Mapped)
        self._is_open = False

    def open(self) -> None:
        """Makes the file. Workers that start later read it."""
        self._scratch.renew()
        self._is_open = True
        if not os.path.exists(self._path):
            with contextlib.suppress(OSError):
                # Written out in full, since a map of a sparse file ends the process when the disk is full.
                with open(partial := f"{self._path}-{os.getpid()}", "wb") as file:
                    file.write(bytes(_LAYOUT.itemsize))
                os.replace(partial, self._path)
                self._mapped().arrays = None

    def add(self, rows: np.ndarray, blocks: np.ndarray, memory: int) -> None:
        """A block keeps its turn until `memory` bytes of other blocks have been announced since its last."""
        self.open()
        if (arrays := self._arrays()) is None:
            return
        (count, samples, order), own = arrays, self._mapped()
        turns = []
        with own.lock:
            for block in blocks.tolist():
                if block not in own.turns:
                    own.turns[block] = turn = int(count[0])
                    order[turn % _TURNS], count[0] = block, turn + 1
                    own.held += self._sizes[block]
                own.turns.move_to_end(block)
                turns.append(own.turns[block])
                while own.held > memory and len(own.turns) > 1:
                    own.held -= self._sizes[own.turns.popitem(last=False)[0]]
        samples[rows % _SAMPLES] = np.stack([rows + 1, turns], axis=1)

    def take(self, row: int) -> int | None:
        """The turn of an announced sample. Once it is taken, the sample is no longer announced."""
        if not self._is_open or (arrays := self._arrays()) is None:
            return None
        announced, turn = (slot := arrays[1][row % _SAMPLES]).tolist()
        if announced != row + 1:
            return None
        slot[0] = 0
        return turn

    def blocks_from(self, turn: int, size: int) -> list[int]:
        """The block of a turn, and about `size` bytes of those that follow it."""
        arrays = self._arrays()
        assert arrays is not None
        count, _, order = arrays
        blocks: list[int] = []
        left = size + self._sizes[order[turn % _TURNS]]
        while turn < count[0] and left > 0 and len(blocks) < _TURNS:
            blocks.append(int(order[turn % _TURNS]))
            turn, left = turn + 1, left - max(self._sizes[blocks[-1]], 1)
        return blocks

    @property
    def _path(self) -> str:
        return os.path.join(self._scratch.path, "announcements")

    def _arrays(self) -> list[np.ndarray] | None:
        if (own := self._mapped()).arrays is None:
            with contextlib.suppress(OSError):
                mapped = np.asarray(np.memmap(self._path, _LAYOUT, "r+"))
                own.arrays = [mapped[name][0] for name in ("count", "samples", "blocks")]
        return own.arrays
