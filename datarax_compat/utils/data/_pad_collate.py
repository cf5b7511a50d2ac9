"""The collate function that gives detection and segmentation batches fixed shapes."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import jax
import numpy as np

from datarax_compat import tv_tensors
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat.tv_tensors._roles import role_of
from datarax_compat.utils.data._padded_batch import cut_boxes, in_role, pad_objects, pad_pixels, valid_pixels
from datarax_compat.utils.data._resumable_sampler import check_positive
from datarax_compat.utils.data._utils.collate import default_collate
from native.coordinates import OBJECT_FIELDS, named_like_boxes, padding_for
from native.functional import Size

_IMAGE_FIELDS = frozenset({"image_id", "id", "size", "orig_size", "original_size", "image_size"})
"""Usual names of fields of the whole image, which may be as long as the list of objects by chance."""
_ROLES = {
    "mask": tv_tensors.Mask,
    "masks": tv_tensors.Mask,
    "boxes": tv_tensors.BoundingBoxes,
    "keypoints": tv_tensors.KeyPoints,
}
_PIXELS = (tv_tensors.Mask, tv_tensors.Image, tv_tensors.Video)
Column = list[Any]
"""A field's value in each sample, or None in one that lacks it."""


class PadCollate:
    """A `collate_fn` that pads a batch to one of a few shapes, so that a jitted step seldom compiles.

    A sample is `(image, target)`, another tuple that starts with a `(C, H, W)` image, or a dict with an
    "image". The batch has the same fields. Images, masks and other tensors of the image's size are padded at
    the bottom and right, so coordinates stay as they are. The batch's dict gains `pixels_valid` `(N, H, W)`,
    and with `max_objects` also `boxes_valid` `(N, max_objects)`. A batch with no dict gains `pixels_valid`
    as its last item. Other fields are collated as by `default_collate`, or else stay in a list.

    >>> from datarax_compat import ones
    >>> samples = [(ones(3, 4, 5), {"boxes": ones(1, 4), "labels": [7]}), (ones(3, 6, 2), {})]
    >>> images, targets = PadCollate(sizes=[(4, 4), (8, 8)], max_objects=2)(samples)
    >>> images.shape, targets["labels"].tolist(), targets["boxes_valid"].tolist()
    (Size([2, 3, 8, 8]), [[7, -1], [-1, -1]], [[True, False], [False, False]])

    Args:
        sizes: each a (height, width). A batch takes the one of least area that holds all of its images.
        max_objects: the rows of each per-object field. Those are `labels`, `masks`, `keypoints`, `area`,
            `iscrowd`, boxes under any name, and other numbers that have a row for each object in every
            sample.
        fill: the padding of fields, by name, or by position in a tuple. The default is -1 for `labels`, NaN
            for float `keypoints`, and otherwise 0. An object's padding may be a whole row.
        per_object: more fields that have a row for each object. These are made even for a batch in which
            no sample has them, in the shape and dtype of their `fill`.
        per_image: fields that never have, whatever their name or length.
        truncate: drop the objects past `max_objects`, and cut images that fit no size at the bottom and
            right. Otherwise either is an error.
    """

    def __init__(
        self,
        sizes: Sequence[tuple[int, int]],
        max_objects: int | None = None,
        *,
        fill: Mapping[str | int, Any] | None = None,
        per_object: Collection[str] = (),
        per_image: Collection[str | int] = (),
        truncate: bool = False,
    ) -> None:
        sizes = sizes.tolist() if isinstance(sizes, np.ndarray) else sizes
        if not isinstance(sizes, Sequence) or not sizes or any(np.shape(size) != (2,) for size in sizes):
            raise ValueError(
                f"sizes must be a list of (height, width), as in [(640, 640)], but got {sizes!r}."
            )
        if not isinstance(fill, Mapping | None):
            raise TypeError(f'fill must be a dict by field, as in {{"mask": 255}}, but got {fill!r}.')
        if isinstance(per_object, str) or isinstance(per_image, str) or {*per_object} & {*per_image}:
            raise ValueError("per_object and per_image must be lists of names, with none in both.")
        if per_object and max_objects is None:
            raise ValueError("per_object needs max_objects, the number of rows to pad to.")
        self.sizes = sorted(((_count("A size", h), _count("A size", w)) for h, w in sizes), key=math.prod)
        self.max_objects = None if max_objects is None else _count("max_objects", max_objects)
        self.fill = dict(fill or {})
        self.per_object, self.per_image = tuple(per_object), tuple(per_image)
        self.truncate = bool(truncate)

    def __call__(self, samples: Sequence[Any]) -> Any:
        fields, place = _columns(samples)
        image = "image" if isinstance(samples[0], Mapping) else 0
        if image not in fields:
            raise KeyError(f"PadCollate needs the field 'image', but the samples have {list(fields)}.")
        sizes, given = list(map(_size_of_image, fields[image])), list(fields)
        size, counts = self._size_for(sizes), self._count_objects(fields)
        # Only a batch with objects shows which fields they have.
        if counts is None or any(counts):
            for option in ("fill", "per_object", "per_image"):
                if unknown := [name for name in getattr(self, option) if name not in given]:
                    raise ValueError(f"{option} names {unknown}, but the samples have the fields {given}.")
        batch = {}
        for name, column in fields.items():
            if counts is not None and name != image and self._is_per_object(name, column, counts, sizes):
                batch[name] = self._objects(name, column, counts, sizes, size)
            elif all(map(_has_size, column, sizes)):
                batch[name] = self._pixels(name, column, size, name == image)
            else:
                if name not in self.per_image:
                    _check_needs_no_padding(name, column, sizes)
                batch[name] = _as_given(column)
        if counts is not None:
            batch["boxes_valid"] = self._valid_objects(batch, fields, counts, sizes, size)
        batch.setdefault("pixels_valid", valid_pixels(sizes, size))
        return _in_form_of(samples[0], batch, place)

    def _size_for(self, sizes: list[Size]) -> Size:
        needed = np.max(sizes, axis=0)
        kept = [np.minimum(sizes, size).prod(axis=1).sum() for size in self.sizes]
        best = self.sizes[int(np.argmax(kept))]
        if (needed > best).any() and not self.truncate:
            raise ValueError(
                f"The batch's images need a size of {tuple(needed.tolist())}, which none of {self.sizes} "
                "holds. Add one that does, resize the images, or pass truncate=True to cut them."
            )
        return best

    def _object_fields(self, fields: dict[Any, Column]) -> list[Any]:
        """Those that must have a row for each object, whether or not the samples have them."""
        boxes = [name for name, column in fields.items() if _are_boxes(name, column)]
        return [name for name in (*OBJECT_FIELDS, *boxes, *self.per_object) if name not in self.per_image]

    def _count_objects(self, fields: dict[Any, Column]) -> list[int] | None:
        """Also adds the fields that a batch with no objects lacks, so that it has the form of the others."""
        known = self._object_fields(fields)
        if self.max_objects is None:
            if any(_are_boxes(name, fields[name]) for name in known if name in fields):
                raise ValueError("The samples have boxes, so PadCollate needs max_objects to pad them to.")
            return None
        counted = next((name for name in known if name in fields), None)
        absent = [None] * len(next(iter(fields.values())))
        counts: list[Any] = list(map(_count_rows, fields.get(counted, absent)))
        if None in counts:
            raise ValueError(
                f"{counted!r} must have a row of numbers for each object. If it describes the whole image, "
                f"pass per_image=[{counted!r}]."
            )
        for name in (*(OBJECT_FIELDS[:2] if counted is None else ()), *self.per_object):
            if name in known:
                fields.setdefault(name, absent)
        if max(counts) > self.max_objects and not self.truncate:
            raise ValueError(
                f"The batch's row {np.argmax(counts)} has {max(counts)} objects, but max_objects is "
                f"{self.max_objects}. Raise it, or pass truncate=True to drop the last ones."
            )
        return counts

    def _is_per_object(self, name: Any, column: Column, counts: list[int], sizes: list[Size]) -> bool:
        if name in self.per_image:
            return False
        lengths = list(map(_count_rows, column))
        if name not in (*self._object_fields({name: column}), "boxes_valid"):
            if name in _IMAGE_FIELDS or not isinstance(name, str) or any(map(_has_size, column, sizes)):
                return False
            if not any(counts) and len(set(lengths) - {None}) > 1 and all(map(_is_array, column)):
                raise ValueError(
                    f"The samples have no field of boxes, labels or masks with any rows, but their {name!r} "
                    f"has {lengths}. Name it in per_object, or in per_image to get a list."
                )
            return lengths == counts and not issubclass(_role(name, column), _PIXELS)
        if lengths != counts:
            raise ValueError(
                f"The samples have {counts} objects, but their {name!r} has {lengths} rows. If a transform "
                "drops boxes, give it a labels_getter that names this field too. If it doesn't describe "
                f"the objects, pass per_image=[{name!r}]."
            )
        return True

    def _objects(self, name: str, column: Column, counts: list[int], sizes: list[Size], size: Size) -> Any:
        assert self.max_objects is not None
        role = _role(name, column)
        if role is object and any(
            _has_size(v, own) and v.ndim > 2 for v, own in zip(column, sizes, strict=True)
        ):
            role = tv_tensors.Mask
        is_mask = issubclass(role, tv_tensors.Mask)
        fill = self.fill.get(name)
        nothing = _no_rows(name, fill, size if is_mask else None)
        arrays = [nothing if _is_blank(value) else _numbers(value) for value in column]
        if name == "boxes" and any(isinstance(value, list | tuple) for value in column):
            # Whether numbers happen to be whole mustn't decide the batch's dtype.
            arrays = [array.astype(np.float32) for array in arrays]
        for array, own, count in zip(arrays, sizes, counts, strict=True):
            if is_mask and count and array.shape[1:][-2:] != own:
                raise ValueError(
                    f"{name!r} must have a mask of the image's size, {own}, for each object, but is "
                    f"{array.shape}. Make it a tv_tensors.Mask, which transforms resize with the image."
                )
        if fill is None:
            fill = padding_for(name, max(arrays, key=len).dtype)
        return in_role(pad_objects(name, arrays, self.max_objects, fill, size if is_mask else None), role)

    def _pixels(self, name: Any, column: Column, size: Size, is_image: bool) -> Tensor:
        if not isinstance(fill := self.fill.get(name, 0), Real):
            raise TypeError(f"fill[{name!r}] must be one number, but got {fill!r}.")
        role = _role(name, column)
        role = tv_tensors.Image if is_image and role is object else role
        return in_role(pad_pixels(name, column, size, self.fill.get(name, 0)), role)

    def _valid_objects(
        self,
        batch: dict[Any, Any],
        fields: dict[Any, Column],
        counts: list[int],
        sizes: list[Size],
        size: Size,
    ) -> Tensor:
        valid = np.arange(self.max_objects or 0) < np.array(counts)[:, None]
        if "boxes_valid" in batch:
            valid &= as_numpy(batch["boxes_valid"]) != 0
        cut = [row for row, own in enumerate(sizes) if counts[row] and np.greater(own, size).any()]
        boxes = [name for name in fields if name not in self.per_image and _are_boxes(name, fields[name])]
        for row, name in itertools.product(cut, boxes):
            format = getattr(getattr(fields[name][row], "format", None), "name", "xyxy")
            valid[row] &= cut_boxes(as_numpy(batch[name])[row], format.lower(), size)
        return Tensor._wrap(valid)

    def __repr__(self) -> str:
        return f"PadCollate(sizes={self.sizes}, max_objects={self.max_objects})"


