"""`Store`, which lists and reads the files behind URLs, for any of fsspec's file systems."""

import functools
import re
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from native._sources.shards import retrying
from native._sources.shards.file import StorageError
from native._sources.shards.process import require
from native._sources.shards.urls import shown

Pieces = list[bytes]
"""Bytes as they came from the network. Joining them would be one more copy of every block."""

PURPOSE = "Reading from a URL"
_HEAD_BYTES = 1024
"""So much of its start stands for the version of a file whose server gives none."""
_VERSION_KEYS = (
    *("ETag", "etag", "blob_id", "xet_hash"),
    *("Last-Modified", "LastModified", "last_modified", "mtime", "created"),
)
"""What the common file systems call a file's version, best first."""
_SLOWEST_RATE = 1 << 20
"""The bytes a second that a long reply is allowed for, where the client can't tell slow from stalled."""


class Version(NamedTuple):
    """One version of a remote file."""

    size: int
    tag: str
    key: str = ""
    """What the store calls `tag`."""
    address: str = ""
    """Where this very version can be read, if the store keeps old ones."""

    @property
    def stamp(self) -> str:
        return f"{self.size} {self.tag}"


class Store:
    """One process's connection to the file system that serves `url`, and the URLs like it."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.retrying = retrying.Retrier(options)
        self._system, self._only_path = self.retrying(lambda: _connect(url, options), shown(url))

    def matches(self, pattern: str) -> list[str]:
        """The URLs of the files that a glob matches."""
        head, chained, outer = pattern.partition("::")
        found = self._call("glob", self._path(pattern), detail=True)
        # A file system's paths lack the host and the credentials, so those are taken from the pattern.
        start = fixed_start(head)
        prefix = self._path(f"{start}_")[:-1]
        urls = [
            start + path[len(prefix) :] if path.startswith(prefix) else self._system.unstrip_protocol(path)
            for path, facts in found.items()
            if facts["type"] != "directory"
        ]
        return [url + chained + outer for url in urls]

    def version(self, url: str, again: bool = False) -> Version:
        """The file's version now. Unless it is asked `again`, a listing that was just made may answer."""
        if again:
            self._system.invalidate_cache(self._path(url))
        facts = self._facts(url)
        if facts.get("type") == "directory":
            raise StorageError(f"{shown(url)} is a folder. Name the shards in it, as in train-*.tar.")
        if facts.get("size") is None:
            raise StorageError(
                f"Cannot read {shown(url)}: the server gives no size. Download the shards first."
            )
        size, key = int(facts["size"]), next((key for key in _VERSION_KEYS if facts.get(key)), "")
        if key or not size:
            return Version(size, str(facts.get(key, "")), key)
        head, _ = self.read(url, 0, min(size, _HEAD_BYTES), Version(size, ""))
        return Version(size, str(zlib.crc32(b"".join(head))))

    def read(self, url: str, start: int, stop: int, version: Version) -> tuple[Pieces, bool | None]:
        """A range of bytes, and whether they are of that version. None if the reply doesn't say."""
        is_buffered = type(self._system).cat_file is require("fsspec", PURPOSE).AbstractFileSystem.cat_file
        # A buffered file would also download what follows the range.
        more = {"cache_type": "none"} if is_buffered and not self._system.async_impl else {}
        extra_s = (stop - start) / _SLOWEST_RATE
        return [self._call("cat_file", self._path(url), extra_s, start=start, end=stop, **more)], None

    def _facts(self, url: str) -> Mapping[str, Any]:
        return self._call("info", self._path(url))

    def _path(self, url: str) -> str:
        head = url.partition("::")[0]
        return self._system._strip_protocol(head) if "://" in head else self._only_path

    def _call(self, method: str, path: str, extra_s: float = 0, **arguments: Any) -> Any:
        if not self._system.async_impl:
            return getattr(self._system, method)(path, **arguments)
        # Listing a large bucket takes many replies, and the clients have their own limits for each.
        timeout = None if method == "glob" else 3 * retrying.STALL_S + extra_s
        sync = functools.partial(require("fsspec.asyn", PURPOSE).sync, self._system.loop, timeout=timeout)
        return sync(getattr(self._system, f"_{method}"), path, **arguments)


def fixed_start(pattern: str) -> str:
    """A glob's leading folders that have no wildcard, with the last slash."""
    return re.split(r"[*?[]", pattern)[0].rpartition("/")[0] + "/"


def _connect(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    # An instance of our own, since a shared one may remember listings that are out of date.
    options = {**options, "skip_instance_cache": True}
    if url.startswith(("gs://", "gcs://")):
        # The class that gcsfs registers also talks gRPC, which can't be used again after a fork.
        return require("gcsfs.core", "Reading from Google Cloud Storage", "gcsfs").GCSFileSystem(
            **options
        ), ""
    return require("fsspec.core", PURPOSE).url_to_fs(url, **options)
