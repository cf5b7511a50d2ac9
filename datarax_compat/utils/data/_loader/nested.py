"""Rebuilding the dicts, lists and tuples that users' samples come in."""

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any


def is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray | memoryview)


def with_items(like: Any, items: list[Any], *, tuples_to_lists: bool = False) -> Any:
    """A container of `like`'s type, and with its keys, or a plain dict or list where that can't be made."""
    plain: Any = dict(zip(like, items, strict=True)) if isinstance(like, Mapping) else items
    if type(like) in (dict, list):
        return plain
    if isinstance(like, tuple) and hasattr(like, "_fields"):
        return type(like)(*items)
    if isinstance(like, tuple) and tuples_to_lists:
        return items
    try:
        if not isinstance(like, MutableMapping | MutableSequence):
            return type(like)(plain)
        # A copy keeps whatever else the object holds.
        clone: Any = copy.copy(like)
        for key, item in plain.items() if isinstance(plain, dict) else enumerate(items):
            clone[key] = item
        return clone
    except TypeError:
        return plain


def items_of(value: Any) -> Iterator[tuple[Any, Any]] | None:
    """A container's keys and items, or None for anything else."""
    if isinstance(value, Mapping):
        return ((key, value[key]) for key in value)
    return enumerate(value) if is_sequence(value) else None


def map_items(fn: Callable[[Any], Any], value: Any, *, tuples_to_lists: bool = False) -> Any:
    """`fn` on each item of a container. Anything else is returned as it is."""
    items = items_of(value)
    if items is None:
        return value
    return with_items(value, [fn(item) for _, item in items], tuples_to_lists=tuples_to_lists)


def leaves(value: Any) -> Iterator[Any]:
    items = items_of(value)
    if items is None:
        yield value
    for _, item in items or ():
        yield from leaves(item)
