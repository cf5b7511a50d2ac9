"""Any sequence of encoded records, such as ArrayRecord's, as one shard."""

import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from native._sources.shards.example import read_example
from native._sources.shards.process import PerProcess
from native._sources.shards.shard import BLOCK_BYTES, Blocks

_RECORD_TYPES = (bytes, bytearray, memoryview, np.ndarray)


def is_records(files: Any) -> bool:
    if isinstance(files, str | bytes | os.PathLike) or not (hasattr(files, "__len__") and len(files)):
        return False
    return hasattr(files, "__getitem__") and isinstance(files[0], _RECORD_TYPES)


class Records:
    """A sequence as a `Shard`. A record is an image file or, with `fields`, a `tf.train.Example`."""

    whole_blocks = False

    def __init__(self, records: Any, fields: Sequence[str]) -> None:
        self.length, self.fields, self._records = len(records), fields, records
        self.labels: dict[int, np.ndarray] = {}
        # Nothing says that the sequence is safe for threads.
        self._lock = PerProcess(_new_lock)

    def read(self, row: int, which: Sequence[int]) -> list[Any]:
        record = self._record(row)
        return read_example(record, self.fields, which, self.describe(row)) if self.fields else [record]

    def describe(self, row: int) -> str:
        return f"record {row} of the {type(self._records).__name__}"

    def blocks(self) -> Blocks:
        """By the first record's size, since a sequence does not say where its records lie."""
        size = max(len(self._record(0)), 1)
        rows = np.arange(0, self.length, max(BLOCK_BYTES // size, 1))
        return Blocks(rows, np.stack([rows, np.r_[rows[1:], self.length]], axis=1) * size)

    def _record(self, row: int) -> bytes:
        with self._lock():
            record = self._records[row]
        if not isinstance(record, _RECORD_TYPES):
            raise TypeError(f"Expected bytes in {self.describe(row)}, but found a {type(record).__name__}.")
        return bytes(record)


def _new_lock() -> Any:
    return threading.Lock()
