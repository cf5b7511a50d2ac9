"""How `migrate` finds, reads and writes scripts and notebooks."""

import json
import os
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

OLD, NEW = "from torchvision import io\n", "from datarax_compat import io\n"


def test_it_prints_a_diff_and_writes_only_when_told(project, command):
    project(data=OLD)
    status, output = command("migrate", "data.py")
    assert status == 0
    assert output.startswith(f"--- data.py\n+++ data.py\n@@ -1 +1 @@\n-{OLD}+{NEW}")
    assert "--write" in output
    assert Path("data.py").read_text() == OLD


@pytest.mark.parametrize(
    ("encoding", "start", "end", "last"),
    [
        ("utf-8", "", "\n", ""),
        ("utf-8-sig", "", "\r\n", "\r\n"),
        ("latin-1", "# coding: latin-1\n", "\n", "\n\n  "),
        ("cp1252", "# -*- coding: cp1252 -*-\r", "\r", "\r"),
    ],
)
def test_encoding_line_ends_and_layout_are_kept(command, encoding, start, end, last):
    def contents(*imports):
        return (start + end.join(["# café", *imports, "\f", "x  =  'é'"]) + last).encode(encoding)

    Path("a.py").write_bytes(contents("from  torchvision import io, models  # ü"))
    assert command("migrate", "a.py", "--write")[0] == 0
    assert Path("a.py").read_bytes() == contents(
        "from  torchvision import models  # ü", "from  datarax_compat import io"
    )


@pytest.mark.parametrize(
    ("data", "line"),
    [
        (OLD.encode() + b"x = (\n", 2),
        (b"\n\nprint 'old'\n", 3),
        (OLD.encode() + b"\n\n# \xe9\n", 4),
        (OLD.encode("utf-16"), 1),
    ],
)
def test_a_file_that_will_not_parse_is_named_and_left(project, command, data, line):
    project(good=OLD)
    Path("bad.py").write_bytes(data)
    status, output = command("migrate", ".", "--write")
    assert status == 1
    assert f"bad.py:{line}: Can't parse this file" in output
    assert (Path("bad.py").read_bytes(), Path("good.py").read_text()) == (data, NEW)


def test_environments_and_hidden_folders_are_skipped(project, command):
    folders = [".git", "env", "conda", "lib/site-packages", "src"]
    project(**{f"{folder}/a": OLD for folder in folders})
    Path("env/pyvenv.cfg").touch()
    Path("conda/conda-meta").mkdir()
    Path("src/link.py").symlink_to("../env/a.py")
    assert "Changed 1 of 1 file." in command("migrate", ".", "src/a.py", "--write")[1]
    assert [Path(folder, "a.py").read_text() for folder in folders] == [OLD] * 4 + [NEW]


def test_the_mode_stays_and_a_named_link_stays_a_link(project, command):
    project(a=OLD)
    os.chmod("a.py", 0o754)
    os.symlink("a.py", "link.py")
    command("migrate", "link.py", "--write")
    assert (Path("a.py").read_text(), os.stat("a.py").st_mode & 0o777) == (NEW, 0o754)
    assert Path("link.py").is_symlink()


def test_every_file_is_written_though_nobody_reads_the_diff(project, command, monkeypatch):
    def closed(text):
        raise BrokenPipeError

    project(a=OLD, b=OLD)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", types.SimpleNamespace(write=closed))
        assert command("migrate", ".", "--write")[0] == 141
    assert Path("a.py").read_text() == Path("b.py").read_text() == NEW


def test_a_write_that_fails_leaves_the_file_whole(project, command, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    project(a=OLD)
    monkeypatch.setattr(os, "fsync", full)
    status, output = command("migrate", ".", "--write")
    assert status == 1
    assert "a.py:1: Can't write this file, so it is left as it is: No space left" in output
    assert (os.listdir(), Path("a.py").read_text()) == (["a.py"], OLD)


@pytest.mark.parametrize(("path", "message"), [("gone.py", "doesn't exist"), ("notes.txt", "neither a .py")])
def test_a_wrong_path_is_an_error(command, path, message):
    Path("notes.txt").touch()
    status, output = command("migrate", path)
    assert status == 2
    assert message in output


def notebook(*sources, as_lines=True, **layout):
    cells = [{"cell_type": "markdown", "metadata": {}, "source": [OLD]}]
    for source in sources:
        outputs = [{"output_type": "stream", "name": "stdout", "text": [OLD, '"source": é']}]
        lines = source.splitlines(keepends=True) if as_lines else source
        cells.append(
            {"cell_type": "code", "metadata": {"source": 1e-07}, "outputs": outputs, "source": lines}
        )
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, **layout)


