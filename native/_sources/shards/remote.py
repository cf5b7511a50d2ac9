"""Shards behind a URL."""

import array
import bisect
import copy
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from native._sources.shards.block_cache import Block, BlockCache
from native._sources.shards.file import ShardFile
from native._sources.shards.http import HttpStore
from native._sources.shards.hub import HubStore
from native._sources.shards.process import PerProcess
from native._sources.shards.store import Pieces, Store
from native._sources.shards.urls import identity_of, is_http, shown


class Stores:
    """The connections of a set of shards: in each process, one to each store."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._open = PerProcess(_no_stores)

    def of(self, url: str) -> Store:
        head, _, outer = url.partition("::")
        origin = re.match(r"[^/]*://[^/?]*", head)
        kind, key = Store, (origin[0] if origin else head, outer)
        if is_http(url):
            kind, key = HttpStore, (key[0], "")
        elif url.startswith("hf://") and not url.startswith("hf://buckets/"):
            kind = HubStore
        elif url.startswith(("zip://", "tar://")):
            key = "", outer
        lock, stores = self._open()
        with lock:
            if key not in stores:
                stores[key] = kind(url, self._options)
            return stores[key]


def _no_stores() -> tuple[Any, dict[tuple[str, str], Store]]:
    return threading.Lock(), {}


class RemoteFile(ShardFile):
    """A shard behind a URL. Every byte that it gives is of the version that was opened.

    A read that lies in a block is served from the cache. If the block is not there, it is downloaded whole
    where more of it will be wanted, and otherwise only the range is.
    """

    remote = True

    def __init__(self, url: str, stores: Stores) -> None:
        self.name, self.identity = shown(url), identity_of(url)
        self._url, self._stores = url, stores
        store = stores.of(url)
        self._version = store.retrying(lambda: store.version(url), self.name)
        self.size, self.stamp = self._version.size, self._version.stamp
        self._starts, self._stops = array.array("q"), array.array("q")

    def divide(
        self, ranges: np.ndarray, first: int, cache: BlockCache, is_worth_fetching: Callable[[int], bool]
    ) -> None:
        """`ranges` are the `(N, 2)` bytes of its blocks in rising order, which are numbered from `first`."""
        self._starts, self._stops = (array.array("q", column.tolist()) for column in ranges.T)
        self._first, self._cache, self._is_worth_fetching = first, cache, is_worth_fetching
        self._key = f"{self.identity}\n{self.stamp}"

    def undivided(self) -> "RemoteFile":
        """The same version of the file, of which only what is read is downloaded."""
        file = copy.copy(self)
        file._starts = self._starts[:0]
        return file

    def fetch(self, number: int, waits: bool = True) -> Pieces | None:
        """Puts a block in the cache, unless it is there. Gives its bytes if they were downloaded."""
        block = self._block(number - self._first)
        return self._cache.fill(block, lambda: self._download(block.start, block.stop - block.start), waits)

    def _block(self, at: int) -> Block:
        return Block(self._first + at, self._key, self._starts[at], self._stops[at])

    def _read(self, offset: int, length: int) -> bytes:
        at, data = bisect.bisect_right(self._starts, offset) - 1, None
        if at >= 0 and offset + length <= self._stops[at]:
            block = self._block(at)
            data = self._cache.read(block, inside := offset - block.start, length)
            if data is None and self._is_worth_fetching(block.number):
                if (whole := self.fetch(block.number)) is not None:
                    return b"".join(whole)[inside : inside + length]
                data = self._cache.read(block, inside, length)
        return b"".join(self._download(offset, length)) if data is None else data

    def _download(self, offset: int, length: int) -> Pieces:
        store = self._stores.of(self._url)

        def ask() -> Pieces:
            data, is_same = store.read(self._url, offset, offset + length, self._version)
            if is_same is None:
                # A file that is unchanged after the read was unchanged during it.
                is_same = store.version(self._url, again=True).stamp == self.stamp
            if not is_same:
                raise self.changed()
            if (count := sum(map(len, data))) != length:
                raise ConnectionError(f"{count} bytes came in place of {length}")
            return data

        return store.retrying(ask, self.name)
