"""What a program has put in its modules, for a spawned worker, which imports them afresh.

A fork would have all of it. From the program's own modules go the values that pickle, and those of their
classes. From a library go its constants, and the functions that the program has put in place of its own.
A private flag stays behind, since it may say that something is set up which a worker has yet to set up.
"""

import contextlib
import functools
import importlib
import random
import sys
import types
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from datarax_compat._chains import torch_steps
from datarax_compat._importing import when_imported
from datarax_compat._random import Generator
from datarax_compat._real_torch import torch_class
from datarax_compat.utils.data._loader.workers.pickling import dumps, loads, reduce_shared

Settings = dict[str, dict[tuple[str, str], list[Any]]]
"""Pickles, by module, and then by class and name. The class of a module's own value is empty."""

_SCALARS = (type(None), bool, int, float, str)
_LEFT_OUT = {"__main__", "__mp_main__", *sys.stdlib_module_names}
"""The script's globals go with its functions."""


def read() -> Settings:
    script_imports = torch_steps.imports_of(vars(sys.modules["__main__"]))
    settings: Settings = {torch_steps.__name__: {("", "script_imports"): _pickled(script_imports)}}
    pickles: dict[int, Any] = {}
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), types.ModuleType) and name.partition(".")[0] not in _LEFT_OUT:
            for place, value in _values_in(name, vars(module).copy()):
                if id(value) not in pickles:
                    pickles[id(value)] = _pickled(value)
                if pickles[id(value)]:
                    settings.setdefault(name, {})[place] = pickles[id(value)]
    return settings


def belongs_to_program(names: dict[str, Any]) -> bool:
    """Whether these are the globals of a module that is no library's."""
    package = names.get("__name__", "").partition(".")[0]
    if package in sys.stdlib_module_names or package in ("datarax_compat", "native"):
        return False
    path = names.get("__file__")
    return package == "__main__" or bool(path and "site-packages" not in path and "dist-packages" not in path)


def _values_in(module: str, names: dict[str, Any]) -> Iterator[tuple[tuple[str, str], Any]]:
    is_programs = belongs_to_program(names)
    for name, value in names.items():
        kind = type(value)
        if not is_programs:
            is_constant = kind in _SCALARS and name.isupper() and not name.startswith("_")
            is_foreign = kind is types.FunctionType and value.__globals__.get("__name__") != module
            if is_constant or (is_foreign and belongs_to_program(value.__globals__)):
                yield ("", name), value
        elif not (name.startswith("_" if kind is bool else "__") or issubclass(kind, types.ModuleType)):
            yield ("", name), value
            if issubclass(kind, type) and (value.__module__, value.__qualname__) == (module, name):
                for attribute, item in vars(value).copy().items():
                    if not (attribute.startswith("_") or hasattr(type(item), "__get__")):
                        yield (name, attribute), item


def _pickled(value: Any) -> list[np.ndarray]:
    """Empty for a lock, a connection and the like, of which a worker needs its own."""
    with contextlib.suppress(Exception):
        return [np.frombuffer(part, np.uint8) for part in dumps(value, _reduce)]
    return []


def _reduce(value: Any) -> Any:
    if issubclass(type(value), Connection):
        raise TypeError("Its descriptor would be another file's in a worker.")
    return reduce_shared(value)


def _is_generator(value: Any) -> bool:
    kinds = random.Random, np.random.Generator, np.random.RandomState, Generator, torch_class("Generator")
    return issubclass(type(value), kinds)


def apply(settings: Settings, needed: list[str]) -> None:
    """Gives the settings to the modules that a worker has, and to each other one as it is imported.

    Those that its dataset has `needed` are imported first, since one may add to another's registry
    what the settings hold already.
    """
    for name in needed:
        importlib.import_module(name)
    values: dict[int, Any] = {}
    when_imported({name: functools.partial(_apply, name, own, values) for name, own in settings.items()})


def _apply(module: str, settings: dict[tuple[str, str], list[Any]], values: dict[int, Any], _: Any) -> None:
    """`values` has those that are unpickled already, so that one that several modules share stays one."""
    for (cls, name), parts in settings.items():
        owner = vars(sys.modules[module]).get(cls) if cls else sys.modules[module]
        # Copies of one generator would give every worker, in every epoch, the same draws.
        if owner is None or _is_generator(vars(owner).get(name)):
            continue
        # What is as the import left it stays that very object, since other objects may hold it.
        own = _pickled(vars(owner)[name]) if name in vars(owner) else []
        if len(own) == len(parts) and all(map(np.array_equal, own, parts)):
            continue
        try:
            if id(parts) not in values:
                values[id(parts)] = loads(parts)
            setattr(owner, name, values[id(parts)])
        except Exception as error:
            warnings.warn(
                f"A spawned worker has {'.'.join(filter(None, (module, cls, name)))} as an import leaves "
                f"it, since the program's value can't be unpickled ({type(error).__name__}: {error}). If "
                "the program changes it, do that in worker_init_fn too.",
                stacklevel=1,
            )