def _columns(samples: Sequence[Any]) -> tuple[dict[Any, Column], int | None]:
    """The fields by name, a tuple's other items by position, and the position of the tuple's dict."""
    if not len(samples):
        raise ValueError("PadCollate needs at least one sample.")
    first = samples[0]
    if isinstance(first, Mapping):
        rows, place = list(samples), None
    elif isinstance(first, tuple | list):
        place = next((at for at, item in enumerate(first) if isinstance(item, Mapping)), None)
        rows = [dict(enumerate(sample)) for sample in samples]
        for row in rows if place is not None else ():
            row.update(row.pop(place))
    else:
        raise TypeError(
            f"PadCollate takes samples that are tuples or dicts, but got a {type(first).__name__}."
        )
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}, place


def _in_form_of(sample: Any, batch: dict[Any, Any], place: int | None) -> Any:
    if isinstance(sample, Mapping):
        return batch
    items = [batch if at == place else batch.pop(at) for at in range(len(sample))]
    if place is None and "boxes_valid" in batch:
        raise TypeError(
            "max_objects needs a dict with the objects' fields in each sample. For COCO's list of "
            "annotations, use datasets.wrap_dataset_for_transforms_v2."
        )
    if place is None:
        return [*items, batch["pixels_valid"]]
    return sample._make(items) if hasattr(sample, "_make") else items


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor) or is_torch_tensor(value) or isinstance(value, np.ndarray | jax.Array)


