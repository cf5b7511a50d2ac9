"""The base of Parquet and Arrow shards."""

import abc
import contextlib
import json
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import ShardFile, StorageError
from native._sources.shards.process import require
from native._sources.shards.shard import (
    NO_LABEL,
    Blocks,
    MissingValueError,
    Offsets,
    Request,
    Shard,
    follow_path,
    no_field,
    split_path,
)

_NESTING = ("dicts", "lists", "text", "bytes", "nulls")
"""The kinds of column that a path can lead into."""
_KINDS = {
    "integers": "int|uint",
    "floats": "halffloat|float|double",
    "text": "(large_)?string|extension<arrow.json",
    "bytes": "(large_|fixed_size_)?binary",
    "lists": "(large_|fixed_size_)?list|map",
    "dicts": "struct",
    "nulls": "null",
}
"""How the names of Arrow's types start, for each kind of Python value."""


class TableShard(Shard):
    """A file in which a sample is a row, a field is a column, and rows are stored in groups."""

    def __init__(self, file: ShardFile, offsets: Offsets, request: Request, decoded: DecodedCache) -> None:
        super().__init__(file, offsets, request, decoded)
        groups, kinds, images = offsets["groups"], offsets["kinds"], offsets["images"]
        self._ranges, self._edges = groups[:, 1:], np.r_[0, groups[:, 0].cumsum()]
        self.length = int(self._edges[-1])
        self._paths = [split_path(field, kinds.__contains__) for field in self.fields]
        for position, (column, steps) in enumerate(self._paths):
            if self.length and (column not in kinds or (steps and kinds[column] not in _NESTING)):
                raise no_field(file.name, self.fields[position], kinds)
            if not steps and kinds.get(column, "nulls") != "nulls":
                self.kinds[position] = kinds[column]
            if not steps and column in images:
                self.upright[position] = images[column]
        self._raw = request.raw

    def read(self, row: int, which: Sequence[int]) -> list[Any]:
        return [self._value(row, position) for position in which]

    def _value(self, row: int, position: int) -> Any:
        field, (column, steps) = self.fields[position], self._paths[position]
        group = int(self._edges.searchsorted(row, "right")) - 1
        with reporting_damage(self.file, f"the group of rows with sample {row}"):
            value = self._cell(group, column, row - int(self._edges[group]))
        try:
            value = follow_path(value, steps)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"Cannot read {column!r} of {self.describe(row)} as JSON: {error}.") from error
        if (position == 0 or field in self._raw) and isinstance(value, dict) and "bytes" in value:
            if value["bytes"] is None and value.get("path"):
                raise ValueError(
                    f"In {self.describe(row)}, {field!r} holds only the path {value['path']!r}. Write the "
                    "images into the shard, as Hugging Face's save_to_disk does."
                )
            value = value["bytes"]
        if value is None:
            raise MissingValueError(
                f"The field {field!r} is null in {self.describe(row)}. Fill it, or filter the row out."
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
    offsets = {**schema_offsets(schema), "groups": np.array(groups, "<i8").reshape(-1, 3)}
    for name, arrays in labels.items():
        parts = [array.cast("int64").fill_null(NO_LABEL).to_numpy() for array in arrays]
        offsets[f"label:{name}"] = np.concatenate([np.empty(0, "<i8"), *parts])
    return offsets


def schema_offsets(schema: Any) -> dict[str, Any]:
    """Each column's kind, and the mode of each that Hugging Face's `datasets` wrote as images."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features") or {}
    return {
        "kinds": {field.name: _kind(field.type) for field in schema},
        "images": {
            name: feature.get("mode")
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "Image"
        },
    }


def _kind(dtype: Any) -> str:
    name = str(dtype.value_type if arrow().types.is_dictionary(dtype) else dtype)
    return next((kind for kind, start in _KINDS.items() if re.match(start, name)), re.split(r"\W", name)[0])


def label_columns(schema: Any) -> list[str]:
    return [field.name for field in schema if arrow().types.is_integer(field.type) and field.type != "uint64"]


def arrow(module: str = "pyarrow") -> Any:
    return require(module, "Reading Parquet or Arrow files")


@contextlib.contextmanager
def reporting_damage(file: ShardFile, part: str) -> Iterator[None]:
    """Names the shard in pyarrow's errors. It reports many of them as a plain `OSError`."""
    errors = arrow().ArrowException, OSError, EOFError, IndexError, ValueError, struct.error
    try:
        yield
    except errors as error:
        if isinstance(error, StorageError) or file.name in str(error):
            raise
        raise file.damaged(f"{part} can't be read ({str(error).strip()})") from error
