"""Griffe extensions for the API reference."""

import importlib
import inspect
import re
from typing import Any

import griffe

_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class FenceExamples(griffe.Extension):
    """Markdown would take a docstring's example for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)


class AddMadeFunctions(griffe.Extension):
    """Many functions, and most of Tensor's methods, are made at import and so don't show in the source."""

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        if pkg.name == "datarax_compat":
            for module in (pkg, pkg["transforms.v2.functional"]):
                live = importlib.import_module(module.path)
                _add(module, {name: getattr(live, name) for name in live.__all__})
            _add(pkg["Tensor"].final_target, dict(vars(importlib.import_module(pkg.name).Tensor)))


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
