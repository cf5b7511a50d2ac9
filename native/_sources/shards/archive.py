"""The base of tar and zip shards.

A sample is the members whose names differ only in their ending, which names the field.
"""

import abc
import contextlib
import json
import os
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import ShardFile
from native._sources.shards.shard import Blocks, Offsets, Shard, blocks_of, label_offsets, no_field

KEY, FOLDER = "__key__", "__folder__"
"""Fields that every sample has: its name without the ending, and a label for the folder that it lies in."""

_LONGEST_LABEL = 32
_INTEGER_ENDINGS = frozenset({"cls", "cls2", "class", "count", "index", "inx", "id"})
_TEXT_ENDINGS = frozenset({"txt", "text", "transcript"})
_JSON_ENDINGS = frozenset({"json", "jsn"})
_JUNK_FOLDERS = ("__MACOSX/", ".ipynb_checkpoints/")
_MOST_FIELDS = 1000


def is_data(name: str) -> bool:
    """Whether a member can be a field. Hidden files and those without an ending can't."""
    base = name.rpartition("/")[2]
    return "." in base and not base.startswith(".") and not any(junk in name for junk in _JUNK_FOLDERS)


def is_label(field: str, size: int) -> bool:
    return field.rpartition(".")[2] in _INTEGER_ENDINGS and size <= _LONGEST_LABEL


class Members:
    """Collects an archive's members during a scan. `columns` follow `row` in each field's table."""

    def __init__(self, file: ShardFile, columns: Sequence[tuple[str, str]]) -> None:
        self._file, self._dtype = file, np.dtype([("row", "<u4"), *columns])
        self.keys: list[str] = []
        self._tables: dict[str, list[tuple[int, ...]]] = {}
        self._labels: dict[str, dict[int, int]] = {}

    def add(self, row: int, field: str, *values: int) -> None:
        self._tables.setdefault(field, []).append((row, *values))
        if len(self._tables) > _MOST_FIELDS:
            raise ValueError(
                f"The names in {self._file.name} have over {_MOST_FIELDS} different endings, such as "
                f"{field!r}. A name must be a key and a field, as in 0001.jpg, so take other dots out."
            )

    def add_label(self, row: int, field: str, content: bytes) -> None:
        with contextlib.suppress(ValueError):
            self._labels.setdefault(field, {})[row] = _decode(content, field)

    def offsets(self) -> Offsets:
        tables = [np.array(rows, self._dtype) for rows in self._tables.values()]
        for field, table in zip(self._tables, tables, strict=True):
            if len(twice := np.flatnonzero(np.bincount(table["row"]) > 1)):
                name = f"{self.keys[twice[0]]}.{field}"
                raise ValueError(f"{self._file.name} holds {name} twice. Give each sample its own name.")
        folders: dict[str, int] = {}
        names = (key.rpartition("/")[0].rpartition("/")[2] for key in self.keys)
        numbers = np.fromiter((folders.setdefault(name, len(folders)) for name in names), "<u4")
        return {
            "length": len(self.keys),
            "endings": list(self._tables),
            "folder_names": _packed(list(folders)),
            "folders": numbers,
            "keys": _packed(self.keys),
            **{f"members:{field}": table for field, table in zip(self._tables, tables, strict=True)},
            **label_offsets(self._labels, len(self.keys)),
        }


