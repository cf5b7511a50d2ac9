"""An index of the syntax trees of a project: their nodes, their imports and their variables."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import libcst as cst
from libcst import metadata
from libcst.helpers import get_full_name_for_node

from datarax_compat._migrate import names
from datarax_compat._migrate.names import Dotted

Node = cst.CSTNode
Definition = cst.FunctionDef | cst.ClassDef
_PARTS_OF_TARGETS = cst.AssignTarget | cst.Element | cst.Tuple


class Imported(NamedTuple):
    """One name in an import statement."""

    alias: cst.ImportAlias | cst.ImportStar
    path: Dotted
    """A relative one starts with its dots, as in `("..", "data")`."""
    bound: Dotted
    """What its name stands for: `import torch.utils.data` binds only `torch`."""


@dataclass(eq=False)
class Binding:
    """An imported name in one scope. It has several imports under a `try` or a test of the version."""

    name: str
    imports: list[Imported] = field(default_factory=list)
    uses: list["Use"] = field(default_factory=list)
    rebound: bool = False
    """Whether the scope assigns to it too, as in `transforms = transforms.Compose(...)`."""

    @property
    def bound(self) -> Dotted:
        """What the name stands for. Of several imports, one that has a counterpart here decides."""
        theirs = [each.bound for each in self.imports if each.bound[0] in (*names.THEIRS, names.OURS)]
        return next(filter(names.exists, theirs), (theirs or [self.imports[0].bound])[0])


class Use(NamedTuple):
    """One use of an imported name."""

    name: cst.Name
    head: Node
    """What stands for the import: the name, or `common.torch` for another file's."""
    whole: Node
    """The name with the attributes that follow it."""
    path: Dotted
    binding: Binding
    local: Binding
    """The import in the use's own file. It isn't `binding` if the name comes by way of another file."""


def dotted(node: Node | None) -> Dotted:
    """The parts of `a.b.c` or `a.b.c()`, and none for any other expression."""
    name = node and get_full_name_for_node(node)
    return tuple(name.split(".")) if name else ()


def last_name(node: Node | None) -> str:
    if isinstance(node, cst.Subscript):
        return last_name(node.value)
    return node.attr.value if isinstance(node, cst.Attribute) else "".join(dotted(node)[-1:])


