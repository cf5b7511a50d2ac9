"""A dataset over shards: large files that each hold many samples."""

import copy
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

import native
from datarax_compat import tv_tensors
from datarax_compat._contents import Contents, Picked, ReadTarget
from datarax_compat.datasets._builtin import builtin, is_builtin
from datarax_compat.datasets.vision import VisionDataset
from native._sources.protocol import EncodedSource
from native.host import add_context

__all__ = ["Shards"]


@builtin
class Shards(VisionDataset):
    """The images in WebDataset tars, or in Parquet, Arrow, TFRecord or zip files, read in place by index.

    A sample is `(RGB PIL image, target)`, or whichever of the two is asked for. The first use of a shard
    finds where its samples lie, and stores that for later runs.

    Args:
        files: a path or fsspec URL, a glob, a brace pattern such as "train-{000..127}.tar", or a list of
            those. It may also be any sequence of records, such as ArrayRecord's: dicts of fields, image
            files or, with `image`, `tf.train.Example`s.
        image: the field with the encoded image: a column, a feature, or the ending of an archive's members.
        target: a field, a tuple of fields, a dict that names fields, or None. In an archive, "cls" is an
            int, "txt" is text and "json" is parsed. "json.width" is a path into a field. "__key__" is the
            sample's name, and "__folder__" the label that `ImageFolder` would give it.
        transform: applied to the image.
        target_transform: applied to the target.
        transforms: takes the image and the target, and returns both. It excludes the other two.
        root: the folder in each archive that holds the samples or, with "__folder__", the class folders.
        stored_order: keeps the samples of class folders in the archives' order, and not in `ImageFolder`'s.
        decode: for some of the target's fields, "bytes", "text", "image" for an RGB PIL image, "mask" for a
            `tv_tensors.Mask`, or a function of the stored value.
        offsets_dir: where the offsets are stored. By default, `datarax-compat/offsets` in the user's cache.
        storage_options: passed to fsspec, for URLs.
        cache_dir: a folder in which blocks of remote shards are kept for later epochs and runs.
        cache_limit: the most bytes of blocks to keep.
    """

    def __init__(
        self,
        files: Any,
        image: str | None = None,
        target: str | Sequence[str] | Mapping[str, str] | None = None,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        *,
        transforms: Callable | None = None,
        root: str | os.PathLike[str] | None = None,
        stored_order: bool = False,
        decode: Mapping[str, str | Callable[[Any], Any]] | None = None,
        offsets_dir: str | os.PathLike[str] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_limit: int | None = None,
    ) -> None:
        for name, step in ("target_transform", target_transform), ("transforms", transforms):
            if target is None and step is not None:
                raise ValueError(f"target is None, so there is nothing for {name}. Name a field.")
        self._has_image = image is not None or target is None
        for name, step in ("transform", transform), ("transforms", transforms):
            if not self._has_image and step is not None:
                raise ValueError(
                    f'image is None, so there is nothing for {name}. Name a field, such as "jpg".'
                )
        super().__init__(transforms=transforms, transform=transform, target_transform=target_transform)
        self._is_joint = transforms is not None
        self._image, self._target = image, dict(target) if isinstance(target, Mapping) else target
        self._source = native.ShardSource(
            files,
            image,
            tuple(target.values()) if isinstance(target, Mapping) else target,
            root=root,
            stored_order=stored_order,
            decode=decode,
            offsets_dir=offsets_dir,
            storage_options=storage_options,
            cache_dir=cache_dir,
            cache_limit=cache_limit,
        )
        self._masks = {field for field, decoder in (decode or {}).items() if decoder == "mask"}
        if self._source.classes is not None:
            self.classes = self._source.classes
            self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    @property
    def files(self) -> list[str]:
        """Each shard's absolute path or URL, in order."""
        return list(self._source.files)

    @functools.cached_property
    def targets(self) -> list[Any]:
        """Each sample's target, with None for a value that is null, missing or unreadable.

        Integer labels are stored with the offsets, and any other is read.
        """
        if self._source._labels is not None:
            return self._source._labels.tolist()
        targets = [None] * len(self._source)
        for index, values in (
            self._source._metadata(self._source._targets) if self._target is not None else ()
        ):
            targets[index] = self._as_target(values)
        return targets

    def metadata(self, *fields: str) -> np.ndarray:
        """Fields of numbers as a `(len(self), len(fields))` array of floats, with NaN for what is missing.

        No image is decoded, and the fields need not be targets.
        """
        numbers = np.empty((len(self._source), len(fields)))
        for index, values in self._source._metadata(_checked_fields(fields)):
            for field, value in zip(fields, values, strict=True):
                if not isinstance(value, int | float | np.number | None):
                    raise TypeError(
                        f"The field {field!r} of {self._source._describe(index)} is a "
                        f"{type(value).__name__}, not a number. Name a path into it, as in 'json.width'."
                    )
            numbers[index] = [np.nan if value is None else value for value in values]
        return numbers

    def filter(self, function: Callable[..., Any], fields: str | Sequence[str] | None = None) -> Self:
        """A dataset of the samples for which `function` is true. No image is decoded.

        Args:
            function: takes a sample's value of each field, which is None where it is null or missing.
            fields: any fields of the shards. By default, `function` takes the target.
        """
        if fields is None and self._target is None:
            raise ValueError('target is None, so name the fields to filter by, such as "json.width".')
        source, kept = self._source, np.zeros(len(self._source), bool)
        for index, values in source._metadata(source._targets if fields is None else _checked_fields(fields)):
            try:
                kept[index] = bool(function(self._as_target(values)) if fields is None else function(*values))
            except Exception as error:
                note = ", which has None for what it lacks" if any(value is None for value in values) else ""
                add_context(error, f"while filtering {source._describe(index)}{note}")
                raise
        if not kept.any():
            raise ValueError(f"The filter keeps none of the {len(kept)} samples.")
        dataset = copy.copy(self)
        dataset._source = source._select(np.flatnonzero(kept))
        vars(dataset).pop("targets", None)
        return dataset

    def __getitem__(self, index: int) -> Any:
        if not self._has_image:
            target = self._target_at(index)
            return target if self.target_transform is None else self.target_transform(target)
        image = self._source._open(index)
        if self._target is None:
            return image if self.transform is None else self.transform(image)
        target = self._target_at(index)
        if self._is_joint and self.transforms is not None:
            return self.transforms(*self._transformed(image, target))
        return self._transformed(image, target)

    def __len__(self) -> int:
        return len(self._source)

    def extra_repr(self) -> str:
        return f"Shards: {len(self._source.files)}\nImage: {self._image!r}\nTarget: {self._target!r}"

    def _target_at(self, index: int) -> Any:
        return self._as_target(self._source._target_values(index))

    def _as_target(self, values: list[Any]) -> Any:
        """The values in the form that `target` has."""
        if self._masks:
            fields = zip(self._source._targets, values, strict=True)
            values = [_as_mask(value) if field in self._masks else value for field, value in fields]
        if isinstance(self._target, dict):
            return dict(zip(self._target, values, strict=True))
        return values[0] if isinstance(self._target, str) else tuple(values)

    def _why_by_sample(self) -> str:
        """Why a loader has to call `__getitem__`, if that is not because of a subclass."""
        if not is_builtin(self):
            return ""
        if not self._has_image or self._target is None:
            return f"{type(self).__name__} has no {'target' if self._has_image else 'image'}"
        if self._is_joint and self.transforms is not None:
            return "transforms= takes the image and the target together"
        if not self._source.files:
            return "its records are read by code of their own"
        for form in self._source._forms.values():
            if form.decoder not in (None, "bytes", "text"):
                return f"the target's field {form.field!r} has a decoder of its own in decode="
        return ""

    def _contents(self) -> Contents | None:
        return _ShardContents(self) if is_builtin(self) and not self._why_by_sample() else None


