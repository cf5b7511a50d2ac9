"""Arrays by key, in two files that only grow, which several processes can read and add to at once.

`pixels.bin` holds the arrays' bytes. `index.bin` holds a header and then one record for each array, which is
written after the array and has checksums of both. So whatever a kill or a full disk leaves half written is
never read.
"""

import contextlib
import mmap
import os
import struct
import weakref
import zlib
from collections.abc import Iterator

import numpy as np

from native.host._disk import locked, write_at
from native.host._record_table import RecordTable

VERSION = 1
INDEX, PIXELS = "index.bin", "pixels.bin"
_MAGIC = b"dxcache\n"
_HEADER = struct.Struct("<8sI")
_OUR_HEADER = _HEADER.pack(_MAGIC, VERSION)
_BODY = struct.Struct("<16sQIII3s?I")
"""Key, offset, height, width, channels, dtype, flag, and the CRC-32 of the array."""
_RECORD = struct.Struct(f"<{_BODY.size}sI")
"""A body and its CRC-32."""
_RECORDS_A_READ = 1 << 14
_ALIGNMENT = 64
_DTYPES = {dtype.str.encode(): dtype for dtype in map(np.dtype, ("u1", "<f2", "<f4", "i1"))}
_NOT_AN_IMAGE = b"|i1"
"""The dtype of what is kept about an image, beside it."""
_SAMPLES = 61


