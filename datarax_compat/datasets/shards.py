"""A dataset over shards: large files that each hold many samples."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

import native
from datarax_compat._contents import Contents, Picked
from datarax_compat.datasets._builtin import builtin, is_builtin
from datarax_compat.datasets.vision import VisionDataset
from native._pipeline.engine import EncodedSource

__all__ = ["Shards"]


@builtin
class Shards(VisionDataset):
    """The images in WebDataset tars, or in Parquet, Arrow, TFRecord or zip files, read in place by index.

    A sample is `(RGB PIL image, target)`, or the image alone with no `target`. The first use of a shard finds
    where its samples lie, and stores that for later runs.

    Args:
        files: a path or fsspec URL, a glob, a brace pattern such as "train-{000..127}.tar", or a list of
            those. It may also be any sequence of bytes, such as ArrayRecord's, whose items are image files
            or, with `image`, `tf.train.Example`s.
        image: the field with the encoded image: a column, a feature, or the ending of an archive's members.
        target: a field, a tuple of fields, or None. In an archive, "cls" is an int, "txt" is text and "json"
            is parsed. "__key__" is the sample's name, and "__folder__" a label for the folder it lies in.
        transform: applied to the image.
        target_transform: applied to the target.
        offsets_dir: where the offsets are stored. By default, `datarax-compat/offsets` in the user's cache.
        storage_options: passed to fsspec, for URLs.
        cache_dir: a folder in which blocks of remote shards are kept for later epochs and runs.
        cache_limit: the most bytes of blocks to keep.
    """

    def __init__(
        self,
        files: Any,
        image: str | None = None,
        target: str | Sequence[str] | None = None,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        *,
        offsets_dir: str | os.PathLike[str] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_limit: int | None = None,
    ) -> None:
        if target is None and target_transform is not None:
            raise ValueError("target is None, so there is nothing for target_transform. Name a field.")
        super().__init__(transform=transform, target_transform=target_transform)
        self._image, self._target = image, target
        self._source = native.ShardSource(
            files,
            image,
            target,
            offsets_dir=offsets_dir,
            storage_options=storage_options,
            cache_dir=cache_dir,
            cache_limit=cache_limit,
        )
        if self._source.classes is not None:
            self.classes = self._source.classes
            self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    @property
    def files(self) -> list[str]:
        """Each shard's absolute path or URL, in order."""
        return list(self._source.files)

    @functools.cached_property
    def targets(self) -> list[Any]:
        """Each sample's target. Integer labels are stored with the offsets, and any other is read."""
        if self._source._labels is not None:
            return self._source._labels.tolist()
        return [self._source._target(index) for index in range(len(self._source))]

    def __getitem__(self, index: int) -> Any:
        image = self._source._open(index)
        if self._target is None:
            return image if self.transform is None else self.transform(image)
        return self._transformed(image, self._source._target(index))

    def __len__(self) -> int:
        return len(self._source)

    def extra_repr(self) -> str:
        return f"Shards: {len(self._source.files)}\nImage: {self._image!r}\nTarget: {self._target!r}"

    def _contents(self) -> Contents | None:
        return _ShardContents(self._source) if is_builtin(self) and self._source._labels is not None else None


class _ShardContents(Contents):
    """The contents of shards whose targets are stored integers."""

    form = "shards"

    def __init__(self, source: native.ShardSource) -> None:
        self._source = source

    def pick(self, indices: np.ndarray, cache: native.ImageCache | None) -> Picked:
        assert self._source._labels is not None
        labels = self._source._labels[indices]
        return _Selected([self._source] * len(indices), indices.tolist(), labels, cache).picked()

    def snapshot(self) -> Contents:
        return self

    def join(self, picks: list[Picked], order: np.ndarray, cache: native.ImageCache | None) -> Picked:
        parts = [cast(_Selected, pick.source) for pick in picks]
        sources = [source for part in parts for source in part.sources]
        indices = np.concatenate([part.indices for part in parts])[order].tolist()
        labels = np.concatenate([part.labels for part in parts])[order]
        return _Selected([sources[row] for row in order], indices, labels, cache).picked()


@dataclasses.dataclass(eq=False)
class _Selected(EncodedSource):
    """A source whose sample i is sample `indices[i]` of `sources[i]`, and has the label `labels[i]`."""

    sources: list[native.ShardSource]
    indices: list[int]
    labels: np.ndarray
    cache: native.ImageCache | None = None

    def picked(self) -> Picked:
        return Picked(self, np.arange(len(self)), None, (self.sources, self.indices))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._sample(index)

    def _read(self, indices: Sequence[int]) -> list[Any]:
        runs = itertools.groupby(indices, self.sources.__getitem__)
        return [data for source, run in runs for data in source._read([self.indices[row] for row in run])]

    def _read_one(self, index: int) -> bytes:
        return self.sources[index]._read_one(self.indices[index])

    def _field_names(self) -> Sequence[str]:
        return ("label",)

    def _fields(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        return {"label": self.labels[indices]}

    def _describe(self, index: int) -> str:
        return self.sources[index]._describe(self.indices[index])

    def _cache_id(self, index: int) -> tuple[str | None, str]:
        return self.sources[index]._cache_id(self.indices[index])
