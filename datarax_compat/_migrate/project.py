"""Porting several files together, since one's transforms may be built from another's functions."""

import ast
import dataclasses
import difflib
import warnings
from collections.abc import Iterable
from pathlib import Path

from datarax_compat._migrate import batches, libraries, names
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.documents import Notebook, Script, Unreadable, lines_of, parse
from datarax_compat._migrate.findings import Finding, Note
from datarax_compat._migrate.import_graph import ImportGraph
from datarax_compat._migrate.index import Index
from datarax_compat._migrate.notes import notes_on, torch_formats
from datarax_compat._migrate.reach import assign_roles
from datarax_compat._migrate.rewrite import rewritten
from datarax_compat._migrate.roles import Project, Roles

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
    has_data: bool = False
    need_of_torch: str = ""
    """For a file with data code, what makes that need torch."""

    def note(self, place: str, text: str) -> None:
        self.notes.append(Note(self.path, place, text))


def port(paths: Iterable[Path]) -> list[Port]:
    ports = {path: Port(path) for path in paths}
    with warnings.catch_warnings():
        # Those about the user's escape sequences, which Python gives as it parses.
        warnings.simplefilter("ignore")
        documents = {path: document for path, each in ports.items() if (document := _read(each))}
        files = _decide(ports, documents)
        _add_notes(files, ports, documents)
        sources = {path: document.text for path, document in documents.items()}
        for file in files:
            path = file.roles.path
            sources[path] = _rewrite(file, ports[path], documents[path])
        imports = ImportGraph(sources)
    for each in ports.values():
        if each.has_data:
            each.need_of_torch = imports.need_of_torch(each.path) or each.need_of_torch
    for file in files:
        if file.has_model and ports[file.roles.path].need_of_torch:
            ports[file.roles.path].need_of_torch = "the model code beside it"
    return list(ports.values())


def _decide(ports: dict[Path, Port], documents: dict[Path, Script]) -> list[Decisions]:
    uses_jax = any(libraries.JAX.search(document.text) for document in documents.values())
    files = [
        Roles(path, index, uses_jax)
        for path, document in documents.items()
        if (index := _index(ports[path], document))
    ]
    assign_roles(files)
    packages = [path.resolve().parent.name for path in ports if path.stem == "__init__"]
    imports = ImportGraph({path: document.text for path, document in documents.items()})
    with_data = {roles.path for roles in files if roles.has_data()}
    programs = (imports.loaded_with(path) for path in documents)
    project = Project(
        has_data=any(roles.imports_data for roles in files),
        has_model=any(roles.has_model() for roles in files),
        uses_jax=uses_jax,
        files=frozenset(path.resolve() for path in ports),
        beside_data=frozenset(path for program in programs if with_data & program for path in program),
        modules=frozenset(packages),
    )
    return [
        Decisions(roles, project, any("torch" in code for _, _, code in documents[roles.path].left_out))
        for roles in files
    ]


def _add_notes(files: list[Decisions], ports: dict[Path, Port], documents: dict[Path, Script]) -> None:
    found = [(file, finding) for file in files for finding in notes_on(file)]
    if files and files[0].project.has_data:
        found += [(file, Finding(node, text)) for file, node, text in batches.notes_on_batches(files)]
    placed = {(file.roles.path, file.index.line(each.node), each.text, each.subject) for file, each in found}
    for path, line, text, subject in sorted(placed):
        ports[path].notes.append(Note(path, documents[path].place(line), text, subject))


def _rewrite(file: Decisions, port: Port, document: Script) -> str:
    """Record the file's outcome, and return its new code."""
    roles, paths = file.roles, [use.path for use in file.index.uses_in()]
    port.has_data = roles.has_data()
    if own := next(filter(libraries.own_loader, paths), None):
        port.need_of_torch = ".".join(own)
    elif file.project.has_data and any(torch_formats(file)):
        port.has_data, port.need_of_torch = True, "a request for torch's tensors"
    port.keeps_torch = any(
        imported.alias not in file.moved and imported.path[0] in names.THEIRS
        for binding in file.theirs
        for imported in binding.imports
    )
    if not (file.moved or file.joined):
        return document.text
    text = _with_same_ending(rewritten(file), file.index.module.code, document.text)
    port.data = document.to_bytes(text)
    port.diff = "".join(_diff(f"{port.path}{part}", *code) for part, *code in document.changes(text))
    return text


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


def _index(port: Port, document: Script) -> Index | None:
    """None for a file that can't be parsed. One with nothing to port may still be handed a batch."""
    text = document.text
    needed = "torch" in text or names.OURS in text or not _is_python(text)
    try:
        module = parse(text)
        if needed and module.code.rstrip() != text.rstrip():
            raise Unreadable("1", "LibCST would change its white space. Run a formatter on it first")
        return Index(module)
    except (Unreadable, RecursionError) as error:
        if needed:
            _fail(port, *(error.args if isinstance(error, Unreadable) else ("1", _TOO_DEEP)))
    return None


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
