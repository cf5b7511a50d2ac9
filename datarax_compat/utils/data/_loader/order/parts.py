"""What a stream or a sampler is made of: its attributes, and those of its helpers."""

import contextlib
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from datarax_compat.utils.data._loader.order.stored_values import PLAIN
from datarax_compat.utils.data._loader.workers.settings import belongs_to_program

_MOST_DEPTH = 8
_MOST_ITEMS = 256
"""The items of a longer list or dict are data, and not parts."""
_ROOM = 1024
"""How many items nested containers may have in all, for those to be parts."""
_NO_HELPERS = frozenset({"abc", "builtins", "datarax_compat", "torch", "typing"})
"""The packages of the bases that every stream and sampler has."""


class Part(NamedTuple):
    """A value, and where it is held.

    Attributes:
        holder: an object's attributes, a dict or a list. None for the root, a slot, and an item of a tuple.
        is_helper: whether its own attributes are parts too.
        room: its share of `_ROOM`.
    """

    value: Any
    holder: Any
    name: Any
    is_helper: bool = False
    room: int = _ROOM

    @property
    def is_walked(self) -> bool:
        """Whether it is a container whose items are parts."""
        return type(self.value) in (dict, list, tuple) and len(self.value) <= min(self.room, _MOST_ITEMS)


def parts_of(root: Any) -> dict[str, Part]:
    """By their paths, as in ".pipeline.2.epoch". The root's is empty."""
    return dict(_walk("", Part(root, None, None, True), frozenset(), set()))


def _walk(path: str, part: Part, packages: frozenset[str], seen: set[int]) -> Iterator[tuple[str, Part]]:
    yield path, part
    value, room = part.value, part.room
    if id(value) in seen or path.count(".") >= _MOST_DEPTH or not (part.is_helper or part.is_walked):
        return
    seen.add(id(value))
    items: dict[Any, Any]
    holder: Any
    if part.is_helper:
        packages = frozenset(map(_package, type(value).__mro__)) - _NO_HELPERS
        items, holder = attributes_of(value), _dict_of(value)
    else:
        items = value.copy() if type(value) is dict else dict(enumerate(value))
        holder, room = None if type(value) is tuple else value, room // max(len(items), 1)
    for place, (name, item) in enumerate(items.items()):
        is_slot = part.is_helper and name not in holder
        inner = Part(item, None if is_slot else holder, name, is_helper(item, packages), room)
        yield from _walk(f"{path}.{_label(name, place)}", inner, packages, seen)


def _label(name: Any, place: int) -> str:
    """It has no dot, and is the same in every process."""
    if type(name) is str and name.isidentifier():
        return name
    return repr(name).replace(".", r"\x2e") if type(name) in PLAIN else f"#{place}"


def _dict_of(helper: Any) -> Any:
    """Unlike `vars`, it runs no `__getattr__`."""
    return object.__getattribute__(helper, "__dict__") if type(helper).__dictoffset__ else {}


def attributes_of(helper: Any) -> dict[str, Any]:
    """A copy, with its slots."""
    found = dict(_dict_of(helper))
    for cls in type(helper).__mro__:
        for name, slot in vars(cls).items() if vars(cls).get("__slots__") else ():
            if type(slot) is types.MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(helper)
    return found


def is_helper(value: Any, packages: frozenset[str] = frozenset()) -> bool:
    """Whether it is a stream, a sampler, or an object of the program's own or from one of the `packages`.

    What other libraries keep, as in an open archive or a connection, is theirs.
    """
    cls = type(value)
    if _is_a(cls, "IterableDataset", "Sampler"):
        return True
    # What has samples to index is a dataset.
    if cls in PLAIN or issubclass(cls, type) or hasattr(cls, "__getitem__"):
        return False
    if not (cls is types.SimpleNamespace or _package(cls) in packages or _is_programs(cls)):
        return False
    # What has a loader is a trainer, which restores itself.
    return not any(_is_a(type(each), "DataLoader") for each in attributes_of(value).values())


def _is_a(cls: type, *names: str) -> bool:
    return any(each.__name__ in names for each in cls.__mro__)


def _is_programs(cls: type) -> bool:
    return belongs_to_program(getattr(sys.modules.get(str(cls.__module__)), "__dict__", {}))


def _package(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]
