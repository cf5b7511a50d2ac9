"""The imports between a project's files, which tell whether its data code can run without torch."""

import ast
import contextlib
from collections.abc import Iterator
from pathlib import Path

from datarax_compat._migrate import libraries, names


class ImportGraph:
    """The imports between a project's files.

    Args:
        sources: each file's code.
    """

    def __init__(self, sources: dict[Path, str]) -> None:
        self._trees: dict[Path, ast.Module] = {}
        self._modules: dict[str, list[tuple[names.Dotted, Path]]] = {}
        self._edges: dict[Path, set[Path]] = {}
        for path, source in sources.items():
            # A file that doesn't parse has a note of its own.
            with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                self._trees[path] = ast.parse(source)
                parts = path.resolve().with_suffix("").parts
                parts = parts[:-1] if parts[-1] == "__init__" else parts
                self._modules.setdefault(parts[-1], []).append((parts, path))

    def need_of_torch(self, path: Path) -> str:
        """The import that makes the file need torch, or nothing if there is none."""
        waiting = [path, *(file for file in self._packages(path) if file != path)]
        for file in waiting:
            # A function of another file may never be called.
            for level, module in _imported(self._trees.get(file), in_functions=file == path):
                own = list(self._files(file, level, module))
                if not level and not own and (module[0] in names.THEIRS or libraries.needs_torch(module)):
                    return f"the import of {module[0]}" + f" (by way of {file})" * (file != path)
                waiting += [each for each in own if each not in waiting]
        return ""

    def loaded_with(self, path: Path) -> set[Path]:
        """The file, and the project's files that running it may import, at any depth."""
        found, waiting = {path}, [path]
        while waiting:
            file = waiting.pop()
            if file not in self._edges:
                imported = _imported(self._trees.get(file), optional=True, in_functions=True)
                self._edges[file] = {each for name in imported for each in self._files(file, *name)}
            waiting += self._edges[file] - found
            found |= self._edges[file]
        return found

    def _packages(self, path: Path) -> Iterator[Path]:
        for folder in path.resolve().parents:
            yield from (file for parts, file in self._modules.get(folder.name, ()) if parts == folder.parts)

    def _files(self, importer: Path, level: int, module: names.Dotted) -> Iterator[Path]:
        """The project's files that the import runs."""
        folders = importer.resolve().parents
        roots = [folder.parts for folder in (folders[level - 1 : level] if level else folders)]
        for end in range(1, len(module) + 1):
            for parts, file in self._modules.get(module[end - 1], ()):
                if parts[-end:] == module[:end] and parts[:-end] in roots:
                    yield file


def _imported(
    node: ast.AST | None, in_functions: bool, optional: bool = False
) -> Iterator[tuple[int, names.Dotted]]:
    """The level and the path of each import that has to succeed, and with `optional` of the others too."""
    if isinstance(node, ast.Import):
        yield from ((0, tuple(alias.name.split("."))) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = tuple(node.module.split(".")) if node.module else ()
        yield from ((node.level, (*module, alias.name)) for alias in node.names)
    elif node and (in_functions or not isinstance(node, ast.FunctionDef)):
        children = [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr)]
        if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
            children = list(node.orelse)
        elif not optional and isinstance(node, ast.Try) and any(map(_catches_imports, node.handlers)):
            children = [*node.handlers, *node.finalbody]
        for child in children:
            yield from _imported(child, in_functions, optional)


def _catches_imports(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    return any(name in caught for name in ("Exception", "ImportError", "ModuleNotFoundError"))
