"""TFRecord files of `tf.train.Example`s. A record is a length, its checksum, the data and its checksum."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.example import AS_LIST, Tallies, read_example, survey, tallies_of
from native._sources.shards.file import Cursor, ShardFile
from native._sources.shards.process import require
from native._sources.shards.shard import (
    FOR_REQUEST,
    NO_LABEL,
    Blocks,
    Offsets,
    Request,
    Shard,
    blocks_of,
    label_offsets,
)

_HEADER = struct.Struct("<QI")
_FOOTER_SIZE = 4
_MOST_FIELDS = 1000


class TFRecordShard(Shard):
    """An uncompressed TFRecord file."""

    gives_lists = True

    def __init__(self, file: ShardFile, offsets: Offsets, request: Request, decoded: DecodedCache) -> None:
        super().__init__(file, offsets, request, decoded)
        self._edges = offsets["edges"]
        self.length = len(self._edges) - 1
        self.tallies = tallies_of(self.fields, offsets["tallies"])

    @staticmethod
    def scan(file: ShardFile) -> Offsets:
        cursor, edges = Cursor.for_walking(file), [0]
        labels: dict[str, dict[int, int]] = {}
        tallies: Tallies = {}
        while (start := edges[-1]) < file.size:
            row = len(edges) - 1
            if start + _HEADER.size > file.size:
                raise file.damaged(f"it ends inside the header of sample {row}")
            header = cursor.at(start, _HEADER.size)
            length, checksum = _HEADER.unpack(header)
            if checksum != _masked_crc(header[:8]):
                raise file.damaged(f"the length of sample {row} has a wrong checksum")
            edges.append(start + _HEADER.size + length + _FOOTER_SIZE)
            if edges[-1] > file.size:
                raise file.damaged(f"it ends inside sample {row}, which claims {length} bytes")
            data = _checked(cursor.at(start, edges[-1] - start))
            for name, label in survey(data or b"", tallies).items():
                labels.setdefault(name, {})[row] = label
            if len(tallies) > _MOST_FIELDS:
                raise ValueError(f"The samples of {file.name} have over {_MOST_FIELDS} fields, the limit.")
        return {"edges": np.array(edges, "<i8"), "tallies": tallies, **label_offsets(labels, len(edges) - 1)}

    @staticmethod
    def from_version_1(file: ShardFile, offsets: Offsets, request: Request) -> Offsets | None:
        """Version 1 tells the type only of a field that is one integer in every sample."""
        tallies = {}
        for field in request.fields[1:]:
            labels = offsets.get(f"label:{(name := field.removesuffix(AS_LIST))}")
            if labels is None or NO_LABEL in labels:
                return None
            tallies[name] = {"integers": len(labels)}
        return {**offsets, "tallies": tallies, FOR_REQUEST: True}

    def read(self, row: int, which: Sequence[int]) -> list[Any]:
        start, stop = self._edges[row : row + 2].tolist()
        if (data := _checked(self.file.read(start, stop - start))) is None:
            raise self.file.damaged(f"sample {row} has a wrong checksum")
        return read_example(data, self.fields, which, self.describe(row))

    def blocks(self) -> Blocks:
        return blocks_of(self._edges[:-1], self._edges[1:])


def _checked(record: bytes) -> bytes | None:
    """A record's data, or None if its checksum is wrong."""
    data = record[_HEADER.size : -_FOOTER_SIZE]
    return data if _masked_crc(data) == int.from_bytes(record[-_FOOTER_SIZE:], "little") else None


def _masked_crc(data: bytes) -> int:
    """CRC-32C, rotated and offset as the format prescribes."""
    crc = require("google_crc32c", "Checking a TFRecord file").value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
