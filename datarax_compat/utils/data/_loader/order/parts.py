"""What a stream or a sampler is made of: its attributes, and those of its helpers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_MOST_DEPTH = 8
_MOST_ITEMS = 256
"""A longer list or dict is data, and holds no helpers."""
_NO_HELPERS = frozenset({"abc", "builtins", "datarax_compat", "torch", "typing"})
"""The packages of the bases that every stream and sampler has."""


class Part(NamedTuple):
    """A value, and where it is held.

    Attributes:
        holder: an object's attributes, a dict or a list. None for the root, and for an item of a tuple.
        is_helper: whether its own attributes are parts too.
    """

    value: Any
    holder: Any
    name: Any
    is_helper: bool


def parts_of(root: Any) -> dict[str, Part]:
    """By their paths, as in ".pipeline.2.epoch". The root's is empty.

    A helper is a stream, a sampler, or an object from the same package as a class of its holder. What other
    libraries keep, as in an open archive or a connection, is theirs.
    """
    return dict(_walk("", root, None, None, set(), set()))


def is_walked(value: Any) -> bool:
    """Whether it is a container whose items are parts."""
    return type(value) in (dict, list, tuple) and len(value) <= _MOST_ITEMS


def _walk(
    path: str, value: Any, holder: Any, name: Any, packages: set[str], seen: set[int]
) -> Iterator[tuple[str, Part]]:
    is_helper = not path or _is_helper(value, packages)
    yield path, Part(value, holder, name, is_helper)
    if id(value) in seen or path.count(".") >= _MOST_DEPTH or not (is_helper or is_walked(value)):
        return
    seen.add(id(value))
    if is_helper:
        packages = {cls.__module__.partition(".")[0] for cls in type(value).__mro__} - _NO_HELPERS
        value = getattr(value, "__dict__", {})
    for name, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
        holder = None if type(value) is tuple else value
        yield from _walk(f"{path}.{name}", item, holder, name, packages, seen)


def _is_helper(value: Any, packages: set[str]) -> bool:
    cls = type(value)
    if any(each.__name__ in ("IterableDataset", "Sampler") for each in cls.__mro__):
        return True
    # What has samples to index is a dataset.
    is_object = not (issubclass(cls, type) or hasattr(cls, "__getitem__"))
    return is_object and cls.__module__.partition(".")[0] in packages
