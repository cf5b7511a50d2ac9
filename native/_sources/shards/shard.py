"""`Shard`, the interface that each file format implements."""

import abc
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import ShardFile

Offsets = Mapping[str, Any]
"""Named arrays and JSON values that say where a shard's samples lie, whichever fields are wanted.

They include each field of single integers, as "label:" and its name, so that a label needs no read.
"""

FOR_REQUEST = "for this request"
"""Marks offsets that were completed only as far as one request needs, and so are not stored."""

KEY, FOLDER = "__key__", "__folder__"
"""Fields of an archive's samples: the name without its ending, and a label for the class folder."""

PARSED = "parsed JSON"
"""The kind of an archive's JSON members, which may stand beside any column that is not text or bytes."""

NO_LABEL = -(2**63)
"""Stands for a label that the scan could not read. Reading the sample then gives the value, or the error."""

BLOCK_BYTES = 2 << 20


class Blocks(NamedTuple):
    """Runs of neighbouring samples, each of which is best read in one piece."""

    rows: np.ndarray
    """`(N,)` the first sample of each."""
    ranges: np.ndarray
    """`(N, 2)` the first byte of each, and the one after its last."""


class Request(NamedTuple):
    """What is wanted of each shard."""

    fields: tuple[str, ...]
    """The image's field, and then the others. With no image, a stored target stands in for it."""
    sampled: int
    """How many of `fields` make up a sample. Any others are metadata, which has no say in what is one."""
    raw: frozenset[str]
    """The fields that the user decodes."""
    root: str | None

    @property
    def by_folder(self) -> bool:
        return FOLDER in self.fields[1 : self.sampled]


class Places(NamedTuple):
    """The folders in which an archive's samples lie."""

    folders: list[str]
    """Each one's path, which is empty for the top."""
    numbers: np.ndarray
    """Each sample's folder, as a position in `folders`."""
    ranks: np.ndarray
    """Numbers that sort a folder's samples by their names."""
    faults: dict[int, str]
    """By folder, why reading it would leave out an image."""


class MissingValueError(ValueError):
    """A sample lacks a field, or has a null in it."""


class Shard(abc.ABC):
    """One file's samples. A subclass also takes from `offsets` what it needs for the request.

    Attributes:
        length: the number of samples.
        labels: the stored labels, by their field's position in `fields`.
        kinds: by position, what the file's schema says a field holds, such as "text".
        tallies: by position, what a scan found in the field, where there is no schema. See `Tallies`.
        upright: by position, the images that the format's own reader turns as their EXIF tag says, each with
            the mode that it converts them to, if any.
        gives_lists: whether `read` gives each field but the image as a list of values.
        whole_blocks: whether reading one sample means decoding its whole block.
    """

    length: int
    whole_blocks = gives_lists = False

    def __init__(self, file: ShardFile, offsets: Offsets, request: Request, decoded: DecodedCache) -> None:
        self.file, self.name, self.fields, self._decoded = file, file.name, request.fields, decoded
        self.kinds: dict[int, str] = {}
        self.tallies: dict[int, Mapping[str, int]] = {}
        self.upright: dict[int, str | None] = {}
        self.labels = {
            position: offsets[name]
            for position, field in enumerate(self.fields)
            if position and field not in request.raw
            if (name := f"label:{self._stored_name(field)}") in offsets
        }

    @staticmethod
    def _stored_name(field: str) -> str:
        return field

    @staticmethod
    @abc.abstractmethod
    def scan(file: ShardFile) -> Offsets:
        """Goes through the file to find its offsets, and refuses one that is truncated or damaged."""

    @staticmethod
    def from_version_1(file: ShardFile, offsets: Offsets, request: Request) -> Offsets | None:
        """Today's offsets from those of version 1, or None if the file has to be scanned again."""
        return offsets

    @abc.abstractmethod
    def read(self, row: int, which: Sequence[int]) -> list[Any]:
        """A sample's values for these positions in `fields`. The image, at 0, is given as encoded bytes."""

    @abc.abstractmethod
    def blocks(self) -> Blocks: ...

    def describe(self, row: int) -> str:
        return f"sample {row} of {self.file.name}"

    def identify(self, row: int) -> str:
        """With the image's field, this tells the sample's image from the file's others."""
        return str(row)

    def file_names(self) -> list[str]:
        """In a format that has folders, the name of each sample within its folder."""
        raise NotImplementedError

    def places(self) -> Places | None:
        """None for a format that has no folders."""
        return None


class SampleName(NamedTuple):
    """A sample's or a field's description, made only for an error, since it unpacks an archive's names."""

    shard: Any
    row: int
    field: str = ""

    def __str__(self) -> str:
        return (self.field and f"{self.field!r} of ") + self.shard.describe(self.row)


def blocks_of(starts: np.ndarray, stops: np.ndarray) -> Blocks:
    """Blocks of about `BLOCK_BYTES`, from each sample's range of bytes. `starts` must rise."""
    rows = np.flatnonzero(np.diff(starts // BLOCK_BYTES, prepend=-1))
    return Blocks(rows, np.stack([starts[rows], np.maximum.reduceat(stops, rows)], axis=1).astype(np.int64))


def label_offsets(labels: Mapping[str, Mapping[int, int]], length: int) -> dict[str, np.ndarray]:
    """From each field's labels by row."""
    arrays = {}
    for field, by_row in labels.items():
        array = arrays[f"label:{field}"] = np.full(length, NO_LABEL, "<i8")
        array[list(by_row)] = [label if abs(label) < 2**63 else NO_LABEL for label in by_row.values()]
    return arrays


def split_path(field: str, is_stored: Callable[[str], bool]) -> tuple[str, list[str]]:
    """The longest start of "json.size.width" that is a stored field, and the steps into its value."""
    steps = field.split(".")
    count = next((n for n in range(len(steps), 0, -1) if is_stored(".".join(steps[:n]))), len(steps))
    return ".".join(steps[:count]), steps[count:]


def follow_path(value: Any, steps: Sequence[str]) -> Any:
    """What lies at these keys and positions in a value or in JSON text, or None."""
    if steps and isinstance(value, str | bytes):
        value = json.loads(value)
    for step in steps:
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def no_field(where: str, field: str, present: Iterable[str], hint: str = "") -> ValueError:
    names = sorted(present)
    shown = ", ".join(names[:20]) + (" and more" if len(names) > 20 else "")
    return MissingValueError(
        f"There is no field {field!r} in {where}, which has {shown or 'none'}. Name one of those in image= "
        f"or target=, or correct the shard.{hint}"
    )
