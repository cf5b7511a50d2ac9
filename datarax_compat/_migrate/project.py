"""Porting several files together, since one's transforms may be built from another's functions."""

import ast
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
from datarax_compat._migrate.marks import BadMark, Mark, marked
from datarax_compat._migrate.notes import notes_on, torch_formats
from datarax_compat._migrate.rewrite import rewritten
from datarax_compat._migrate.roles import Roles
from datarax_compat._migrate.symbols import Symbols

_TOO_DEEP = "an expression is nested too deeply"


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


def port(paths: Iterable[Path], options: Iterable[Mark] = ()) -> list[Port]:
    """What `migrate` makes of each file. A comment or an option that marks nothing raises `BadMark`."""
    ports, index = {path: Port(path) for path in paths}, Index()
    with warnings.catch_warnings():
        # Those about the user's escape sequences, which Python gives as it parses.
        warnings.simplefilter("ignore")
        documents = {path: document for path, each in ports.items() if (document := _read(each))}
        for path, document in documents.items():
            _add(index, ports[path], document)

    def place(node: Node) -> tuple[Path, int]:
        return index.files[index.module(node)], index.line(node)

    symbols = Symbols(index)
    try:
        roles = Roles(symbols, marked(index, options))
    except BadMark as error:
        text, *nodes = error.args
        where = "".join(f"{path}:{documents[path].place(line)}: " for path, line in map(place, nodes))
        raise BadMark(where + text) from None
    left_out = {module: documents[path].left_out for module, path in index.files.items()}
    decisions = Decisions(roles, [each for each in left_out if "torch" in str(left_out[each])])
    found = notes_on(decisions, {path.resolve() for path in ports})
    for path, line, text, subject in sorted({(*place(each.node), *each[1:]) for each in found}):
        ports[path].notes.append(Note(path, documents[path].place(line), text, subject))
    asking = {index.module(each.node) for each in torch_formats(decisions)} if roles.importing_data else ()
    for module, path in index.files.items():
        _judge(module, decisions, ports[path], asks_for_torch=module in asking)
        _rewrite(module, decisions, ports[path], documents[path])
    return list(ports.values())


def _judge(module: cst.Module, decisions: Decisions, port: Port, asks_for_torch: bool) -> None:
    """Record whether the file has data code, and what keeps that from running without torch."""
    index = decisions.index
    kept = [each.path for each in index.imports[module] if each.alias not in decisions.moved]
    port.keeps_torch = any(path[0] in names.THEIRS for path in kept)
    port.gives_torch = module in decisions.loaders.give_torch
    asks_for_torch |= port.gives_torch
    port.has_data = asks_for_torch or decisions.roles.has_data(module)
    if port.has_data:
        loader = next((".".join(path) for path in index.paths_in(module) if libraries.own_loader(path)), "")
        imported = decisions.symbols.modules.need_of_torch(module, decisions.moved)
        port.need_of_torch = imported or loader or "a request for torch's tensors" * asks_for_torch
        if port.need_of_torch and module in decisions.with_model:
            port.need_of_torch = "the model code beside it"


def _rewrite(module: cst.Module, decisions: Decisions, port: Port, document: Script) -> None:
    aliases = [each.alias for each in decisions.index.imports[module]]
    if port.gives_torch or any(alias in decisions.moved or decisions.joined.get(alias) for alias in aliases):
        text = _with_same_ending(rewritten(module, decisions), module.code, document.text)
        if text == document.text:
            return
        port.data = document.to_bytes(text)
        port.diff = "".join(_diff(f"{port.path}{part}", *code) for part, *code in document.changes(text))


def _read(port: Port) -> Script | None:
    try:
        data = port.path.read_bytes()
        document = Notebook(data) if port.path.suffix.lower() == ".ipynb" else Script(data)
    except Unreadable as error:
        _fail(port, *error.args)
    except OSError as error:
        _fail(port, "1", error.strerror or str(error))
    except RecursionError:
        _fail(port, "1", _TOO_DEEP)
    else:
        for place, reason, _ in document.left_out:
            port.note(
                place, f"This cell is left as it is: {reason}. Port it by hand, or mend it and run again."
            )
        return document
    return None


def _add(index: Index, port: Port, document: Script) -> None:
    """A file with nothing to port is indexed too, since it may be handed a batch or name a transform."""
    text = document.text
    needed = "torch" in text or names.OURS in text or not _is_python(text)
    try:
        module = parse(text)
        if needed and module.code.rstrip() != text.rstrip():
            raise Unreadable("1", "LibCST would change its white space. Run a formatter on it first")
        index.add(port.path, module)
    except (Unreadable, RecursionError) as error:
        if needed:
            _fail(port, *(error.args if isinstance(error, Unreadable) else ("1", _TOO_DEEP)))


def _fail(port: Port, place: str, reason: str) -> None:
    port.failed = True
    port.note(place, f"Can't parse this file, so it is left as it is: {reason}.")


def _is_python(text: str) -> bool:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True


def _with_same_ending(new: str, parsed: str, old: str) -> str:
    """LibCST drops some forms of white space at the very end of a file."""
    return new if parsed == old else new.rstrip() + old[len(old.rstrip()) :]


def _diff(name: str, before: str, after: str) -> str:
    lines = difflib.unified_diff(lines_of(before), lines_of(after), name, name)
    return "".join(line.rstrip("\r\n") + "\n" for line in lines)
