"""The fields of one batch, each padded to the batch's size and count of objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import native
from datarax_compat import tv_tensors
from datarax_compat._tensor import Tensor, as_numpy, data_of
from native._pipeline import pending
from native.coordinates import padding_for
from native.functional import Size

_OWN_AXES = "Convert it in the dataset, or name it in per_object if it has a row for each object"


def _filled(name: Any, shape: tuple[int, ...], fill: Any, dtype: np.dtype) -> np.ndarray:
    fill = padding_for(name, dtype, fill)
    # Zeros cost nothing until they are written, and most of a batch of instance masks never is.
    return np.full(shape, fill, dtype) if np.any(fill) else np.zeros(shape, dtype)


def pad_pixels(name: Any, values: Sequence[Any], size: Size, fill: float) -> Tensor:
    """`(..., H, W)` tensors as one, each in the top left corner of its row."""
    fill = padding_for(name, data_of(values[0]).dtype, fill)
    # Images that are still pending are computed straight into their rows.
    later: list[Any] = [pending.fitted(data_of(value), size, fill) for value in values]
    if None not in later and (stacked := pending.PendingBatch.of(later)) is not None:
        return Tensor._wrap(stacked)
    arrays = [as_numpy(value)[..., : size[0], : size[1]] for value in values]
    _check_alike(name, [array.shape[:-2] for array in arrays], "before its height and width", _OWN_AXES)
    result = _filled(name, (len(arrays), *arrays[0].shape[:-2], *size), fill, np.result_type(*arrays))
    for row, array in zip(result, arrays, strict=True):
        row[..., : array.shape[-2], : array.shape[-1]] = array
    return Tensor._wrap(result)


def pad_objects(name: Any, arrays: Sequence[np.ndarray], count: int, fill: Any, size: Size | None) -> Tensor:
    """`(K, ...)` arrays as `(N, count, ...)`. With a `size`, their last two axes are padded to it."""
    # An empty list says nothing of the shape or dtype of its rows.
    models = [array for array in arrays if len(array)] or [max(arrays, key=np.ndim)]
    shapes = [model.shape[1:] if size is None else (*model.shape[1:-2], *size) for model in models]
    _check_alike(name, shapes, "for each object", "Convert it in the dataset")
    result = _filled(name, (len(arrays), count, *shapes[0]), fill, np.result_type(*models))
    for row, array in zip(result, arrays, strict=True):
        if len(array):
            part = tuple(slice(min(sides)) for sides in zip(array.shape, row.shape, strict=True))
            row[part] = array[part]
    return Tensor._wrap(result)


def _check_alike(name: Any, shapes: Sequence[tuple[int, ...]], where: str, fix: str) -> None:
    if len(set(shapes)) > 1:
        raise ValueError(
            f"PadCollate needs the field {name!r} to have one shape {where}, but it has "
            f"{sorted(set(shapes))}. {fix}."
        )


def valid_pixels(sizes: Sequence[Size], size: Size) -> Tensor:
    valid = np.zeros((len(sizes), *size), bool)
    for row, (rows, columns) in zip(valid, sizes, strict=True):
        row[:rows, :columns] = True
    return in_role(Tensor._wrap(valid), tv_tensors.Mask)


def in_role(tensor: Tensor, role: type) -> Tensor:
    if role is not object:
        tensor._stack_of = role
    return tensor


def cut_boxes(boxes: np.ndarray, format: str, size: Size) -> np.ndarray:
    """Clamps the boxes of an image that is cut to `size`, in place. Gives which of them still show."""
    if boxes.shape[-1] != 4:
        raise ValueError("PadCollate can't truncate an image with rotated boxes. List a size that holds it.")
    corners = native.kernels.convert_boxes(boxes, format, "xyxy")
    shows = (corners[:, :2] < size[::-1]).all(axis=1)
    corners = native.kernels.clip_boxes_to_size(corners, *size)
    boxes[:] = native.kernels.convert_boxes(corners, "xyxy", format) * shows[:, None]
    return shows
