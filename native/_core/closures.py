"""The values that users' functions read from outside the module that holds them.

JAX compiles such values in as constants, and its caches can't see them change. A program that is keyed on a
`Captured` is compiled again when they do.
"""

import dis
import enum
import functools
import itertools
import sys
import types
import warnings
import weakref
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from native._core.host_draws import MAKERS, generator_of

_LIBRARIES = {"jax", "jaxlib", "flax", "optax", "numpy", "scipy", "PIL", "native", "datarax_compat"}
_LIBRARIES |= sys.stdlib_module_names
_MOST_ITEMS = 1000
"""A longer list or dict may be a dataset. Its plain items are known by identity, which is far quicker."""
_MOST_DEPTH = 3
_PLAIN = {bool, int, float, str, bytes, types.NoneType}
_MOST_BYTES = 1 << 16
"""Up to this size a NumPy array's values are kept, to show a change in place. Above it, their checksum."""
_BOOKKEEPING = ("_pytree__", "_calls")
"""Flax's attributes, and an operator's count of its calls."""
_INERT = (int, float, str, types.NoneType, enum.Enum, np.ndarray, nnx.Variable, nnx.Rngs)
_ITEMS = "[]"
"""Stands among names for the items of a list or dict, as in `counts[key] += 1` and `calls.append(x)`."""
_GROWING = {"append", "extend"}
_WARN_AT = 3
_histories: weakref.WeakKeyDictionary[nnx.Module, tuple[dict[str, Any], int]] = weakref.WeakKeyDictionary()


class Captured:
    """The arrays, numbers, strings and modules that `roots` reach, as they are now.

    An integer or string that the code itself writes is left out, since code counts its calls that way. Of a
    plain object, only the attributes that the code names are followed.

    Attributes:
        generators: the host's generators that they reach, by path.
        is_on_mesh: whether they reach an array, traced or not, on a mesh with explicit axes.
    """

    def __init__(self, roots: list[Any], names: frozenset[str] = frozenset()) -> None:
        self._roots = roots
        self._names = {"__call__", "draw", "apply", *names}
        self._written: set[str] = set()
        known = 0
        while known < len(self._names) + len(self._written):
            known = len(self._names) + len(self._written)
            self.marks: dict[str, Any] = {}
            self.generators: dict[str, Any] = {}
            self.is_on_mesh = False
            self._kept: dict[int, Any] = {}
            """All that was seen, kept alive so that no other object takes its id."""
            for index, root in enumerate(roots):
                self._visit(f"{index}:{getattr(root, '__name__', type(root).__name__)}", root)

    def arrays(self) -> list[jax.Array]:
        return [value for value in self._kept.values() if isinstance(value, jax.Array)]

    def is_current(self) -> bool:
        return not self.marks or Captured(self._roots, frozenset(self._names)) == self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Captured) and self.marks == other.marks

    def __hash__(self) -> int:
        return hash(tuple(self.marks.values()))

    def _visit(self, path: str, value: Any, is_written: bool = False) -> None:
        if isinstance(value, float | bool | np.generic):
            self.marks[path] = repr(value)
        elif isinstance(value, int | str | None):
            if not is_written:
                self.marks[path] = value
        elif isinstance(value, np.ndarray | jax.Array):
            self.is_on_mesh |= isinstance(value, jax.Array) and bool(
                jax.typeof(value).sharding.mesh.explicit_axes
            )
            if isinstance(value, np.ndarray) and value.nbytes <= _MOST_BYTES:
                self.marks[path] = value.shape, value.dtype, value.tobytes()
            elif not isinstance(value, jax.core.Tracer):
                self.marks[path], self._kept[id(value)] = (id(value), _checksum(value)), value
        elif (generator := generator_of(value)) is not None:
            self.generators[path] = generator
        elif not isinstance(value, bytes | type) and id(value) not in self._kept:
            self._kept[id(value)] = value
            is_written |= isinstance(value, dict | list) and _ITEMS in self._written
            if isinstance(value, dict | list | tuple) and len(value) > _MOST_ITEMS:
                if not is_written:
                    self._visit_many(path, value)
                return
            for step, part in self._parts(value):
                name = step.rpartition(" ")[2].lstrip(".")
                self._visit(path + step, part, is_written or name in self._written)

    def _visit_many(self, path: str, value: Any) -> None:
        """A level of nesting at a time, with no Python for each number, string or container."""
        containers, kept = [value], []
        for depth in range(_MOST_DEPTH):
            views = (each.values() if isinstance(each, dict) else each for each in containers)
            kept.append(items := tuple(itertools.chain.from_iterable(views)))
            self.marks[f"{path}{'[:]' * (depth + 1)}"] = hash(tuple(map(id, items)))
            kinds = set(map(type, items)) - _PLAIN
            nested = kinds & {dict, list, tuple} if depth + 1 < _MOST_DEPTH else set()
            for at, item in enumerate(items if kinds - nested else ()):
                if type(item) in kinds and type(item) not in nested:
                    self._visit(f"{path}{'[:]' * depth}[{at}]", item)
            if not (
                containers := list(itertools.compress(items, map(nested.__contains__, map(type, items))))
            ):
                break
        self._kept[id(value)] = value, kept

    def _parts(self, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, types.FunctionType):
            yield from self._read_by(value)
        elif isinstance(value, types.MethodType):
            yield from (("", value.__func__), (" -> self", value.__self__))
        elif isinstance(value, staticmethod | classmethod | property):
            yield "", value.fget if isinstance(value, property) else value.__func__
        elif isinstance(value, functools.partial):
            yield from (("", value.func), (".args", value.args), (".keywords", value.keywords))
        elif isinstance(value, types.ModuleType):
            if _is_users(value.__name__):
                yield from self._named(vars(value))
        elif isinstance(value, dict | list | tuple):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((f"[{key!r}]", item) for key, item in list(items))
        elif isinstance(value, nnx.Variable):
            if not isinstance(value, nnx.RngState):
                yield "", value.get_raw_value()
        elif isinstance(value, nnx.State):
            yield "", nnx.to_pure_dict(value)
        else:
            attributes = getattr(value, "__dict__", {})
            if isinstance(value, nnx.Module):
                yield from ((f".{name}", part) for name, part in _attributes(value))
            else:
                yield from self._named(attributes)
            for cls in _users_classes(value.__class__):
                yield from ((f" -> {cls.__name__}{step}", part) for step, part in self._named(vars(cls)))

    def _named(self, attributes: Any) -> list[tuple[str, Any]]:
        return [(f".{name}", attributes[name]) for name in sorted(self._names.intersection(attributes))]

    def _read_by(self, fn: types.FunctionType) -> Iterator[tuple[str, Any]]:
        uses = _uses_of(fn.__code__)
        is_users = _is_users(fn.__globals__.get("__name__", ""))
        self._written.update(uses.written if is_users else uses.written & set(fn.__code__.co_freevars))
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
            try:
                yield f" -> {name}", cell.cell_contents
            except ValueError:
                continue  # The variable has no value yet.
        if is_users:
            self._names.update(uses.names)
            yield from (
                (f" -> {name}", fn.__globals__[name]) for name in uses.globals if name in fn.__globals__
            )
            yield from (
                (f" -> {name}.random", np.random) for name in uses.randoms if fn.__globals__.get(name) is np
            )
            yield from ((f" -> {name}", MAKERS[name]) for name in sorted(uses.names & MAKERS.keys()))
            defaults = (".__defaults__", fn.__defaults__), (".__kwdefaults__", fn.__kwdefaults__)
            yield from (pair for pair in defaults if pair[1])