CELLS = {
    "%matplotlib inline\n!pip install torch \\\n  torchvision\nimport torch  # é": (
        "%matplotlib inline\n!pip install torch \\\n  torchvision\nimport torch  # é\nimport datarax_compat"
    ),
    "": "",
    "%%time\nfiles = !ls\nif files:\n    %cd x\n    " + OLD: "%%time\nfiles = !ls\nif files:\n    %cd x\n    "
    + NEW,
    "%%bash\nfor f in *; do echo; done": "%%bash\nfor f in *; do echo; done",
    "pip install a\ntorch.ones?\nx = (1\n  % 2)\ntorch.optim\n": (
        "pip install a\ntorch.ones?\nx = (1\n  % 2)\ntorch.optim\n"
    ),
    "%timeit -n 1 torch.utils.data.Subset(a, b)": "%timeit -n 1 datarax_compat.utils.data.Subset(a, b)",
    "%prun -s time f()\n%time for x in torch.utils.data.Subset(a, b): x": (
        "%prun -s time f()\n%time for x in datarax_compat.utils.data.Subset(a, b): x"
    ),
}


@pytest.mark.parametrize(
    "layout",
    [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {"separators": (",", ":")}, {"as_lines": False}],
)
def test_a_notebook_changes_only_in_its_code(command, layout):
    Path("a.ipynb").write_text(notebook(*CELLS, **layout), encoding="utf-8")
    status, output = command("migrate", "a.ipynb", "--write")
    assert (status, "To do" in output) == (0, False)
    assert "--- a.ipynb:cell 4\n" in output
    assert Path("a.ipynb").read_text(encoding="utf-8") == notebook(*CELLS.values(), **layout)
    assert "Changed 0 of" in command("migrate", "a.ipynb", "--write")[1]


def test_a_notebooks_notes_give_the_cell_and_a_broken_cell_keeps_its_torch(command):
    cells = ["import torch\n" + OLD, "!a \\\n b\nio.unheard", "\ntorch.optim(", "%%writefile a.py\n" + OLD]
    Path("a.ipynb").write_text(notebook(*cells))
    _, output = command("migrate", "a.ipynb", "--write")
    assert sorted(re.findall(r"^a.ipynb:(cell \d:\d): ", output, re.MULTILINE)) == [
        "cell 3:3",
        "cell 4:2",
        "cell 5:1",
    ]
    assert "import torch\\n" in Path("a.ipynb").read_text()


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"worksheets": []}', '{"cells": [{"cell_type": "code", "source": 1}]}']
)
def test_what_is_no_notebook_is_named_and_left(command, text):
    Path("a.ipynb").write_text(text)
    status, output = command("migrate", ".", "--write")
    assert (status, Path("a.ipynb").read_text()) == (1, text)
    assert "a.ipynb:1: Can't parse this file" in output


def test_without_libcst_the_error_gives_the_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "libcst", None)
    status, output = command("migrate", ".")
    assert status == 2
    assert 'pip install ".[cli]"' in output


def test_the_package_imports_no_command_and_only_check_imports_torch(project, photos):
    project(
        a="import sys, torch, torchvision\ntorch.nn.Linear(1, 1)\nassert 'torch' not in sys.modules\n"
        "d = torchvision.datasets.ImageFolder('photos')\n"
    )
    script = """if True:
        import runpy, sys, datarax_compat
        assert not [name for name in sys.modules if name.startswith(("libcst", "datarax_compat.preview"))]
        assert not {"datarax_compat._cli", "datarax_compat._migrate"} & set(sys.modules)
        for sys.argv[1:] in (["preview", "a.py:d"], ["migrate", "."]):
            try:
                runpy.run_module("datarax_compat", run_name="__main__")
            except SystemExit as stop:
                assert stop.code == 0
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
    assert Path("preview.png").is_file()
