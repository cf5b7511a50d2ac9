"""The base of tar and zip shards, in which a field is the ending of a member's name."""

import abc
import json
import posixpath
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import ShardFile
from native._sources.shards.shard import (
    FOLDER,
    KEY,
    NO_LABEL,
    PARSED,
    Blocks,
    MissingValueError,
    Offsets,
    Request,
    Shard,
    blocks_of,
    follow_path,
    no_field,
    split_path,
)

IMAGE_ENDINGS = ("jpg", "jpeg", "png", "ppm", "bmp", "pgm", "tif", "tiff", "webp")
"""Those that `ImageFolder` takes, and that the field "*" stands for."""
MISSING, REPEATED = -1, -2
"""In place of a member's offset: the sample has no member for the field, or has several."""

_LONGEST_LABEL = 32
_KINDS = {
    **dict.fromkeys(("cls", "cls2", "class", "count", "index", "inx", "id"), "integers"),
    **dict.fromkeys(("txt", "text", "transcript"), "text"),
    **dict.fromkeys(("json", "jsn"), PARSED),
}
"""What WebDataset decodes each ending to. Any other gives bytes."""
_MOST_FIELDS = 1000


class ArchiveShard(Shard):
    """A tar or zip file. A field may list endings, as in "jpg;png", of which a sample's first is used.

    A subclass says which members make up a sample. It fills `_members`, which has a table for each position
    in `fields` that is read from a member. The table has a line for each sample: the member's ending as a
    position in `_endings`, its offset, its size, and whatever else `_content` takes.
    """

    _HINT = ' "jpg;png" names either ending.'
    """What to add to the error for a missing field."""
    _members: dict[int, np.ndarray]

    def __init__(self, file: ShardFile, offsets: Offsets, request: Request, decoded: DecodedCache) -> None:
        super().__init__(file, offsets, request, decoded)
        self._endings, self._raw = offsets["endings"], request.raw
        self._keys: list[str] | None = None
        self._steps: dict[int, list[str]] = {}
        self._wanted: dict[int, list[int]] = {}
        """By position in `fields`, the field's endings, as positions in `_endings`."""
        for position, field in enumerate(self.fields):
            if position and field in (KEY, FOLDER):
                continue
            start, steps = split_path(field, lambda start: bool(self._numbers(start)))
            if steps and _kind(start) != PARSED:
                start, steps = field, []
            self._wanted[position], self._steps[position] = self._numbers(start), steps
            if self._endings and not self._wanted[position] and position < request.sampled:
                raise no_field(file.name, field, self._endings, self._HINT)
            if not steps and len(kinds := {_kind(self._endings[n]) for n in self._wanted[position]}) == 1:
                self.kinds[position] = kinds.pop()

    @staticmethod
    def _stored_name(field: str) -> str:
        return ";".join(endings_of(field))

    def _numbers(self, field: str) -> list[int]:
        return [self._endings.index(name) for name in endings_of(field) if name in self._endings]

    @property
    def keys(self) -> list[str]:
        # Not a cached_property, whose lock in Python 3.11 may be held by another thread at a fork.
        if self._keys is None:
            self._keys = self._unpack_keys()
        return self._keys

    @abc.abstractmethod
    def _unpack_keys(self) -> list[str]:
        """Each sample's name without its ending."""

    def describe(self, row: int) -> str:
        return f"sample {self.keys[row]!r} of {self.file.name}"

    def read(self, row: int, which: Sequence[int]) -> list[Any]:
        return [self._value(row, position) for position in which]

    def _value(self, row: int, position: int) -> Any:
        field = self.fields[position]
        if position not in self._members:
            return self.keys[row]
        number, offset, *rest = self._members[position][row].item()
        if offset == REPEATED:
            raise ValueError(
                f"There are several members for the field {field!r} of {self.describe(row)}, and nothing "
                "says which belong together. Give each sample its own name."
            )
        value = None if offset == MISSING else self._content(row, offset, *rest)
        steps = self._steps[position]
        if value is not None and (steps or (position and field not in self._raw)):
            try:
                value = follow_path(value, steps) if steps else _decode(value, self._endings[number])
            except (ValueError, RecursionError) as error:
                raise ValueError(
                    f"Cannot read the field {field!r} of {self.describe(row)}: {error}. Correct the sample."
                ) from error
        if offset == MISSING or (value is None and steps):
            raise MissingValueError(
                f"The field {field!r} is missing from {self.describe(row)}. Add it, or filter the sample out."
                f"{self._HINT if offset == MISSING else ''}"
            )
        return value

    def _content(self, row: int, offset: int, size: int, *rest: int) -> bytes:
        """The bytes of a member, given its line of the table."""
        return self.file.read(offset, size)

    def blocks(self) -> Blocks:
        starts = np.stack([members["offset"] for members in self._members.values()])
        stops = starts + np.stack([members["size"] for members in self._members.values()])
        # A zip may keep its captions far from their images. Those lie in no block, and are read one by one.
        images = np.maximum.accumulate(np.maximum(starts[0], 0))
        near = (starts >= np.r_[0, images[:-1]]) & (starts <= np.r_[images[1:], self.file.size])
        first = np.maximum.accumulate(np.where(near, starts, images).min(axis=0))
        return blocks_of(first, np.where(near, stops, images).max(axis=0))


def endings_of(field: str) -> list[str]:
    endings = [ending.strip().lstrip(".") for ending in field.lower().split(";")]
    return [each for ending in endings for each in (IMAGE_ENDINGS if ending == "*" else [ending])]


def folder_of(name: str) -> str:
    """The folder that a member is unpacked into, which is empty for the top."""
    return posixpath.normpath("/" + name.rpartition("/")[0]).lstrip("/")


def ranks_of(names: list[str]) -> np.ndarray:
    """Each name's position among the sorted names."""
    ranks = np.empty(len(names), "<u4")
    ranks[sorted(range(len(names)), key=names.__getitem__)] = np.arange(len(names))
    return ranks


def is_label(name: str, size: int) -> bool:
    return size <= _LONGEST_LABEL and _kind(name) == "integers"


def label_in(content: bytes | None) -> int:
    try:
        return NO_LABEL if content is None else _decode(content, "cls")
    except ValueError:
        return NO_LABEL


def check_endings(file: ShardFile, count: int, last: str) -> None:
    if count > _MOST_FIELDS:
        raise ValueError(
            f"The names in {file.name} have over {_MOST_FIELDS} different endings, such as {last!r}. A name "
            "must be a key and a field, as in 0001.jpg, so take other dots out."
        )


def packed(names: list[str]) -> np.ndarray:
    return np.frombuffer(zlib.compress(json.dumps(names).encode()), np.uint8)


def unpacked(names: np.ndarray) -> list[str]:
    return json.loads(zlib.decompress(names.data))


def _kind(name: str) -> str:
    return _KINDS.get(name.rpartition(".")[2].lower(), "bytes")


def _decode(data: bytes, field: str) -> Any:
    if (kind := _kind(field)) in ("integers", "text"):
        text = data.decode("utf-8-sig")
        return text if kind == "text" else int(text)
    return json.loads(data) if kind == PARSED else data
