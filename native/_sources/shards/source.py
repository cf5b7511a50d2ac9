"""A source over shards."""

import bisect
import contextlib
import copy
import functools
import hashlib
import io
import itertools
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
from PIL import Image

from native import host
from native._sources.protocol import EncodedSource
from native._sources.shards import metadata, paths
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.forms import Decoder, check_decoders, form_of
from native._sources.shards.layout import arrange
from native._sources.shards.opening import open_files, open_shards
from native._sources.shards.read_ahead import BlockTable, ReadAhead
from native._sources.shards.records import Records, is_records
from native._sources.shards.remote import RemoteFile, Stores
from native._sources.shards.shard import FOLDER, KEY, NO_LABEL, Request, SampleName
from native._sources.shards.table import TableShard
from native._sources.shards.upright import upright
from native._sources.shards.urls import is_url
from native.host._decode import open_rgb_from

_DECODED_BYTES = 256 << 20

reordered: set[str] = set()
"""The first shard of each source that this process has opened in another order than the archives' own."""


class ShardSource(EncodedSource):
    """The images in tar, Parquet, Arrow, TFRecord or zip files, read in place and in any order.

    A sample has the field "image", decoded to `(H, W, 3)` uint8, and its `target` as "label". With a tuple of
    targets, each is a field under its own name. The first use of a shard finds where its samples lie, and
    stores that for later runs.

    Args:
        files: a path or fsspec URL, a glob, a brace pattern such as "train-{000..127}.tar", or a list of
            those. It may also be any sequence of records, such as ArrayRecord's: dicts of fields, image
            files or, with `image`, `tf.train.Example`s.
        image: the field with the encoded image: a column, a feature, or the ending of an archive's members.
        target: a field, a tuple of fields, or None. "json.width" is a path into a field.
        root: the folder in each archive that holds the samples or, with "__folder__", the class folders.
        stored_order: keeps the samples of class folders in the archives' order, and not in `ImageFolder`'s.
        decode: for some of the targets, "bytes", "text", or a function of the stored value.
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
        root: str | os.PathLike[str] | None = None,
        stored_order: bool = False,
        decode: Mapping[str, Decoder] | None = None,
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
        root = PurePath(root).as_posix() if isinstance(root, os.PathLike) else root
        if not isinstance(root, str | None):
            raise TypeError(f'root must be a folder in the archives, such as "train", but is {root!r}.')
        self.cache, self._is_tuple = cache, not isinstance(target, str | None)
        self._targets = _target_fields(target)
        decoders = check_decoders(decode, self._targets)
        stores = Stores(options := dict(storage_options or {}))
        # A pandas Series would be indexed by its labels.
        files = files.tolist() if hasattr(files, "iloc") and files.ndim == 1 else files
        has_records = is_records(files)
        self.files = [] if has_records else paths.expand(files, stores)
        stored = [field for field in self._targets if field not in (KEY, FOLDER)]
        if not isinstance(image, str | None) or not (image or stored or has_records):
            raise TypeError(f'image must name the field with the image, such as "jpg", but is {image!r}.')
        self._has_image = image is not None or not self._targets
        fields = (*([image] if image is not None else (stored or self._targets)[:1]), *self._targets)
        self._request = Request(fields, len(fields), frozenset(decoders), root)
        is_remote = any(map(is_url, self.files))
        unused: dict[str, Any] = {"offsets_dir": offsets_dir} if has_records else {}
        if not is_remote:
            unused |= {"storage_options": options or None, "cache_dir": cache_dir, "cache_limit": cache_limit}
        for name in (name for name, value in unused.items() if value is not None):
            raise ValueError(
                f"{name} has no use for {'records' if has_records else 'local files'}. Leave it out."
            )

        self._offsets_dir, self._decoded = offsets_dir, DecodedCache(_DECODED_BYTES)
        self._shards: Sequence[Any] = (
            [Records(files, fields)]
            if has_records
            else self._opened(open_files(self.files, stores), self._request)
        )
        self._starts = [0, *itertools.accumulate(shard.length for shard in self._shards)]
        self._order: np.ndarray | None = None
        """Each sample's row, among the rows of all shards end to end. None for every row in turn."""
        self.classes = self._arrange(stored_order) if self._shards else None
        if not len(self):
            raise ValueError(
                f"There are no samples in {paths.described(self.files[0])}, or in any other shard that "
                "was named."
            )
        self._forms = {
            position: form_of(field, position, decoders.get(field), self._shards)
            for position, field in enumerate(self._targets, 1)
        }
        self._labels = self._stored_labels()
        self._ahead = None
        if is_remote or any(shard.whole_blocks for shard in self._shards):
            self._ahead = ReadAhead(self._shards, self._blocks, self._decoded, cache_dir, cache_limit)

    def __len__(self) -> int:
        return self._starts[-1] if self._order is None else len(self._order)

    def __getitem__(self, index: int) -> dict[str, Any]:
        if self._has_image:
            return self._sample(index)
        return {name: rows[0] for name, rows in self._fields(np.array([index])).items()}

    def _reads_batches(self) -> bool:
        return self._has_image and super()._reads_batches()

    def _opened(self, files: Sequence[Any], request: Request) -> list[Any]:
        shards = open_shards(files, request, self._offsets_dir, self._decoded)
        return [shard for shard in shards if shard.length]

    def _arrange(self, stored_order: bool) -> list[str] | None:
        self._order, classes, all_labels = arrange(self._shards, self._request)
        if stored_order and self._order is not None:
            self._order = None if len(self._order) == self._starts[-1] else np.sort(self._order)
        if self._order is not None and (self._order[1:] < self._order[:-1]).any():
            reordered.add(self._shards[0].name)
        positions = [position for position, field in enumerate(self._targets, 1) if field == FOLDER]
        for shard, labels in zip(self._shards, all_labels or (), strict=False):
            shard.labels |= dict.fromkeys(positions, labels)
        return classes

    def _row(self, index: int) -> int:
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise IndexError(f"There is no sample {index} in shards that hold {len(self)}.")
        return index % len(self) if self._order is None else int(self._order[index])

    def _rows(self, indices: np.ndarray) -> np.ndarray:
        return indices % len(self) if self._order is None else self._order[indices]

    def _locate(self, index: int) -> tuple[Any, int]:
        """The shard, and the row in it."""
        number = bisect.bisect_right(self._starts, row := self._row(index)) - 1
        return self._shards[number], row - self._starts[number]

    def _values(self, index: int, which: Sequence[int]) -> list[Any]:
        """The values at these positions in the request's fields. A stored label needs no read."""
        shard, row = self._locate(index)
        values: dict[int, Any] = {}
        for at in which:
            if at in shard.labels and (label := int(shard.labels[at][row])) != NO_LABEL:
                values[at] = [label] if shard.gives_lists else label
        if unread := [at for at in which if at not in values]:
            if self._ahead is not None:
                self._ahead.note(self._row(index), 0 in unread)
            values.update(zip(unread, shard.read(row, unread), strict=True))
        if 0 in values and 0 in shard.upright and isinstance(values[0], bytes):
            values[0] = upright(values[0], shard.upright[0])
        return [self._forms[at].of(values[at], shard, row, at) if at else values[at] for at in which]

    def _target_values(self, index: int) -> list[Any]:
        return self._values(index, range(1, len(self._targets) + 1))

    def _stored_labels(self) -> np.ndarray | None:
        """Every sample's target, if each is one integer that was stored with the offsets."""
        stored = [shard.labels.get(1) for shard in self._shards]
        if self._is_tuple or any(labels is None for labels in stored):
            return None
        labels = np.concatenate(stored)[slice(None) if self._order is None else self._order]
        form = self._forms[1]
        return None if NO_LABEL in labels or form.decoder or form.is_list or form.is_float else labels

    def _select(self, indices: np.ndarray) -> "ShardSource":
        """A source of these samples, which shares this one's files and caches."""
        source = copy.copy(self)
        source._order = self._rows(indices)
        source._labels = source._stored_labels()
        return source

    def _metadata(self, fields: Sequence[str]) -> Iterator[tuple[int, list[Any]]]:
        """As `values_of`, for all samples in the order in which the shards hold them."""
        source, positions = self._with_fields(fields)
        indices = range(len(self)) if self._order is None else np.argsort(self._order, kind="stable")
        return metadata.values_of(
            source._values, map(int, indices), list(zip(fields, positions, strict=True))
        )

    def _image_sizes(self, indices: np.ndarray) -> np.ndarray:
        """`(N, 2)` heights and widths from the images' headers, with zeros for those that can't be read."""
        sizes = np.zeros((len(indices), 2), np.int32)
        for at in map(int, np.argsort(self._rows(indices), kind="stable")):
            sizes[at] = metadata.image_size(self._read_one, indices[at])
        return sizes

    def _with_fields(self, fields: Sequence[str]) -> tuple["ShardSource", list[int]]:
        """A source of the same samples that also has these fields, and their positions in it."""
        source, first = copy.copy(self), self._shards[0]
        new = [field for field in dict.fromkeys(fields) if field not in self._targets]
        if FOLDER in new or not (self._request.fields or (isinstance(first, Records) and first.has_dicts)):
            raise ValueError(f"These samples have no field {new[0]!r} unless it is named in target=.")
        request = self._request._replace(fields=(*self._request.fields, *new))
        if isinstance(first, Records):
            source._shards = [Records(first.records, request.fields)]
        elif new or isinstance(first, TableShard):
            files = [shard.file for shard in self._shards]
            if isinstance(first, TableShard):
                # A table keeps its columns apart, so the images between them need no download.
                files = [file.undivided() if isinstance(file, RemoteFile) else file for file in files]
                source._ahead = None
            source._shards = self._opened(files, request)
            for shard, original in zip(source._shards, self._shards, strict=True):
                shard.labels |= original.labels
        source._forms = self._forms | {
            position: form_of(field, position, None, source._shards)
            for position, field in enumerate(new, len(self._request.fields))
        }
        return source, [request.fields.index(field, 1) for field in fields]

    def _open(self, index: int) -> Image.Image:
        """The image as `host.open_rgb` gives a file's, and with the cache that it would use."""
        name = SampleName(*self._locate(index))
        return open_rgb_from(lambda: io.BytesIO(self._read_one(index)), name, lambda: self._cache_id(index))

    def _read(self, indices: Sequence[int]) -> list[Any]:
        buffers: list[Any] = []
        # A failure leaves the rest too: they may each take as long to fail, and the first error is enough.
        with contextlib.suppress(OSError, ValueError, TypeError):
            for index in indices:
                buffers.append(self._read_one(index))
        return buffers + [None] * (len(indices) - len(buffers))

    def _read_one(self, index: int) -> bytes:
        if not self._has_image:
            raise TypeError('These samples have no image. Name its field in image=, such as "jpg".')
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
        if "image" in names and self._has_image:
            raise ValueError('The field "image" is taken by the decoded image. Leave it out of target.')
        if any(form.decoder in ("image", "mask") for form in self._forms.values()):
            raise ValueError(
                "A pipeline would not move a further image or mask with the first. Load these samples with "
                "datasets.Shards and its transforms=."
            )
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
        text = f"{shard.file.identity}\0{shard.file.stamp}\0{shard.identify(row)}\0{shard.fields[0]}\0"
        text += "upright\0" * (0 in shard.upright)
        return None if shard.file.remote else shard.file.name, text

    @functools.cached_property
    def _blocks(self) -> BlockTable:
        each = [shard.blocks() for shard in self._shards]
        return BlockTable(
            np.concatenate([start + blocks.rows for start, blocks in zip(self._starts, each, strict=False)]),
            np.concatenate([blocks.ranges[:, 1] - blocks.ranges[:, 0] for blocks in each]),
            np.repeat(np.arange(len(each)), [len(blocks.rows) for blocks in each]),
        )

    def _blocks_of(self, indices: np.ndarray) -> np.ndarray:
        return self._blocks.of(self._rows(indices))

    def _make_room(self, window: int) -> None:
        """For a sampler that has `window` bytes of blocks open at once."""
        if self._ahead is not None:
            self._ahead.make_room(window)

    @property
    def _is_remote(self) -> bool:
        return self._ahead is not None and self._ahead.remote_bytes > 0

    def _announce(self, indices: np.ndarray) -> None:
        """These samples will be read soon, in this order."""
        if self._ahead is not None:
            self._ahead.announce(self._rows(indices))

    def _warn_of_scatter(self, stacklevel: int, fix: str = "") -> None:
        """Warns, once, if reading in a scattered order would be slow."""
        if self._ahead is not None:
            self._ahead.warn_of_scatter(stacklevel + 2, fix)


def _target_fields(target: Any) -> tuple[str, ...]:
    fields = () if target is None else (target,) if isinstance(target, str) else target
    if not (isinstance(fields, tuple | list) and all(isinstance(field, str) for field in fields)):
        raise TypeError(f"target must be a field's name, a tuple of names or None, but is {target!r}.")
    return tuple(fields)


def _column(values: list[Any]) -> np.ndarray:
    """Numbers, and lists of them that share a shape, as one array. Anything else as an array of objects."""
    if all(isinstance(value, int | float | list) for value in values):
        with contextlib.suppress(ValueError):
            if (array := np.array(values)).dtype.kind in "biuf":
                return array
    return np.fromiter(values, object, len(values))
