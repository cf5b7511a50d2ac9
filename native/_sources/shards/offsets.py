"""Finds each shard's offsets once, and stores them.

A shard's offsets are one file, named by the hash of the shard's identity. A tar that is read as class
folders has a second one.

| part | content |
|---|---|
| header | `_MAGIC`, the version, and the length and CRC-32 of the next part |
| JSON | "stamp", "format", "values", and the dtype, shape, offset, length and CRC-32 of the "arrays" |
| the rest | the arrays' bytes, of which only those that are wanted are read |

Version 2 has the same parts as version 1. What each format keeps in them is brought up to date by its
`from_version_1`.
"""

import hashlib
import json
import os
import struct
import threading
import warnings
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tqdm import tqdm

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import ShardFile, StorageError
from native._sources.shards.formats import FORMATS, format_of, reading_of
from native._sources.shards.shard import FOR_REQUEST, Offsets, Request, Shard
from native.host._disk import cache_folder, write_atomically

VERSION = 2
_AS_FOLDERS = "-as-folders"
_MAGIC = b"dxshard\n"
_HEADER = struct.Struct("<8sIII")


class _UnusableError(Exception):
    """The stored offsets are damaged or of another version, so they are found again."""


class _OffsetsFile(Mapping[str, Any]):
    """A shard's stored offsets. Each array is read, and checked, when it is asked for."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, os.fstat(file.fileno()).st_size
        magic, self.version, length, checksum = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
        if magic != _MAGIC or self.version not in (1, VERSION):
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


class _Bar(tqdm):
    """A bar with no thread, and no lock between processes, which would fix multiprocessing's start method."""

    monitor_interval = 0


class OffsetStore:
    """The offsets of `count` shards, which threads may open at once. It shows progress while it scans."""

    def __init__(self, folder: str | os.PathLike[str] | None, count: int) -> None:
        self._folder = cache_folder() / "offsets" if folder is None else Path(os.path.expanduser(folder))
        self._count, self._done = count, 0
        self._bar: _Bar | None = None
        self._lock = threading.Lock()
        self._writes = True

    def open(self, file: ShardFile, request: Request, decoded: DecodedCache) -> Shard:
        """With the stored offsets, if they are sound and the shard is unchanged."""
        shard = self._stored(file, "", request, decoded)
        if shard is None and request.by_folder:
            shard = self._stored(file, _AS_FOLDERS, request, decoded)
        if shard is None:
            with self._lock:
                if self._bar is None:
                    _Bar.set_lock(threading.RLock())
                    self._bar = _Bar(
                        desc="Finding samples", total=self._count, initial=self._done, unit="shard"
                    )
            kind = reading_of(format_of(file), request)
            offsets = FORMATS[kind].scan(file)
            self._save(file, kind, offsets)
            shard = FORMATS[kind](file, offsets, request, decoded)
        with self._lock:
            self._done += 1
            if self._bar is not None:
                self._bar.update()
        return shard

    def finish(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _path(self, file: ShardFile, suffix: str) -> Path:
        digest = hashlib.blake2b(os.fsencode(file.identity), digest_size=16).hexdigest()
        return self._folder / f"{digest}{suffix}.offsets"

    def _stored(self, file: ShardFile, suffix: str, request: Request, decoded: DecodedCache) -> Shard | None:
        try:
            with open(self._path(file, suffix), "rb") as saved:
                stored = _OffsetsFile(saved)
                kind = stored.about["format"]
                if stored.about["stamp"] != file.stamp or kind != reading_of(kind, request):
                    return None
                if stored.version == VERSION:
                    return FORMATS[kind](file, stored, request, decoded)
                if (offsets := FORMATS[kind].from_version_1(file, stored, request)) is None:
                    return None
                if offsets is not stored and FOR_REQUEST not in offsets:
                    self._save(file, kind, offsets)
                return FORMATS[kind](file, offsets, request, decoded)
        except StorageError:
            raise
        except (OSError, _UnusableError):
            return None

    def _save(self, shard: ShardFile, kind: str, offsets: Offsets) -> None:
        path = self._path(shard, _AS_FOLDERS if kind == "tar-of-folders" else "")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _encoded(shard.stamp, kind, offsets))
        except OSError as error:
            if self._writes:
                self._writes = False
                warnings.warn(
                    f"Cannot store the shards' offsets in {self._folder}, so they will be found again next "
                    f"time: {error}. Set offsets_dir to a folder that can be written to.",
                    stacklevel=2,
                )
