"""Arrow's stream and file forms, which Hugging Face's `save_to_disk` and Feather write."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import Cursor, LocalFile, ShardFile
from native._sources.shards.shard import Offsets
from native._sources.shards.table import TableShard, arrow, label_columns, reporting_damage, table_offsets

_FILE_MAGIC = b"ARROW1"
"""The file form is this, zeros, a stream, and a footer that repeats what the stream says."""


class ArrowShard(TableShard):
    """An Arrow file, whose groups of rows are its record batches."""

    def __init__(
        self, file: ShardFile, offsets: Offsets, fields: Sequence[str], decoded: DecodedCache
    ) -> None:
        super().__init__(file, offsets, fields, decoded)
        self._schema_bytes = offsets["schema"].tobytes()
        self.whole_blocks = offsets["compressed"]

    @staticmethod
    def scan(file: ShardFile) -> Offsets:
        pa = arrow()
        head = file.read(0, min(file.size, 128))
        start = len(head) - len(head[6:].lstrip(b"\0")) if head.startswith(_FILE_MAGIC) else 0
        groups: list[tuple[int, int, int]] = []
        compressed = False
        stream = pa.PythonFile(Cursor.for_walking(file), "r") if file.remote else pa.memory_map(file.name)
        with stream, reporting_damage(file, "a batch of rows"):
            stream.seek(start)
            messages = pa.ipc.MessageReader.open_stream(stream)
            if (first := next(messages, None)) is None:
                raise file.damaged("it has no schema")
            schema = pa.ipc.read_schema(first)
            labels: dict[str, list[Any]] = {name: [] for name in label_columns(schema)}
            start = stream.tell()
            for message in messages:
                if message.type != "record batch":
                    raise ValueError(
                        f"{file.name} has a dictionary column, which can't be read a row at a time. Cast it "
                        "to its values' type, or write Parquet."
                    )
                batch = pa.ipc.read_record_batch(message, schema)
                batch.validate()
                for name, arrays in labels.items():
                    # A copy, since a view would keep the whole batch in memory.
                    arrays.append(pa.concat_arrays([batch.column(name)]))
                compressed = compressed or _was_copied(batch, message.body)
                groups.append((batch.num_rows, start, stream.tell()))
                start = stream.tell()
            if stream.tell() == start:
                count = sum(rows for rows, _, _ in groups)
                raise file.damaged(f"it stops after {count} samples, without the mark that ends a stream")
        stored = np.frombuffer(schema.remove_metadata().serialize().to_pybytes(), np.uint8)
        return table_offsets(schema, groups, labels) | {"schema": stored, "compressed": compressed}

    def _cell(self, group: int, column: str, row: int) -> Any:
        pa, file = arrow(), self.file
        start, stop = self._ranges[group].tolist()

        def batch_of(data: Any) -> Any:
            schema = pa.ipc.read_schema(pa.py_buffer(self._schema_bytes))
            return pa.ipc.read_record_batch(pa.ipc.read_message(data), schema)

        def load() -> tuple[Any, int]:
            batch = batch_of(pa.py_buffer(file.read(start, stop - start)))
            return batch, batch.get_total_buffer_size()

        if isinstance(file, LocalFile) and not self.whole_blocks:
            # Through a map, only the pages of this one value are read.
            with pa.memory_map(file.name) as mapped:
                file.check(os.fstat(mapped.fileno()))
                mapped.seek(start)
                batch = batch_of(mapped.read_buffer(stop - start))
        else:
            batch = self._decoded.get((file.name, group), load)
        cell = batch.column(column).slice(row, 1)
        # pyarrow trusts the offsets in a column, and a damaged one would lead outside the file.
        cell.validate(full=True)
        return cell[0].as_py()


def _was_copied(batch: Any, body: Any) -> bool:
    """Whether reading the batch made new buffers, which it does only to decompress them."""
    buffers = (buffer for column in batch.columns for buffer in column.buffers() if buffer)
    return any(not body.address <= buffer.address < body.address + body.size for buffer in buffers)