def _size_of_image(image: Any) -> Size:
    if _is_array(image) and image.ndim > 2 and not (image.shape[-3] > 4 and image.shape[-1] in (1, 3)):
        return image.shape[-2], image.shape[-1]
    found = f"the shape {tuple(image.shape)}" if _is_array(image) else type(image).__name__
    raise TypeError(
        "PadCollate needs a (C, H, W) tensor as each sample's first item, or as its field 'image', but got "
        f"{found}. End the transform with ToImage() or ToTensor()."
    )


def _has_size(value: Any, size: Size) -> bool:
    return _is_array(value) and tuple(value.shape[-2:]) == size


def _role(name: Any, values: Column) -> type:
    return next((role for role in map(role_of, values) if role is not object), _ROLES.get(name, object))


def _are_boxes(name: Any, column: Column) -> bool:
    is_named = any(_is_array(value) and value.ndim == 2 and named_like_boxes(name, value) for value in column)
    return isinstance(name, str) and (is_named or issubclass(_role(name, column), tv_tensors.BoundingBoxes))


def _check_needs_no_padding(name: Any, column: Column, sizes: list[Size]) -> None:
    """Refuse a field that is passed on as it is, though it holds objects or lies over the image."""
    for value, size in zip(column, sizes, strict=True):
        if isinstance(value, Mapping):
            for inner, part in value.items():
                if inner in OBJECT_FIELDS or _are_boxes(inner, [part]) or _has_size(part, size):
                    raise ValueError(
                        f"PadCollate doesn't reach {inner!r} within the field {name!r}. Make a sample "
                        f"(image, target) or one flat dict, or keep it as it is with per_image=[{name!r}]."
                    )
        if not _is_array(value) or _has_size(value, size):
            continue
        if issubclass(_role(name, [value]), tv_tensors.Mask) or tuple(value.shape[-3:-1]) == size:
            raise ValueError(
                f"To be padded with its image, the field {name!r} must end in the image's size, {size}, but "
                f"is {tuple(value.shape)}. To keep it as it is, pass per_image=[{name!r}]."
            )


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, list | tuple) and not value)


