"""What lets a public module list each of its names once."""

import inspect
import sys


def publish(module: str, *submodules: str) -> None:
    """Set a module's `__all__` to `submodules` and to its other names that have no underscore in front.

    Type checkers take the same names as public. A function `name_v1` or `name_v2` is shown as `name`.
    A class or function that its own module has under another name becomes this module's, so that a registry
    finds it again by `__module__` and `__name__`.
    """
    names = vars(sys.modules[module])
    public = [name for name, value in names.items() if name[0] != "_" and not inspect.ismodule(value)]
    for function in filter(inspect.isfunction, map(names.get, public)):
        function.__name__ = function.__name__.removesuffix("_v1").removesuffix("_v2")
    for name in public:
        value = names[name]
        is_named_so = getattr(value, "__name__", None) == name and value.__module__.startswith(
            "datarax_compat."
        )
        if is_named_so and value.__qualname__ != name:
            value._defined_as = value.__module__, value.__qualname__
            value.__module__, value.__qualname__ = module, name
    names["__all__"] = sorted([*public, *submodules])
