"""A source over shards."""

import bisect
import contextlib
import functools
import hashlib
import io
import itertools
import operator
import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from native import host
from native._sources.protocol import EncodedSource
from native._sources.shards import order, paths
from native._sources.shards.archive import FOLDER, ArchiveShard
from native._sources.shards.block_cache import BlockCache, Scratch
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.opening import open_shards
from native._sources.shards.read_ahead import BlockTable, ReadAhead
from native._sources.shards.records import Records, is_records
from native._sources.shards.remote import is_url
from native._sources.shards.shard import NO_LABEL
from native.host._decode import open_rgb_from

_DECODED_BYTES = 256 << 20
_SCRATCH_BYTES = 1 << 30


class ShardSource(EncodedSource):
    """The images in tar, Parquet, Arrow, TFRecord or zip files, read in place and in any order.

    A sample has the field "image", decoded to `(H, W, 3)` uint8, and its `target` as "label". With a tuple of
    targets, each is a field under its own name. The first use of a shard finds where its samples lie, and
    stores that for later runs.

    Args:
        files: a path or fsspec URL, a glob, a brace pattern such as "train-{000..127}.tar", or a list of
            those. It may also be any sequence of bytes, such as ArrayRecord's, whose items are image files
            or, with `image`, `tf.train.Example`s.
        image: the field with the encoded image: a column, a feature, or the ending of an archive's members.
        target: a field, a tuple of fields, or None.
        cache: where a pipeline keeps each decoded image, after those of its first steps that draw nothing.
        offsets_dir: where the offsets are stored. By default, `datarax-compat/offsets` in the user's cache.
        storage_options: passed to fsspec, for URLs.
        cache_dir: a folder in which blocks of remote shards are kept for later epochs and runs. By default
            they pass through a temporary one.
        cache_limit: the most bytes of blocks to keep. By default, half of the free space in `cache_dir`, or
            without one the larger of 1 GiB and four of the sampler's windows.

    Attributes:
        files: each shard's absolute path or URL, in order.
        classes: with the target "__folder__", the sorted names that its labels stand for. Otherwise None.
    """

    def __init__(
        self,
        files: Any,
        image: str | None = None,
        target: str | Sequence[str] | None = None,
        *,
        cache: host.ImageCache | None = None,
        offsets_dir: str | os.PathLike[str] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_limit: int | None = None,
    ) -> None:
        if not isinstance(cache, host.ImageCache | None):
            raise TypeError(f"cache must be an ImageCache, but got {cache!r}. A folder goes in cache_dir.")
        if cache_limit is not None and (type(cache_limit) is not int or cache_limit < 0):
            raise ValueError(f"cache_limit must be a number of bytes, such as 2**35, but is {cache_limit!r}.")
        self.cache, self._is_tuple = cache, not isinstance(target, str | None)
        self._targets = _target_fields(target)
        options = dict(storage_options or {})
        has_records = is_records(files)
        self.files = [] if has_records else paths.expand(files, options)
        if not isinstance(image, str) and not (has_records and image is None and not self._targets):
            raise TypeError(f'image must name the field with the image, such as "jpg", but is {image!r}.')
        fields = () if image is None else (image, *self._targets)
        is_remote = any(map(is_url, self.files))
        if not is_remote and (options or cache_dir is not None or cache_limit is not None):
            warnings.warn("storage_options, cache_dir and cache_limit apply only to URLs.", stacklevel=2)

        decoded, scratch = DecodedCache(_DECODED_BYTES), Scratch() if is_remote else None
        blocks = _block_cache(scratch, cache_dir, cache_limit) if scratch else None
        self._shards: Sequence[Any] = (
            [Records(files, fields)]
            if has_records
            else open_shards(self.files, fields, offsets_dir, options, decoded, blocks)
        )
        self._starts = [0, *itertools.accumulate(shard.length for shard in self._shards)]
        if not len(self):
            raise ValueError(
                f"There are no samples in {self.files[0]}, or in any other shard that was named."
            )
        self.classes = self._label_by_folder() if FOLDER in self._targets else None
        self._labels = self._stored_labels()
        self._ahead = None
        if is_remote or any(shard.whole_blocks for shard in self._shards):
            grows = cache_dir is None and cache_limit is None
            self._ahead = ReadAhead(self._shards, self._blocks, scratch or Scratch(), decoded, blocks, grows)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._sample(index)

    def _label_by_folder(self) -> list[str]:
        if not all(isinstance(shard, ArchiveShard) for shard in self._shards):
            raise ValueError(
                f"Only the samples of tar and zip files have a {FOLDER!r}. Name a field instead."
            )
        folders = [shard.folders() for shard in self._shards]
        numbers = {
            name: number
            for number, name in enumerate(sorted({name for names, _ in folders for name in names}))
        }
        for shard, (names, rows) in zip(self._shards, folders, strict=True):
            labels = np.array([numbers[name] for name in names], np.int64)[rows]
            shard.labels |= {at + 1: labels for at, field in enumerate(self._targets) if field == FOLDER}
        return list(numbers)

    def _locate(self, index: int) -> tuple[Any, int]:
        """The shard, and the row in it."""
        index = self._from_start(index)
        number = bisect.bisect_right(self._starts, index) - 1
        return self._shards[number], index - self._starts[number]

    def _from_start(self, index: int) -> int:
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise IndexError(f"There is no sample {index} in shards that hold {len(self)}.")
        return index % len(self)

    def _values(self, index: int, which: Sequence[int]) -> list[Any]:
        """As `Shard.read`, with no read for the labels that are stored."""
        shard, row = self._locate(index)
        values = {at: int(shard.labels[at][row]) for at in which if at in shard.labels}
        if unread := [at for at in which if values.get(at, NO_LABEL) == NO_LABEL]:
            if self._ahead is not None:
                self._ahead.note(self._from_start(index))
            values.update(zip(unread, shard.read(row, unread), strict=True))
        return [values[at] for at in which]

    def _target_values(self, index: int) -> list[Any]:
        return self._values(index, range(1, len(self._targets) + 1))

    def _target(self, index: int) -> Any:
        """In the form that `target` had: one value, a tuple, or None."""
        values = self._target_values(index)
        return tuple(values) if self._is_tuple else next(iter(values), None)

    def _stored_labels(self) -> np.ndarray | None:
        """Every sample's target, if each is one integer that was stored with the offsets."""
        stored = [shard.labels.get(1) for shard in self._shards if shard.length]
        if self._is_tuple or any(labels is None or NO_LABEL in labels for labels in stored):
            return None
        return np.concatenate(stored)

    def _open(self, index: int) -> Image.Image:
        """The image as `host.open_rgb` gives a file's, and with the cache that it would use."""
        return open_rgb_from(
            lambda: io.BytesIO(self._read_one(index)), _SampleName(self, index), lambda: self._cache_id(index)
        )

    def _read(self, indices: Sequence[int]) -> list[Any]:
        buffers: list[Any] = []
        # A failure leaves the rest too: they may each take as long to fail, and the first error is enough.
        with contextlib.suppress(OSError, ValueError, TypeError):
            for index in indices:
                buffers.append(self._read_one(index))
        return buffers + [None] * (len(indices) - len(buffers))

    def _read_one(self, index: int) -> bytes:
        (image,) = self._values(index, (0,))
        if not isinstance(image, bytes):
            raise TypeError(
                f"The image of {self._describe(index)} is a {type(image).__name__}, not the bytes of an "
                "image file. Name another field in image=."
            )
        return image

    def _field_names(self) -> tuple[str, ...]:
        return self._targets if self._is_tuple else ("label",)[: len(self._targets)]

    def _fields(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        names = self._field_names()
        if "image" in names:
            raise ValueError('The field "image" is taken by the decoded image. Leave it out of target.')
        if self._labels is not None:
            return {"label": self._labels[indices]}
        rows = [self._target_values(index) for index in indices.tolist()]
        return {name: _column([row[at] for row in rows]) for at, name in enumerate(names)}

    def _describe(self, index: int) -> str:
        shard, row = self._locate(index)
        return shard.describe(row)

    def _cache_id(self, index: int) -> tuple[str | None, str]:
        shard, row = self._locate(index)
        if isinstance(shard, Records):
            return None, hashlib.sha256(self._read_one(index)).hexdigest()
        text = f"{shard.file.name}\0{shard.file.stamp}\0{shard.identify(row)}\0{shard.fields[0]}\0"
        return None if shard.file.remote else shard.file.name, text

    @functools.cached_property
    def _blocks(self) -> BlockTable:
        each = [shard.blocks() for shard in self._shards]
        return BlockTable(
            np.concatenate([start + blocks.rows for start, blocks in zip(self._starts, each, strict=False)]),
            np.concatenate([blocks.ranges[:, 1] - blocks.ranges[:, 0] for blocks in each]),
            np.repeat(np.arange(len(each)), [len(blocks.rows) for blocks in each]),
        )

    def _check_window(self, window: int) -> None:
        if self._ahead is not None:
            self._ahead.check_window(window)

    def _warn_of_scatter(self, stacklevel: int) -> None:
        """Warns, once, if reading in a scattered order would be slow."""
        if self._ahead is not None:
            self._ahead.warn_of_scatter(stacklevel + 2)

    def _block_order(
        self, indices: np.ndarray, readers: np.ndarray, places: slice, window: int, seed: int | None
    ) -> np.ndarray:
        """These `places` of `order.block_order`, as positions in `indices`. Read-ahead is told of it."""
        blocks = self._blocks.of(indices % len(self))
        positions, windows = order.block_order(blocks, self._blocks.sizes, readers, window, seed)
        if self._ahead is not None:
            self._ahead.announce(
                order.plan_of(blocks[positions[places]], windows[places], len(self._blocks.sizes))
            )
        return positions[places]


class _SampleName(NamedTuple):
    """A sample's description, made only for an error, since it unpacks all of an archive's names."""

    source: ShardSource
    sample: int

    def __str__(self) -> str:
        return self.source._describe(self.sample)


def _target_fields(target: Any) -> tuple[str, ...]:
    fields = () if target is None else (target,) if isinstance(target, str) else target
    if not (isinstance(fields, tuple | list) and all(isinstance(field, str) for field in fields)):
        raise TypeError(f"target must be a field's name, a tuple of names or None, but is {target!r}.")
    return tuple(fields)


def _block_cache(scratch: Scratch, folder: str | os.PathLike[str] | None, limit: int | None) -> BlockCache:
    if folder is None:
        return BlockCache(scratch, _SCRATCH_BYTES if limit is None else limit)
    folder = os.path.abspath(os.path.expanduser(folder))
    os.makedirs(folder, exist_ok=True)
    cache = BlockCache(folder, limit or 0)
    if limit is None:
        cache.limit = (shutil.disk_usage(folder).free + cache.nbytes) // 2
    return cache


def _column(values: list[Any]) -> np.ndarray:
    """Numbers, and lists of them that share a shape, as one array. Anything else as an array of objects."""
    if all(isinstance(value, int | float | list) for value in values):
        with contextlib.suppress(ValueError):
            if (array := np.array(values)).dtype.kind in "biuf":
                return array
    return np.fromiter(values, object, len(values))
