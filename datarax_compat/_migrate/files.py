"""Finding a project's source files, and replacing one safely."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

SUFFIXES = (".py", ".pyw", ".ipynb")

_NOT_THE_USERS = ("__pycache__", "dist-packages", "node_modules", "site-packages")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def sources(paths: Iterable[Path]) -> list[Path]:
    """Each file once. A folder gives all but its hidden files, its links and its virtual environments."""
    found: dict[Path, Path] = {}
    for path in paths:
        for file in _below(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _below(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if _is_the_users(Path(parent, name)))
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            if path.suffix.lower() in SUFFIXES and not path.is_symlink():
                yield path


def _is_the_users(folder: Path) -> bool:
    marked = any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_USERS or marked)


def replace(path: Path, data: bytes) -> None:
    """The file holds all of the old bytes or all of the new, whatever happens. Its mode and owner stay."""
    path = path.resolve()
    if not os.access(path, os.W_OK):
        raise PermissionError("it is read-only")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        with open(new := Path(folder, path.name), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if os.name == "posix":
            # Only root may give a file away, but anyone may keep it in a group of theirs.
            with contextlib.suppress(PermissionError):
                os.chown(new, -1, path.stat().st_gid)
                os.chown(new, path.stat().st_uid, -1)
        shutil.copymode(path, new)
        os.replace(new, path)
