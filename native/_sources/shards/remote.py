"""Shards behind a URL, read through fsspec."""

import functools
import random
import re
import time
import zlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from native._sources.shards.block_cache import BlockCache
from native._sources.shards.file import ShardFile
from native._sources.shards.process import PerProcess, require

_T = TypeVar("_T")
_PAUSES_S = (0.05, 0.2, 0.5, 1, 2, 4, 8, 16)
_RECHECK_S = 5
_HEAD_BYTES = 1024
"""So much of its start stands for the version of a file whose server gives none."""
_VERSION_KEYS = (
    "ETag",
    "etag",
    "blob_id",
    "Last-Modified",
    "LastModified",
    "last_modified",
    "mtime",
    "created",
)
"""What the common file systems call a file's version, best first."""
_SIGNING = re.compile(r"(x-amz-[\w-]+|x-goog-[\w-]+|signature|sig|expires|policy|(access_)?token)=", re.I)
_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_PERMANENT = (FileNotFoundError, PermissionError, IsADirectoryError, ImportError, TypeError, ValueError)
# Not the global generator, which belongs to the user's seeded code.
_jitter = random.SystemRandom()


def is_url(name: str) -> bool:
    return re.match(r"(?!file://)[a-zA-Z][\w+.-]+(://|::)", name) is not None


def matches(pattern: str, options: Mapping[str, Any]) -> list[str]:
    """The sorted URLs that a pattern with `*` matches. Any other is one URL, whose `?` may start a query."""
    if "*" not in pattern.partition("?")[0]:
        return [pattern]
    system, path = _connect(pattern, options)
    found = _retrying(lambda: system.glob(path, detail=True), pattern)
    if not (paths := sorted(path for path, entry in found.items() if entry["type"] != "directory")):
        raise FileNotFoundError(
            f"No shard matches {pattern}. Where a server lists no files, use braces: train-{{000..127}}.tar."
        )
    _, chained, outer = pattern.partition("::")
    return [system.unstrip_protocol(path) + chained + outer for path in paths]


class RemoteFile(ShardFile):
    """A shard behind a URL. It reads the blocks that `fetch` has cached, and asks the server for the rest.

    Attributes:
        blocks: `(N, 2)` byte ranges in rising order, which the shard's format sets.
    """

    remote = True
    _asked_at: float

    def __init__(self, url: str, options: Mapping[str, Any], cache: BlockCache) -> None:
        self.name = _without_secrets(url)
        self._cache = cache
        self._connection = PerProcess(functools.partial(_connect, url, options))
        self.size, self.stamp = self._ask_version()
        self.blocks = np.empty((0, 2), np.int64)

    def fetch(self, block: int) -> None:
        """Puts a block in the cache, unless it is there."""
        start, stop = self.blocks[block].tolist()
        self._cache.fill(self._key(start, stop), stop - start, lambda: self._download(start, stop - start))

    def _read(self, offset: int, length: int) -> bytes:
        block = int(self.blocks[:, 0].searchsorted(offset, "right")) - 1
        start, stop = self.blocks[block].tolist() if block >= 0 else (0, 0)
        if offset + length <= stop:
            data = self._cache.read(self._key(start, stop), offset - start, length)
            if data is not None:
                return data
        return self._download(offset, length)

    def _key(self, start: int, stop: int) -> str:
        return f"{self.name}\n{self.stamp}\n{start}\n{stop}"

    def _download(self, offset: int, length: int) -> bytes:
        system, path = self._connection()

        def ask() -> bytes:
            data = system.cat_file(path, start=offset, end=offset + length)
            if len(data) > length:
                raise ValueError("the server ignores Range requests, so download the shards first")
            if len(data) < length and self._ask_version()[1] == self.stamp:
                raise ConnectionError(f"only {len(data)} of {length} bytes came")
            return data

        data = _retrying(ask, self.name)
        is_due = abs(time.monotonic() - self._asked_at) > _RECHECK_S
        if len(data) < length or (is_due and self._ask_version()[1] != self.stamp):
            # Asked again by every later read.
            self._asked_at = -np.inf
            raise self.changed()
        return data

    def _ask_version(self) -> tuple[int, str]:
        system, path = self._connection()
        system.invalidate_cache(path)
        facts = _retrying(lambda: system.info(path), self.name)
        if facts.get("size") is None:
            raise OSError(f"Cannot read {self.name}: the server gives no size. Download the shards first.")
        self._asked_at = time.monotonic()
        version = next((facts[key] for key in _VERSION_KEYS if facts.get(key)), "")
        if not version and (size := facts["size"]):
            head = _retrying(lambda: system.cat_file(path, start=0, end=min(size, _HEAD_BYTES)), self.name)
            version = zlib.crc32(head)
        return int(facts["size"]), f"{facts['size']} {version}"


def _without_secrets(url: str) -> str:
    """A signature must not reach a log. It also differs from run to run, while the file does not."""
    address, _, query = re.sub(r"(://[^/:@]*):[^/@]*@", r"\1@", url).partition("?")
    kept = [part for part in query.split("&") if part and not _SIGNING.match(part)]
    return f"{address}?{'&'.join(kept)}" if kept else address


def _connect(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    return require("fsspec.core", "Reading from a URL").url_to_fs(url, **options)


def _retrying(ask: Callable[[], _T], name: str) -> _T:
    pauses = iter(_PAUSES_S)
    while True:
        try:
            return ask()
        except Exception as error:
            # fsspec's HTTP reports every failure to find a file's size as a missing file.
            cause = error.__cause__ if type(error) is FileNotFoundError and error.__cause__ else error
            status = getattr(cause, "status", None)
            is_status = isinstance(status, int) and status >= 400
            transient = status in _TRANSIENT_STATUSES if is_status else not isinstance(cause, _PERMANENT)
            if transient and (pause := next(pauses, None)) is not None:
                time.sleep(pause * _jitter.uniform(0.5, 1.5))
                continue
            missing = status == 404 or (isinstance(error, FileNotFoundError) and not (is_status or transient))
            reason = f"HTTP status {status}" if is_status else f"{type(cause).__name__}: {cause}"
            tries = f" in {len(_PAUSES_S) + 1} tries" if transient else ""
            raise (FileNotFoundError if missing else OSError)(
                f"Cannot read {name}{tries} ({'no such file' if missing else reason}). Check the address, "
                "the connection and storage_options."
            ) from error
