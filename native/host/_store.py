"""Arrays by key, in two files that only grow, which several processes can read and add to at once.

`pixels.bin` holds the arrays' bytes. `index.bin` holds a header and then one record for each array, which is
written after the array and has checksums of both. So whatever a kill or a full disk leaves half written is
never read.
"""

import contextlib
import mmap
import os
import struct
import threading
import weakref
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

VERSION = 1
INDEX, PIXELS = "index.bin", "pixels.bin"
_MAGIC = b"dxcache\n"
_HEADER = struct.Struct("<8sI")
_BODY = struct.Struct("<16sQIII3s?I")
"""Key, offset, height, width, channels, dtype, mark, and the CRC-32 of the array."""
_RECORD = struct.Struct(f"<{_BODY.size}sI")
"""A body and its CRC-32."""
_ALIGNMENT = 64
_DTYPES = {dtype.str.encode(): dtype for dtype in map(np.dtype, ("u1", "<f2", "<f4"))}


class _Entry(NamedTuple):
    offset: int
    shape: tuple[int, int, int]
    dtype: np.dtype
    mark: bool
    checksum: int | None
    """None once the bytes are known to be good."""


class Store:
    """Takes over two open descriptors. `name` is the index's path, for errors."""

    def __init__(self, index: int, pixels: int, name: str) -> None:
        self._index, self._pixels, self._name = index, pixels, name
        weakref.finalize(self, _close, index, pixels)
        self._entries: dict[bytes, _Entry] = {}
        self._read_to = 0
        self._memory = np.empty(0, np.uint8)
        self._lock = threading.Lock()
        with self._lock:
            self._catch_up()

    def __len__(self) -> int:
        with self._lock:
            self._catch_up()
        return len(self._entries)

    @property
    def nbytes(self) -> int:
        return os.fstat(self._pixels).st_size

    def get(self, key: bytes) -> tuple[np.ndarray, bool] | None:
        """A read-only `(H, W, C)` view of the file, and its mark."""
        if key not in self._entries:
            with self._lock:
                self._catch_up()
        entry = self._entries.get(key)
        if entry is None:
            return None
        offset, (rows, columns, channels), dtype, mark, checksum = entry
        size = rows * columns * channels * dtype.itemsize
        memory = self._memory
        if offset + size > len(memory) and offset + size <= self.nbytes:
            memory = self._memory = np.frombuffer(
                mmap.mmap(self._pixels, 0, access=mmap.ACCESS_READ), np.uint8
            )
        data = memory[offset : offset + size]
        if checksum is not None:
            if len(data) < size or zlib.crc32(data.data) != checksum:
                self._entries.pop(key, None)
                return None
            self._entries[key] = entry._replace(checksum=None)
        return data.view(dtype).reshape(entry.shape), mark

    def put(self, key: bytes, array: np.ndarray, mark: bool, limit: int) -> None:
        """Add an array, unless it would take the file past `limit` bytes. A failed write is an `OSError`."""
        if array.dtype.str.encode() not in _DTYPES or not array.size or self.nbytes + array.nbytes > limit:
            return
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        checksum = zlib.crc32(data)
        with self._alone():
            self._catch_up()
            end = self.nbytes
            offset = end + -end % _ALIGNMENT
            if key in self._entries or offset + array.nbytes > limit:
                return
            body = _BODY.pack(key, offset, *array.shape, array.dtype.str.encode(), mark, checksum)
            record = _RECORD.pack(body, zlib.crc32(body))
            try:
                _write(self._pixels, data, offset)
                # This overwrites any part of a record that a killed writer left.
                _write(
                    self._index,
                    record if self._read_to else _HEADER.pack(_MAGIC, VERSION) + record,
                    self._read_to,
                )
            except OSError:
                with contextlib.suppress(OSError):
                    os.ftruncate(self._pixels, end)
                raise
            self._catch_up()
            self._entries[key] = self._entries[key]._replace(checksum=None)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        # Windows has no such module, and imports this one.
        import fcntl

        with self._lock:
            fcntl.flock(self._index, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._index, fcntl.LOCK_UN)

    def _catch_up(self) -> None:
        """Read the records that have been added since the last time."""
        if not self._read_to:
            header = os.pread(self._index, _HEADER.size, 0)
            if len(header) < _HEADER.size and _HEADER.pack(_MAGIC, VERSION).startswith(header):
                return
            self._check(header)
            self._read_to = _HEADER.size
        while len(data := os.pread(self._index, 1024 * _RECORD.size, self._read_to)) >= _RECORD.size:
            data = data[: len(data) - len(data) % _RECORD.size]
            for body, checksum in _RECORD.iter_unpack(data):
                key, offset, rows, columns, channels, dtype, mark, of_array = _BODY.unpack(body)
                if zlib.crc32(body) == checksum and dtype in _DTYPES:
                    self._entries[key] = _Entry(
                        offset, (rows, columns, channels), _DTYPES[dtype], mark, of_array
                    )
            self._read_to += len(data)

    def _check(self, header: bytes) -> None:
        if len(header) < _HEADER.size or not header.startswith(_MAGIC):
            raise ValueError(
                f"{self._name} is not an image cache's index. Delete it and {PIXELS}, or use another "
                "directory."
            )
        if (version := _HEADER.unpack(header)[1]) != VERSION:
            raise ValueError(
                f"{self._name} has version {version}, but this release reads version {VERSION}. "
                "Upgrade datarax-compat, or use another directory."
            )


def _write(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
