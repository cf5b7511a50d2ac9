"""The fields that have a row for each object of an image, and what they are padded with."""

from typing import Any

import numpy as np

OBJECT_FIELDS = ("boxes", "labels", "masks", "keypoints", "area", "iscrowd")
"""The usual names of the fields that have a row for each object."""


def named_like_boxes(name: Any, value: Any) -> bool:
    """Whether it has "box" in its name, and rows of an upright or a rotated box."""
    is_named = isinstance(name, str) and "box" in name.lower() and not name.endswith("_valid")
    return is_named and getattr(value, "shape", ())[-1:] in ((4,), (5,), (8,))


def padding_for(name: Any, dtype: np.dtype, fill: Any = None) -> Any:
    """What to pad the field `name` with, for a collate function that pads as `native.pad_boxes` does.

    That is `fill`, and an error if `dtype` can't hold it. By default it is -1 for "labels", NaN for
    "keypoints" that are floats, which operators leave as they are, and otherwise 0.

    >>> padding_for("labels", np.dtype(np.int32)), padding_for("keypoints", np.dtype(np.float32))
    (-1, nan)
    """
    if fill is None:
        return -1 if name == "labels" else np.nan if name == "keypoints" and dtype.kind == "f" else 0
    with np.errstate(invalid="ignore"):
        if dtype.kind in "biu" and (np.asarray(fill).astype(dtype) != fill).any():
            raise ValueError(f"{name!r} is {dtype}, which can't hold {fill}. Change it in fill=...")
    return fill
