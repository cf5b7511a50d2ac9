"""The user's files are as they were after a command has run their code, however that ends."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from datarax_compat._cli import protecting
from datarax_compat._cli.errors import CommandError

CHANGES = """
    import os, shutil, signal, subprocess, time
    from pathlib import Path
    import numpy as np

    def write(path, mode="w"):
        with open(path, mode) as file:
            file.write("new")

    write("log", "a"), write("empty", "a"), write("header", "r+"), write("twin")
    np.memmap("map")[:] = 0
    os.chmod("touched", os.stat("touched").st_mode), write("touched")
    os.remove("done"), os.replace("last", "best"), write("last")
    os.remove("latest"), os.symlink("log", "latest")
    os.remove("linked"), os.symlink("precious", "linked")
    os.remove("hard"), os.link("precious", "hard")
    shutil.rmtree("old"), write("old")
    shutil.move("run", "run.bak"), write("run.bak/x"), os.mkdir("run"), write("run/x"), write("run/y")
    os.makedirs("sorted/a"), os.rename("flat/x", "sorted/a/x"), os.rmdir("flat")
    if not (worker := os.fork()):
        write("of a worker"), os._exit(0)
    os.waitpid(worker, 0), write("of a worker")

    Path("download.part").touch(), write("download.part"), os.replace("download.part", "download")
    try:
        END
    finally:
        write("precious")
"""
FILES = "log,header,twin,map,touched,last,best,linked,hard,precious,old/deep/x,run/x,flat/x,of a worker"


def tree():
    def state(path):
        if path.is_symlink():
            return os.readlink(path)
        status = path.stat()
        return status.st_mode, *(() if path.is_dir() else (path.read_text(), status.st_mtime_ns))

    return {str(path): state(path) for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "end", ["os.kill(os.getpid(), signal.SIGKILL)", "os.kill(os.getppid(), signal.SIGTERM), time.sleep(600)"]
)
def test_all_is_put_back_after_a_crash_or_a_signal(project, command, end):
    project(data=CHANGES.replace("END", end))
    for path in map(Path, FILES.split(",")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"Hours of {path}")
    Path("empty").touch(), Path("done").touch(0o600), Path("old/unused").mkdir(0o700)
    os.symlink("best", "latest"), os.link("twin", "its twin")
    before, handler = tree(), signal.getsignal(signal.SIGTERM)
    if "SIGKILL" in end:
        status, output = command("preview", "data.py:loader")
        assert status == 2 and "ended with status -9" in output
    else:
        with pytest.raises(SystemExit, match="143"):
            command("preview", "data.py:loader")
    assert Path("download").read_text() == "new"
    os.remove("download")
    assert tree() == before
    assert os.path.samefile("twin", "its twin")
    assert signal.getsignal(signal.SIGTERM) == handler


def test_a_file_that_can_not_be_put_back_is_named_with_its_copy_and_the_others_are(tmp_path):
    (kept := tmp_path / "kept").mkdir()
    keeper, files = protecting.Keeper(kept), [tmp_path / "a/x", tmp_path / "b/x"]
    for file in files:
        file.parent.mkdir()
        file.write_text("old")
        keeper._keep(str(file))
        shutil.rmtree(file.parent)
    Path("a").touch()
    with pytest.raises(CommandError, match=re.escape(f"in {kept}.\n    {files[0]}: ")):
        protecting.restore(kept)
    assert files[1].read_text() == "old"
    assert [copy.read_text() for copy in kept.glob("*-x")] == ["old", "old"]
