"""Which of a store's records may hold a key: a hash table of 12 bytes a record, which forks share."""

import struct
from collections.abc import Iterator

import numpy as np

from native.host._shared import shared_zeros

_BUCKETS = 1 << 18
_MOST_RECORDS = 1 << 25
_KEY_START = struct.Struct("<II")
"""Keys are hashes, so their first bytes choose a bucket, and the next tell the keys in it apart."""


class RecordTable:
    """A chain for each bucket, from its newest record to its oldest. Links count records from 1.

    It takes no lock. Threads and processes that enter the same records write the same links, and the store
    reads each candidate's record, so a race can at worst hide a record and have its array made again.
    """

    def __init__(self) -> None:
        memory = shared_zeros(1 + _BUCKETS + 3 * _MOST_RECORDS, np.uint32)
        arrays = np.split(memory, np.cumsum([1, _BUCKETS, _MOST_RECORDS, _MOST_RECORDS]))
        # A memoryview reads one number several times faster than an array does.
        self._count, self._heads, self._links, self._tags, notes = (array.data for array in arrays)
        self.notes = notes
        """A 32-bit number for each record, for the store's own use. It starts at 0."""

    def __len__(self) -> int:
        return self._count[0]

    @property
    def is_full(self) -> bool:
        return len(self) >= _MOST_RECORDS

    def candidates(self, key: bytes) -> Iterator[int]:
        """The numbers of the records whose key starts as this one does, newest first."""
        bucket, tag = _KEY_START.unpack_from(key)
        link = self._heads[bucket % _BUCKETS]
        while link:
            if self._tags[link - 1] == tag:
                yield link - 1
            link = self._links[link - 1]

    def enter(self, first: int, records: bytes, size: int) -> None:
        """Add consecutive records of `size` bytes, which start with their keys."""
        stop = min(first + len(records) // size, _MOST_RECORDS)
        heads, links, tags = self._heads, self._links, self._tags
        for number in range(first, stop):
            bucket, tag = _KEY_START.unpack_from(records, (number - first) * size)
            # Links only point back, so a chain always ends.
            if (head := heads[bucket % _BUCKETS]) <= number:
                links[number], tags[number] = head, tag
                heads[bucket % _BUCKETS] = number + 1
        self._count[0] = max(len(self), stop)
