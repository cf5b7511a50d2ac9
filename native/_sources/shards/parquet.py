"""Parquet files.

Parquet is decoded a group of rows at a time. But where a column of images is not compressed, as in what
Hugging Face writes today, each image lies whole in the file. A scan notes where, and it is then read alone.
"""

from typing import Any

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import Cursor, ShardFile
from native._sources.shards.shard import Offsets, Request
from native._sources.shards.table import (
    TableShard,
    arrow,
    label_columns,
    reporting_damage,
    schema_offsets,
    table_offsets,
)

_MAGIC = b"PAR1"
_METADATA_GROWTH = 10
"""About how much more a footer takes in memory than in the file."""


class ParquetShard(TableShard):
    """A Parquet file."""

    def __init__(self, file: ShardFile, offsets: Offsets, request: Request, decoded: DecodedCache) -> None:
        super().__init__(file, offsets, request, decoded)
        self._footer, self._spans = offsets["footer"], offsets.get(f"spans:{self.fields[0]}")
        self.whole_blocks = self._spans is None

    @staticmethod
    def scan(file: ShardFile) -> Offsets:
        tail = file.read(max(file.size - 8, 0), 8)
        footer = int.from_bytes(tail[:4], "little") + 8
        if tail[4:] != _MAGIC or footer + len(_MAGIC) > file.size:
            raise file.damaged("it does not end in a Parquet footer")
        with reporting_damage(file, "its list of rows"):
            reader = _reader(file, _metadata(file, footer))
            groups = [_extent(file, reader.metadata.row_group(n)) for n in range(reader.num_row_groups)]
            schema = reader.schema_arrow
            labels = {
                name: [_column(reader, group, name) for group in range(len(groups))]
                for name in label_columns(schema)
            }
            offsets = table_offsets(schema, groups, labels) | {"footer": footer}
            # Over a network, whole groups are the quickest to read anyway.
            for name in () if file.remote else schema.names:
                if (spans := _spans(file, reader, name)) is not None:
                    offsets[f"spans:{name}"] = spans
        return offsets

    @staticmethod
    def from_version_1(file: ShardFile, offsets: Offsets, request: Request) -> Offsets:
        with reporting_damage(file, "its list of rows"):
            schema = _reader(file, _metadata(file, offsets["footer"])).schema_arrow
        return {**offsets, **schema_offsets(schema)}

    def _value(self, row: int, position: int) -> Any:
        if position == 0 and self._spans is not None and self._spans[row, 0] >= 0:
            return self.file.read(*self._spans[row].tolist())
        return super()._value(row, position)

    def _cell(self, group: int, column: str, row: int) -> Any:
        file, footer = self.file, self._footer

        def load() -> tuple[Any, int]:
            metadata = self._decoded.get(
                (file.identity, file.stamp), lambda: (_metadata(file, footer), footer * _METADATA_GROWTH)
            )
            values = _column(_reader(file, metadata), group, column)
            return values, values.get_total_buffer_size()

        return self._decoded.get((file.identity, file.stamp, group, column), load)[row].as_py()


def _metadata(file: ShardFile, footer: int) -> Any:
    data = _MAGIC + file.read(file.size - footer, footer)
    return arrow("pyarrow.parquet").read_metadata(arrow().BufferReader(data))


def _reader(file: ShardFile, metadata: Any) -> Any:
    return arrow("pyarrow.parquet").ParquetFile(
        Cursor(file), metadata=metadata, pre_buffer=False, page_checksum_verification=True
    )


def _column(reader: Any, group: int, name: str) -> Any:
    # pyarrow's own threads would not survive a fork.
    values = reader.read_row_group(group, [name], use_threads=False).column(name)
    if len(values) != (claimed := reader.metadata.row_group(group).num_rows):
        raise OSError(f"a group claims {claimed} rows, but its column {name!r} has {len(values)}")
    return values


def _range(chunk: Any) -> tuple[int, int]:
    start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
    return start, start + chunk.total_compressed_size


def _extent(file: ShardFile, group: Any) -> tuple[int, int, int]:
    """A group's number of rows, and its range of bytes."""
    if group.num_rows == 0:
        return 0, 0, 0
    starts, stops = zip(*(_range(group.column(number)) for number in range(group.num_columns)), strict=True)
    if group.num_rows < 0 or not 0 <= min(starts) <= max(stops) <= file.size:
        raise file.damaged("a group of rows claims bytes that the file does not have")
    return group.num_rows, min(starts), max(stops)


def _spans(file: ShardFile, reader: Any, name: str) -> np.ndarray | None:
    """The offset and size of each row's bytes, or -1 for a null. None unless all lie whole in the file."""
    leaves = [reader.schema.column(number) for number in range(len(reader.schema))]
    paths = [leaf.path if str(leaf.logical_type) == "None" else None for leaf in leaves]
    leaf = next((paths.index(path) for path in (name, f"{name}.bytes") if path in paths), None)
    if leaf is None or leaves[leaf].physical_type != "BYTE_ARRAY":
        return None
    chunks = [reader.metadata.row_group(group).column(leaf) for group in range(reader.num_row_groups)]
    if any(chunk.compression != "UNCOMPRESSED" for chunk in chunks):
        return None
    spans: list[tuple[int, int]] = []
    for group, chunk in enumerate(chunks):
        if not reader.metadata.row_group(group).num_rows:
            continue
        start, stop = _range(chunk)
        stored, position = file.read(start, stop - start), 0
        # A dictionary page holds a repeated value only once.
        places: dict[bytes, int] = {}
        for cell in _column(reader, group, name).to_pylist():
            value = cell["bytes"] if isinstance(cell, dict) else cell
            if value is not None and value not in places:
                places[value] = stored.find(value[:64], position)
                if places[value] < 0 or not stored.startswith(value, places[value]):
                    return None
                position = places[value] + len(value)
            spans.append((-1, 0) if value is None else (start + places[value], len(value)))
    return np.array(spans, "<i8").reshape(-1, 2)
