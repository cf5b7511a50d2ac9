"""Where the compiled kernels are kept. They are code, so no other user may be able to plant or edit them."""

import contextlib
import os
import stat
import tempfile
import warnings
from pathlib import Path

from native.host._disk import cache_folder

VARIABLE = "DATARAX_COMPAT_KERNEL_DIR"
_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


def _is_safe(status: os.stat_result) -> bool:
    """Whether only this user and root can write to it. Windows has no such modes."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & _OTHERS_WRITE


def _serves(folder: Path, name: str, *, is_ours: bool) -> bool:
    """Whether a folder is safe, and has the file or can take it. One that `is_ours` may be put right."""
    with contextlib.suppress(OSError):
        folder.mkdir(0o755, parents=True, exist_ok=True)
        if (
            is_ours
            and not folder.is_symlink()
            and not _is_safe(status := folder.stat())
            and status.st_uid == os.geteuid()
        ):
            folder.chmod(status.st_mode & ~_OTHERS_WRITE)
        if not _is_safe(folder.stat()):
            return False
        if (path := folder / name).exists() and not _is_safe(path.stat()):
            path.unlink()
        return os.access(path, os.R_OK) or (not path.exists() and os.access(folder, os.W_OK))
    return False


def path_for(name: str) -> Path:
    """Where the file `name` is, or is to be written."""
    chosen = os.environ.get(VARIABLE)
    usual = Path(os.path.abspath(os.path.expanduser(chosen or cache_folder())))
    if _serves(usual, name, is_ours=not chosen):
        return usual / name
    spare = Path(tempfile.gettempdir(), f"datarax-compat-{os.geteuid() if hasattr(os, 'geteuid') else 0}")
    problem = f"{usual} is read-only, or other users can write to it"
    if not _serves(spare, name, is_ours=False):
        raise RuntimeError(f"{problem}, and so is {spare}. Set {VARIABLE} to a folder of your own")
    if chosen:
        warnings.warn(f"{problem}, so the kernels are kept in {spare}. Mend {VARIABLE}.", stacklevel=1)
    return spare / name


def read(path: Path) -> bytes | None:
    """The file's bytes, or None if it is missing.

    The open file is checked too, since whoever can write to a folder above could have swapped this one.
    """
    try:
        with open(path, "rb") as file:
            if not _is_safe(os.fstat(file.fileno())):
                raise RuntimeError(f"other users can write to {path}. Set {VARIABLE} to a folder of your own")
            return file.read()
    except FileNotFoundError:
        return None
