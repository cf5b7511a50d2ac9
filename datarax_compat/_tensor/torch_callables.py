"""Gives real torch tensors to the transforms and collate functions that are written on real torch.

Such code asks `isinstance(x, torch.Tensor)`, and would refuse this package's tensors or pass them by. A file
says which tensors its code is written on by what it imports.
"""

import enum
import functools
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from datarax_compat._real_torch import torch_module
from datarax_compat._tensor.bridge import to_torch

_Globals = dict[str, Any]


class _Imports(enum.Enum):
    """What a file imports. Of several, it has the first."""

    OUR_ROLES = enum.auto()
    OUR_TENSORS = enum.auto()
    TORCH = enum.auto()
    NEITHER = enum.auto()


_last_seen: dict[str, tuple[_Globals, int, _Imports]] = {}
"""For each module's name, its globals, their number and what they import."""


def with_torch_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, converting its arguments first if it is torch code. Its result stays torch's."""
    if not torch_module() or not _is_torch_code(function, set()):
        return function
    return lambda *inputs: function(*to_torch(inputs, keep_roles=True))


def _is_torch_code(step: Any, seen: set[int]) -> bool:
    if id(step) in seen:
        return False
    seen.add(id(step))
    imports = [_imports_of(file) for file in _files_of(step)]
    if _Imports.TORCH in imports:
        return True
    # torchvision's tv_tensors would fail its own tests for ours.
    return _Imports.OUR_ROLES not in imports and any(_is_torch_code(each, seen) for each in _held_by(step))


def _files_of(step: Any) -> Iterable[_Globals]:
    """The globals of the files that define it, and the classes that it derives from."""
    if type(step) is MethodType:
        return *_files_of(step.__func__), *_files_of(step.__self__)
    kind: type = type(step)
    return (step.__globals__,) if kind is FunctionType else _files_of_class(kind)


@functools.lru_cache(1024)
def _files_of_class(cls: type) -> tuple[_Globals, ...]:
    bases = (each for each in cls.__mro__ if _package_of(each) not in ("datarax_compat", "native", "typing"))
    methods = (each for base in bases for each in vars(base).values() if type(each) is FunctionType)
    return tuple({id(each.__globals__): each.__globals__ for each in methods}.values())


def _held_by(step: Any) -> Iterator[Any]:
    """The callables that it has as attributes, alone or in a list, or that it wraps."""
    if isinstance(step, functools.partial):
        values: Iterable[Any] = (step.func, *step.args, *step.keywords.values())
    else:
        owner = step.__self__ if type(step) is MethodType else step
        values = () if isinstance(owner, type) else getattr(owner, "__dict__", {}).values()
    for value in values:
        if callable(value):
            yield value
        elif type(value) in (list, tuple) and value and callable(value[0]):
            yield from value


def _imports_of(file: _Globals) -> _Imports:
    # A script gains globals as it runs, and a notebook gains some with each cell.
    name = str(file.get("__name__"))
    if (known := _last_seen.get(name)) is None or known[0] is not file or known[1] != len(file):
        known = _last_seen[name] = file, len(file), _imports_among(list(file.values()))
    return known[2]


def _imports_among(values: list[Any]) -> _Imports:
    if any(_origin(value).startswith("datarax_compat.tv_tensors") for value in values):
        return _Imports.OUR_ROLES
    if any(issubclass(type(value), ModuleType) and _origin(value) == "datarax_compat" for value in values):
        return _Imports.OUR_TENSORS
    is_torchs = any(_package_of(value) in ("torch", "torchvision") for value in values)
    return _Imports.TORCH if is_torchs else _Imports.NEITHER


def _package_of(value: Any) -> str:
    return _origin(value).partition(".")[0]


def _origin(value: Any) -> str:
    """The name of a module, or of the module that defines a class or a function."""
    if issubclass(type(value), ModuleType):
        return str(object.__getattribute__(value, "__dict__").get("__name__"))
    is_defined = issubclass(type(value), type | FunctionType | BuiltinFunctionType)
    return str(value.__module__) if is_defined else ""