class ArchiveShard(Shard):
    """A tar or zip file. A field may list endings, as in "jpg;png", of which a sample's first is used."""

    _HINT = ""
    """What to add to the error for a missing field."""

    def __init__(
        self, file: ShardFile, offsets: Offsets, fields: Sequence[str], decoded: DecodedCache
    ) -> None:
        super().__init__(file, offsets, fields, decoded)
        self.length, self._endings = offsets["length"], offsets["endings"]
        self._packed_keys = offsets["keys"]
        self._keys: list[str] | None = None
        self._rows: np.ndarray | None = None
        """Which of the archive's samples these are, if they are not all of them in order."""
        self._folders = (offsets["folder_names"], offsets["folders"]) if FOLDER in fields else None
        self._members = {
            position: self._members_of(field, offsets)
            for position, field in enumerate(fields)
            if position == 0 or field not in (KEY, FOLDER)
        }

    @staticmethod
    def _stored_name(field: str) -> str:
        return ";".join(endings_of(field))

    def _members_of(self, field: str, offsets: Offsets) -> np.ndarray:
        """The field's member in each sample, with a negative offset where there is none.

        The column `row` is reused for the member's ending, as a position in `_endings`.
        """
        numbers = [self._endings.index(name) for name in endings_of(field) if name in self._endings]
        if not numbers and self.length:
            raise no_field(self.file.name, field, self._endings, self._HINT)
        members = np.empty(0, [("row", "<u4"), ("offset", "<i8"), ("size", "<i8")])
        for number in reversed(numbers):
            table = offsets[f"members:{self._endings[number]}"]
            if not len(members):
                members = np.zeros(self.length, table.dtype)
                members["offset"] = -1
            members[table["row"]] = table
            members["row"][table["row"]] = number
        return members

    @property
    def keys(self) -> list[str]:
        # Not a cached_property, whose lock in Python 3.11 may be held by another thread at a fork.
        if self._keys is None:
            keys = _unpacked(self._packed_keys)
            self._keys = keys if self._rows is None else [keys[row] for row in self._rows]
        return self._keys

    def folders(self) -> tuple[list[str], np.ndarray]:
        """The names of the folders that hold samples, and each sample's folder as a position among them.

        The archive's own name stands for its top level.
        """
        assert self._folders is not None
        names, numbers = _unpacked(self._folders[0]), self._folders[1]
        used, numbers = np.unique(numbers if self._rows is None else numbers[self._rows], return_inverse=True)
        top = os.path.basename(self.file.name).rpartition(".")[0]
        return [top if names[number] in ("", ".") else names[number] for number in used], numbers

    def identify(self, row: int) -> int:
        return row if self._rows is None else int(self._rows[row])

    def describe(self, row: int) -> str:
        return f"sample {self.keys[row]!r} of {self.file.name}"

    def read(self, row: int, which: Sequence[int]) -> list[Any]:
        return [self._value(row, position) for position in which]

    def _value(self, row: int, position: int) -> Any:
        field = self.fields[position]
        if position not in self._members:
            return self.keys[row]
        number, offset, *rest = self._members[position][row].item()
        if offset < 0:
            raise ValueError(
                f"The field {field!r} is missing from {self.describe(row)}. Add it, or remove the sample."
                f"{self._HINT}"
            )
        data = self._content(row, offset, *rest)
        try:
            return _decode(data, self._endings[number]) if position else data
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"Cannot read the field {field!r} of {self.describe(row)}: {error}. Correct the sample."
            ) from error

    @abc.abstractmethod
    def _content(self, row: int, offset: int, size: int, *rest: int) -> bytes:
        """The bytes of a member, given its line of the table."""

    def blocks(self) -> Blocks:
        starts = np.stack([members["offset"] for members in self._members.values()])
        stops = starts + np.stack([members["size"] for members in self._members.values()])
        # A zip may keep its captions far from their images. Those lie in no block, and are read one by one.
        images = np.maximum.accumulate(np.maximum(starts[0], 0))
        near = (starts >= np.r_[0, images[:-1]]) & (starts <= np.r_[images[1:], self.file.size])
        first = np.maximum.accumulate(np.where(near, starts, images).min(axis=0))
        return blocks_of(first, np.where(near, stops, images).max(axis=0))


def endings_of(field: str) -> list[str]:
    return [ending.strip().lstrip(".") for ending in field.lower().split(";")]


def _packed(names: list[str]) -> np.ndarray:
    return np.frombuffer(zlib.compress(json.dumps(names).encode()), np.uint8)


def _unpacked(packed: np.ndarray) -> list[str]:
    return json.loads(zlib.decompress(packed.data))


def _decode(data: bytes, field: str) -> Any:
    """As WebDataset decodes by the ending. Any ending that is not listed gives bytes."""
    ending = field.rpartition(".")[2]
    if ending in _INTEGER_ENDINGS:
        return int(data.decode("utf-8-sig"))
    if ending in _TEXT_ENDINGS:
        return data.decode("utf-8-sig")
    return json.loads(data) if ending in _JSON_ENDINGS else data
