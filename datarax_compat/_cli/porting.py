"""The port of a project, which `migrate` writes and the other commands run."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from datarax_compat._cli.errors import CommandError
from datarax_compat._migrate import files
from datarax_compat._migrate.marks import KEEP, MOVE, BadMark, Mark
from datarax_compat._migrate.project import Port, port

_MANY_FILES = 100


class Project(NamedTuple):
    """The files and folders to port, and the texts given to `--move` and `--keep`."""

    paths: Sequence[Path]
    move: Sequence[str] = ()
    keep: Sequence[str] = ()

    def port(self) -> list[Port]:
        for path in self.paths:
            if not path.exists():
                raise CommandError(f"{path} doesn't exist.")
            if not path.is_dir() and path.suffix.lower() not in files.SUFFIXES:
                raise CommandError(f"{path} is neither a .py file nor a notebook. Give one, or a folder.")
        marks = [
            _mark(kind, text) for kind, texts in ((MOVE, self.move), (KEEP, self.keep)) for text in texts
        ]
        sources = files.sources(self.paths)
        if len(sources) > _MANY_FILES:
            print(f"Reading {len(sources):,} files in {', '.join(map(str, self.paths))}.", file=sys.stderr)
        try:
            return port(sources, marks)
        except BadMark as error:
            raise CommandError(str(error)) from None


def _mark(kind: str, text: str) -> Mark:
    file, _, name = text.rpartition(":")
    return Mark(kind, Path(file), name) if file and name.isidentifier() else Mark(kind, Path(text))
