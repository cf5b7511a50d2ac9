"""Shards behind a URL."""

import copy
import functools
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from native._sources.shards.block_cache import BlockCache
from native._sources.shards.file import ShardFile
from native._sources.shards.http import HttpStore
from native._sources.shards.hub import HubStore
from native._sources.shards.process import PerProcess
from native._sources.shards.store import Store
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

    def __init__(self, url: str, stores: Stores, cache: BlockCache) -> None:
        self.name, self.identity = shown(url), identity_of(url)
        self._url, self._stores, self._cache = url, stores, cache
        store = stores.of(url)
        self._version = store.retrying(lambda: store.version(url), self.name)
        self.size, self.stamp = self._version.size, self._version.stamp
        self._blocks = np.empty((0, 2), np.int64)
        self._is_worth_fetching: Callable[[int], bool] | None = None

    def divide(self, blocks: np.ndarray, is_worth_fetching: Callable[[int], bool]) -> None:
        """`blocks` are `(N, 2)` ranges of bytes in rising order. The function takes a position among them."""
        self._blocks, self._is_worth_fetching = blocks, is_worth_fetching

    def undivided(self) -> "RemoteFile":
        """The same version of the file, of which only what is read is downloaded."""
        file = copy.copy(self)
        file._blocks = self._blocks[:0]
        return file

    def fetch(self, block: int, waits: bool = True) -> bytes | None:
        """Puts a block in the cache, unless it is there. Gives its bytes if they were downloaded."""
        start, stop = self._blocks[block].tolist()
        download = functools.partial(self._download, start, stop - start)
        return self._cache.fill(self._key(start, stop), stop - start, download, waits)

    def _read(self, offset: int, length: int) -> bytes:
        block = int(self._blocks[:, 0].searchsorted(offset, "right")) - 1
        start, stop = self._blocks[block].tolist() if block >= 0 else (0, 0)
        if offset + length > stop or self._is_worth_fetching is None:
            return self._download(offset, length)
        cached = functools.partial(
            self._cache.read, self._key(start, stop), stop - start, offset - start, length
        )
        if (data := cached()) is None and self._is_worth_fetching(block):
            whole = self.fetch(block)
            data = cached() if whole is None else whole[offset - start : offset - start + length]
        return self._download(offset, length) if data is None else data

    def _key(self, start: int, stop: int) -> str:
        return f"{self.identity}\n{self.stamp}\n{start}\n{stop}"

    def _download(self, offset: int, length: int) -> bytes:
        store = self._stores.of(self._url)

        def ask() -> bytes:
            data, is_same = store.read(self._url, offset, offset + length, self._version)
            if is_same is None:
                # A file that is unchanged after the read was unchanged during it.
                is_same = store.version(self._url, again=True).stamp == self.stamp
            if not is_same:
                raise self.changed()
            if len(data) != length:
                raise ConnectionError(f"{len(data)} bytes came in place of {length}")
            return data

        return store.retrying(ask, self.name)
