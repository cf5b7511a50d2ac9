"""A stream's parts at one moment: comparing them, storing them and putting them back."""

import collections
import contextlib
import copy
import inspect
import io
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat.utils.data._loader.order import stored_values
from datarax_compat.utils.data._loader.order.generators import handle_of
from datarax_compat.utils.data._loader.order.parts import Part, is_walked, parts_of
from datarax_compat.utils.data._loader.order.stored_values import PLAIN

_MOST_ITEMS = 4096
"""Of a container or an array that is stored. A larger array is compared at about as many places."""
_CONTAINERS = (list, set, dict, collections.deque)


class Seen(NamedTuple):
    """A part at one moment.

    Attributes:
        contents: compares equal while the part is unchanged. Parts inside it have their own.
        is_storable: whether it can be stored and put back.
        is_moving: whether it may change unseen, as an iterator does unless it is known to be spent.
        is_open: whether it is an open file, or an iterator that is known not to be spent.
        held: the objects whose ids are in `contents`, so that no other takes one.
    """

    part: Part
    contents: Any
    is_storable: bool = False
    is_moving: bool = False
    is_open: bool = False
    held: Any = None

    @property
    def value(self) -> Any:
        return self.part.value

    def equals(self, other: "Seen | None") -> bool:
        return other is not None and type(other.value) is type(self.value) and other.contents == self.contents


Look = dict[str, Seen]
"""By path, as in `parts_of`."""


class _Position:
    """Holds a file's position as a dict holds a number."""

    def __init__(self, file: io.IOBase) -> None:
        self._file = file

    def __setitem__(self, name: str, position: int) -> None:
        if not self._file.closed:
            self._file.seek(position)


def look_at(stream: Any) -> Look:
    look: Look = {}
    inside: tuple[str, ...] = ()
    for path, part in parts_of(stream).items():
        if path.startswith(inside):
            continue
        seen = look[path] = _see(part)
        inside = (f"{path}.",) if seen.is_storable else ()
        if isinstance(file := part.value, io.IOBase) and seen.is_moving:
            # A pipe has no position, and a text file hides it while it is being iterated.
            with contextlib.suppress(OSError):
                look[f"{path}.tell()"] = _see(Part(file.tell(), _Position(file), "", False))
                look[path] = seen._replace(is_moving=False)
    return look


def is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, np.number) and value.dtype.kind in "iuf")


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray or isinstance(value, Tensor) or is_torch_tensor(value)


def _is_plain(value: Any) -> bool:
    return type(value) in PLAIN or (type(value) is tuple and all(map(_is_plain, value)))


def _see(part: Part) -> Seen:
    value, can_be_set = part.value, part.holder is not None
    if _is_plain(value) or is_number(value) or type(value) is bytes:
        is_small = not isinstance(value, tuple | bytes) or len(value) <= _MOST_ITEMS
        return Seen(part, value, can_be_set and is_small)
    if (handle := handle_of(value)) is not None:
        return Seen(part, handle.encode(handle.get()), is_storable=True)
    if _is_array(value):
        array = as_numpy(value)
        if array.size <= _MOST_ITEMS and array.dtype.kind in "biufSU":
            return Seen(part, stored_values.encode(value), is_storable=True)
        return Seen(part, (array.shape, array.flat[:: array.size // _MOST_ITEMS + 1].tobytes()))
    if isinstance(value, (*_CONTAINERS, tuple)):
        return _see_container(part)
    if part.is_helper:
        return Seen(part, None)
    if isinstance(value, io.IOBase):
        return Seen(part, None, is_moving=not value.closed and value.readable(), is_open=not value.closed)
    if isinstance(value, Iterator):
        left = value.gi_frame is not None if inspect.isgenerator(value) else operator.length_hint(value, -1)
        return Seen(part, None, is_moving=left != 0, is_open=left > 0)
    # JAX's arrays never change, and a forked worker may not read them.
    if arrays := [leaf for leaf in jax.tree.leaves(value) if isinstance(leaf, jax.Array)]:
        is_small = arrays[0] is value and value.size <= _MOST_ITEMS and value.dtype.itemsize >= 4
        return Seen(part, list(map(id, arrays)), can_be_set and is_small, held=arrays)
    # A path or a member of an enum is known by its value, and any other object only by its type.
    return Seen(part, None if type(value).__hash__ in (None, object.__hash__) else _hash([value]))


def _see_container(part: Part) -> Seen:
    value = part.value
    if type(value) is dict and value and is_walked(value):
        return Seen(part, list(value))
    items = value.items() if isinstance(value, dict) else value
    if len(value) <= _MOST_ITEMS and isinstance(value, _CONTAINERS) and all(map(_is_plain, items)):
        return Seen(part, stored_values.encode(list(items)), is_storable=True)
    if is_walked(value):
        return Seen(part, len(value))
    return Seen(part, (_hash(value), isinstance(value, dict) and _hash(value.values())))


def _hash(items: Any) -> int:
    try:
        return hash(tuple(items))
    except TypeError:
        return hash(tuple(map(id, items)))


def stored(seen: Seen, earlier: Seen | None) -> Any:
    """A plain value as it is. Any other comes with whether it is still the earlier object."""
    if type(seen.value) in PLAIN:
        return seen.value
    is_same = earlier is not None and earlier.value is seen.value
    return [is_same, seen.contents if is_mutable(seen.value) else stored_values.encode(seen.value)]


def is_mutable(value: Any) -> bool:
    return isinstance(value, _CONTAINERS) or _is_array(value) or handle_of(value) is not None


def put(part: Part, new: Any) -> None:
    """Give a part what `stored` gave. A container or a generator must be of the type that it was then."""
    value = part.value
    if isinstance(new, list):
        in_place, contents = new[0] or part.holder is None, new[1]
        if handle_of(value) is not None:
            new = value if in_place else copy.deepcopy(value)
            handle = handle_of(new)
            assert handle is not None
            handle.set(handle.decode(contents))
        elif isinstance(value, _CONTAINERS) and isinstance(contents, list):
            new, items = value if in_place else copy.copy(value), stored_values.decode(contents)
            new.clear()
            if isinstance(new, dict):
                for key, item in items:
                    new[key] = item
            else:
                (new.update if isinstance(new, set) else new.extend)(items)
        elif in_place and _is_array(value):
            value[...], new = stored_values.decode(contents), value
        else:
            new = stored_values.decode(contents)
    if part.holder is not None:
        part.holder[part.name] = new


def put_back(seen: Seen) -> None:
    """Make a storable part what it was when it was seen."""
    if is_mutable(seen.value):
        put(seen.part, stored(seen, seen))
    else:
        seen.part.holder[seen.part.name] = seen.value
