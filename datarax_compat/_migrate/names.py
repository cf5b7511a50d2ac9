"""Which of torch's and torchvision's names this package has, as found by looking in it."""

import functools
import importlib
from types import ModuleType
from typing import Any, TypeAlias

from datarax_compat._tensor.missing import missing

Dotted: TypeAlias = tuple[str, ...]

OURS = "datarax_compat"
THEIRS = ("torch", "torchvision")
ABSENT = object()

_DATA = (("transforms",), ("datasets",), ("tv_tensors",), ("io",), ("utils", "data"))


@functools.cache
def counterpart(path: Dotted) -> Any:
    """What stands here for a path such as `("torch", "stack")`, up to its first part that is no module."""
    found: Any = importlib.import_module(OURS)
    for name in path[1:]:
        if not isinstance(found, ModuleType):
            break
        if name == "__version__":
            return ABSENT
        if hasattr(found, name):
            found = getattr(found, name)
            continue
        try:
            found = importlib.import_module(f"{found.__name__}.{name}")
        except ModuleNotFoundError:
            return ABSENT
    return found


def exists(path: Dotted) -> bool:
    return counterpart(path) is not ABSENT


def is_under(path: Dotted, *start: str) -> bool:
    """Whether the path goes on with `start` after the name of any of the three libraries."""
    return path[0] in (*THEIRS, OURS) and path[1 : 1 + len(start)] == start


def is_data(path: Dotted) -> bool:
    """Whether only data code has a use for it. A model may use a tensor function or `ops` just as well."""
    return any(is_under(path, *start) for start in _DATA)


def is_seeding(path: Dotted) -> bool:
    return path[0] == "torch" and path[1:] in (("manual_seed",), ("random", "manual_seed"))


def ported(path: Dotted) -> str:
    return ".".join((OURS, *path[1:]))


def to_import(path: Dotted) -> str:
    """The module whose import makes `ported(path)` reachable. `transforms.v2` needs its own."""
    needed = OURS
    for end in range(2, len(path) + 1):
        if not isinstance(counterpart(path[:end]), ModuleType):
            break
        if path[end - 1] not in getattr(counterpart(path[: end - 1]), "__all__", ()):
            needed = ported(path[:end])
    return needed


def advice(path: Dotted) -> str:
    """What to do about a path that has no counterpart."""
    if is_under(path, "datasets") and path[-1][0].isupper():
        return "It works in this package's DataLoader while torchvision is installed. Or derive from Dataset."
    if is_data(path) or path[0] == "torchvision":
        return "Write it as a function of your own, or keep its library installed."
    name = next(path[end - 1] for end in range(2, len(path) + 1) if not exists(path[:end]))
    return str(missing(OURS, name)).partition(". ")[2] or "Leave it out."
