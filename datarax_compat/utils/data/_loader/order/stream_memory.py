"""What a stream with no `state_dict` remembers from one pass to the next, such as a count of its passes.

A sampler's earlier passes can be replayed, but a stream's would read all of its data again for each epoch.
So the numbers, generators and short lists that have changed in it since its first pass began are stored.
"""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

import numpy as np

from datarax_compat.utils.data._loader.messages import GO_ON
from datarax_compat.utils.data._loader.order import stored_values
from datarax_compat.utils.data._loader.order.generators import handle_of, new_generator
from datarax_compat.utils.data._loader.order.parts import PLAIN, Part, parts_of

_MOST_ITEMS = 4096
"""Of a list or an array that is stored. A longer one is compared at about as many places."""


class Remembered(TypedDict):
    """A stream's memory, as JSON values.

    Attributes:
        values: by path, as in `parts_of`.
        lost: the paths that a later pass may depend on, and for which `values` won't do.
    """

    values: dict[str, Any]
    lost: list[str]


class _Seen(NamedTuple):
    """A part at one moment."""

    part: Part
    contents: Any
    """Compares equal while it is unchanged."""
    length: int = 0
    is_whole: bool = True
    """Whether the contents are enough to put it back."""


class StreamMemory:
    """Follows the passes over one process's copy of a stream."""

    def __init__(self) -> None:
        self._first: dict[str, _Seen] | None = None
        self._start: dict[str, _Seen] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamMemory, ()

    def begin_pass(self, stream: Any) -> None:
        self._start = _look_at(stream)
        self._first = self._start if self._first is None else self._first

    def so_far(self, stream: Any, ended: bool) -> Remembered:
        """What the pass has left. Until it has ended, that is what it began with, and all since is lost."""
        now, start = _look_at(stream), self._start
        values, before = self._changed(now), self._changed(start)
        lost = [path for path in now if path not in values and _is_lost(start.get(path), now[path])]
        lost += [path for path in self._made(now) if path not in values and _may_go_on(path, start, now)]
        if any(_is_number(now[path].part.value) for path in values):
            # A number may count what a list has gained, and so can't be put back without it.
            first = self._first or {}
            lost += [
                path
                for path in first
                if path not in values
                and first[path].contents is not None
                and now.get(path, first[path]).length > first[path].length
            ]
        if ended:
            return {"values": values, "lost": lost}
        return {
            "values": before,
            "lost": lost + [path for path in values if values[path] != before.get(path)],
        }

    def restore(self, stream: Any, remembered: Remembered) -> None:
        now = _look_at(stream)
        first = self._first = now if self._first is None else self._first
        for path in self._changed(now).keys() - remembered["values"].keys():
            if path in first:
                _put(first[path].part, _stored(first[path], first[path]))
            elif (holder := now[path].part.holder) is not None:
                del holder[now[path].part.name]
        for path, stored in remembered["values"].items():
            owner, _, name = path.rpartition(".")
            if path in first:
                _put(first[path].part, stored)
            elif owner in now and now[owner].part.is_helper:
                _put(Part(None, vars(now[owner].part.value), name, False), stored)

    def _made(self, now: dict[str, _Seen]) -> list[str]:
        """The attributes that were None or missing at first, and all that they hold."""
        assert self._first is not None
        made: dict[str, None] = {}
        for path, seen in now.items():
            first, owner = self._first.get(path), path.rpartition(".")[0]
            was_unset = first.part.value is None if first else owner in made or _is_attribute(path, now)
            if was_unset and seen.part.value is not None:
                made[path] = None
        return list(made)

    def _changed(self, now: dict[str, _Seen]) -> dict[str, Any]:
        """What is to be put back."""
        assert self._first is not None
        values: dict[str, Any] = {}
        made, is_complete = self._made(now), True
        for path in self._first.keys() & now.keys() - set(made):
            first, seen = self._first[path], now[path]
            if _are_alike(first.part.value, seen.part.value) and first.is_whole and seen.is_whole:
                values |= {path: _stored(first, seen)} if first.contents != seen.contents else {}
            else:
                is_complete &= first.part.value is seen.part.value and first.length == seen.length
        # A stream tells from one of these whether to set up the rest, as by opening files. So they are put
        # back only if all that has changed can be.
        is_complete &= all(now[path].is_whole or type(now[path].part.value) in PLAIN for path in made)
        if not (is_complete and any(now[path].is_whole for path in made)):
            new = (
                path for path in made if path not in self._first and path.rpartition(".")[0] in self._first
            )
            made = [path for path in new if type(now[path].part.value) is int]
        return dict(sorted(values.items())) | {path: _stored(None, now[path]) for path in made}


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, np.number) and value.dtype.kind in "iuf")


