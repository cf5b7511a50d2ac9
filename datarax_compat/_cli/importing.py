"""Importing the user's own modules as `migrate` would write them, while their files stay as they are."""

import ast
import contextlib
import importlib
import importlib.util
import linecache
import pickle
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_STUB = "from datarax_compat._cli.importing import take_over\ntake_over(__name__, __file__)\n"
_FRAMEWORKS = (
    "accelerate",
    "diffusers",
    "flax",
    "jax",
    "lightning",
    "peft",
    "timm",
    "torch",
    "torchvision",
    "transformers",
)
"""These are often installed from a clone, and porting one would take a quarter of an hour."""
_MANY_LINES = 10_000


def is_users(module: str, path: Path) -> bool:
    """Whether the module is the user's own code, and not a library."""
    package = module.partition(".")[0]
    if package in ("datarax_compat", "native") or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    if package in _FRAMEWORKS:
        return path.resolve().is_relative_to(Path.cwd().resolve())
    return not path.is_relative_to(sysconfig.get_path("stdlib"))


def _is_local(spec: ModuleSpec | None) -> bool:
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        return False
    return is_users(spec.name, Path(spec.loader.path))


def _specs(name: str) -> Iterator[ModuleSpec]:
    """Of the module and its packages, without running any of them."""
    locations = None
    for part in name.split("."):
        if (spec := PathFinder.find_spec(part, locations)) is None:
            return
        yield spec
        locations = list(spec.submodule_search_locations or ())


def local_imports(path: Path, name: str) -> dict[Path, str]:
    """The file, and each of the user's own that it imports at any depth, with their modules' names."""
    found, waiting = {path: name}, [path]
    while waiting:
        file = waiting.pop()
        package = found[file] if file.stem == "__init__" else found[file].rpartition(".")[0]
        for imported in _imports(file, package):
            for depth, spec in enumerate(_specs(imported), 1):
                if depth == 1 and spec.loader and not _is_local(spec):
                    break
                if _is_local(spec) and (origin := Path(str(spec.origin)).resolve()) not in found:
                    found[origin] = ".".join(imported.split(".")[:depth])
                    waiting.append(origin)
    return found


def _imports(file: Path, package: str) -> Iterator[str]:
    # Importing it will give the better error.
    with contextlib.suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


class Loader(SourceFileLoader):
    """A module loader for source that is held in memory.

    It neither reads nor writes bytecode, which would be taken for the unported file's.
    """

    def __init__(self, name: str, path: str, source: bytes, builtins: dict[str, Any] | None = None) -> None:
        super().__init__(name, path)
        self.source = source
        self.last_line: int | None = None
        """After this line only definitions and imports are run."""
        self._builtins = builtins

    def get_code(self, fullname: str | None) -> CodeType:
        tree = ast.parse(self.source, self.path)
        lines = importlib.util.decode_source(self.source).split("\n")
        linecache.cache[self.path] = len(self.source), None, [f"{line}\n" for line in lines], self.path
        if self.last_line is not None:
            harmless = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
            tree.body = [
                node for node in tree.body if node.lineno <= self.last_line or isinstance(node, harmless)
            ]
        return compile(tree, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        if self._builtins:
            vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


class PortingFinder:
    """An import hook. The `modules` are ported together, and any other local one as it is imported.

    Args:
        modules: files, each with its module's name.
    """

    def __init__(self, modules: Mapping[Path, str]) -> None:
        self.sources: dict[Path, bytes] = {}
        self.notes: list[str] = []
        self.keeps_torch = False
        self.served: set[str] = set()
        self.builtins: dict[str, Any] | None = None
        """For the ported modules, in place of Python's."""
        self._names = list(modules.values())
        self._stubs = ""
        if modules:
            self._port(list(modules))

    def _port(self, files: Sequence[Path]) -> None:
        from datarax_compat._migrate.findings import listed
        from datarax_compat._migrate.project import port

        here = Path.cwd().resolve()
        if (lines := sum(file.read_bytes().count(b"\n") for file in files)) > _MANY_LINES:
            print(f"Porting {lines:,} lines in {len(files)} files, in memory.", file=sys.stderr, flush=True)
        ports = port([file.relative_to(here) if file.is_relative_to(here) else file for file in files])
        self.notes += listed(note for each in ports for note in each.notes)
        for each in ports:
            self.sources[each.path.resolve()] = each.data or each.path.read_bytes()
            self.keeps_torch |= each.keeps_torch

    def loader(self, name: str, path: Path) -> Loader:
        if path.resolve() not in self.sources:
            self._port([path.resolve()])
        self.served.add(name)
        return Loader(name, str(path), self.sources[path.resolve()], self.builtins)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = None
        for other in sys.meta_path:
            if other is PathFinder and path is None:
                spec = other.find_spec(name, [entry for entry in sys.path if entry != self._stubs])
            elif not isinstance(other, PortingFinder):
                spec = other.find_spec(name, path)
            if spec is not None:
                break
        if spec is not None and _is_local(spec):
            spec.loader = self.loader(name, Path(str(spec.origin)))
        return spec

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            for name in self.served:
                sys.modules.pop(name, None)

    @contextlib.contextmanager
    def reaching_workers(self) -> Iterator[str]:
        """A folder to keep first on `sys.path`, since a worker inherits that path but not this hook."""
        with tempfile.TemporaryDirectory() as self._stubs:
            yield self._stubs

    def leave_stubs(self) -> None:
        """In a worker, importing any of the modules then installs the hook."""
        folder = Path(self._stubs)
        for name in {each.partition(".")[0] for each in (*self._names, *self.served)}:
            (folder / f"{name}.py").write_text(_STUB)
        (folder / "sources").write_bytes(pickle.dumps(self.sources))


def take_over(name: str, stub: str) -> None:
    """Called by a stub as a worker imports it. The ported module takes the stub's place."""
    finder, folder = PortingFinder({}), Path(stub).parent
    finder.sources, finder._stubs = pickle.loads((folder / "sources").read_bytes()), str(folder)
    sys.meta_path.insert(0, finder)
    del sys.modules[name]
    importlib.import_module(name)
