"""The comments and options with which a user says what is data code, and what isn't."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from datarax_compat._migrate.index import Definition, Index, Node

MOVE, KEEP = "move", "keep"
_COMMENT = re.compile(r"#\s*datarax[-_]compat\s*:\s*(\w*)", re.IGNORECASE)


class BadMark(Exception):
    """A comment or an option that marks nothing. The message gives the cause and the fix."""


class Mark(NamedTuple):
    """What `--move` or `--keep` was given: a folder or a file, and perhaps a name in that file."""

    kind: str
    path: Path
    name: str = ""


def comment(kind: str) -> str:
    return f"# datarax-compat: {kind}"


def marked(index: Index, options: Iterable[Mark]) -> dict[Node, str]:
    """The marked nodes, each with `MOVE` or `KEEP`. Of marks for one node, the most particular counts."""
    marks: dict[Node, str] = {}
    kinds: dict[tuple[Path, str], str] = {}
    for option in sorted(options, key=lambda option: len(option.path.resolve().parts)):
        if kinds.setdefault((option.path.resolve(), option.name), option.kind) != option.kind:
            raise BadMark(f"Both --{MOVE} and --{KEEP} name {option.name or option.path}. Leave one out.")
        marks |= dict.fromkeys(_named(index, option), option.kind)
    for node in index.all(cst.Comment):
        if found := _COMMENT.search(node.value):
            owner = index.holder(cst.BaseStatement | cst.Else | cst.ExceptHandler | cst.Module, node)
            line, kind = index.parents[node], found[1].lower()
            if kind not in (MOVE, KEEP):
                raise BadMark(f"`{found[0]}` is no mark. Write `{comment(MOVE)}` or `{comment(KEEP)}`.", node)
            if line in getattr(index.parents[line], "footer", ()):
                raise BadMark(f"No statement follows `{found[0]}`. Put it on the line that it is for.", node)
            marks[owner] = kind
    for use in index.uses_in():
        statement = index.holder(cst.BaseStatement, use.local.imports[0].alias)
        if statement in marks and not marks.keys() & (set(index.around(use.name)) - index.files.keys()):
            marks[use.whole] = marks[statement]
    return marks


def _named(index: Index, option: Mark) -> list[Node]:
    place = option.path.resolve()
    found: list[Node] = [each for each, path in index.files.items() if path.resolve().is_relative_to(place)]
    if not found:
        raise BadMark(f"--{option.kind} {option.path} is not among the files that are being ported.")
    if option.name:
        definitions = [node for module in found for node in index.all(Definition, module)]
        if not (found := [node for node in definitions if node.name.value == option.name]):
            raise BadMark(f"--{option.kind}: {option.path} defines no class or function {option.name}.")
    return found
