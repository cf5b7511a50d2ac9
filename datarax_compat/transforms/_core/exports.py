"""What lets a public module list each of its names once."""

import inspect
import sys


def publish(module: str, *submodules: str) -> None:
    """Set a module's `__all__` to `submodules` and to its other names that have no underscore in front.

    Type checkers take the same names as public. A function `name_v1` or `name_v2` is shown as `name`.
    """
    names = vars(sys.modules[module])
    public = [name for name, value in names.items() if name[0] != "_" and not inspect.ismodule(value)]
    for function in filter(inspect.isfunction, map(names.get, public)):
        function.__name__ = function.__name__.removesuffix("_v1").removesuffix("_v2")
    names["__all__"] = sorted([*public, *submodules])
