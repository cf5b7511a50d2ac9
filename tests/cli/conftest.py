import re
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datarax_compat
from datarax_compat._cli import check, main, preview
from datarax_compat._cli.loader_runner import LoaderRunner
from tests.images import photo


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Writes files into an empty current folder, and afterwards forgets the modules among them."""
    monkeypatch.chdir(tmp_path)

    def write(**files):
        for name, text in files.items():
            path = tmp_path / f"{name.replace('__slash__', '/')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")

    yield write
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
    datarax_compat.manual_seed(0)


@pytest.fixture
def photos(tmp_path):
    for index in range(8):
        path = tmp_path / f"photos/{index % 2}/{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(photo(40 + index, 60), 7 * index, axis=1)).save(path)


@pytest.fixture
def command(capfd):
    """Runs the command line in this process, and gives its status and all that it printed."""

    def run(*arguments):
        status = main(arguments)
        return status, "".join(capfd.readouterr())

    return run


@pytest.fixture
def one_process(monkeypatch):
    """Has the commands run the user's code here, which saves seconds of imports."""
    for module in (check, preview):
        monkeypatch.setattr(module, "RunnerProcess", LoaderRunner)


@pytest.fixture
def migrated(project, command):
    """The new text of each file, and the notes."""

    def run(**files):
        project(**files)
        status, output = command("migrate", ".", "--write")
        assert status == 0
        texts = [Path(f"{name.replace('__slash__', '/')}.py").read_text() for name in files]
        assert "Changed 0 of" in command("migrate", ".", "--write")[1]
        return *texts, re.findall(r"^\S+\.py:\d+: .*", output, re.MULTILINE)

    return run
