import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from native import host
from native.host import _compiled, _self_check
from tests.images import noise
from tests.native.host.test_cache import in_a_fork
from tests.native.host.test_resize import pillows


@pytest.fixture
def built(kernels):
    return _compiled._object_file().read_bytes()


@pytest.fixture
def path(built, tmp_path, monkeypatch):
    """Where a process that has not used the kernels yet, and has none on disk, looks for them."""
    monkeypatch.setattr(_compiled, "_loader", _compiled._Loader())
    monkeypatch.setenv("DATARAX_COMPAT_KERNEL_DIR", str(tmp_path / "kernels"))
    return _compiled._object_file()


def assert_resizes():
    np.testing.assert_array_equal(
        host.resize_pixels(noise(60, 50), (9, 9), "bilinear"), pillows(noise(60, 50), (9, 9))
    )


def test_nothing_waits_for_another_process_that_is_compiling_and_a_fork_gets_the_result(path, built):
    lock = f"os.open('{path}.lock', os.O_RDWR | os.O_CREAT)"
    script = f"import os; os.lockf({lock}, os.F_LOCK, 0); print(); input()"
    with subprocess.Popen(
        [sys.executable, "-uc", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        assert_resizes()
        assert not _compiled.kernels_ready() and "until" in _compiled.kernel_status()
        join = in_a_fork(lambda: sys.exit(not host.warm_up()))
        path.with_name("new").write_bytes(built)
        path.with_name("new").rename(path)
        join()
        assert host.warm_up() and _compiled.kernel_status() == "the compiled kernels"
        other.communicate(b"\n")
    assert_resizes()


def test_a_fork_during_the_load_still_gets_the_kernels(path, built, monkeypatch):
    path.write_bytes(built)
    linking, link = threading.Event(), _compiled._link
    monkeypatch.setattr(_compiled, "_link", lambda code: linking.set() or link(code))
    _compiled.kernels_ready()
    linking.wait()
    in_a_fork(lambda: sys.exit(not host.warm_up()))()
    assert host.warm_up()


def test_a_numba_that_will_not_import_leaves_pillow_and_a_damaged_file_is_not_loaded(
    path, built, tmp_path, monkeypatch
):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs an older NumPy')")
    monkeypatch.syspath_prepend(tmp_path)
    path.write_bytes(built[:-9] + bytes(8) + b"\1")
    assert not host.warm_up() and "ImportError: Numba needs an older NumPy" in _compiled.kernel_status()
    assert_resizes()


def test_numba_may_be_absent(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    assert not host.warm_up() and "Numba is not installed" in _compiled.kernel_status()


def test_the_switch_turns_them_off(path, built, monkeypatch):
    path.write_bytes(built)
    monkeypatch.setenv("DATARAX_COMPAT_KERNELS", "0")
    assert not host.warm_up() and "DATARAX_COMPAT_KERNELS is 0" in _compiled.kernel_status()


def test_a_read_only_home_gives_way_to_a_private_temporary_directory(path, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda folder, mode: path.parent not in (folder, folder.parent))
    monkeypatch.setattr(_compiled.tempfile, "tempdir", str(tmp_path))
    with pytest.warns(UserWarning, match="read-only"):
        spare = _compiled._object_file().parent
    assert spare.parent == tmp_path and spare != path.parent
    spare.chmod(0o777)
    assert not host.warm_up() and "Set DATARAX_COMPAT_KERNEL_DIR" in _compiled.kernel_status()


def hand_over(path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    os.chown(path, 12345, -1)


UNSAFE = {"group": lambda path: path.chmod(0o775), "all": lambda path: path.chmod(0o1777), "owner": hand_over}


@pytest.mark.parametrize("spoil", UNSAFE.values(), ids=UNSAFE)
def test_a_folder_that_another_user_can_write_is_not_used(path, built, tmp_path, monkeypatch, spoil):
    monkeypatch.setattr(_compiled.tempfile, "tempdir", str(tmp_path))
    path.write_bytes(built)
    spoil(path.parent)
    with pytest.warns(UserWarning, match="other users can write.*DATARAX_COMPAT_KERNEL_DIR"):
        assert _compiled._object_file().parent == tmp_path / f"datarax-compat-{os.geteuid()}"


@pytest.mark.parametrize("spoil", UNSAFE.values(), ids=UNSAFE)
def test_a_file_that_another_user_could_have_written_is_not_loaded(path, built, spoil):
    path.write_bytes(built)
    spoil(path)
    with pytest.raises(RuntimeError, match="other users can write"):
        _compiled._read_checked(path)
    assert _compiled._object_file() == path and not path.exists()


def test_the_default_folder_is_closed_to_others_whatever_the_umask_made_it(tmp_path, monkeypatch):
    monkeypatch.delenv("DATARAX_COMPAT_KERNEL_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (folder := tmp_path / "datarax-compat").mkdir()
    folder.chmod(0o775)
    assert _compiled._object_file().parent == folder and folder.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("variable", ["DATARAX_COMPAT_KERNEL_DIR", "XDG_CACHE_HOME"])
def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch, variable):
    monkeypatch.delenv("DATARAX_COMPAT_KERNEL_DIR", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv(variable, "~/kept")
    assert _compiled._object_file().is_relative_to(tmp_path / "kept")


def test_a_pillow_with_other_arithmetic_is_left_to_do_its_own_work(path, built, monkeypatch):
    path.write_bytes(built)
    monkeypatch.setattr(_self_check, "window_by_pillow", lambda *args: None)
    assert not host.warm_up() and "resizes differently" in _compiled.kernel_status()


def test_a_pillow_with_another_jpeg_library_still_gets_the_resize(path, built, monkeypatch):
    path.write_bytes(built)
    monkeypatch.setattr(_self_check.JpegImagePlugin, "JpegImageFile", lambda file: 0)
    assert host.warm_up() and not _compiled.current().decodes and "Pillow's JPEG" in _compiled.kernel_status()
