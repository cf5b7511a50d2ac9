"""Finds each shard's offsets once, and stores them.

A shard's offsets are one file, named by the hash of the shard's path:

| part | content |
|---|---|
| header | `_MAGIC`, the version, and the length and CRC-32 of the next part |
| JSON | "stamp", "format", "values", and the dtype, shape, offset, length and CRC-32 of the "arrays" |
| the rest | the arrays' bytes, of which only those that are wanted are read |
"""

import contextlib
import hashlib
import json
import os
import struct
import sys
import threading
import time
import uuid
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from native._sources.shards.file import ShardFile
from native._sources.shards.formats import FORMATS, format_of
from native._sources.shards.shard import Offsets, Shard

VERSION = 1
_MAGIC = b"dxshard\n"
_HEADER = struct.Struct("<8sIII")


class _UnusableError(Exception):
    """The stored offsets are damaged or of another version, so they are found again."""


class _OffsetsFile(Mapping[str, Any]):
    """A shard's stored offsets. Each array is read, and checked, when it is asked for."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, os.fstat(file.fileno()).st_size
        magic, version, length, checksum = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
        if (magic, version) != (_MAGIC, VERSION):
            raise _UnusableError
        self.about = json.loads(self._read(_HEADER.size, length, checksum))
        self._start = _HEADER.size + length

    def _read(self, offset: int, length: int, checksum: int) -> bytes:
        self._file.seek(offset)
        if offset + length > self._size or zlib.crc32(data := self._file.read(length)) != checksum:
            raise _UnusableError
        return data

    def __getitem__(self, name: str) -> Any:
        if name in self.about["values"]:
            return self.about["values"][name]
        dtype, shape, offset, length, checksum = self.about["arrays"][name]
        data = self._read(self._start + offset, length, checksum)
        return np.frombuffer(data, np.lib.format.descr_to_dtype(dtype)).reshape(shape)

    def __contains__(self, name: object) -> bool:
        return name in self.about["values"] or name in self.about["arrays"]

    def __iter__(self) -> Iterator[str]:
        return iter([*self.about["values"], *self.about["arrays"]])

    def __len__(self) -> int:
        return len(list(self))


def _encoded(stamp: str, kind: str, offsets: Offsets) -> list[bytes]:
    about: dict[str, Any] = {"stamp": stamp, "format": kind, "values": {}, "arrays": {}}
    parts, position = [], 0
    for name, value in offsets.items():
        if isinstance(value, np.ndarray):
            parts.append(data := value.tobytes())
            dtype = np.lib.format.dtype_to_descr(value.dtype)
            about["arrays"][name] = dtype, value.shape, position, len(data), zlib.crc32(data)
            position += len(data)
        else:
            about["values"][name] = value
    text = json.dumps(about).encode()
    return [_HEADER.pack(_MAGIC, VERSION, len(text), zlib.crc32(text)), text, *parts]


class OffsetStore:
    """The offsets of `count` shards, which threads may open at once. It shows progress while it scans."""

    def __init__(self, folder: str | os.PathLike[str] | None, count: int) -> None:
        if folder is None:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "datarax-compat", "offsets")
        self._folder = Path(os.path.expanduser(folder))
        self._count, self._done = count, 0
        self._shown_at: float | None = None
        self._lock = threading.Lock()
        self._writes = True

    def open(self, file: ShardFile, make: Callable[[type[Shard], Offsets], Shard]) -> Shard:
        """`make(format, offsets)`, with the stored offsets if they are sound and the shard is unchanged."""
        digest = hashlib.blake2b(os.fsencode(file.name), digest_size=16).hexdigest()
        path = self._folder / f"{digest}.offsets"
        shard = None
        with contextlib.suppress(OSError, _UnusableError), open(path, "rb") as saved:
            stored = _OffsetsFile(saved)
            if stored.about["stamp"] == file.stamp:
                shard = make(FORMATS[stored.about["format"]], stored)
        if shard is None:
            self._show()
            kind = format_of(file)
            offsets = FORMATS[kind].scan(file)
            self._save(path, _encoded(file.stamp, kind, offsets))
            shard = make(FORMATS[kind], offsets)
        with self._lock:
            self._done += 1
        return shard

    def finish(self) -> None:
        if self._shown_at is not None:
            self._show(end="\n")

    def _save(self, path: Path, parts: list[bytes]) -> None:
        # A name of its own, because every process of a distributed job may scan at once.
        partial = path.with_name(f".{uuid.uuid4().hex}.part")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with open(partial, "wb") as file:
                file.writelines(parts)
            partial.replace(path)
        except OSError as error:
            with contextlib.suppress(OSError):
                partial.unlink()
            if self._writes:
                self._writes = False
                warnings.warn(
                    f"Cannot store the shards' offsets in {self._folder}, so they will be found again next "
                    f"time: {error}. Set offsets_dir to a folder that can be written to.",
                    stacklevel=2,
                )

    def _show(self, end: str = "") -> None:
        with self._lock:
            if end or self._shown_at is None or time.monotonic() - self._shown_at > 0.5:
                self._shown_at = time.monotonic()
                bar = "#" * (20 * self._done // self._count)
                text = f"\rFinding samples: [{bar:20}] {self._done} of {self._count} shards"
                print(text, end=end, file=sys.stderr, flush=True)
