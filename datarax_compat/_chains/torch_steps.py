"""Gives real torch tensors to the transforms and collate functions that are written on real torch.

Such code asks `isinstance(x, torch.Tensor)`, and would refuse this package's tensors or pass them by. A file
says which tensors its code is written on by what it imports.
"""

import enum
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

from datarax_compat._real_torch import torch_module
from datarax_compat._tensor.bridge import map_leaves, to_torch
from datarax_compat.tv_tensors import TVTensor
from datarax_compat.tv_tensors._foreign import adopt, own_class

_Globals = dict[str, Any]


class _Imports(enum.Enum):
    """What a file imports. Of several, it has the first."""

    OUR_ROLES = enum.auto()
    OUR_TENSORS = enum.auto()
    TORCH = enum.auto()
    NEITHER = enum.auto()


_last_seen: dict[str, tuple[_Globals, int, _Imports]] = {}
"""For each module's name, its globals, their number and what they import."""
script_imports: _Imports | None = None
"""In a spawned worker, what the script imports. Its functions bring only the globals that they name."""


def with_torch_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, converting its arguments first if it is torch code."""
    if not torch_module() or not _is_torch_code(function, set()):
        return function
    return functools.partial(_call_on_torch, function)


def _call_on_torch(function: Callable[..., Any], *inputs: Any) -> Any:
    """The result's tensors stay torch's. Our tv_tensors come back as ours, which later code tests for."""
    has_roles = False

    def there(leaf: Any) -> Any:
        nonlocal has_roles
        converted = to_torch(leaf, keep_roles=True)
        if isinstance(leaf, TVTensor) and type(converted).__module__.startswith("torchvision."):
            has_roles = True
            ours: type = type(leaf)
            theirs: type = type(converted)
            if ours is not own_class(theirs):
                converted.__class__ = _derived(theirs, ours)
        return converted

    result = function(*map_leaves(there, inputs))
    return map_leaves(_back, result) if has_roles else result


@functools.lru_cache(256)
def _derived(theirs: type, ours: type) -> type:
    """Stands for a user's subclass of one of our tv_tensors, which torchvision's functions then pass on."""
    return type(ours.__name__, (theirs,), {"_stands_for": ours})


def _back(leaf: Any) -> Any:
    adopted = adopt(leaf)
    if cls := getattr(type(leaf), "_stands_for", None):
        attributes, adopted = vars(leaf) | vars(adopted), adopted.as_subclass(cls)
        vars(adopted).update(attributes)
    return adopted


def _is_torch_code(step: Any, seen: set[int]) -> bool:
    if id(step) in seen:
        return False
    if type(step) is MethodDescriptorType:
        return _package_of(step.__objclass__) == "torch"
    # A class that is the step is called. One that a step holds may be there only for `isinstance`.
    files = _files_of_class(step) if isinstance(step, type) and not seen else _files_of(step)
    seen.add(id(step))
    imports = [imports_of(file) for file in files]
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
    kinds = FunctionType, staticmethod, classmethod
    methods = [each for base in bases for each in vars(base).values() if type(each) in kinds]
    functions = (each for each in (*methods, *map(inspect.unwrap, methods)) if type(each) is FunctionType)
    return tuple({id(each.__globals__): each.__globals__ for each in functions}.values())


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


def imports_of(file: _Globals) -> _Imports:
    name = str(file.get("__name__"))
    if script_imports and name == "__main__":
        return script_imports
    # A script gains globals as it runs, and a notebook gains some with each cell.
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
