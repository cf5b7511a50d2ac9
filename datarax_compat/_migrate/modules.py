"""The imports between a project's files."""

import functools
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar

import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.index import Imported, Index, Node

_Item = TypeVar("_Item")
_Imports = Callable[[cst.Module], Iterable[Imported]]
_EXCUSES = {"TYPE_CHECKING", "BaseException", "Exception", "ImportError", "ModuleNotFoundError"}


def closure(starts: Iterable[_Item], step: Callable[[_Item], Iterable[_Item]]) -> dict[_Item, _Item]:
    """All that `step` leads to at any depth, nearest first. Each comes with the start that led to it."""
    found = {start: start for start in starts}
    waiting = list(found)
    for item in waiting:
        for each in step(item):
            if each not in found:
                found[each] = found[item]
                waiting.append(each)
    return found


class Modules:
    """Finds the file that an import means, and all that running a file imports."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._folders = {module: path.resolve().parents for module, path in index.files.items()}
        self.find = functools.cache(self._find)
        self._by_name: dict[str, dict[names.Dotted, cst.Module]] = {}
        for module, path in index.files.items():
            parts = path.resolve().with_suffix("").parts
            parts = parts[:-1] if parts[-1] == "__init__" else parts
            if path.suffix.lower() != ".ipynb":
                self._by_name.setdefault(parts[-1], {})[parts] = module
        self._run_by = {
            alias: list(filter(None, (self.find(module, path[: end + 1]) for end in range(len(path)))))
            for module, imports in index.imports.items()
            for alias, path, _ in imports
        }
        self._programs = [self._loaded([module], index.imports.__getitem__) for module in index.files]

    def _find(self, importer: cst.Module, path: names.Dotted) -> cst.Module | None:
        """The project's module of that name. It is looked for in the nearest folder first."""
        folders = self._folders[importer]
        if path[0].startswith("."):
            level = len(path[0])
            return self._at(folders[level - 1].parts + path[1:]) if level <= len(folders) else None
        if path[0] in (*names.THEIRS, names.OURS) or path[0] in sys.stdlib_module_names:
            return None
        found = [self._at(folder.parts + path) for folder in folders]
        if not any(found) and not libraries.needs_torch(path):
            # Its folder may be put on `sys.path`, which leaves no doubt as long as the name is unique.
            alike = self._by_name.get(path[-1], {})
            found = [module for parts, module in alike.items() if parts[-len(path) :] == path]
            found = found if len(found) == 1 else []
        return next((module for module in found if module and module is not importer), None)

    def _at(self, parts: names.Dotted) -> cst.Module | None:
        return self._by_name.get(parts[-1], {}).get(parts)

    def _loaded(self, files: Iterable[cst.Module], imports: _Imports) -> Collection[cst.Module]:
        """The files, and all that those of their imports run."""
        return closure(
            files, lambda file: (run for each in imports(file) for run in self._run_by[each.alias])
        )

    def beside(self, modules: Iterable[cst.Module]) -> set[cst.Module]:
        """The modules that some program loads together with one of these."""
        wanted = set(modules)
        return {each for program in self._programs if wanted.intersection(program) for each in program}

    def need_of_torch(self, module: cst.Module, moved: Collection[Node]) -> str:
        """The import that makes the module need torch once those in `moved` are ported, or nothing."""

        def required(file: cst.Module) -> Iterator[Imported]:
            for each in self._index.imports[file]:
                # A function of another file may never be called.
                is_run = file is module or not self._index.holder(cst.FunctionDef, each.alias)
                if is_run and each.alias not in moved and not self._is_optional(each.alias):
                    yield each

        packages = filter(None, (self._at(folder.parts) for folder in self._folders[module]))
        for file in self._loaded([module, *packages], required):
            for alias, path, _ in required(file):
                if (path[0] in names.THEIRS or libraries.needs_torch(path)) and not self._run_by[alias]:
                    way = f" (by way of {self._index.files[file]})" * (file is not module)
                    return f"the import of {path[0]}{way}"
        return ""

    def _is_optional(self, alias: Node) -> bool:
        """Whether the import is only for a type checker, or in a `try` that allows it to fail."""
        for block in self._index.around(alias):
            owner = self._index.parents.get(block)
            if isinstance(owner, cst.If | cst.Try) and block is owner.body:
                guards = [owner.test] if isinstance(owner, cst.If) else [each.type for each in owner.handlers]
                said = (name.value for each in guards for name in self._index.all(cst.Name, each))
                if None in guards or not _EXCUSES.isdisjoint(said):
                    return True
        return False