def _checked_fields(fields: Any) -> Sequence[str]:
    names = [fields] if isinstance(fields, str) else fields
    if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)):
        raise TypeError(f'fields must be one or more names, such as "json.width", but is {fields!r}.')
    return names


def _as_mask(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_mask, value))
    return None if value is None else tv_tensors.Mask(value)


class _ShardContents(Contents):
    """The contents of shards whose targets take no code of the user's to read."""

    form = "shards"

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self.reads_targets = shards._source._labels is None

    def pick(self, indices: np.ndarray, cache: native.ImageCache | None) -> Picked:
        labels = self._shards._source._labels
        labels = None if labels is None else labels[indices]
        return _Selected([self._shards] * len(indices), indices.tolist(), labels, cache).picked()

    def snapshot(self) -> Contents:
        return self

    def join(self, picks: list[Picked], order: np.ndarray, cache: native.ImageCache | None) -> Picked:
        parts = [cast(_Selected, pick.source) for pick in picks]
        shards = [each for part in parts for each in part.shards]
        indices = np.concatenate([part.indices for part in parts])[order].tolist()
        stored = [part.labels for part in parts if part.labels is not None]
        labels = np.concatenate(stored)[order] if len(stored) == len(parts) else None
        return _Selected([shards[row] for row in order], indices, labels, cache).picked()


@dataclasses.dataclass(eq=False)
class _Selected(EncodedSource):
    """A source whose sample i is sample `indices[i]` of `shards[i]`. With no `labels`, it reads targets."""

    shards: list[Shards]
    indices: list[int]
    labels: np.ndarray | None
    cache: native.ImageCache | None = None

    def __post_init__(self) -> None:
        self.sources = [each._source for each in self.shards]

    def picked(self) -> Picked:
        return Picked(self, np.arange(len(self)), None, (self.sources, self.indices))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._sample(index)

    def _parts(self) -> Sequence[Any]:
        sources = [source for source, _ in itertools.groupby(self.sources)]
        is_all = self.indices == [index for source in sources for index in range(len(source))]
        return sources if is_all else [self]

    def _read(self, indices: Sequence[int]) -> list[Any]:
        runs = itertools.groupby(indices, self.sources.__getitem__)
        return [data for source, run in runs for data in source._read([self.indices[row] for row in run])]

    def _read_one(self, index: int) -> bytes:
        return self.sources[index]._read_one(self.indices[index])

    def _field_names(self) -> Sequence[str]:
        return ("label",)

    def _fields(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        if self.labels is not None:
            return {"label": self.labels[indices]}
        targets = (ReadTarget(self.shards[row]._target_at, self.indices[row]) for row in indices.tolist())
        return {"label": np.fromiter(targets, object, len(indices))}

    def _describe(self, index: int) -> str:
        return self.sources[index]._describe(self.indices[index])

    def _cache_id(self, index: int) -> tuple[str | None, str]:
        return self.sources[index]._cache_id(self.indices[index])
