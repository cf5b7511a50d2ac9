"""torch's memory formats: the order in which a tensor's dimensions lie in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from datarax_compat._tensor.bridge import TorchArgument


class memory_format(TorchArgument):
    """An order of dimensions in memory. It never changes a tensor's shape or values."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def _as_torch(self, torch: Any) -> Any:
        return getattr(torch, self._name)

    def __reduce__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"datarax_compat.{self._name}"


contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")

_RANKS = {"contiguous_format": None, "preserve_format": None, "channels_last": 4, "channels_last_3d": 5}


def _name_of(value: Any) -> str:
    """The name of one of our formats, or of torch's. None stands for `preserve_format`."""
    name = str(preserve_format if value is None else value).rpartition(".")[2]
    if name not in _RANKS or isinstance(value, str):
        raise TypeError(f"memory_format must be one of {list(_RANKS)}, but got {value!r}.")
    return name


def has_format(array: np.ndarray, value: Any) -> bool:
    rank = _RANKS[_name_of(value)]
    if rank is None:
        return array.flags.c_contiguous
    return array.ndim == rank and np.moveaxis(array, 1, -1).flags.c_contiguous


def keeps_format(array: np.ndarray, value: Any) -> bool:
    """Whether `array` needs no copy to be in the format."""
    return value is None or _name_of(value) == "preserve_format" or has_format(array, value)


def empty_in_format(like: np.ndarray, dtype: np.dtype, value: Any) -> np.ndarray:
    """A new array of `like`'s shape. `preserve_format` keeps its order, unless it is an expanded one."""
    name = _name_of(value)
    rank = _RANKS[name]
    if rank is None:
        return np.empty_like(like, dtype, "K" if name == "preserve_format" and 0 not in like.strides else "C")
    if like.ndim != rank:
        raise RuntimeError(f"{name} needs a tensor of {rank} dimensions, but got the shape {like.shape}.")
    return np.moveaxis(np.empty(np.moveaxis(like, 1, -1).shape, dtype), -1, 1)
