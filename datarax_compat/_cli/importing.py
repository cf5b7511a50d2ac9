"""Importing the user's own modules as `migrate` would write them, while their files stay as they are."""

import ast
import contextlib
import importlib
import importlib.util
import linecache
import os
import pickle
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from unittest import mock

from datarax_compat._cli.errors import CommandError
from datarax_compat._migrate.project import Port

_STUB = "from datarax_compat._cli.importing import take_over\ntake_over(__name__, __file__)\n"


def is_users(module: str, path: Path) -> bool:
    """Whether the module is the user's own code, and not an installed library."""
    is_ours = module.partition(".")[0] in ("datarax_compat", "native")
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not (is_ours or is_installed or path.is_relative_to(sysconfig.get_path("stdlib")))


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
        exec(self.get_code(self.name), vars(module))


class PortedFiles:
    """A project's files as `migrate` would write them.

    Args:
        ports: what `migrate` makes of each file.
    """

    def __init__(self, ports: Sequence[Port]) -> None:
        self.sources = {
            each.path.resolve(): each.data or each.path.read_bytes() for each in ports if _is_read(each)
        }
        self.notes = [note for each in ports for note in each.notes]
        self.keeps_torch = any(each.keeps_torch for each in ports)
        self.builtins: dict[str, Any] | None = None
        """For the project's modules, in place of Python's."""
        self.outside: set[Path] = set()
        """The user's modules that were run and import torch, but that are no part of the project."""
        changed = (each.path for each in ports if each.data and each.path.suffix.lower() != ".ipynb")
        self._originals = {path.read_bytes(): path for path in changed}
        for source in self.sources.values():
            # Of two files that were alike, one may stay as it is.
            self._originals.pop(source, None)
        self._stubs = ""

    def loader(self, name: str, path: Path) -> Loader:
        return Loader(name, str(path), self.sources[path.resolve()], self.builtins)

    def _patch(self) -> Any:
        """Python's own loader is what every import ends in, whichever path or finder leads to the file."""
        original = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            path = Path(loader.path)
            if path.resolve() in self.sources:
                return self.loader(loader.name, path).exec_module(module)
            if is_users(loader.name, path) and b"torch" in path.read_bytes():
                self.outside.add(path)
            return original(loader, module)

        return mock.patch.object(SourceFileLoader, "exec_module", exec_module)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Within this, importing one of the files runs its port, and running it unported is an error."""
        originals, imported = dict(self._originals), set(sys.modules)

        def refuse_originals(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "compile" and isinstance(arguments[0], bytes) and arguments[0] in originals:
                raise CommandError(
                    f"{originals[arguments[0]]} is run by exec or runpy, so its port can't be put in its "
                    "place. Import it."
                )

        sys.addaudithook(refuse_originals)
        try:
            with self._patch(), tempfile.TemporaryDirectory() as self._stubs:
                yield
        finally:
            # An audit hook can't be removed.
            originals.clear()
            for name in sys.modules.keys() - imported:
                if (
                    Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "").resolve()
                    in self.sources
                ):
                    del sys.modules[name]

    def reach_workers(self) -> None:
        """Put a stub for each of the project's top modules first on `sys.path`.

        A spawned worker inherits that path, but not the patch. Importing a stub applies the patch there.
        """
        folder = Path(self._stubs)
        roots = [Path(entry).resolve() for entry in sys.path if entry != self._stubs]
        below = (
            path.relative_to(root) for root in roots for path in self.sources if path.is_relative_to(root)
        )
        for name in {Path(path.parts[0]).stem for path in below}:
            (folder / f"{name}.py").write_text(_STUB)
        (folder / "files").write_bytes(pickle.dumps(self.sources))
        sys.path.insert(0, self._stubs)


def _is_read(port: Port) -> bool:
    return port.path.suffix.lower() != ".ipynb" and os.access(port.path, os.R_OK)


def take_over(name: str, stub: str) -> None:
    """Called by a stub as it is imported. The real module takes the stub's place."""
    folder = Path(stub).parent
    if "exec_module" not in vars(SourceFileLoader):
        files = PortedFiles([])
        files.sources = pickle.loads((folder / "files").read_bytes())
        files._patch().start()
    del sys.modules[name]
    # The module may add to `sys.path`, so the list is edited and not put back.
    while str(folder) in sys.path:
        sys.path.remove(str(folder))
    try:
        importlib.import_module(name)
    finally:
        sys.path.insert(0, str(folder))