class Store:
    """Takes over two open descriptors.

    Args:
        name: the index's path.
        private: whether only this program can reach the files. They are then mapped, and trusted. Other
            files are read and checked, since anything can change them, and reading a mapped file that has
            been cut short kills the process.
    """

    def __init__(self, index: int, pixels: int, name: str, private: bool = False) -> None:
        self._index, self._pixels, self._name, self._private = index, pixels, name, private
        weakref.finalize(self, _close, index, pixels)
        self._memory = np.empty(0, np.uint8)
        self._check_header()
        self._table = RecordTable()
        self._catch_up()

    def __len__(self) -> int:
        """The number of images. It reads the whole index."""
        records = (record for _, run in self._runs_from(0) for record in _RECORD.iter_unpack(run))
        bodies = (_BODY.unpack(body) for body, checksum in records if zlib.crc32(body) == checksum)
        return len({key for key, *_, kind, _, _ in bodies if kind != _NOT_AN_IMAGE})

    def __contains__(self, key: bytes) -> bool:
        """Whether a record seems to have this key. It reads no file."""
        return next(self._table.candidates(key), None) is not None

    @property
    def nbytes(self) -> int:
        return os.fstat(self._pixels).st_size

    @property
    def free_bytes(self) -> int:
        """On its disk."""
        disk = os.fstatvfs(self._pixels)
        return disk.f_bavail * disk.f_frsize

    def get(self, key: bytes) -> tuple[np.ndarray, bool] | None:
        """A read-only `(H, W, C)` array, and its flag."""
        found = self._find(key)
        return self._find(key) if found is None and self._catch_up() else found

    def put(self, key: bytes, array: np.ndarray, flag: bool, limit: int) -> None:
        """Add an array, unless it would take the file past `limit` bytes. A failed write is an `OSError`."""
        if array.dtype.str.encode() not in _DTYPES or not array.size or self.nbytes + array.nbytes > limit:
            return
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        checksum = 0 if self._private else zlib.crc32(data)
        with locked(self._path_to_lock()):
            end = self.nbytes
            offset = end + -end % _ALIGNMENT
            if offset + array.nbytes > limit or self.get(key) is not None or self._table.is_full:
                return
            body = _BODY.pack(key, offset, *array.shape, array.dtype.str.encode(), flag, checksum)
            try:
                write_at(self._pixels, data, offset)
                if os.pread(self._index, _HEADER.size, 0) != _OUR_HEADER:
                    write_at(self._index, _OUR_HEADER, 0)
                # This overwrites any part of a record that a killed writer left.
                write_at(self._index, _RECORD.pack(body, zlib.crc32(body)), _place(len(self._table)))
            except OSError:
                with contextlib.suppress(OSError):
                    os.ftruncate(self._pixels, end)
                raise
            self._catch_up()

    def _find(self, key: bytes) -> tuple[np.ndarray, bool] | None:
        for number in self._table.candidates(key):
            record = os.pread(self._index, _RECORD.size, _place(number))
            if len(record) < _RECORD.size or not record.startswith(key):
                continue
            body, of_body = _RECORD.unpack(record)
            _, offset, rows, columns, channels, kind, flag, checksum = _BODY.unpack(body)
            if zlib.crc32(body) != of_body or kind not in _DTYPES:
                continue
            dtype = _DTYPES[kind]
            size = rows * columns * channels * dtype.itemsize
            data = self._mapped(offset, size) if self._private else self._read(number, offset, size, checksum)
            if data is not None:
                return np.ndarray((rows, columns, channels), dtype, data), flag
        return None

    def _mapped(self, offset: int, size: int) -> np.ndarray:
        memory = self._memory
        if offset + size > len(memory):
            memory = self._memory = np.frombuffer(
                mmap.mmap(self._pixels, 0, access=mmap.ACCESS_READ), np.uint8
            )
        return memory[offset : offset + size]

    def _read(self, number: int, offset: int, size: int, checksum: int) -> bytes | None:
        """An array's bytes, if they are sound.

        The first read checks them all, which costs more than resizing them. Later reads compare a sample with
        the one from then, which shows if the file has been emptied or replaced meanwhile.
        """
        data = os.pread(self._pixels, size, offset)
        sample = zlib.crc32(data[:: size // _SAMPLES | 1], checksum) or 1
        if len(data) < size or (self._table.notes[number] != sample and zlib.crc32(data) != checksum):
            return None
        self._table.notes[number] = sample
        return data

    def _path_to_lock(self) -> str:
        """The file itself where that can be named, since it may have no name or have lost it."""
        own = f"/proc/self/fd/{self._index}"
        return own if os.path.exists(own) else self._name

    def _runs_from(self, first: int) -> Iterator[tuple[int, bytes]]:
        """Runs of whole records, each with the number of its first."""
        total = (os.fstat(self._index).st_size - _HEADER.size) // _RECORD.size
        for start in range(first, total, _RECORDS_A_READ):
            data = os.pread(self._index, min(total - start, _RECORDS_A_READ) * _RECORD.size, _place(start))
            yield start, data[: len(data) - len(data) % _RECORD.size]

    def _catch_up(self) -> bool:
        """Enter the records that have been added since the last time, and say whether there were any."""
        before = len(self._table)
        for start, run in self._runs_from(before):
            self._table.enter(start, run, _RECORD.size)
        return len(self._table) > before

    def _check_header(self) -> None:
        # A power cut leaves zeros where a write was lost. The next writer mends the header.
        header = os.pread(self._index, _HEADER.size, 0)
        if all(byte in (0, ours) for byte, ours in zip(header, _OUR_HEADER, strict=False)):
            return
        if len(header) < _HEADER.size or not header.startswith(_MAGIC):
            raise ValueError(
                f"{self._name} is not an image cache's index. Delete it and {PIXELS}, or use another "
                "directory."
            )
        raise ValueError(
            f"{self._name} has version {_HEADER.unpack(header)[1]}, but this release reads version "
            f"{VERSION}. Upgrade datarax-compat, or use another directory."
        )


def is_writable(paths: list[str]) -> bool:
    return all(os.access(path, os.W_OK) or not os.path.exists(path) for path in paths)


def open_store(paths: list[str], private: bool = False) -> Store:
    """The store in an index's and a pixels' file. They are made if need be, and may be read-only."""
    flags = os.O_RDWR | os.O_CREAT if is_writable(paths) else os.O_RDONLY
    index, pixels = (os.open(path, flags, 0o666) for path in paths)
    return Store(index, pixels, paths[0], private)


def paths_in(folder: str | os.PathLike[str]) -> list[str]:
    return [os.path.abspath(os.path.join(folder, name)) for name in (INDEX, PIXELS)]


def _place(number: int) -> int:
    return _HEADER.size + number * _RECORD.size


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
