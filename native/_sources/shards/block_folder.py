"""Blocks of remote shards, kept as files for later epochs and runs.

A block's file is named by the hash of its key. In version 2 it holds the block's bytes, the CRC-32C of each
32 KiB of them, and `_END`. In version 1 it holds only the bytes, and gains the rest when it is next wanted.
"""

import contextlib
import hashlib
import os
import shutil
import struct
from collections.abc import Callable
from pathlib import Path

import numpy as np

from native._sources.shards.block_cache import LOCKS, LONGEST_WAIT_S, Block, BlockCache
from native._sources.shards.process import require
from native._sources.shards.store import Pieces
from native.host._disk import locked, write_atomically

VERSION = 2
_END = b"dxblock\n" + struct.pack("<I", VERSION)
_FOLDER = "blocks-v1"
"""Both versions share it, so that old blocks are used, and make room for new ones."""
_ENDING, _PARTIAL = ".block", ".part"
_CHUNK = 32 << 10
_PAGE = 4096


class BlockFolder(BlockCache):
    """It evicts the blocks that were wanted longest ago. With no `limit`, it takes half of the disk's room.

    `total` holds the sum of their sizes, and `locks/` the locks on that and on downloads.
    """

    def __init__(self, parent: str | os.PathLike[str], limit: int | None) -> None:
        os.makedirs(parent := os.path.abspath(os.path.expanduser(parent)), exist_ok=True)
        self._folder = f"{parent}/{_FOLDER}"
        self.limit = (shutil.disk_usage(parent).free + (self._total() or 0)) // 2 if limit is None else limit

    def read(self, block: Block, offset: int, length: int) -> bytes | None:
        """A damaged block is removed."""
        first, path, size = offset // _CHUNK, self._path(block), block.stop - block.start
        start, stop = first * _CHUNK, min(-(-(offset + length) // _CHUNK) * _CHUNK, size)
        try:
            # Each system call hands the GIL to another thread, and `open` makes several more.
            descriptor = os.open(path, os.O_RDONLY)
            try:
                data = os.pread(descriptor, stop - start, start)
                stored = os.pread(descriptor, self._size_of(block) - size, size)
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

    def fill(self, block: Block, download: Callable[[], Pieces], waits: bool = True) -> Pieces | None:
        size = block.stop - block.start
        return super().fill(block, lambda: _of_version_1(self._path(block), size) or download(), waits)

    def _size_of(self, block: Block) -> int:
        size = block.stop - block.start
        return size + 4 * -(-size // _CHUNK) + len(_END)

    def _path(self, block: Block) -> str:
        key = f"{block.file}\n{block.start}\n{block.stop}".encode(errors="surrogateescape")
        return f"{self._folder}/{hashlib.blake2b(key, digest_size=16).hexdigest()}{_ENDING}"

    def _lock_name(self, block: Block) -> str:
        return f"{int(Path(self._path(block)).stem, 16) % LOCKS:03x}"

    def _lock_of(self, block: Block) -> str:
        os.makedirs(f"{self._folder}/locks", exist_ok=True)
        return f"{self._folder}/locks/{self._lock_name(block)}"

    def _refresh(self, block: Block) -> bool:
        try:
            if os.stat(path := self._path(block)).st_size != self._size_of(block):
                return False
        except OSError:
            return False
        with contextlib.suppress(OSError):
            os.utime(path)
        return True

    def _total(self) -> int | None:
        try:
            with open(f"{self._folder}/total", "rb", 0) as ledger:
                return int(ledger.read())
        except (OSError, ValueError):
            return None

    def _put(self, block: Block, data: Pieces) -> None:
        size = self._size_of(block)
        with locked(f"{self._folder}/locks/total", LONGEST_WAIT_S):
            if (total := self._total()) is None or total + size > self.limit:
                # A tenth more than is needed, so that the folder is seldom listed.
                total = self._shrink(self.limit * 9 // 10 - size)
            # Counted first, so that a kill leaves the total too high, which the next listing corrects.
            with open(os.open(f"{self._folder}/total", os.O_WRONLY | os.O_CREAT, 0o666), "wb", 0) as ledger:
                ledger.write(b"%020d" % (total + size))
        # Named as the lock is, so that the next download under that lock writes over what a kill has left.
        partial = f"{self._folder}/{self._lock_name(block)}{_PARTIAL}"
        write_atomically(self._path(block), [whole := b"".join(data), _checksums(whole), _END], partial)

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


def _checksums(data: bytes) -> bytes:
    crc = require("google_crc32c", "Keeping blocks of shards").value
    view = np.frombuffer(data, np.uint8)
    sums = [crc(view[start : start + _CHUNK]) for start in range(0, len(data), _CHUNK)]
    return struct.pack(f"<{len(sums)}I", *sums)


def _of_version_1(path: str, size: int) -> Pieces | None:
    """Such a block has no checksum. It is taken unless it has a page of zeros, as a power cut leaves."""
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return None
    is_sound = all(data[start : start + _PAGE].strip(b"\0") for start in range(0, size, _PAGE))
    return [data] if len(data) == size and is_sound else None
