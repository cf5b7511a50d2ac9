import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import datarax_compat
import native
from datarax_compat import Tensor

ROOT = Path(__file__).parents[3]


def members(file, name):
    module = ast.parse((ROOT / "datarax_compat/_tensor" / file).read_text("utf-8"))
    (body,) = (node.body for node in module.body if isinstance(node, ast.ClassDef) and node.name == name)
    targets = [
        target for node in body for target in getattr(node, "targets", [getattr(node, "target", node)])
    ]
    return {getattr(target, "id", getattr(target, "name", "_")) for target in targets}


def test_type_checkers_are_told_of_exactly_the_methods_that_exist():
    declared = members("declarations.py", "Methods") | members("core.py", "Tensor")
    assert {name for name in declared ^ vars(Tensor).keys() if name[0] != "_"} == {"canvas_size"}


def test_mypy_reports_a_misspelt_function_and_method(tmp_path):
    pytest.importorskip("mypy")
    program = (
        "import datarax_compat as t\nt.stakc\nt.nn.Modul\nt.stack([t.zeros(2)]).float().premute\nt.native"
    )
    # Only the tensor's own modules are read, since all of JAX would take mypy a minute.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {ROOT}\nno_site_packages = True\nfollow_imports = skip\n"
        "[mypy-datarax_compat,datarax_compat.nn.*,datarax_compat._tensor.*]\nfollow_imports = silent\n"
    )
    options = ["--config-file", str(tmp_path / "mypy.ini"), "--cache-dir", str(tmp_path / "cache")]
    # In this process, mypy would raise the recursion limit for every later test.
    command = [sys.executable, "-m", "mypy", *options, "-c", program]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    assert re.findall(r'<string>.*no attribute "(\w+)"', report) == ["stakc", "Modul", "premute"]


def test_the_package_has_its_version_and_native():
    assert (
        datarax_compat.__version__
        == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    )
    assert datarax_compat.native is native
