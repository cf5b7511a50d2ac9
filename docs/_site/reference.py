"""Griffe extensions for the API reference."""

import importlib
import inspect
import re
from typing import Any

import griffe

from docs._site.classes import defined_as

_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class FenceExamples(griffe.Extension):
    """Markdown would take a docstring's example for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)


class ResolveAssignedNames(griffe.Extension):
    """The transforms' modules export by `Name = family.NameV2`, which would show as a mere attribute."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        if pkg.name != "datarax_compat":
            return
        for path in ("transforms", "transforms.functional", "transforms.v2", "transforms.v2.functional"):
            module, live = pkg[path], importlib.import_module(f"{pkg.name}.{path}")
            module.exports = list(live.__all__)
            for name in live.__all__:
                value = getattr(live, name)
                if callable(value) and "._" in (place := defined_as(value))[0]:
                    target = pkg.modules_collection[".".join(place)]
                    if target.is_class and not target.docstring:
                        target.docstring = griffe.Docstring(value.__doc__, parent=target, parser="google")
                    module.members[name] = griffe.Alias(name, target, parent=module)
                elif inspect.isfunction(value):
                    module.members.pop(name, None)
                    _add(module, {name: value})


class ResolveStarExports(griffe.Extension):
    """These packages compute their `__all__`, which the source doesn't show."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for path in ("kernels", "functional") if pkg.name == "native" else ():
            pkg[path].exports = list(importlib.import_module(f"native.{path}").__all__)


class AddMadeFunctions(griffe.Extension):
    """Many functions, and most of Tensor's methods, are made at import and so don't show in the source."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        if pkg.name == "datarax_compat":
            live = importlib.import_module(pkg.name)
            _add(pkg, {name: getattr(live, name) for name in live.__all__})
            _add(pkg["Tensor"].final_target, dict(vars(live.Tensor)))


def _add(owner: griffe.Module | griffe.Class, values: dict[str, Any]) -> None:
    for name, value in values.items():
        if inspect.isfunction(value) and (name not in owner.members or owner[name].is_attribute):
            parameters = griffe.Parameters(*map(_parameter, inspect.signature(value).parameters.values()))
            function = griffe.Function(name, parameters=parameters)
            function.docstring = griffe.Docstring(value.__doc__, parent=function) if value.__doc__ else None
            owner.members[name], function.parent = function, owner


def _parameter(live: inspect.Parameter) -> griffe.Parameter:
    default = None if live.default is live.empty else repr(live.default)
    return griffe.Parameter(live.name, kind=griffe.ParameterKind[live.kind.name.lower()], default=default)
