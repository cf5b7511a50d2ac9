"""From transforms to native operators."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import native
from datarax_compat._chains.kinds import Kind, Untraceable
from native._core.snapshot import Snapshot

_HARMLESS = frozenset({"__init__", "__repr__", "__str__", "extra_repr", "__getstate__", "__setstate__"})


def name_of(step: Any) -> str:
    return getattr(step, "__name__", type(step).__name__)


def is_torchvisions(step: Any) -> bool:
    return type(step).__module__.startswith("torchvision.transforms")


_from_torchvision: Callable[[Any], Any]


def read_torchvision_with(reader: Callable[[Any], Any]) -> None:
    """The transforms, which lie a layer above, give the function that makes ours from torchvision's."""
    global _from_torchvision
    _from_torchvision = reader


def as_ours(step: Any) -> Any:
    """Our equal of one of torchvision's transforms, and any other step as it is."""
    try:
        return _from_torchvision(step) if is_torchvisions(step) else step
    except Untraceable as error:
        raise Untraceable(f"it is torchvision's, and this package has no sure equal ({error})") from None


def methods_of(cls: type) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(cls).items()
        if name not in _HARMLESS and (callable(value) or isinstance(value, classmethod | property))
    }


class _ClassFacts(NamedTuple):
    """What a class overrides, for as long as the snapshot of its bases is current."""

    snapshot: Snapshot
    methods: frozenset[str]
    changed: frozenset[str]


def own_code(step: Any) -> str | None:
    """Why `step` may do something other than what its built-in class does, or None."""
    cls: Any = type(step)
    if not hasattr(cls, "_builtin_methods"):
        return "it is the user's own code"
    if not _read_facts(cls).snapshot.is_current():
        _read_facts.cache_clear()
    facts = _read_facts(cls)
    changed = facts.changed | (facts.methods & vars(step).keys())
    names = sorted(name for name in changed if name == "__call__" or not name.startswith("__"))
    return f"it overrides {', '.join(names)}" if names else None


@functools.lru_cache(maxsize=512)
def _read_facts(kind: type) -> _ClassFacts:
    classes = [cls for cls in kind.__mro__ if "_builtin_methods" in vars(cls)]
    known = {name for cls in classes[0].__mro__ for name in methods_of(cls)}
    changed, snapshot = set(), Snapshot()
    for cls in kind.__mro__:
        snapshot.add(vars(cls).values())
        if cls in classes:
            recorded = vars(cls)["_builtin_methods"]
            changed |= {name for name, value in methods_of(cls).items() if recorded.get(name) is not value}
        elif cls not in classes[0].__mro__:
            changed |= known & methods_of(cls).keys()
    return _ClassFacts(snapshot, frozenset(known), frozenset(changed))


def translate(step: Any, kind: Kind, index: int | None = None) -> tuple[native.Operator, Kind]:
    """The operator for a step that is given `kind`, and the kind that it gives. `index` is for errors."""
    try:
        if reason := own_code(ours := as_ours(step)):
            raise Untraceable(reason)
        return ours._translate(kind)
    except Untraceable as error:
        label = name_of(step) if index is None else f"step {index} ({name_of(step)})"
        raise type(error)(f"{label}: {error}") from None


def translate_sequence(steps: Iterable[Callable[..., Any]], kind: Kind) -> tuple[list[native.Operator], Kind]:
    """The operators for steps that each take the last one's result."""
    operators = []
    for index, step in enumerate(steps):
        operator, kind = translate(step, kind, index)
        operators.append(operator)
    return operators, kind


def translate_each(steps: Iterable[Callable[..., Any]], kind: Kind) -> tuple[list[native.Operator], Kind]:
    """The operators for steps that each take `kind`, of which a draw picks one."""
    translated = [translate(step, kind, index) for index, step in enumerate(steps)]
    kinds = {result for _, result in translated} or {kind}
    if len(kinds) > 1:
        raise Untraceable("its steps give different kinds of image")
    return [operator for operator, _ in translated], kinds.pop()
