"""Porting several files together, since one's transforms may be built from another's functions."""

import dataclasses
import difflib
import warnings
from collections.abc import Iterable
from pathlib import Path

import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.documents import Notebook, Script, Unreadable, lines_of, parse
from datarax_compat._migrate.findings import Note
from datarax_compat._migrate.index import Index, Node
from datarax_compat._migrate.loaders import Loaders
from datarax_compat._migrate.marks import BadMark, Mark, marked
from datarax_compat._migrate.notes import notes_on, torch_formats
from datarax_compat._migrate.rewrite import rewritten
from datarax_compat._migrate.roles import Roles
from datarax_compat._migrate.symbols import Symbols


@dataclasses.dataclass
class Port:
    """One file's outcome. Nothing has been written."""

    path: Path
    data: bytes | None = None
    """The new contents, if they differ."""
    diff: str = ""
    notes: list[Note] = dataclasses.field(default_factory=list)
    failed: bool = False
    keeps_torch: bool = False
    gives_torch: bool = False
    """Whether it makes a loader with `return_tensors="pt"`."""
    has_data: bool = False
    need_of_torch: str = ""
    """For a file with data code, what makes that need torch."""

    def note(self, place: str, text: str) -> None:
        self.notes.append(Note(self.path, place, text))

    def fail(self, place: str, reason: str) -> None:
        self.failed = True
        self.note(place, f"Can't parse this file, so it is left as it is: {reason}.")


def port(paths: Iterable[Path], options: Iterable[Mark] = ()) -> list[Port]:
    """What `migrate` makes of each file. A comment or an option that marks nothing raises `BadMark`."""
    ports, index = {path: Port(path) for path in paths}, Index()
    # Python warns of the user's escape sequences as it parses.
    with warnings.catch_warnings(action="ignore"):
        documents = {path: document for path, each in ports.items() if (document := _read(each, index))}

    def place(node: Node) -> tuple[Path, int]:
        return index.files[index.module(node)], index.line(node)

    try:
        roles = Roles(Symbols(index), marked(index, options))
    except BadMark as error:
        text, *nodes = error.args
        where = "".join(f"{path}:{documents[path].place(line)}: " for path, line in map(place, nodes))
        raise BadMark(where + text) from None
    unseen = [module for module, path in index.files.items() if "torch" in str(documents[path].left_out)]
    decisions = Decisions(roles, unseen)
    loaders = Loaders(decisions)
    found = notes_on(decisions, loaders, {path.resolve() for path in ports})
    for path, line, text, subject in sorted({(*place(each.node), *each[1:]) for each in found}):
        ports[path].notes.append(Note(path, documents[path].place(line), text, subject))
    formats = torch_formats(decisions, loaders) if roles.importing_data else ()
    asking = loaders.give_torch.union(index.module(each.node) for each in formats)
    for module, path in index.files.items():
        ports[path].gives_torch = module in loaders.give_torch
        _judge(module, decisions, ports[path], asks_for_torch=module in asking)
        aliases = (each.alias for each in index.imports[module])
        if ports[path].gives_torch or any(
            each in decisions.moved or each in decisions.joined for each in aliases
        ):
            _record(ports[path], documents[path], module.code, rewritten(module, decisions, loaders))
    return list(ports.values())


def _judge(module: cst.Module, decisions: Decisions, port: Port, asks_for_torch: bool) -> None:
    """Record whether the file has data code, and what keeps that from running without torch."""
    index = decisions.index
    kept = [each.path for each in index.imports[module] if each.alias not in decisions.moved]
    port.keeps_torch = any(path[0] in names.THEIRS for path in kept)
    port.has_data = asks_for_torch or decisions.roles.has_data(module)
    if port.has_data:
        loader = next((".".join(path) for path in index.paths_in(module) if libraries.own_loader(path)), "")
        imported = decisions.symbols.modules.need_of_torch(module, decisions.moved)
        port.need_of_torch = imported or loader or "a request for torch's tensors" * asks_for_torch
        if port.need_of_torch and module in decisions.with_model:
            port.need_of_torch = "the model code beside it"


def _record(port: Port, document: Script, parsed: str, new: str) -> None:
    # LibCST drops some forms of white space, which is harmless only at the very end of a file.
    code = document.text.rstrip()
    if parsed.rstrip() != code:
        port.fail("1", "LibCST would change its white space. Run a formatter on it first")
    elif (text := new.rstrip() + document.text[len(code) :]) != document.text:
        port.data = document.to_bytes(text)
        for part, before, after in document.changes(text):
            name = f"{port.path}{part}"
            lines = difflib.unified_diff(lines_of(before), lines_of(after), name, name)
            port.diff += "".join(line.rstrip("\r\n") + "\n" for line in lines)


def _read(port: Port, index: Index) -> Script | None:
    """A file with nothing to port is indexed too, since it may be handed a batch or name a transform."""
    try:
        data = port.path.read_bytes()
        document = Notebook(data) if port.path.suffix.lower() == ".ipynb" else Script(data)
        index.add(port.path, parse(document.text))
    except Unreadable as error:
        port.fail(*error.args)
    except OSError as error:
        port.fail("1", error.strerror or str(error))
    except RecursionError:
        if b"torch" in data:
            port.fail("1", "an expression is nested too deeply")
    else:
        for place, reason, _ in document.left_out:
            port.note(place, f"This cell is left as it is: {reason}. Port it by hand, or mend it first.")
        return document
    return None
