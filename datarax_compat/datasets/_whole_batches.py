"""Decides when a dataset's attributes say all that its `__getitem__` would."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from datarax_compat._stock import StockData
from datarax_compat._tensor import Tensor, as_numpy

_Class = TypeVar("_Class", bound=type)


def stock(cls: _Class) -> _Class:
    """Records the methods that a class's `_stock_data` stands for, so that an override or a patch shows."""
    cls._builtin_methods = _methods(cls)  # type: ignore[attr-defined]
    return cls


def is_stock(dataset: Any) -> bool:
    return _methods(type(dataset)) == dataset._builtin_methods and not hasattr(dataset, "__getitems__")


def from_images(dataset: Any, images: object, labels: object, *, casts_labels: bool) -> StockData | None:
    """`images` must be `(N, H, W)` or `(N, H, W, 3)` uint8.

    `casts_labels` says that `__getitem__` calls `int` on each label.
    """
    if type(images) not in (np.ndarray, np.memmap):
        return None
    pixels = np.asarray(images)
    if pixels.dtype != np.uint8 or pixels.ndim < 3 or pixels.shape[3:] not in ((), (3,)):
        return None
    integers = _integers(dataset, labels, len(pixels), casts_labels)
    if integers is None:
        return None
    pixels = np.ascontiguousarray(pixels)
    return StockData(pixels[..., None] if pixels.ndim == 3 else pixels, None, integers)


def from_paths(dataset: Any, paths: Sequence[Any], labels: object) -> StockData | None:
    integers = _integers(dataset, labels, len(paths), casts_labels=False)
    if integers is None:
        return None
    kinds = set(map(type, paths))
    if not all(issubclass(kind, str | os.PathLike) for kind in kinds):
        return None
    return StockData(None, paths if kinds <= {str} else list(map(os.fspath, paths)), integers)


def _methods(cls: Any) -> tuple[object, object]:
    return cls.__getitem__, cls.__len__


def _integers(dataset: Any, labels: object, count: int, casts_labels: bool) -> list[int] | np.ndarray | None:
    # An int64 scalar collates as an int does, but a target_transform could tell them apart.
    int64_will_do = casts_labels or dataset.target_transform is None
    if isinstance(labels, list | tuple):
        allowed = {int, np.int64} if int64_will_do else {int}
        kinds = set(map(type, labels))
        if len(labels) < count or not kinds <= allowed:
            return None
        return list(labels[:count]) if kinds <= {int} else np.array(labels[:count], np.int64)
    if type(labels) in (np.ndarray, Tensor):
        array = as_numpy(labels)
        fits = array.dtype == np.int64 or (casts_labels and np.can_cast(array.dtype, np.int64))
        if int64_will_do and fits and array.ndim == 1 and len(array) >= count:
            return array[:count].astype(np.int64, copy=False)
    return None
