"""Passing this package's values to torch's functions, in a program that has imported torch."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any


class TorchArgument:
    """A value that torch's functions take in place of their own kind. What they return is torch's."""

    __slots__ = ()

    def _as_torch(self, torch: Any) -> Any:
        """torch's value for this one."""
        raise NotImplementedError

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
    if "torch" in sys.modules:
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


def to_torch(value: Any) -> Any:
    """`value` with torch's counterpart for each of our values in its lists, tuples, dicts and slices."""
    if isinstance(value, TorchArgument):
        return value._as_torch(sys.modules["torch"])
    if isinstance(value, list | tuple):
        items = list(map(to_torch, value))
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return items if isinstance(value, list) else tuple(items)
    if type(value) is dict:
        return {key: to_torch(item) for key, item in value.items()}
    if type(value) is slice:
        return slice(*to_torch((value.start, value.stop, value.step)))
    return value
