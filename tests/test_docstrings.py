import doctest
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in ("native", "datarax_compat")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_in_docstrings_run(name, monkeypatch):
    # A published transform gives its public module as `__module__`, where doctest looks for the source's.
    for value in vars(importlib.import_module(name)).values():
        if callable(value) and getattr(value, "__dict__", {}).get("_defined_as", [""])[0] == name:
            monkeypatch.setattr(value, "__module__", name)
    result = doctest.testmod(importlib.import_module(name))
    assert result.attempted and not result.failed
