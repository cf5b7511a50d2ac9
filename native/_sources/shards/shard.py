"""`Shard`, the interface that each file format implements."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import ShardFile

Offsets = Mapping[str, Any]
"""Named arrays and JSON values that say where a shard's samples lie, whichever fields are wanted.

They include each field of single integers, as "label:" and its name, so that a label needs no read.
"""

NO_LABEL = -(2**63)
"""Stands for a label that the scan could not read. Reading the sample then gives the value, or the error."""

BLOCK_BYTES = 2 << 20


class Blocks(NamedTuple):
    """Runs of neighbouring samples, each of which is best read in one piece."""

    rows: np.ndarray
    """`(N,)` the first sample of each."""
    ranges: np.ndarray
    """`(N, 2)` the first byte of each, and the one after its last."""


class Shard(abc.ABC):
    """One file's samples. A subclass also takes from `offsets` what it needs for `fields`.

    Args:
        fields: the image's field, and then those of the target.

    Attributes:
        length: the number of samples.
        labels: the stored labels, by their field's position in `fields`.
        whole_blocks: whether reading one sample means decoding its whole block.
    """

    length: int
    whole_blocks = False

    def __init__(
        self, file: ShardFile, offsets: Offsets, fields: Sequence[str], decoded: DecodedCache
    ) -> None:
        self.file, self.fields, self._decoded = file, fields, decoded
        names = enumerate(f"label:{self._stored_name(field)}" for field in fields)
        self.labels = {position: offsets[name] for position, name in names if position and name in offsets}

    @staticmethod
    def _stored_name(field: str) -> str:
        return field

    @staticmethod
    @abc.abstractmethod
    def scan(file: ShardFile) -> Offsets:
        """Goes through the file to find its offsets, and refuses one that is truncated or damaged."""

    @abc.abstractmethod
    def read(self, row: int, which: Sequence[int]) -> list[Any]:
        """A sample's values for these positions in `fields`. The image, at 0, is given as encoded bytes."""

    @abc.abstractmethod
    def blocks(self) -> Blocks: ...

    def describe(self, row: int) -> str:
        return f"sample {row} of {self.file.name}"

    def identify(self, row: int) -> int:
        """A number for the sample that does not depend on which fields are wanted."""
        return row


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


def no_field(where: str, field: str, present: Iterable[str], hint: str = "") -> ValueError:
    names = sorted(present)
    shown = ", ".join(names[:20]) + (" and more" if len(names) > 20 else "")
    return ValueError(
        f"There is no field {field!r} in {where}, which has {shown or 'none'}. Name one of those in image= "
        f"or target=, or correct the shard.{hint}"
    )
