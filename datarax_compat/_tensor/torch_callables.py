"""Gives real torch tensors to the transforms and collate functions that are written on real torch.

Such code asks `isinstance(x, torch.Tensor)`, and would refuse this package's tensors or pass them by.
"""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from datarax_compat._tensor.bridge import to_torch


def with_torch_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, converting its arguments first if it is torch code. Its result stays torch's."""
    if "torch" not in sys.modules or not _is_torch_code(function):
        return function
    return lambda *inputs: function(*to_torch(inputs, keep_roles=True))


def _is_torch_code(function: Any) -> bool:
    """Whether it is a torch module, or is defined in a Python module that uses torch and not this package."""
    while isinstance(function, functools.partial):
        function = function.func
    module = getattr(function, "__module__", None)
    if not isinstance(module, str) or module.startswith("datarax_compat."):
        return False
    if isinstance(function, getattr(sys.modules.get("torch.nn"), "Module", ())):
        return True
    # A script's or a notebook's globals change as it runs, and it has this package's chain or loader in it.
    return module != "__main__" and _uses_only_torch(module)


@functools.cache
def _uses_only_torch(module: str) -> bool:
    values = list(getattr(sys.modules.get(module), "__dict__", {}).values())
    packages = {name.partition(".")[0] for name in (module, *map(_origin, values))}
    return "torch" in packages and "datarax_compat" not in packages


def _origin(value: Any) -> str:
    """The name of a module, or of the module that defines a class or a function."""
    if issubclass(type(value), ModuleType):
        return str(object.__getattribute__(value, "__dict__").get("__name__"))
    return str(value.__module__) if issubclass(type(value), type | FunctionType) else ""
