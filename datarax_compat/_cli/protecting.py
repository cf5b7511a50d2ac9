"""Puts back the files that the user's script overwrites or deletes while a command runs it."""

import contextlib
import filecmp
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datarax_compat._libraries.importing import when_imported

_CACHES = {"__pycache__", ".cache"}


@contextlib.contextmanager
def restoring() -> Iterator[Path]:
    """Gives a folder for a `Keeper`, and at the end puts back each file that it has kept there."""
    folder = Path(tempfile.mkdtemp(prefix="datarax-compat-kept-"))
    try:
        yield folder
    finally:
        for record in folder.glob("*.path"):
            path, copy = Path(os.fsdecode(record.read_bytes())), record.with_suffix("")
            # The change may have failed, or have been to a link to the file.
            if not (path.is_file() and filecmp.cmp(copy, path)):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(copy, path)
        # This is not reached if a file couldn't be put back, so its copy stays, and the error names it.
        shutil.rmtree(folder)


class Keeper:
    """Copies a file into `folder` before this process or a fork of it destroys what the file holds.

    Files that are made from now on aren't kept, so a download is there for the next run.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._start = folder.resolve(), time.time()

    def install(self) -> None:
        """This lasts as long as the process does."""
        sys.addaudithook(self._on_event)
        when_imported({"torch": self._watch_saves})

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (event == "open" and arguments[2] & os.O_TRUNC) or event in ("os.remove", "os.truncate"):
            self._keep(arguments[0])
        elif event == "os.rename":
            self._keep(arguments[0])
            self._keep(arguments[1])
        elif event == "shutil.rmtree":
            for parent, _, files in os.walk(arguments[0]):
                for file in files:
                    self._keep(os.path.join(parent, file))

    def _watch_saves(self, torch: Any) -> None:
        """torch opens a checkpoint in C++, where Python's audit events don't reach."""
        save = torch.save

        @functools.wraps(save)
        def keeping(obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
            self._keep(f)
            save(obj, f, *args, **kwargs)

        torch.save = keeping

    def _keep(self, file: Any) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return
        path = Path(os.path.realpath(os.fsdecode(file)))
        if not path.is_file() or _CACHES.intersection(path.parts) or path.parent == self._folder:
            return
        copy, status = self._folder / hashlib.sha256(bytes(path)).hexdigest(), path.stat()
        if status.st_size and status.st_ctime < self._start and not copy.with_suffix(".path").exists():
            shutil.copy2(path, copy)
            copy.with_suffix(".path").write_bytes(bytes(path))
