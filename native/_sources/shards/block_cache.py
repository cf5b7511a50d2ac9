"""Blocks of remote shards, kept as files that every thread and process of a machine shares.

A block's file is named by the hash of its key. In version 2 it holds the block's bytes, the CRC-32C of each
32 KiB of them, and `_END`. In version 1 it holds only the bytes, and gains the rest when it is next wanted.
"""

import contextlib
import hashlib
import os
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from native._sources.shards.process import PerProcess, require
from native._sources.shards.scratch import Scratch, file_lock

VERSION = 2
_END = b"dxblock\n" + struct.pack("<I", VERSION)
_FOLDER = "blocks-v1"
"""Both versions share it, so that old blocks are used, and make room for new ones."""
_ENDING, _PARTIAL = ".block", ".part"
_CHUNK = 32 << 10
_PAGE = 4096
_PURPOSE = "Keeping blocks of shards"
_LOCK_DIGITS = 3
"""So much of a block's name is its lock's, which keeps the locks few and two blocks seldom under one."""
_POLL_S = 0.005
_LONGEST_WAIT_S = 10
"""How long a reader waits for another's download of a block, before it asks for its own sample."""


class BlockCache:
    """A folder of at most `limit` bytes of blocks, which evicts the least recently used.

    `total` holds the sum of their sizes. The locks in `locks/` guard that, and see to it that only one reader
    downloads a block.
    """

    def __init__(self, location: str | Scratch, limit: int) -> None:
        self._location, self.limit = location, limit
        self._writes = True
        self._locks: PerProcess[dict[str, Any]] = PerProcess(dict)

    @property
    def _folder(self) -> str:
        parent = self._location.path if isinstance(self._location, Scratch) else self._location
        return f"{parent}/{_FOLDER}"

    @property
    def nbytes(self) -> int:
        return self._total() or 0

    def read(self, key: str, size: int, offset: int, length: int) -> bytes | None:
        """A part of a block of `size` bytes, or None if the block is not here. A damaged one is removed."""
        first, path = offset // _CHUNK, self._path(key)
        start, stop = first * _CHUNK, min(-(-(offset + length) // _CHUNK) * _CHUNK, size)
        try:
            # Each system call hands the GIL to another thread, and `open` makes several more.
            descriptor = os.open(path, os.O_RDONLY)
            try:
                data = os.pread(descriptor, stop - start, start)
                stored = os.pread(descriptor, _stored_size(size) - size, size)
            finally:
                os.close(descriptor)
        except OSError:
            return None
        if len(data) == stop - start and stored.startswith(_checksums(data), 4 * first):
            return data[offset - start : offset - start + length]
        if stored:
            with contextlib.suppress(OSError):
                os.unlink(path)
        return None

    def fill(self, key: str, size: int, download: Callable[[], bytes], waits: bool = True) -> bytes | None:
        """Has the block here if it can be kept, and gives it if it was new. Only `download` raises.

        `waits` says whether to wait for another reader that is downloading it.
        """
        path = self._path(key)
        if _stored_size(size) > self.limit or _refresh(path, size) or not self._writes:
            return None
        data, is_locked = None, False
        with contextlib.ExitStack() as held:
            with self._giving_up():
                if not os.path.isdir(locks := f"{self._folder}/locks"):
                    # Not makedirs, which would bring back a scratch folder that was just removed.
                    for folder in (self._folder, locks):
                        Path(folder).mkdir(exist_ok=True)
                is_locked = held.enter_context(self._locked(os.path.basename(path)[:_LOCK_DIGITS], waits))
            if is_locked and not _refresh(path, size):
                data = _of_version_1(path, size) or download()
                with self._giving_up():
                    self._put(path, data)
        return data

    def _path(self, key: str) -> str:
        digest = hashlib.blake2b(key.encode(errors="surrogateescape"), digest_size=16).hexdigest()
        return f"{self._folder}/{digest}{_ENDING}"

    @contextlib.contextmanager
    def _locked(self, name: str, waits: bool = True) -> Iterator[bool]:
        path, locks, timeout = f"{self._folder}/locks/{name}", self._locks(), _LONGEST_WAIT_S * waits
        # A file's lock is waited for by polling, so this process's own threads queue up before it.
        queue, lock = locks.get(path) or locks.setdefault(path, (threading.Lock(), file_lock(path)))
        if not queue.acquire(timeout=timeout):
            raise TimeoutError
        try:
            with lock.acquire(timeout, _POLL_S):
                yield True
        finally:
            queue.release()

    def _total(self) -> int | None:
        try:
            with open(f"{self._folder}/total", "rb", 0) as ledger:
                return int(ledger.read())
        except (OSError, ValueError):
            return None

    def _put(self, path: str, data: bytes) -> None:
        size = _stored_size(len(data))
        with self._locked("total"):
            if (total := self._total()) is None or total + size > self.limit:
                # A tenth more than is needed, so that the folder is seldom listed.
                total = self._shrink(self.limit * 9 // 10 - size)
            # Counted first, so that a kill leaves the total too high, which the next listing corrects.
            with open(os.open(f"{self._folder}/total", os.O_WRONLY | os.O_CREAT, 0o666), "wb", 0) as ledger:
                ledger.write(b"%020d" % (total + size))
        # Named as the lock is, so that the next download under that lock writes over what a kill has left.
        partial = f"{self._folder}/{os.path.basename(path)[:_LOCK_DIGITS]}{_PARTIAL}"
        try:
            with open(partial, "wb") as file:
                file.writelines([data, _checksums(data), _END])
            os.replace(partial, path)
        except OSError:
            Path(partial).unlink(missing_ok=True)
            raise

    def _shrink(self, size: int) -> int:
        blocks = []
        with os.scandir(self._folder) as entries:
            for entry in entries:
                with contextlib.suppress(FileNotFoundError):
                    if entry.name.endswith((_ENDING, _PARTIAL)):
                        blocks.append((entry.stat(), entry.path))
        total = sum(status.st_size for status, _ in blocks)
        for status, path in sorted(blocks, key=lambda block: block[0].st_mtime_ns):
            if total <= size:
                break
            Path(path).unlink(missing_ok=True)
            total -= status.st_size
        return total

    @contextlib.contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, TimeoutError):
            # The folder was deleted, as a scratch folder is at exit, or another reader's download is slow.
            pass
        except OSError as error:
            self._writes = False
            warnings.warn(
                f"Cannot keep blocks in {self._folder}, so each sample is requested alone: {error}. "
                "Set cache_dir to a folder that has room and can be written to.",
                stacklevel=2,
            )


def _stored_size(size: int) -> int:
    return size + 4 * -(-size // _CHUNK) + len(_END)


def _checksums(data: bytes) -> bytes:
    crc = require("google_crc32c", _PURPOSE).value
    view = np.frombuffer(data, np.uint8)
    sums = [crc(view[start : start + _CHUNK]) for start in range(0, len(data), _CHUNK)]
    return struct.pack(f"<{len(sums)}I", *sums)


def _refresh(path: str, size: int) -> bool:
    """Whether the block is there and whole. If so, it is marked as wanted now."""
    try:
        if os.stat(path).st_size != _stored_size(size):
            return False
    except OSError:
        return False
    with contextlib.suppress(OSError):
        os.utime(path)
    return True


def _of_version_1(path: str, size: int) -> bytes | None:
    """Such a block has no checksum. It is taken unless it has a page of zeros, as a power cut leaves."""
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return None
    is_sound = all(data[start : start + _PAGE].strip(b"\0") for start in range(0, size, _PAGE))
    return data if len(data) == size and is_sound else None
