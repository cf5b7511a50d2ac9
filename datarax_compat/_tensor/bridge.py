"""Passing this package's values to torch's functions, in a program that has imported torch."""

from __future__ import annotations

import copy
import functools
import operator
import threading
import warnings
import weakref
from collections import UserDict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from datarax_compat._real_torch import torch_module


class TorchArgument:
    """A value that torch's functions take in place of their own kind. What they return is torch's."""

    __slots__ = ()

    def _as_torch(self, torch: Any) -> Any:
        """torch's value for this one."""
        raise NotImplementedError

    def _with_torchvisions_role(self, converted: Any) -> Any:
        """The result of `_as_torch` as torchvision's kind of tv_tensor, if this is a tv_tensor."""
        return converted

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", "") in ("__getitem__", "__setitem__"):
            args = (args[0], _index_as_written(args[1], args[0]), *args[2:])
        return function(*to_torch(tuple(args)), **to_torch(kwargs or {}))


# torch takes `theirs[ours]`, for an index of under 32 rows, to mean `theirs[tuple(ours)]`. Older releases
# then hand us that tuple in the index's place, so a tuple of the rows last iterated may stand for either.
_SHORT = 32
_last_iteration = threading.local()


def noted_rows(tensor: Any, count: int) -> Iterable[np.ndarray]:
    """The rows of a tensor's array, which are remembered if torch may be taking an index apart."""
    array = tensor._array
    rows: Iterable[np.ndarray] = (array[row, ...] for row in range(count))
    if count < _SHORT and array.dtype.kind in "biu" and torch_module():
        rows = list(rows)
        _last_iteration.record = weakref.ref(tensor), list(map(weakref.ref, rows))
    return rows


def _index_as_written(index: Any, indexed: Any) -> Any:
    reference, rows = vars(_last_iteration).pop("record", (lambda: None, ()))
    tensor = reference()
    if tensor is None or type(index) is not tuple or not 0 < len(index) == len(rows):
        return index
    if any(getattr(item, "_array", ()) is not row() for item, row in zip(index, rows, strict=True)):
        return index
    if not _hands_over_tuples():
        return index
    # No tuple of more indices than axes is valid, and none of single truth values selects anything.
    if len(index) > indexed.ndim or (tensor.ndim == 1 and tensor._array.dtype == bool):
        return tensor
    raise IndexError(
        "This release of torch doesn't say whether the datarax_compat tensor is one index, or has one for "
        "each axis. Convert it first, with torch.as_tensor(index), or upgrade torch."
    )


@functools.cache
def _hands_over_tuples() -> bool:
    class Index(list):
        @classmethod
        def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> bool:
            return type(args[1]) is tuple

    with warnings.catch_warnings(action="ignore"):
        return torch_module().empty(1)[Index([Index()])]


def to_torch(value: Any, keep_roles: bool = False) -> Any:
    """`value` with torch's counterpart for each of our values in its lists, tuples, dicts and slices.

    With `keep_roles`, a tv_tensor becomes torchvision's tv_tensor of that name, and not a plain tensor.
    """

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, TorchArgument):
            return leaf
        converted = leaf._as_torch(torch_module())
        return leaf._with_torchvisions_role(converted) if keep_roles else converted

    return map_leaves(convert, value)


def map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    """`value` with each leaf converted. A container in which nothing changes stays that very object."""
    if type(value) is slice:
        return slice(*map_leaves(convert, (value.start, value.stop, value.step)))
    if not isinstance(value, list | tuple | dict | UserDict):
        return convert(value)
    old = list(value.values() if isinstance(value, dict | UserDict) else value)
    new = [map_leaves(convert, item) for item in old]
    if all(map(operator.is_, new, old)):
        return value
    if isinstance(value, dict | UserDict):
        result = copy.copy(value)
        result.update(zip(value, new, strict=True))
        return result
    return new if isinstance(value, list) else getattr(value, "_make", tuple)(new)
