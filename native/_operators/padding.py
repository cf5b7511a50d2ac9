"""Padding a sample's objects to a fixed count, so that samples stack and a step compiles once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from native._core import checks
from native.coordinates import OBJECT_FIELDS, padding_for


def pad_boxes(target: Mapping[str, Any], count: int, fill: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """One sample's target with `count` rows of objects, and `boxes_valid`, a bool for each row.

    It runs on the host, and takes arrays, tensors and lists. It pads `boxes` with zeros, which operators
    leave as they are, and makes them float32. It also pads `labels`, `masks`, `keypoints`, `area` and
    `iscrowd`, and keeps every other field as it is. A `tv_tensors` class is kept. A target with no `boxes`
    has none, as for a COCO image with no annotations.

    >>> padded = pad_boxes({"boxes": [[1, 2, 3, 4]], "labels": [7], "image_id": 5}, 3)
    >>> padded["boxes"].shape, padded["labels"].tolist(), padded["boxes_valid"].tolist(), padded["image_id"]
    ((3, 4), [7, -1, -1], [True, False, False], 5)

    Args:
        count: the rows of the result. More boxes than that are an error.
        fill: fields that have a row for each box, each with its padding: a number, or a whole row. The
            default is `{"labels": -1}`. One that an empty target lacks takes its padding's shape and dtype.
    """
    count = checks.count("count", count)
    if not isinstance(target, Mapping):
        raise TypeError(
            f"target must be a dict with the field 'boxes', but got a {type(target).__name__}. For COCO's "
            "list of annotations, use datasets.wrap_dataset_for_transforms_v2."
        )
    boxes = np.asarray(target.get("boxes", ()), np.float32)
    if boxes.shape != (0,) and boxes.shape[1:] != (4,):
        raise ValueError(f"target['boxes'] must be one sample's, of shape (K, 4), but is {boxes.shape}.")
    if len(boxes) > count:
        raise ValueError(f"The target has {len(boxes)} boxes, but count is {count}. Raise count.")
    valid = np.asarray(target.get("boxes_valid", np.ones(len(boxes))), bool)
    padded = {"boxes": _padded(boxes.reshape(-1, 4), count, 0), "boxes_valid": _padded(valid, count, False)}
    paddings = {
        name: padding_for(name, np.asarray(target[name]).dtype)
        for name in OBJECT_FIELDS[1:]
        if name in target and np.shape(target[name])[:1] == (len(boxes),)
    }
    for name, padding in (paddings | dict({"labels": -1} if fill is None else fill)).items():
        padded[name] = _padded(_rows(target, name, len(boxes), padding), count, padding)
    return {**target, **{name: _in_role_of(target.get(name), rows) for name, rows in padded.items()}}


def _in_role_of(given: Any, rows: np.ndarray) -> Any:
    return given._with_role(rows) if hasattr(given, "_with_role") else rows


def _rows(target: Mapping[str, Any], name: str, length: int, padding: Any) -> np.ndarray:
    if name not in target and length:
        raise KeyError(f"The target has no {name!r} among {list(target)}. Name its fields with fill=...")
    given = target.get(name, ())
    if not length and isinstance(given, list | tuple) and not given:
        return np.asarray(padding)[None][:0]
    rows = np.asarray(given)
    if rows.shape[:1] != (length,):
        raise ValueError(f"The target has {length} boxes, but its {name!r} has the shape {rows.shape}.")
    padding_for(name, rows.dtype, padding)
    return rows


def _padded(rows: np.ndarray, count: int, padding: Any) -> np.ndarray:
    result = np.full((count, *rows.shape[1:]), padding, rows.dtype)
    result[: len(rows)] = rows
    return result
