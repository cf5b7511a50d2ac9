"""A stream's parts at one moment: comparing them, storing them and putting them back."""

import collections
import contextlib
import copy
import enum
import inspect
import io
import itertools
import operator
import pathlib
import weakref
import zlib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor, pending_of
from datarax_compat.utils.data._loader.order import stored_values
from datarax_compat.utils.data._loader.order.generators import handle_of
from datarax_compat.utils.data._loader.order.parts import Part, attributes_of, is_helper, parts_of
from datarax_compat.utils.data._loader.order.stored_values import PLAIN

_MOST_ITEMS = 4096
"""Of a container or an array that is stored."""
_PLACES_IN_ROOM = 64
"""Anything larger is compared at this many places for each unit of its `Part.room`."""
_PLACES_IN_OBJECT = 64
"""Looking into an object takes about as long as comparing this many plain values."""
_FEWEST_PLACES = 8
"""An item whose share is smaller is known only by its id."""
_CONTAINERS = (list, set, dict, collections.deque)
_VALUES = (bytes, range, complex, pathlib.PurePath, enum.Enum, np.number, np.bool_, np.character)
"""They never change, and `==` compares them."""
_POSITION = "tell()"


class _Identity:
    """Equals another that was made from the same object, which it doesn't keep alive."""

    def __init__(self, value: Any) -> None:
        # All who ask get the same weak reference, whose id no later object can take while it is held.
        self._reference = weakref.ref(value) if type(value).__weakrefoffset__ else None
        self._id = id(self._reference or value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._id == self._id

    def __hash__(self) -> int:
        return self._id


class Seen(NamedTuple):
    """A part at one moment. It keeps no file open and no large object alive.

    Attributes:
        contents: compares equal while the part is unchanged. Parts inside it have their own.
        value: the part itself, if it can be stored and put back.
        identity: None for a container, of which only the contents count.
        is_moving: whether it may change unseen, as an iterator does unless it is known to be spent.
        is_open: whether it is an open file, or an iterator that is known not to be spent.
    """

    kind: type
    contents: Any = None
    is_storable: bool = False
    value: Any = None
    identity: _Identity | None = None
    is_helper: bool = False
    is_moving: bool = False
    is_open: bool = False

    def equals(self, other: "Seen | None") -> bool:
        return other is not None and other.kind is self.kind and other.contents == self.contents

    @property
    def is_spent(self) -> bool:
        return issubclass(self.kind, Iterator) and not (self.is_moving or self.is_open)


Look = dict[str, Seen]
"""By path, as in `parts_of`."""


def look_at(stream: Any) -> Look:
    look: Look = {}
    inside: tuple[str, ...] = ()
    for path, part in parts_of(stream).items():
        if path.startswith(inside):
            continue
        seen = Seen(type(part.value), is_helper=part.is_helper)
        # What can't be read, such as a sparse tensor or a detached file, must not end the run.
        with contextlib.suppress(Exception):
            seen = _see(part)
            if isinstance(file := part.value, io.IOBase) and seen.is_moving and file.seekable():
                # A text file hides its position while it is being iterated.
                position = file.tell()
                look[f"{path}.{_POSITION}"] = Seen(int, position, True, position)
                seen = seen._replace(is_moving=False)
        identity = None if issubclass(seen.kind, (*_CONTAINERS, tuple, bytes)) else _Identity(part.value)
        look[path] = seen._replace(value=part.value if seen.is_storable else None, identity=identity)
        inside = (f"{path}.",) if seen.is_storable else ()
    return look


def is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, np.number) and value.dtype.kind in "iuf")


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray or isinstance(value, Tensor) or is_torch_tensor(value)


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) <= _MOST_ITEMS and all(map(_is_plain, value))
    return type(value) in PLAIN


def _can_be_read(array: Any) -> bool:
    """Not if that would compute it or use an accelerator, nor if it is a model's."""
    if is_torch_tensor(array):
        return array.is_cpu and not array.requires_grad
    return pending_of(array) is None


def _see(part: Part) -> Seen:
    value, can_be_set, kind = part.value, part.holder is not None, type(part.value)
    most = min(_MOST_ITEMS, places := max(part.room, 1) * _PLACES_IN_ROOM)
    if part.is_helper:
        return Seen(kind, is_helper=True)
    if _is_plain(value) or is_number(value) or (kind is bytes and len(value) <= most):
        # NaN doesn't equal itself.
        return Seen(kind, value if value == value else None, can_be_set)
    if (handle := handle_of(value)) is not None:
        return Seen(kind, handle.encode(handle.get()), is_storable=True)
    if _is_array(value) and _can_be_read(value):
        if (array := as_numpy(value)).size <= most and array.dtype.kind in "biufSU":
            return Seen(kind, stored_values.encode(value), is_storable=True)
    elif kind is dict and value and part.is_walked:
        return Seen(kind, _sample(list(value), places))
    elif isinstance(value, _CONTAINERS) and len(value) <= most:
        items = list(value.items() if isinstance(value, dict) else value)
        if all(map(_is_plain, items)):
            return Seen(kind, stored_values.encode(items), is_storable=True)
    if part.is_walked:
        return Seen(kind, len(value))
    if isinstance(value, io.IOBase):
        return Seen(
            kind, value.closed, is_moving=not value.closed and value.readable(), is_open=not value.closed
        )
    if isinstance(value, Iterator):
        left = _left_in(value)
        return Seen(kind, is_moving=left != 0, is_open=left > 0)
    if _is_array(value) or isinstance(value, (*_CONTAINERS, *_VALUES, tuple, bytearray)):
        return Seen(kind, _sample(value, places))
    # JAX's arrays never change, and a forked worker may not read them.
    if arrays := [_Identity(leaf) for leaf in jax.tree.leaves(value) if isinstance(leaf, jax.Array)]:
        is_small = isinstance(value, jax.Array) and value.size <= most and _jax_can_store(value.dtype)
        return Seen(kind, arrays, can_be_set and is_small)
    return Seen(kind)


