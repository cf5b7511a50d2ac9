"""The pieces of Parquet and Arrow files that were decoded last."""

import math
import operator
import threading
from collections.abc import Callable, Hashable
from typing import Any

from cachetools import LRUCache

from native._sources.shards.process import PerProcess

_OVERHEAD = 2048
"""Roughly what the objects around a piece take, which matters for a column of labels."""


class _Entries:
    """One process's cached pieces, each with its size. `DecodedCache` evicts, since its limit rises."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pieces: LRUCache[Hashable, tuple[Any, int]] = LRUCache(math.inf, operator.itemgetter(1))
        self.loading: dict[Hashable, threading.Lock] = {}
        self.largest = 0


class DecodedCache:
    """A cache of decoded pieces in each process: `limit` bytes, or three of the largest if that is more."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._held = PerProcess(_Entries)

    def get(self, key: Hashable, load: Callable[[], tuple[Any, int]]) -> Any:
        """The piece that `load` gives with its size. Of threads that want the same one, only one loads it."""
        held = self._held()
        with held.lock:
            if (found := held.pieces.get(key)) is not None:
                return found[0]
            turn = held.loading.setdefault(key, threading.Lock())
        with turn:
            with held.lock:
                if (found := held.pieces.get(key)) is not None:
                    return found[0]
            piece, size = load()
            with held.lock:
                held.loading.pop(key, None)
                held.pieces[key] = piece, size + _OVERHEAD
                held.largest = max(held.largest, size + _OVERHEAD)
                while held.pieces.currsize > max(self.limit, 3 * held.largest):
                    held.pieces.popitem()
        return piece
