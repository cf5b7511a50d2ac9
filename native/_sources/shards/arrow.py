"""Arrow's stream and file forms, which Hugging Face's `save_to_disk`, Feather and Polars write."""

import os
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import Cursor, LocalFile, ShardFile
from native._sources.shards.shard import Offsets, Request
from native._sources.shards.table import (
    TableShard,
    arrow,
    label_columns,
    reporting_damage,
    schema_offsets,
    table_offsets,
)

_FILE_MAGIC = b"ARROW1"
"""The file form starts and ends with this. A footer says where its batches lie."""
_BATCHES_SLOT = 10
"""Where the footer's vtable has the field `recordBatches`, in FlatBuffers' layout."""
_BLOCK = struct.Struct("<qi4xq")
"""A batch's offset, and the lengths of its metadata and its body."""


class ArrowShard(TableShard):
    """An Arrow file, whose groups of rows are its record batches."""

    def __init__(self, file: ShardFile, offsets: Offsets, request: Request, decoded: DecodedCache) -> None:
        super().__init__(file, offsets, request, decoded)
        self._schema_bytes = offsets["schema"].tobytes()
        self._has_dictionaries = offsets["dictionaries"]
        self.whole_blocks = offsets["compressed"] or self._has_dictionaries

    @staticmethod
    def scan(file: ShardFile) -> Offsets:
        pa = arrow()
        groups: list[tuple[int, int, int]] = []
        compressed = False
        stream = pa.PythonFile(Cursor.for_walking(file), "r") if file.remote else pa.memory_map(file.name)
        with stream, reporting_damage(file, "a batch of rows"):
            schema = _schema(file)
            labels: dict[str, list[Any]] = {name: [] for name in label_columns(schema)}
            has_dictionaries = "dictionary<" in "".join(map(str, schema.types))
            if has_dictionaries and not _has_footer(file):
                raise ValueError(
                    f"{file.name} is a stream with a dictionary column, which can't be read a row at a time. "
                    "Cast the column to its values' type, or write Feather or Parquet."
                )
            whole = _whole_reader(stream) if has_dictionaries else None
            for start, stop, message in _batches_in(file, stream):
                batch = whole.get_batch(len(groups)) if whole else pa.ipc.read_record_batch(message, schema)
                batch.validate()
                for name, arrays in labels.items():
                    # A copy, since a view would keep the whole batch in memory.
                    arrays.append(pa.concat_arrays([batch.column(name)]))
                compressed = compressed or has_dictionaries or _was_copied(batch, message.body)
                groups.append((batch.num_rows, start, stop))
        stored = np.frombuffer(schema.remove_metadata().serialize().to_pybytes(), np.uint8)
        about = {"schema": stored, "compressed": compressed, "dictionaries": has_dictionaries}
        return table_offsets(schema, groups, labels) | about

    @staticmethod
    def from_version_1(file: ShardFile, offsets: Offsets, request: Request) -> Offsets:
        with reporting_damage(file, "its schema"):
            return {**offsets, **schema_offsets(_schema(file)), "dictionaries": False}

    def _cell(self, group: int, column: str, row: int) -> Any:
        pa, file = arrow(), self.file
        start, stop = self._ranges[group].tolist()

        def batch_of(data: Any) -> Any:
            schema = pa.ipc.read_schema(pa.py_buffer(self._schema_bytes))
            return pa.ipc.read_record_batch(pa.ipc.read_message(data), schema)

        def load() -> tuple[Any, int]:
            if self._has_dictionaries:
                batch = _whole_reader(Cursor(file)).get_batch(group)
            else:
                batch = batch_of(pa.py_buffer(file.read(start, stop - start)))
            return batch, batch.get_total_buffer_size()

        if isinstance(file, LocalFile) and not self.whole_blocks:
            # Through a map, only the pages of this one value are read.
            try:
                mapped = pa.memory_map(file.name)
            except OSError as error:
                raise file.lost(error) from error
            with mapped:
                file.check(os.fstat(mapped.fileno()))
                mapped.seek(start)
                batch = batch_of(mapped.read_buffer(stop - start))
        else:
            batch = self._decoded.get((file.identity, file.stamp, group), load)
        cell = batch.column(column).slice(row, 1)
        # pyarrow trusts the offsets in a column, and a damaged one would lead outside the file.
        cell.validate(full=True)
        return cell[0].as_py()


def _has_footer(file: ShardFile) -> bool:
    return file.read(0, min(file.size, len(_FILE_MAGIC))) == _FILE_MAGIC


def _whole_reader(stream: Any) -> Any:
    # pyarrow's own threads would not survive a fork.
    return arrow().ipc.open_file(stream, options=arrow().ipc.IpcReadOptions(use_threads=False))


def _schema(file: ShardFile) -> Any:
    return (_whole_reader if _has_footer(file) else arrow().ipc.open_stream)(Cursor(file)).schema


def _batches_in(file: ShardFile, stream: Any) -> Iterator[tuple[int, int, Any]]:
    """Each record batch's range of bytes, and its message."""
    ipc = arrow().ipc
    if _has_footer(file):
        for start, metadata, body in _BLOCK.iter_unpack(_listed_batches(file)):
            stream.seek(start)
            yield start, start + metadata + body, ipc.read_message(stream)
        return
    messages = ipc.MessageReader.open_stream(stream)
    next(messages)
    start = stream.tell()
    for message in messages:
        yield start, (start := stream.tell()), message
    if stream.tell() == start:
        raise file.damaged("it stops without the mark that ends a stream")


def _listed_batches(file: ShardFile) -> bytes:
    """The footer's list of batches, which pyarrow reads but doesn't show."""
    end = file.size - len(_FILE_MAGIC) - 4
    length = int.from_bytes(file.read(end, 4), "little")
    footer = file.read(end - length, length)

    def at(form: str, offset: int) -> int:
        return struct.unpack_from(form, footer, offset)[0]

    vtable = (table := at("<I", 0)) - at("<i", table)
    if at("<H", vtable) <= _BATCHES_SLOT or not (field := at("<H", vtable + _BATCHES_SLOT)):
        return b""
    vector = table + field + at("<I", table + field)
    return footer[vector + 4 :][: _BLOCK.size * at("<I", vector)]


def _was_copied(batch: Any, body: Any) -> bool:
    """Whether reading the batch made new buffers, which it does only to decompress them."""
    buffers = (buffer for column in batch.columns for buffer in column.buffers() if buffer)
    return any(not body.address <= buffer.address < body.address + body.size for buffer in buffers)