class Index:
    """The parsed modules of a project. A node belongs to one module, so it alone tells a place."""

    def __init__(self) -> None:
        self.files: dict[cst.Module, Path] = {}
        self.imports: dict[cst.Module, list[Imported]] = {}
        self.bindings: dict[tuple[Any, str], Binding] = {}
        """By scope and name. A star import has its star for a scope."""
        self.uses: dict[Node, Use] = {}
        """By both the name and the whole expression."""
        self.loads: set[Node] = set()
        self.scopes: dict[Node, Any] = {}
        self.parents: dict[Node, Node] = {}
        self._nodes: list[Node] = []
        self._spans: dict[Node, slice] = {}
        self._wrappers: dict[cst.Module, metadata.MetadataWrapper] = {}
        self._by_kind: dict[Any, list[int]] = {}

    def add(self, path: Path, module: cst.Module) -> None:
        wrapper = metadata.MetadataWrapper(module, unsafe_skip_copy=True)
        self.scopes.update(wrapper.resolve(metadata.ScopeProvider))
        contexts = wrapper.resolve(metadata.ExpressionContextProvider)
        self._walk(module)
        self._by_kind.clear()
        self.files[module], self.imports[module], self._wrappers[module] = path, [], wrapper
        nodes = self._nodes[self._spans[module]]
        for statement in nodes:
            if isinstance(statement, cst.Import | cst.ImportFrom):
                self._bind(module, statement)
        for name in (node for node in nodes if isinstance(node, cst.Name)):
            if contexts.get(name) is metadata.ExpressionContext.LOAD and self._is_variable(name):
                self.loads.add(name)
                keys = [(found.scope, name.value) for found in self.assignments(name)]
                if binding := next((self.bindings[key] for key in keys if key in self.bindings), None):
                    self.link(name, binding, binding)

    def _walk(self, node: Node) -> None:
        start = len(self._nodes)
        self._nodes.append(node)
        for child in node.children:
            # Most nodes are white space, which matters only where it holds a comment.
            if not isinstance(child, cst.SimpleWhitespace | cst.Newline):
                self.parents[child] = node
                self._walk(child)
        self._spans[node] = slice(start, len(self._nodes))

    def link(self, name: cst.Name, binding: Binding, local: Binding, depth: int = 0) -> None:
        """Record that the name, with `depth` of its attributes, is a use of the binding, and of no other."""
        if earlier := self.uses.get(name):
            earlier.binding.uses.remove(earlier)
        chain: list[Any] = [name]
        while isinstance(parent := self.parents[chain[-1]], cst.Attribute):
            chain.append(parent)
        path = (*binding.bound, *(each.attr.value for each in chain[depth + 1 :]))
        use = Use(name, chain[depth], chain[-1], path, binding, local)
        self.uses[name] = self.uses[use.whole] = use
        binding.uses.append(use)

    def all(self, kind: Any, within: Node | None = None) -> list[Any]:
        """The nodes of that kind, in the order in which they start. By default, the whole project's."""
        if within is None:
            return [node for module in self.files for node in self.all(kind, module)]
        if kind not in self._by_kind:
            classes = {cls for cls in set(map(type, self._nodes)) if issubclass(cls, kind)}
            self._by_kind[kind] = [at for at, node in enumerate(self._nodes) if type(node) in classes]
        span, positions = self._spans.get(within, slice(0, 0)), self._by_kind[kind]
        inside = positions[bisect_left(positions, span.start) : bisect_left(positions, span.stop)]
        return [self._nodes[at] for at in inside]

    def end(self, node: Node) -> int:
        """A key that sorts nodes by where they end."""
        return self._spans[node].stop

    def around(self, node: Node | None) -> Iterator[Node]:
        """The node, and each that holds it."""
        while node is not None:
            yield node
            node = self.parents.get(node)

    def holder(self, kind: Any, node: Node) -> Any:
        """The nearest node of that kind around this one, or None."""
        return next((each for each in self.around(node) if isinstance(each, kind)), None)

    def module(self, node: Node) -> cst.Module:
        return self.holder(cst.Module, node)

    def line(self, node: Node) -> int:
        return self._wrappers[self.module(node)].resolve(metadata.PositionProvider)[node].start.line

    def path(self, node: Node | None) -> Dotted:
        """The imported thing that an expression names, or `("",)`."""
        node = node.value if isinstance(node, cst.Subscript) else node
        return self.uses[node].path if node in self.uses else ("",)

    def uses_in(self, node: Node | None = None) -> list[Use]:
        return [self.uses[name] for name in self.all(cst.Name, node) if name in self.uses]

    def paths_in(self, node: Node | None = None) -> list[Dotted]:
        return [use.path for use in self.uses_in(node)]

    def is_called(self, node: Node) -> bool:
        return getattr(self.parents[node], "func", None) is node

    def assignments(self, place: Node, name: str = "") -> list[Any]:
        """LibCST's records of where a name gets its values. By default `place` is the name."""
        scope = self.scopes.get(place)
        return [found for found in scope[name or last_name(place)] if hasattr(found, "node")] if scope else []

    def values(self, place: Node, name: str = "") -> Iterator[Node]:
        """The definitions, parameters and expressions that a name is given, and the items put into it."""
        for found in self.assignments(place, name):
            if isinstance(found.node, Definition | cst.Param):
                yield found.node
            else:
                yield from self._assigned(found.node)
            for access in found.references:
                part = self.parents.get(access.node)
                if isinstance(part, cst.Attribute) and part.attr.value in ("append", "extend", "insert"):
                    yield from getattr(self.parents[part], "args", ())
                elif isinstance(part, cst.Subscript) and isinstance(self.parents[part], cst.AssignTarget):
                    yield from self._assigned(part)

    def statement_of(self, target: Node) -> Node | None:
        """The assignment, loop or other construct of which this is a target."""
        holders = self.around(self.parents.get(target))
        return next((each for each in holders if not isinstance(each, _PARTS_OF_TARGETS)), None)

    def _assigned(self, target: Node) -> Iterator[Node]:
        holder = self.statement_of(target)
        if isinstance(holder, cst.Assign | cst.AnnAssign | cst.AugAssign) and holder.value:
            yield holder.value

    def _is_variable(self, name: cst.Name) -> bool:
        parent = self.parents[name]
        is_label = name is getattr(parent, "attr", None) or name is getattr(parent, "keyword", None)
        return not (is_label or self.holder(cst.Import | cst.ImportFrom, name))

    def _bind(self, module: cst.Module, statement: cst.Import | cst.ImportFrom) -> None:
        start: Dotted = ()
        if isinstance(statement, cst.ImportFrom):
            start = ("." * len(statement.relative),) * bool(statement.relative) + dotted(statement.module)
        if isinstance(statement.names, cst.ImportStar):
            self.imports[module].append(Imported(statement.names, start, start))
            self.bindings[statement.names, "*"] = Binding("*", self.imports[module][-1:])
            return
        for alias in statement.names:
            path = start + dotted(alias.name)
            bound = path if start or alias.asname else path[:1]
            name = alias.evaluated_alias or bound[-1]
            assignments = self.assignments(statement, name)
            key = assignments[0].scope if assignments else self.scopes[statement], name
            binding = self.bindings.setdefault(key, Binding(name))
            self.imports[module].append(Imported(alias, path, bound))
            binding.imports.append(self.imports[module][-1])
            binding.rebound = not all(isinstance(each, metadata.ImportAssignment) for each in assignments)