def _numbers(value: Any) -> np.ndarray:
    return as_numpy(value) if _is_array(value) else np.asarray(value)


def _count_rows(value: Any) -> int | None:
    """None for anything but rows of numbers."""
    if _is_blank(value):
        return 0
    if isinstance(value, list | tuple):
        # Deeper lists, such as polygons, have rows of one shape only by chance.
        rows = [row if isinstance(row, list | tuple) else [row] for row in value]
        is_table = len(set(map(len, rows))) == 1 and all(isinstance(x, Real) for row in rows for x in row)
        return len(value) if is_table else None
    is_text = isinstance(value, np.ndarray) and value.dtype.kind in "OSU"
    return len(value) if _is_array(value) and value.ndim and not is_text else None


def _no_rows(name: str, fill: Any, size: Size | None) -> np.ndarray:
    """A field with no objects, for a sample that lacks it."""
    if size is not None:
        return np.zeros((0, *size), np.uint8)
    if name == "boxes":
        return np.zeros((0, 4), np.float32)
    return np.asarray((0.0 if name == "area" else 0) if fill is None else fill)[None][:0]


def _as_given(column: Column) -> Any:
    """Stacked if it can be, and otherwise a list with each sample's value."""
    if any(isinstance(value, list | None) for value in column):
        are_numbers = all(isinstance(value, list) and _count_rows(value) for value in column)
        if not are_numbers or len(set(map(np.shape, column))) > 1:
            return column
        column = list(map(np.asarray, column))
    try:
        return default_collate(column)
    except (RuntimeError, TypeError, KeyError):
        return column


def _count(name: str, value: Any) -> int:
    check_positive(name, value.item() if isinstance(value, np.generic) else value)
    return int(value)
