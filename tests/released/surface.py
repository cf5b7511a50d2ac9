"""The public names, arguments and flags of the importable packages.

`python -m tests.released.surface` prints them. surface.json is that output under the last release, less a few
names that its manual never showed and that have since been removed.
"""

import contextlib
import importlib
import inspect
import io
import json
import re
from pathlib import Path

PACKAGES = ("native", "datarax_compat")
COMMANDS = ("migrate", "check", "preview")


def is_ours(value):
    return str(getattr(value, "__module__", "")).split(".")[0] in PACKAGES


def public_modules():
    for package in PACKAGES:
        root = Path(importlib.import_module(package).__file__).parent
        for path in sorted(root.rglob("*.py")):
            parts = [part for part in path.relative_to(root).with_suffix("").parts if part != "__init__"]
            name = ".".join([package, *parts])
            # torch keeps these two under an underscore, and data code imports them from there.
            if not any(part.startswith("_") for part in parts) or "data._utils" in name:
                yield importlib.import_module(name)


def parameters(value):
    """Each as "name", or "name=default", with Python's own marks for the other kinds."""
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):
        return None
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": ":", "POSITIONAL_ONLY": "/"}
    return " ".join(marks.get(each.kind.name, "") + each.name + default_of(each) for each in plain)


def default_of(parameter):
    if parameter.default is parameter.empty:
        return ""
    is_plain = isinstance(parameter.default, int | float | str | tuple | None)
    return "=" + (repr(parameter.default).replace(" ", "") if is_plain else "?")


def members(cls):
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base) if not name.startswith("_")}
    return {name: getattr(cls, name) for name in sorted(names) if hasattr(cls, name)}


def names():
    """For each dotted name, its parameters, or None where it isn't a function or class of ours."""
    found, classes = {}, set()
    for module in public_modules():
        own = [name for name, value in vars(module).items() if not name.startswith("_") and is_ours(value)]
        for name in getattr(module, "__all__", own):
            value, path = getattr(module, name), f"{module.__name__}:{name}"
            found[path] = parameters(value) if callable(value) and is_ours(value) else None
            if isinstance(value, type) and is_ours(value) and value not in classes:
                classes.add(value)
                for member, item in members(value).items():
                    found[f"{path}.{member}"] = parameters(item) if inspect.isroutine(item) else None
    return found


def flags(command):
    from datarax_compat._cli import main

    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([command, "--help"])
    return sorted(set(re.findall(r"(?<![\w-])--[a-z][\w-]*", printed.getvalue())))


if __name__ == "__main__":
    print(json.dumps({"names": names(), "flags": {name: flags(name) for name in COMMANDS}}, indent=0))
