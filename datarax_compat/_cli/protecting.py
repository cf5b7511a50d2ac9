"""Puts back the files that the user's code changes while a command runs it.

The process that runs the code keeps a journal of what each path was before its first change. The command's
own process undoes the changes, so it doesn't matter how the other one ends.
"""

import contextlib
import filecmp
import functools
import json
import math
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from datarax_compat._cli.errors import CommandError
from datarax_compat._importing import when_imported

_CACHES = {"__pycache__", ".cache"}
_NO_DIR_FD = -1
_MOST_IN_PLACE = 2**28
"""`np.memmap` opens a whole dataset for writing by default, and only reads it. A larger file isn't copied."""


class _Entry(NamedTuple):
    """A line of the journal. Its mode is 0 if there was nothing at the path."""

    path: str
    mode: int = 0
    inode: int = 0
    copy: str = ""
    renamed_to: str = ""


class Keeper:
    """Writes the journal, and copies of files, into `folder`. Forks of this process share them."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._journal = folder, folder / "journal"
        self._journal.touch()
        self._existed, self._read = {os.path.realpath(folder): False}, 0

    def install(self) -> None:
        """This lasts as long as the process does, and comes before it imports torch."""
        sys.addaudithook(self._on_event)
        # These open their files in compiled code, where Python's audit events don't reach.
        when_imported(
            {
                "torch.serialization": _before("save", self._on_save),
                "safetensors": _before("serialize_file", self._on_save),
                "h5py": lambda h5py: _before("__init__", self._on_hdf5)(h5py.File),
            }
        )

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            file, mode, flags = arguments
            if flags & (os.O_TRUNC | os.O_APPEND):
                self._on_open(file)
            elif flags & (os.O_RDWR | os.O_CREAT):
                # `os.open` gives no mode. What it finds is a lock, or a store that other processes share.
                self._on_open(file, _MOST_IN_PLACE if mode else -1)
        elif event == "os.truncate":
            self._on_open(arguments[0])
        elif event in ("os.mkdir", "os.rmdir", "os.remove") and arguments[-1] == _NO_DIR_FD:
            self._keep(_name_of(arguments[0]))
        elif event in ("os.link", "os.symlink"):
            self._keep(_name_of(arguments[1]))
        elif event == "shutil.rmtree":
            self._keep_tree(_name_of(arguments[0]))
        elif event == "os.rename":
            old, new = map(_name_of, arguments[:2])
            self._keep(new)
            if self._keep_tree(old) and os.path.lexists(old):
                self._record(_Entry(old, inode=os.lstat(old).st_ino, renamed_to=new))

    def _on_save(self, *args: Any, **kwargs: Any) -> None:
        self._on_open(args[1] if len(args) > 1 else kwargs.get("f", kwargs.get("filename")))

    def _on_hdf5(self, _: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
        if mode != "r":
            self._on_open(name, math.inf if mode == "w" else _MOST_IN_PLACE)

    def _on_open(self, file: Any, most_bytes: float = math.inf) -> None:
        if isinstance(file, str | bytes | os.PathLike):
            path = os.path.realpath(os.fsdecode(file))
            if not os.path.exists(path) or os.path.getsize(path) <= most_bytes:
                self._keep(path)

    def _keep_tree(self, path: str) -> bool:
        if (existed := self._keep(path)) and os.path.isdir(path) and not os.path.islink(path):
            for name in os.listdir(path):
                self._keep_tree(os.path.join(path, name))
        return existed

    def _keep(self, path: str) -> bool:
        """Records what is at the path, unless that is known. Gives whether the run found anything there."""
        place = Path(path)
        if _CACHES.intersection(place.parts) or path.startswith(("/proc/", "/sys/")):
            return False
        with self._journal.open("rb") as journal:
            read = journal.seek(self._read)
            for line in (line for line in journal if line.endswith(b"\n")):
                entry = _Entry(*json.loads(line))
                self._existed.setdefault(entry.path, bool(entry.mode))
                self._read = read = read + len(line)
        if not all(self._existed.get(str(each), True) for each in (place, *place.parents)):
            return False
        if path in self._existed:
            return True
        if not os.path.lexists(path):
            self._record(_Entry(path))
            return False
        status, copy = place.lstat(), ""
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            copy = f"{uuid.uuid4().hex[:12]}-{place.name[-50:]}"
            shutil.copy2(path, self._folder / copy, follow_symlinks=False)
        elif not stat.S_ISDIR(status.st_mode):
            return False
        self._record(_Entry(path, status.st_mode, status.st_ino, copy))
        return True

    def _record(self, entry: _Entry) -> None:
        with self._journal.open("ab", buffering=0) as journal:
            journal.write(f"{json.dumps(entry)}\n".encode())


def _name_of(file: Any) -> str:
    """The full path, which for a link is that of the link itself."""
    path = Path(os.fsdecode(file))
    return os.path.normpath(os.path.join(os.path.realpath(path.parent), path.name))


def _before(name: str, watch: Callable[..., None]) -> Callable[[Any], None]:
    """An adapter that has `watch` see each call of a module's or a class's function first."""

    def adapt(owner: Any) -> None:
        function = getattr(owner, name)

        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            watch(*args, **kwargs)
            return function(*args, **kwargs)

        setattr(owner, name, watched)

    return adapt


def restore(folder: Path) -> None:
    """Undoes what a `Keeper` has recorded there, and deletes the folder. New files stay."""
    lines = (folder / "journal").read_bytes().split(b"\n")[:-1] if (folder / "journal").exists() else []
    latest_first = [_Entry(*json.loads(line)) for line in reversed(lines)]
    # Workers may each have recorded a path, and the first did so before any changed it.
    first = sorted({each.path: each for each in latest_first if not each.renamed_to}.values())
    failures = []
    for entry in (
        *(each for each in latest_first if each.renamed_to),
        *(each for each in first if each.mode),
    ):
        try:
            _rename_back(entry) if entry.renamed_to else _put_back(entry, folder / entry.copy)
        except OSError as error:
            failures.append(f"\n    {entry.path}: {error.strerror or error}")
    # A folder that files were sorted into would otherwise tell the next run that this has been done.
    for new in (each.path for each in first if not (each.mode or os.path.islink(each.path))):
        for parent, _, _ in os.walk(new, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(parent)
    if failures:
        raise CommandError(f"Couldn't put these back. Their copies are in {folder}.{''.join(failures)}")
    shutil.rmtree(folder)


def _rename_back(entry: _Entry) -> None:
    """What has taken its old name is either new, or has been copied."""
    if _inode(entry.renamed_to) == entry.inode != _inode(entry.path):
        _make_room(Path(entry.path))
        os.rename(entry.renamed_to, entry.path)


def _put_back(entry: _Entry, copy: Path) -> None:
    path = Path(entry.path)
    is_alike = os.path.lexists(path) and stat.S_IFMT(path.lstat().st_mode) == stat.S_IFMT(entry.mode)
    if stat.S_ISDIR(entry.mode):
        if not is_alike:
            _make_room(path)
            path.mkdir()
        if path.stat().st_mode != entry.mode:
            path.chmod(entry.mode)
    elif not (is_alike and stat.S_ISREG(entry.mode) and _inode(entry.path) == entry.inode):
        # Writing to it might go through a link that the run has made, into another file.
        _make_room(path)
        shutil.copy2(copy, path, follow_symlinks=False)
    else:
        if not filecmp.cmp(copy, path, shallow=False):
            shutil.copyfile(copy, path)
        with contextlib.suppress(PermissionError):
            shutil.copystat(copy, path)


def _inode(path: str) -> int | None:
    return os.lstat(path).st_ino if os.path.lexists(path) else None


def _make_room(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
