"""`FILE.py` or `FILE.py:NAME`, and running the file to get what it names."""

import ast
import contextlib
import importlib
import importlib.util
import inspect
import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from datarax_compat._cli.errors import CommandError
from datarax_compat._cli.importing import Loader, PortedFiles
from datarax_compat._cli.porting import Project


class Target:
    """A file, and the way to get a value out of it.

    Args:
        text: `FILE.py:NAME`, or `FILE.py` for a script that is run up to a loader.
        arguments: the file's own command line.
        number: for a script, which of its loaders.
    """

    def __init__(self, text: str, arguments: Sequence[str] = (), number: int | None = None) -> None:
        self.text, self.arguments, self.number = text, list(arguments), number or 1
        found = re.fullmatch(r"(.+?\.py)(?::(.+))?", text, re.DOTALL)
        if not found:
            export = " Export a notebook first: jupyter nbconvert --to script." * (".ipynb" in text)
            raise CommandError(
                f"Expected FILE.py or FILE.py:NAME, such as train.py:loader, but got {text!r}.{export}"
            )
        self.file, self.expression = found[1], (found[2] or "").strip()
        self.is_script = found[2] is None
        if number and not self.is_script:
            raise CommandError(f"--loader counts the loaders of a script. Leave out :{self.expression}.")
        self.path = Path(self.file).resolve()
        if not self.path.is_file():
            raise CommandError(f"{self.file} doesn't exist.")
        try:
            tree = ast.parse("None" if self.is_script else self.expression, mode="eval")
        except SyntaxError as error:
            raise CommandError(
                f"{self.expression} is neither a name nor an expression: {error.msg}."
            ) from None
        self._names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        self._root = self.path.parent
        while (self._root / "__init__.py").is_file() and self._root != self._root.parent:
            self._root = self._root.parent
        parts = self.path.relative_to(self._root).with_suffix("").parts
        self.module = ".".join(part.replace(".", "_") for part in parts if part != "__init__")

    @contextlib.contextmanager
    def as_a_script(self) -> Iterator[None]:
        """It finds its neighbours and the current folder's modules, and is given its arguments."""
        path, arguments = sys.path[:], sys.argv
        sys.path[:0] = dict.fromkeys(map(str, (self._root, self.path.parent, Path.cwd())))
        sys.argv = [self.file, *self.arguments]
        try:
            yield
        finally:
            sys.path[:], sys.argv = path, arguments

    def ported(self, paths: Sequence[Path] | None, move: Sequence[str], keep: Sequence[str]) -> PortedFiles:
        """The project's port. By default the project is the current folder, if that has the file."""
        is_here = self.path.is_relative_to(Path.cwd().resolve())
        paths = paths or [Path() if is_here else self._root]
        files = PortedFiles(Project(paths, move, keep).port())
        if self.path not in files.sources:
            raise CommandError(
                f"{self.file} is not among the files that migrate finds in {', '.join(map(str, paths))}. "
                f"Name its folder with --project."
            )
        return files

    @contextlib.contextmanager
    def as_main(self, loader: Loader) -> Iterator[ModuleType]:
        """The file's module as `__main__`, yet to be run. In a package, it is as under `python -m`."""
        module, earlier = self._module(loader), sys.modules["__main__"]
        module.__name__ = "__main__"
        if not module.__package__:
            module.__spec__ = module.__package__ = None
        sys.modules["__main__"] = module
        try:
            yield module
        finally:
            sys.modules["__main__"] = earlier

    def first_loop(self, source: bytes) -> int | None:
        """The line of the first top-level loop after NAME is set. In a script, that is the training."""
        is_set, loop = False, None
        for statement in ast.parse(source, self.file).body:
            names = {getattr(statement, "name", "")}
            if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                stored = (
                    node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", 0), ast.Store)
                )
                names = {getattr(node, "id", "") for node in stored}
            if is_set and isinstance(statement, ast.For | ast.While):
                loop = loop or statement.lineno
            elif names & self._names:
                is_set, loop = True, None
        return loop

    def new_module(self, loader: Loader) -> ModuleType:
        """The file's module, which `loader.exec_module` has yet to run."""
        loop = self.first_loop(loader.source)
        loader.last_line = loop and loop - 1
        module = sys.modules[self.module] = self._module(loader)
        return module

    def _module(self, loader: Loader) -> ModuleType:
        if package := self.module.rpartition(".")[0]:
            importlib.import_module(package)
        spec = importlib.util.spec_from_file_location(self.module, self.path, loader=loader)
        assert spec is not None
        return importlib.util.module_from_spec(spec)

    def value_in(self, module: ModuleType, takes_images: bool = False) -> Any:
        """With `takes_images`, a function that needs arguments is itself the value."""
        if self.expression.isidentifier() and self.expression not in vars(module):
            own = [name for name, value in vars(module).items() if _is_candidate(name, value, module)]
            raise CommandError(
                f"{self.file} has no {self.expression} at its top level. It has: "
                f"{', '.join(own) or 'nothing'}. "
                f"For a loader that main() makes, run the script with its arguments: {self.file} -- ARGS"
            )
        value = eval(self.expression, {"Path": Path, **vars(module)})
        if called := inspect.isroutine(value) or inspect.isclass(value):
            try:
                inspect.signature(value).bind()
            except TypeError:
                if takes_images:
                    return value
                raise CommandError(
                    f"{self.expression} needs arguments: {inspect.signature(value)}. Give them as in Python, "
                    f"with quotes round the whole: '{self.text}(...)'"
                ) from None
            value = value()
        if type(value) in (tuple, list, dict):
            key = json.dumps(next(iter(value), 0) if isinstance(value, dict) else 0, default=repr)
            raise CommandError(
                f"{self.expression} gives a {type(value).__name__}. Pick one item, with quotes round the "
                f"whole: '{self.text}{'()' * called}[{key}]'"
            )
        return value


def _is_candidate(name: str, value: Any, module: ModuleType) -> bool:
    if inspect.isroutine(value) or inspect.isclass(value):
        return inspect.isfunction(value) and value.__module__ == module.__name__
    kinds = [cls.__name__ for cls in type(value).__mro__]
    return not name.startswith("_") and bool({"DataLoader", "Dataset", "Compose"} & set(kinds))
