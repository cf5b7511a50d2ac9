"""Porting several files together, since one's transforms may be built from another's functions."""

import ast
import dataclasses
import difflib
import warnings
from collections.abc import Iterable
from pathlib import Path

from datarax_compat._migrate import names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.documents import Notebook, Script, Unreadable, lines_of, parse
from datarax_compat._migrate.index import Index
from datarax_compat._migrate.notes import notes_on
from datarax_compat._migrate.rewrite import rewritten
from datarax_compat._migrate.roles import Project, Roles, spread


@dataclasses.dataclass
class Port:
    """One file's outcome. Nothing has been written."""

    path: Path
    data: bytes | None = None
    """The new contents, if they differ."""
    diff: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)
    """Each starts with the file and the line."""
    failed: bool = False
    keeps_torch: bool = False

    def note(self, place: str, text: str) -> None:
        self.notes.append(f"{self.path}:{place}: {text}")


def port(paths: Iterable[Path]) -> list[Port]:
    ports = [Port(path) for path in paths]
    with warnings.catch_warnings():
        # Those about the user's escape sequences, which Python gives as it parses.
        warnings.simplefilter("ignore")
        read = [(each, *found) for each in ports if (found := _read(each))]
    files = [roles for _, _, roles in read]
    spread(files)
    project = Project(
        has_data=any(roles.imports_data for roles in files),
        has_model=any(roles.has_model() for roles in files),
        files=frozenset(each.path.resolve() for each in ports),
    )
    for each, document, roles in read:
        unseen = any("torch" in code for _, _, code in document.left_out)
        decisions = Decisions(roles, project, unseen)
        each.keeps_torch = any(
            imported.alias not in decisions.moved and imported.path[0] in names.THEIRS
            for binding in decisions.theirs
            for imported in binding.imports
        )
        for line, text in notes_on(decisions):
            each.note(document.place(line), text)
        if decisions.moved or decisions.joined:
            text = _with_same_ending(rewritten(decisions), roles.index.module.code, document.text)
            each.data = document.to_bytes(text)
            each.diff = "".join(_diff(f"{each.path}{part}", *code) for part, *code in document.changes(text))
    return ports


def _read(port: Port) -> tuple[Script, Roles] | None:
    """None for a file that has nothing to port, or that can't be read."""
    try:
        data = port.path.read_bytes()
        document = Notebook(data) if port.path.suffix.lower() == ".ipynb" else Script(data)
        for place, reason, _ in document.left_out:
            port.note(
                place, f"This cell is left as it is: {reason}. Port it by hand, or mend it and run again."
            )
        if "torch" not in document.text and names.OURS not in document.text and _is_python(document.text):
            return None
        module = parse(document.text)
        if module.code.rstrip() != document.text.rstrip():
            raise Unreadable("1", "LibCST would change its white space. Run a formatter on it first")
        return document, Roles(port.path, Index(module))
    except Unreadable as error:
        place, reason = error.args
    except (OSError, RecursionError) as error:
        place, reason = "1", getattr(error, "strerror", None) or "an expression is nested too deeply"
    port.failed = True
    port.note(place, f"Can't parse this file, so it is left as it is: {reason}.")
    return None


def _is_python(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


def _with_same_ending(new: str, parsed: str, old: str) -> str:
    """LibCST drops some forms of white space at the very end of a file."""
    return new if parsed == old else new.rstrip() + old[len(old.rstrip()) :]


def _diff(name: str, before: str, after: str) -> str:
    lines = difflib.unified_diff(lines_of(before), lines_of(after), name, name)
    return "".join(line.rstrip("\r\n") + "\n" for line in lines)
