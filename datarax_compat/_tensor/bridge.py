"""Passing this package's values to torch's functions, in a program that has imported torch."""

from __future__ import annotations

import copy
import operator
import sys
import threading
import weakref
from collections import UserDict
from collections.abc import Callable, Sequence
from typing import Any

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
            args = (args[0], _index_as_written(args[1]), *args[2:])
        return function(*to_torch(tuple(args)), **to_torch(kwargs or {}))


# torch takes `theirs[ours]`, for an index of under 32 rows, to mean `theirs[tuple(ours)]`, and has made that
# tuple before we are asked. Only the place of the iteration tells it from `y, x = ours; theirs[y, x]`:
# torch's happens within the subscript's own instruction.
_last_iteration = threading.local()


def note_iteration(tensor: TorchArgument) -> None:
    if torch_module():
        _last_iteration.record = _calling_instruction(), weakref.ref(tensor)


def _index_as_written(index: Any) -> Any:
    instruction, reference = vars(_last_iteration).pop("record", (None, None))
    tensor = reference() if instruction == _calling_instruction() else None
    return tensor if tensor is not None and type(index) is tuple and len(index) == len(tensor) else index


def _calling_instruction() -> tuple[Any, int]:
    """Where the program is, outside the `__iter__` or the `__torch_function__` that asks."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name in ("__iter__", "__torch_function__"):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def to_torch(value: Any, keep_roles: bool = False) -> Any:
    """`value` with torch's counterpart for each of our values in its lists, tuples, dicts and slices.

    With `keep_roles`, a tv_tensor becomes torchvision's tv_tensor of that name, and not a plain tensor.
    """
    if isinstance(value, TorchArgument):
        converted = value._as_torch(torch_module())
        return value._with_torchvisions_role(converted) if keep_roles else converted
    if isinstance(value, list | tuple | dict | UserDict):
        old = list(value.values() if isinstance(value, dict | UserDict) else value)
        new = [to_torch(item, keep_roles) for item in old]
        if all(map(operator.is_, new, old)):
            return value
        if isinstance(value, dict | UserDict):
            result = copy.copy(value)
            result.update(zip(value, new, strict=True))
            return result
        return new if isinstance(value, list) else getattr(value, "_make", tuple)(new)
    if type(value) is slice:
        return slice(*to_torch((value.start, value.stop, value.step)))
    return value
