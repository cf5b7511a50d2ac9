"""Gives real torch tensors to the transforms and collate functions that are written on real torch.

Such code asks `isinstance(x, torch.Tensor)`, and would refuse this package's tensors or pass them by. This
package's functions and `Tensor` accept torch's, so code that uses both gets torch's, unless it names our
`tv_tensors`.
"""

import dis
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from datarax_compat._real_torch import torch_module
from datarax_compat._tensor.bridge import to_torch

_TORCH, _OUR_ROLES = 1, 2
_THEIRS = ("torch", "torchvision")
_NEUTRAL = sys.stdlib_module_names | {"datarax_compat", "native", "numpy", "PIL", "jax", "jaxlib", "flax"}
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_CONTAINERS = (list, tuple, dict)
_MOST_REMEMBERED = 4096
_remembered: dict[tuple[int, int], tuple[int, Any]] = {}
"""What each class and each function's code refers to, with that object, so that its id stays its own."""


def with_torch_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, converting its arguments first if it is torch code. Its result stays torch's."""
    if not torch_module() or _refers_to([function]) != _TORCH:
        return function
    return lambda *inputs: function(*to_torch(inputs, keep_roles=True))


def _refers_to(values: list[Any], in_code: bool = False) -> int:
    """`_TORCH` and `_OUR_ROLES` as bits, for these values and the functions and objects that they use.

    What an object holds is looked at each time, and what code names only once. `in_code` says that this is
    the second kind of search, which knows an installed library by its imports alone.
    """
    found, seen = 0, set()
    for value in values:
        kind = type(value)
        if id(value) in seen:
            continue
        seen.add(id(value))
        if kind in _CONTAINERS:
            values += _items(value) if _has_steps(value) else ()
        elif kind is property:
            values.append(value.fget)
        elif kind is MethodType:
            values += [value.__func__, type(value.__self__), *_held_by(value.__self__)]
        elif issubclass(kind, functools.partial):
            values += [value.func, *value.args, *value.keywords.values()]
        elif issubclass(kind, ModuleType) or callable(value):
            origin = _origin(value) or _origin(kind)
            package = origin.partition(".")[0]
            if package in _NEUTRAL or (issubclass(kind, ModuleType) and package not in _THEIRS):
                found |= _OUR_ROLES * origin.startswith("datarax_compat.tv_tensors")
                if origin == "functools" and hasattr(value, "__wrapped__"):
                    values.append(value.__wrapped__)
            elif package in _THEIRS or _uses_only_torch(origin):
                found |= _TORCH
            elif kind is not FunctionType and not issubclass(kind, type):
                values += [kind, *_held_by(value)]
            elif not in_code:
                found |= _of_code(value)
                values += _held_by(value)
            elif not _is_installed(origin):
                values += [*_used_by(value), *_held_by(value)]
        elif _is_helper(kind):
            values.append(kind)
    return found


def _items(container: Any) -> Iterable[Any]:
    return container.values() if type(container) is dict else container


def _has_steps(container: Any, depth: int = 2) -> bool:
    """A list of samples may be long. One of steps, or of pairs such as `(p, step)`, has a step early on."""
    return any(
        callable(item) or (depth > 1 and type(item) in _CONTAINERS and _has_steps(item, depth - 1))
        for item in itertools.islice(_items(container), 4)
    )


def _is_helper(kind: type) -> bool:
    """Whether its methods may be given the image, unlike those of a dataset, a tensor or a generator."""
    package = _origin(kind).partition(".")[0]
    return package not in _NEUTRAL and package not in _THEIRS and not hasattr(kind, "__getitem__")


def _of_code(owner: Any) -> int:
    """For a class or a function. A lambda may be made anew for each sample, but its code isn't."""
    parts = (owner.__code__, owner.__globals__) if type(owner) is FunctionType else (owner, None)
    if (known := _remembered.get(key := (id(parts[0]), id(parts[1])))) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        known = _remembered[key] = _refers_to(list(_used_by(owner)), in_code=True), parts
    return known[0]


def _used_by(owner: Any) -> Iterable[Any]:
    if type(owner) is FunctionType:
        return _named_by(owner.__code__, owner.__globals__)
    members = vars(owner).values()
    return [
        *owner.__bases__,
        *(each.__func__ if type(each) in (classmethod, staticmethod) else each for each in members),
    ]


def _held_by(value: Any) -> Iterable[Any]:
    if type(value) is FunctionType:
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        return [*_contents(value.__closure__ or ()), *defaults]
    if isinstance(value, type):
        return ()
    if not hasattr(type(value), "__slots__"):
        return getattr(value, "__dict__", {}).values()
    state: Any = object.__getstate__(value)
    return [item for part in (state if type(state) is tuple else [state]) for item in (part or {}).values()]


def _named_by(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """The globals that the code names, those of their attributes that it names, and the torch it imports."""
    used = list(_names_in(code))
    imported = {name.partition(".")[0] for use, name in used if use == "IMPORT_NAME"}
    yield from map(sys.modules.get, imported.intersection(_THEIRS))
    names = {name for _, name in used}
    found = {id(scope[name]): scope[name] for use, name in used if use in _LOADS and name in scope}
    values = list(found.values())
    for value in values:
        yield value
        if issubclass(type(value), ModuleType) and _origin(value).partition(".")[0] not in _THEIRS:
            members = object.__getattribute__(value, "__dict__")
            new = {id(members[name]): members[name] for name in names.intersection(members)}
            values += [found.setdefault(key, each) for key, each in new.items() if key not in found]


def _names_in(code: CodeType) -> Iterator[tuple[str, str]]:
    """Each name with its use, since `self.model` says nothing of a global `model`."""
    yield from (
        (each.opname, each.argval) for each in dis.get_instructions(code) if each.opcode in dis.hasname
    )
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _contents(cells: Iterable[Any]) -> Iterator[Any]:
    for cell in cells:
        try:
            yield cell.cell_contents
        except ValueError:
            # Its variable has no value yet.
            continue


@functools.cache
def _uses_only_torch(module: str) -> bool:
    """A library's step may name nothing of torch's, yet call a method that only torch's tensors have."""
    # A script's or a notebook's globals change as it runs.
    values = [] if module == "__main__" else list(getattr(sys.modules.get(module), "__dict__", {}).values())
    packages = {_origin(value).partition(".")[0] for value in values}
    return "torch" in packages and "datarax_compat" not in packages


def _is_installed(module: str) -> bool:
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return "site-packages" in path or "dist-packages" in path


def _origin(value: Any) -> str:
    """The name of a module, or of the module that defines a class or a function."""
    if issubclass(type(value), ModuleType):
        return str(object.__getattribute__(value, "__dict__").get("__name__"))
    is_defined = issubclass(type(value), type | FunctionType | BuiltinFunctionType)
    return str(value.__module__) if is_defined else ""