def _jax_can_store(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) or dtype.kind in "biuf"


def _left_in(iterator: Iterator[Any]) -> int:
    """0 if it is spent, and -1 if that isn't known."""
    if inspect.isgenerator(iterator):
        return iterator.gi_frame is not None
    return operator.length_hint(iterator, -1) if type(iterator).__module__ == "builtins" else -1


def _sample(value: Any, places: int) -> Any:
    """What a value of any size and depth holds at about this many places."""
    if type(value) in PLAIN or isinstance(value, _VALUES):
        return value
    if _is_array(value):
        if not _can_be_read(value):
            return value.shape
        array = as_numpy(value)
        return array.shape, zlib.crc32(array.flat[:: array.size // places + 1].tobytes())
    if (handle := handle_of(value)) is not None:
        return handle.get()
    if is_helper(value):
        value = attributes_of(value)
    if not isinstance(value, (*_CONTAINERS, tuple, bytearray)):
        is_moving = isinstance(value, Iterator) and not isinstance(value, io.IOBase) and _left_in(value)
        return object() if is_moving else id(value)
    items = _spread(value, places)
    if set(map(type, items)) <= PLAIN:
        return len(value), hash(tuple(items))
    # A helper has few attributes and a pair has two items, and none of those may be passed over.
    items = _spread(items, max(places // _PLACES_IN_OBJECT, min(places, _PLACES_IN_OBJECT)))
    inner = places // max(len(items), 2)
    return len(value), [_sample(item, inner) if inner >= _FEWEST_PLACES else id(item) for item in items]


def _spread(container: Any, most: int) -> list[Any]:
    """No more than `most` items, or twice as many keys and values."""
    if isinstance(container, list | tuple | bytearray):
        return list(container[:: (len(container) - 1) // most + 1 or 1])
    # The others can't be sliced, and change at their ends.
    views: list[Any] = [container.keys(), container.values()] if isinstance(container, dict) else [container]
    if len(container) > most and not isinstance(container, set):
        views, most = [*views, *(reversed(view) for view in views)], most // 2 + 1
    return [item for view in views for item in list(itertools.islice(view, most))]


def stored(seen: Seen, earlier: Seen | None) -> Any:
    """A plain value as it is. Any other comes with whether it is still the earlier object."""
    if seen.kind in PLAIN:
        return seen.value
    is_same = earlier is not None and earlier.value is seen.value
    return [is_same, seen.contents if is_mutable(seen.value) else stored_values.encode(seen.value)]


def is_mutable(value: Any) -> bool:
    return isinstance(value, _CONTAINERS) or _is_array(value) or handle_of(value) is not None


class _Position:
    """Holds a file's position as a dict holds a number."""

    def __init__(self, file: io.IOBase) -> None:
        self._file = file

    def __setitem__(self, name: str, position: int) -> None:
        if not self._file.closed:
            self._file.seek(position)


def _places(stream: Any, paths: Collection[str]) -> Iterator[tuple[str, Part]]:
    """Where each of the paths is held, or could be."""
    parts = parts_of(stream) if paths else {}
    for path in paths:
        above, _, name = path.rpartition(".")
        if path in parts:
            yield path, parts[path]
        elif (owner := parts.get(above)) and name == _POSITION and isinstance(owner.value, io.IOBase):
            yield path, Part(None, _Position(owner.value), name)
        elif owner and owner.is_helper:
            yield path, Part(None, vars(owner.value), name)


def put(stream: Any, values: dict[str, Any]) -> None:
    """Give it what `stored` gave. A container or a generator must be of the type that it was then."""
    for path, part in _places(stream, values):
        _put(part, values[path])


def put_back(stream: Any, look: Look) -> None:
    """Make storable parts what they were when they were seen."""
    for path, part in _places(stream, look):
        seen = look[path]
        if is_mutable(seen.value):
            _put(part if part.holder is None else part._replace(value=seen.value), stored(seen, seen))
        else:
            part.holder[part.name] = seen.value


def remove(stream: Any, paths: list[str]) -> None:
    for _, part in _places(stream, paths):
        if part.holder is not None:
            del part.holder[part.name]


def _put(part: Part, new: Any) -> None:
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