def _are_alike(first: Any, later: Any) -> bool:
    """A count may begin as an int and go on as a float, or as one of NumPy's."""
    return type(first) is type(later) or (_is_number(first) and _is_number(later))


def _is_attribute(path: str, now: dict[str, _Seen]) -> bool:
    owner = now.get(path.rpartition(".")[0])
    return owner is not None and owner.part.is_helper


def _may_go_on(path: str, start: dict[str, _Seen], now: dict[str, _Seen]) -> bool:
    """Whether the next pass may go on from something that the stream has made for itself.

    One pass can't tell a count from a length, or a generator that it keeps from one that it makes each time.
    """
    value, before = now[path].part.value, start.get(path)
    is_new = before is None or before.part.value is None
    if _is_number(value):
        return _is_attribute(path, now) if before is None else is_new or before.part.value != value
    if _is_iterator(value):
        return is_new and getattr(value, "gi_frame", 0) is not None and operator.length_hint(value, 1) > 0
    return is_new and handle_of(value) is not None


def _is_iterator(value: Any) -> bool:
    """A file is one too, but a stream opens that again."""
    return isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools")


def check_nothing_lost(stream: Any, remembered: Remembered) -> None:
    if lost := remembered["lost"]:
        name = type(stream).__name__
        raise RuntimeError(
            f"Can't resume exactly: a pass over {name} changes {name}{lost[0]}, which the state doesn't hold "
            f"as that pass left it. Give {name} state_dict and load_state_dict. {GO_ON}"
        )


def _look_at(stream: Any) -> dict[str, _Seen]:
    return {path: _see(part) for path, part in parts_of(stream).items()}


def _see(part: Part) -> _Seen:
    value = part.value
    if _is_number(value):
        return _Seen(part, stored_values.encode(value))
    if (handle := handle_of(value)) is not None:
        return _Seen(part, handle.encode(handle.get()))
    if type(value) is list:
        some = value[:: len(value) // _MOST_ITEMS + 1]
        is_whole = len(some) == len(value) and set(map(type, some)) <= PLAIN
        return _Seen(part, [each if type(each) in PLAIN else id(each) for each in some], len(value), is_whole)
    if type(value) is np.ndarray and value.ndim == 1:
        rows = value[:: len(value) // _MOST_ITEMS + 1]
        if len(rows) == len(value) and value.dtype.kind in "biufSU":
            return _Seen(part, stored_values.encode(value), len(value))
        return _Seen(part, rows.tobytes(), len(value), is_whole=False)
    return _Seen(part, None, len(value) if isinstance(value, dict | set) else 0, is_whole=False)


def _is_lost(before: _Seen | None, after: _Seen) -> bool:
    """Whether a pass has changed it in place. A list that grows is taken for a cache."""
    value = after.part.value
    if before is None or before.part.value is not value:
        return False
    return _is_iterator(value) or (after.length <= before.length and after.contents != before.contents)


def _stored(first: _Seen | None, seen: _Seen) -> Any:
    """A plain value as it is. Any other comes with whether it is still the first object, or with its kind."""
    value = seen.part.value
    if type(value) in PLAIN:
        return value
    kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}" if handle_of(value) else ""
    return [kind if first is None else value is first.part.value, seen.contents]


def _put(part: Part, stored: Any) -> None:
    value = part.value
    if not isinstance(stored, list):
        value = stored
    elif stored[0] and isinstance(stored[0], str):
        value = new_generator(*stored)
    elif (handle := handle_of(value)) is not None:
        handle.set(handle.decode(stored[1]))
    elif stored[0] and not _is_number(value):
        value[:] = stored_values.decode(stored[1])
    else:
        value = stored_values.decode(stored[1])
    if part.holder is not None:
        part.holder[part.name] = value
