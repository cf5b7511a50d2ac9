"""Reading a chunk of files."""

import os
from collections.abc import Sequence
from typing import Any


def read_files(paths: Sequence[str | os.PathLike[str]]) -> list[Any]:
    """Each file's bytes, or None where the read failed."""
    return [_read(path) for path in paths]


def _read(path: str | os.PathLike[str]) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (OSError, ValueError):
        return None
