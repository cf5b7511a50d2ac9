"""The notes that `migrate` prints, and how they are grouped."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from datarax_compat._migrate.index import Node


class Finding(NamedTuple):
    """The text of a note, and the syntax node that it is about."""

    node: Node
    text: str
    subject: str = ""
    """A name in the text. Texts that differ only in this are listed as one."""


Found = Iterator[Finding]


class Note(NamedTuple):
    """A finding at its place in a file."""

    path: Path
    place: str
    """A line, such as "12" or "cell 3:1"."""
    text: str
    subject: str = ""


def listed(notes: Iterable[Note]) -> list[str]:
    """Lines that say each thing once, at its first place, and then give its other places."""
    groups: dict[str, list[Note]] = {}
    for note in notes:
        wording = re.sub(rf"\b{re.escape(note.subject)}\b", "", note.text, count=1)
        groups.setdefault(wording, []).append(note)
    lines = []
    for first, *others in groups.values():
        lines.append(f"{first.path}:{first.place}: {first.text}")
        by_file: dict[Path, list[str]] = {}
        for note in others:
            subject = f" ({note.subject})" * (note.subject != first.subject)
            by_file.setdefault(note.path, []).append(note.place + subject)
        if others:
            places = (f"{path}:{', '.join(found)}" for path, found in by_file.items())
            lines.append(f"    Also at {'; '.join(places)}")
    return lines