def _checksum(array: Any) -> int | None:
    is_mutable = type(array) is np.ndarray and not array.dtype.hasobject
    return zlib.crc32(array.ravel("K").view(np.uint8).data) if is_mutable else None


class _Uses(NamedTuple):
    """The names in some code, the functions within it included."""

    names: frozenset[str]
    globals: tuple[str, ...]
    written: frozenset[str]
    """The globals, nonlocals and attributes that it assigns to, and `_ITEMS` if it counts in a container."""
    randoms: frozenset[str]
    """The globals whose attribute `random` it reads."""


@functools.lru_cache(maxsize=1024)
def _uses_of(code: types.CodeType) -> _Uses:
    names, read, written, randoms = set(code.co_names), set(), set(), set()
    if names & _GROWING:
        written.add(_ITEMS)
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        if step.opname == "LOAD_GLOBAL":
            read.add(step.argval)
        elif step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"):
            written.add(step.argval)
        elif (before.opname, step.opname) == ("SWAP", "STORE_SUBSCR"):
            written.add(_ITEMS)
        elif (before.opname, step.opname, step.argval) == ("LOAD_GLOBAL", "LOAD_ATTR", "random"):
            randoms.add(before.argval)
    for inner in (_uses_of(part) for part in code.co_consts if isinstance(part, types.CodeType)):
        names |= inner.names
        read.update(inner.globals)
        written |= inner.written
        randoms |= inner.randoms
    return _Uses(frozenset(names), tuple(sorted(read)), frozenset(written), frozenset(randoms))


def _is_users(module: str) -> bool:
    return module.partition(".")[0] not in _LIBRARIES


@functools.lru_cache(maxsize=1024)
def _users_classes(kind: type) -> list[type]:
    return [cls for cls in kind.__mro__ if _is_users(cls.__module__)]


def _attributes(module: nnx.Module) -> list[tuple[str, Any]]:
    return [(name, part) for name, part in vars(module).items() if not name.startswith(_BOOKKEEPING)]


def _outside(value: Any, seen: set[int]) -> Iterator[Any]:
    """The functions and plain objects in a module. Its own arrays are arguments of a program."""
    if issubclass(type(value), _INERT) or id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, nnx.Module):
        if hasattr(value, "_is_built_in") and value._is_built_in():
            return
        for _, part in _attributes(value):
            yield from _outside(part, seen)
        for cls in _users_classes(value.__class__):
            yield from (part for part in vars(cls).values() if isinstance(part, types.FunctionType))
    elif isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        if not set(map(type, items)) <= _PLAIN:
            for part in items:
                yield from _outside(part, seen)
    elif not isinstance(value, jax.Array):
        yield value


def read_by(module: nnx.Module, *functions: Any) -> Captured:
    """What the code in `module`, and `functions`, read from elsewhere."""
    roots = [root for root in _outside(module, set()) if getattr(root, "__name__", "") != "__init__"]
    return Captured([*roots, *functions])


def captured_by(module: nnx.Module, *functions: Any) -> Captured:
    """As `read_by`, for a program to be keyed on. Warns if that keeps changing."""
    captured = read_by(module, *functions)
    if captured.marks:
        before, changes = _histories.get(module, (captured.marks, 0))
        changed = [path for path, mark in captured.marks.items() if before.get(path, mark) != mark]
        _histories[module] = captured.marks, changes + bool(changed)
        if changed and changes + 1 == _WARN_AT:
            warnings.warn(
                f"{changed[0].partition(':')[2]} keeps changing, and each change costs a compile, because "
                "the function reads it from outside. Make the stage an nnx.Module or a native.Operator that "
                "holds it as an attribute: a module, an array or an nnx.Variable.",
                stacklevel=3,
            )
    return captured
