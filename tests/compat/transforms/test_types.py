"""Type checkers see the names that the public modules assign, and so catch a misspelt one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SCRIPT = """
from datarax_compat import transforms as T
from datarax_compat.transforms import RandAugment, functional as F, v2
from datarax_compat.transforms.v2 import functional as F2

class Small(v2.RandomCrop):
    def __init__(self) -> None:
        super().__init__(3)

chain: T.Compose = T.Compose([T.Resize(3), RandAugment(), Small(), v2.RandomInvert(0.2)])
F.hflip(img=F2.resize(inpt=F2.crop_mask(None, 1, 1, 2, 2), size=[3]))
F.resise(None, [3])  # wrong
F2.resise(None, [3])  # wrong
T.functional.hflipp(None)  # wrong
F.crop(None, 1, 1, hight=2, width=2)  # wrong
F2.solarize(None, treshold=3)  # wrong
T.Resise(3)  # wrong
v2.RandomAffine(3, sheer=2)  # wrong
"""
# Reading JAX and Flax would take mypy most of its time.
MYPY = ["--strict", "--no-site-packages", "--follow-imports=silent"]


@pytest.mark.parametrize(("checker", "options"), [("mypy", MYPY), ("pyright", [])])
def test_just_the_misspelt_lines_are_flagged(checker, options, tmp_path):
    pytest.importorskip(checker)
    (tmp_path / "script.py").write_text(SCRIPT)
    paths = {"MYPYPATH": str(ROOT), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", checker, *options, "script.py"]
    report = subprocess.run(command, cwd=tmp_path, env=os.environ | paths, capture_output=True, text=True)
    flagged = {int(line) for line in re.findall(r"script\.py:(\d+)\W.*error:", report.stdout)}
    wrong = {number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, report.stdout + report.stderr
