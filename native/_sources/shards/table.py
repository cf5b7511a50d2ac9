"""The base of Parquet and Arrow shards."""

import abc
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import ShardFile
from native._sources.shards.process import require
from native._sources.shards.shard import NO_LABEL, Blocks, Offsets, Shard, no_field


class TableShard(Shard):
    """A file in which a sample is a row, a field is a column, and rows are stored in groups."""

    def __init__(
        self, file: ShardFile, offsets: Offsets, fields: Sequence[str], decoded: DecodedCache
    ) -> None:
        super().__init__(file, offsets, fields, decoded)
        for field in fields:
            if field not in offsets["columns"]:
                raise no_field(file.name, field, offsets["columns"])
        groups = offsets["groups"]
        self._ranges, self._edges = groups[:, 1:], np.r_[0, groups[:, 0].cumsum()]
        self.length = int(self._edges[-1])

    def read(self, row: int, which: Sequence[int]) -> list[Any]:
        return [self._value(row, position) for position in which]

    def _value(self, row: int, position: int) -> Any:
        field = self.fields[position]
        group = int(self._edges.searchsorted(row, "right")) - 1
        with reporting_damage(self.file, f"the group of rows with sample {row}"):
            value = self._cell(group, field, row - int(self._edges[group]))
        if position == 0 and isinstance(value, dict) and "bytes" in value:
            if value["bytes"] is None and value.get("path"):
                raise ValueError(
                    f"In {self.describe(row)}, {field!r} holds only the path {value['path']!r}. Write the "
                    "images into the shard, as Hugging Face's save_to_disk does."
                )
            value = value["bytes"]
        if value is None:
            raise ValueError(
                f"The field {field!r} is null in {self.describe(row)}. Fill it, or drop the row."
            )
        return value

    @abc.abstractmethod
    def _cell(self, group: int, column: str, row: int) -> Any:
        """The value in a row, counted from the start of its group, as a Python object."""

    def blocks(self) -> Blocks:
        filled = np.diff(self._edges) > 0
        return Blocks(self._edges[:-1][filled], self._ranges[filled])


def table_offsets(
    schema: Any, groups: Sequence[tuple[int, int, int]], labels: Mapping[str, list[Any]]
) -> Any:
    """`groups` holds each one's number of rows and range of bytes, and `labels` each group's array."""
    offsets = {"columns": schema.names, "groups": np.array(groups, "<i8").reshape(-1, 3)}
    for name, arrays in labels.items():
        parts = [array.cast("int64").fill_null(NO_LABEL).to_numpy() for array in arrays]
        offsets[f"label:{name}"] = np.concatenate([np.empty(0, "<i8"), *parts])
    return offsets


def label_columns(schema: Any) -> list[str]:
    return [field.name for field in schema if arrow().types.is_integer(field.type) and field.type != "uint64"]


def arrow(module: str = "pyarrow") -> Any:
    return require(module, "Reading Parquet or Arrow files")


@contextlib.contextmanager
def reporting_damage(file: ShardFile, part: str) -> Iterator[None]:
    """Names the shard in pyarrow's errors. It reports many of them as a plain `OSError`."""
    errors = arrow().ArrowException, OSError, EOFError, IndexError, UnicodeDecodeError
    try:
        yield
    except errors as error:
        if file.name in str(error):
            raise
        raise file.damaged(f"{part} can't be read ({str(error).strip()})") from error
