"""Any sequence of records, such as ArrayRecord's or one that reads a format of the user's, as one shard."""

import contextlib
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from native._sources.shards.example import Tallies, read_example, survey, tallies_of
from native._sources.shards.process import PerProcess
from native._sources.shards.shard import (
    BLOCK_BYTES,
    Blocks,
    MissingValueError,
    follow_path,
    no_field,
    split_path,
)

_ENCODED = (bytes, bytearray, memoryview, np.ndarray)
_LOOKED_AT = 64
"""How many `tf.train.Example`s, spread over a sequence, tell their fields' types. Nothing scans them all."""


def is_records(files: Any) -> bool:
    if isinstance(files, str | bytes | os.PathLike | Mapping) or not (
        hasattr(files, "__len__") and len(files)
    ):
        return False
    return hasattr(files, "__getitem__") and isinstance(files[0], (*_ENCODED, Mapping))


class Records:
    """A sequence as a `Shard`. A record is a dict of fields, an image file or a `tf.train.Example`."""

    whole_blocks = False

    def __init__(self, records: Any, fields: Sequence[str]) -> None:
        self.length, self.fields, self.records = len(records), fields, records
        self.name = f"the {type(records).__name__}"
        self.labels: dict[int, np.ndarray] = {}
        self.kinds: dict[int, str] = {}
        self.upright: dict[int, str | None] = {}
        self.has_dicts = isinstance(records[0], Mapping)
        self.gives_lists = not self.has_dicts
        if self.has_dicts and not fields:
            raise TypeError(f"The records are dicts, so name one of their keys {list(records[0])} in image=.")
        # Nothing says that the sequence is safe for threads.
        self._lock = PerProcess(_new_lock)
        tallies: Tallies = {}
        if self.gives_lists and len(fields) > 1:
            for row in range(0, self.length, -(-self.length // _LOOKED_AT)):
                with contextlib.suppress(OSError, ValueError, TypeError):
                    survey(self._record(row), tallies)
        self.tallies = tallies_of(fields, tallies)

    def read(self, row: int, which: Sequence[int]) -> list[Any]:
        record = self._record(row)
        if self.has_dicts:
            return [self._value(record, row, position) for position in which]
        return read_example(record, self.fields, which, self.describe(row)) if self.fields else [record]

    def _value(self, record: Mapping[str, Any], row: int, position: int) -> Any:
        key, steps = split_path(field := self.fields[position], record.__contains__)
        if key not in record:
            raise no_field(self.describe(row), field, record)
        if (value := follow_path(record[key], steps)) is None:
            raise MissingValueError(f"The field {field!r} is None in {self.describe(row)}. Filter it out.")
        # h5py gives a file's bytes as an array.
        is_array = isinstance(value, np.ndarray) and (value.ndim, value.dtype) == (1, np.uint8)
        is_file = position == 0 and (is_array or isinstance(value, bytearray | memoryview))
        return bytes(value) if is_file else value

    def describe(self, row: int) -> str:
        return f"record {row} of {self.name}"

    def places(self) -> None:
        return None

    def blocks(self) -> Blocks:
        """By the first record's size, since a sequence does not say where its records lie."""
        first = self._record(0)
        parts = first.values() if self.has_dicts else [first]
        size = max(sum(len(part) for part in parts if isinstance(part, _ENCODED)), 1)
        rows = np.arange(0, self.length, max(BLOCK_BYTES // size, 1))
        return Blocks(rows, np.stack([rows, np.r_[rows[1:], self.length]], axis=1) * size)

    def _record(self, row: int) -> Any:
        with self._lock():
            record: Any = self.records[row]
        if not isinstance(record, Mapping if self.has_dicts else _ENCODED):
            expected = "a dict" if self.has_dicts else "bytes"
            raise TypeError(
                f"Expected {expected} in {self.describe(row)}, but found a {type(record).__name__}."
            )
        return record if self.has_dicts else bytes(record)


def _new_lock() -> Any:
    return threading.Lock()
