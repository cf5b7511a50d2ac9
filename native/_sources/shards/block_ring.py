"""Blocks that one run keeps, in one temporary file whose oldest bytes are written over.

Writing over pages that the system holds already costs a seventh of what making and deleting a file does.
Nothing else writes to the file, and no later run reads it, so it needs no checksums and no version.
"""

import os

from native._sources.shards.block_cache import LOCKS, LONGEST_WAIT_S, Block, BlockCache
from native._sources.shards.scratch import Mapped, Scratch, SharedFile
from native._sources.shards.store import Pieces
from native.host._disk import locked, write_at

_HEAD, _SIZE, _ENDS = range(3)
"""The file's first words: the place up to which it is written, the ring's size, and from there on the place
at which each block ends, or 0. A place counts all bytes so far, and lies in the ring at its remainder."""


class BlockRing(BlockCache):
    """For `count` blocks of `total` bytes. The limit may rise later."""

    def __init__(self, scratch: Scratch, limit: int, count: int, total: int) -> None:
        self.limit, self._total = limit, total
        self._file = SharedFile(scratch, "blocks", _ENDS + count)

    def read(self, block: Block, offset: int, length: int) -> bytes | None:
        if (file := self._file.current()) is None:
            return None
        words = file.words
        if not (end := words[_ENDS + block.number]):
            return None
        start, size = end - (block.stop - block.start), words[_SIZE]
        try:
            data = os.pread(file.descriptor, length, words.nbytes + start % size + offset)
        except OSError:
            return None
        # A writer moves the head first, so a block that is still in the ring now was not touched meanwhile.
        return data if words[_HEAD] - start <= size and len(data) == length else None

    def _refresh(self, block: Block) -> bool:
        words = self._file.open().words
        age = words[_HEAD] - words[_ENDS + block.number] + self._size_of(block)
        if not words[_ENDS + block.number] or age > words[_SIZE]:
            return False
        if self._total > self.limit and age > words[_SIZE] // 2 + self._size_of(block):
            if (data := self.read(block, 0, self._size_of(block))) is None:
                return False
            self._put(block, [data])
        return True

    def _lock_of(self, block: Block) -> str:
        return f"{self._file.open().path}-{block.number % LOCKS}"

    def _put(self, block: Block, data: Pieces) -> None:
        file = self._file.open()
        with locked(file.path, LONGEST_WAIT_S):
            place = self._take_room(file, self._size_of(block))
            for piece in data:
                write_at(file.descriptor, piece, file.words.nbytes + place % file.words[_SIZE])
                place += len(piece)
            file.words[_ENDS + block.number] = place

    def _take_room(self, file: Mapped, length: int) -> int:
        words = file.words
        if self.limit > words[_SIZE]:
            if words[_HEAD] > words[_SIZE]:
                # The places have other remainders in a larger ring, so all blocks are dropped.
                words[_HEAD] += 2 * self.limit - words[_HEAD] % self.limit
            words[_SIZE] = self.limit
        left = -words[_HEAD] % words[_SIZE]
        start = words[_HEAD] + (left if length > left else 0)
        words[_HEAD] = start + length
        return start
