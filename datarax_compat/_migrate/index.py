"""An index of a module's syntax tree: its imports, and what each name stands for."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import libcst as cst
from libcst import metadata
from libcst.helpers import get_full_name_for_node

from datarax_compat._migrate.names import Dotted

Node = cst.CSTNode
Definition = cst.FunctionDef | cst.ClassDef


class Imported(NamedTuple):
    """One name in an import statement."""

    alias: cst.ImportAlias | cst.ImportStar
    path: Dotted
    bound: Dotted
    """What its name stands for: `import torch.utils.data` binds only `torch`."""


@dataclass(eq=False)
class Binding:
    """An imported name in one scope. It has several imports where a `try` has a fallback."""

    name: str
    imports: list[Imported] = field(default_factory=list)
    uses: list["Use"] = field(default_factory=list)
    rebound: bool = False
    """Whether the scope assigns to it too, as in `transforms = transforms.Compose(...)`."""


class Use(NamedTuple):
    """One use of an imported name."""

    name: cst.Name
    whole: Node
    """The name with the attributes that follow it."""
    path: Dotted
    binding: Binding


def dotted(node: Node | None) -> Dotted:
    """The parts of `a.b.c` or `a.b.c()`, and none for any other expression."""
    name = node and get_full_name_for_node(node)
    return tuple(name.split(".")) if name else ()


def last_name(node: Node | None) -> str:
    if isinstance(node, cst.Subscript):
        return last_name(node.value)
    return node.attr.value if isinstance(node, cst.Attribute) else "".join(dotted(node)[-1:])


def parameters(function: cst.FunctionDef | cst.Lambda) -> list[str]:
    """The names that a call's positional arguments go to."""
    positional = (*function.params.posonly_params, *function.params.params)
    return [each.name.value for each in positional if each.name.value not in ("self", "cls")]


class _Order(cst.CSTVisitor):
    """A visitor that lists the nodes in order, with the span and the parent of each."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.spans: dict[Node, slice] = {}
        self.parents: dict[Node, Node] = {}
        self._open: list[int] = []

    def on_visit(self, node: Node) -> bool:
        if self._open:
            self.parents[node] = self.nodes[self._open[-1]]
        self._open.append(len(self.nodes))
        self.nodes.append(node)
        return not isinstance(
            node, cst.BaseParenthesizableWhitespace | cst.TrailingWhitespace | cst.EmptyLine
        )

    def on_leave(self, original_node: Node) -> None:
        self.spans[original_node] = slice(self._open.pop(), len(self.nodes))


class Index:
    """A freshly parsed module, with its imports and the uses of each."""

    def __init__(self, module: cst.Module) -> None:
        self._wrapper = metadata.MetadataWrapper(module, unsafe_skip_copy=True)
        self.module = self._wrapper.module
        self._scopes = self._wrapper.resolve(metadata.ScopeProvider)
        self._order = _Order()
        self.module.visit(self._order)
        self.parents = self._order.parents
        self._classes = set(map(type, self._order.nodes))
        self._by_kind: dict[Any, list[int]] = {}
        self.bindings: dict[tuple[Any, str], Binding] = {}
        self.uses: dict[Node, Use] = {}
        """By both the name and the whole expression."""
        self.loads: set[Node] = set()
        for statement in self.all(cst.Import | cst.ImportFrom):
            self._bind(statement)
        contexts = self._wrapper.resolve(metadata.ExpressionContextProvider)
        for name in self.all(cst.Name):
            if contexts.get(name) is metadata.ExpressionContext.LOAD and self._is_variable(name):
                self.loads.add(name)
                self._resolve(name)

    def all(self, kind: Any, within: Node | None = None) -> list[Any]:
        """The nodes of that kind, in the order in which they start."""
        if kind not in self._by_kind:
            classes = {cls for cls in self._classes if issubclass(cls, kind)}
            self._by_kind[kind] = [at for at, node in enumerate(self._order.nodes) if type(node) in classes]
        span, positions = self._order.spans[within or self.module], self._by_kind[kind]
        inside = positions[bisect_left(positions, span.start) : bisect_left(positions, span.stop)]
        return [self._order.nodes[at] for at in inside]

    def end(self, node: Node) -> int:
        """A key that sorts nodes by where they end."""
        return self._order.spans[node].stop

    def around(self, node: Node | None) -> Iterator[Node]:
        """The node, and each that holds it."""
        while node is not None:
            yield node
            node = self.parents.get(node)

    def line(self, node: Node) -> int:
        return self._wrapper.resolve(metadata.PositionProvider)[node].start.line

    def path(self, node: Node | None) -> Dotted:
        """The imported thing that an expression names, or `("",)`."""
        node = node.value if isinstance(node, cst.Subscript) else node
        return self.uses[node].path if node in self.uses else ("",)

    def uses_in(self, node: Node | None = None) -> list[Use]:
        return [self.uses[name] for name in self.all(cst.Name, node) if name in self.uses]

    def is_called(self, node: Node) -> bool:
        return getattr(self.parents[node], "func", None) is node

    def assignments(self, name: cst.Name) -> list[Any]:
        scope = self._scopes.get(name)
        return [found for found in scope[name.value] if hasattr(found, "node")] if scope else []

    def values(self, name: cst.Name) -> Iterator[Node]:
        """The definitions and expressions that a name is given, and what is appended to it."""
        for found in self.assignments(name):
            if isinstance(found.node, Definition):
                yield found.node
                continue
            holder = self.parents.get(found.node)
            while isinstance(holder, cst.AssignTarget | cst.Element | cst.Tuple):
                holder = self.parents[holder]
            if isinstance(holder, cst.Assign | cst.AnnAssign | cst.AugAssign) and holder.value:
                yield holder.value
            for access in found.references:
                method = self.parents.get(access.node)
                if isinstance(method, cst.Attribute) and method.attr.value in ("append", "extend", "insert"):
                    yield from getattr(self.parents[method], "args", ())

    def _is_variable(self, name: cst.Name) -> bool:
        parent = self.parents[name]
        if name is getattr(parent, "attr", None) or name is getattr(parent, "keyword", None):
            return False
        return not any(isinstance(node, cst.Import | cst.ImportFrom) for node in self.around(name))

    def _bind(self, statement: cst.Import | cst.ImportFrom) -> None:
        start: Dotted = ()
        if isinstance(statement, cst.ImportFrom):
            start = (".",) * bool(statement.relative) + dotted(statement.module)
        if isinstance(statement.names, cst.ImportStar):
            self.bindings[statement, "*"] = Binding("*", [Imported(statement.names, start, start)])
            return
        for alias in statement.names:
            path = start + dotted(alias.name)
            bound = path if start or alias.asname else path[:1]
            name, scope = alias.evaluated_alias or bound[-1], self._scopes[statement]
            assignments = list(scope[name] if scope else ())
            key = assignments[0].scope if assignments else scope, name
            binding = self.bindings.setdefault(key, Binding(name))
            binding.imports.append(Imported(alias, path, bound))
            binding.rebound = not all(isinstance(each, metadata.ImportAssignment) for each in assignments)

    def _resolve(self, name: cst.Name) -> None:
        keys = [(found.scope, name.value) for found in self.assignments(name)]
        binding = next((self.bindings[key] for key in keys if key in self.bindings), None)
        if binding is None:
            return
        whole: Node = name
        path = binding.imports[0].bound
        while isinstance(parent := self.parents[whole], cst.Attribute):
            whole, path = parent, (*path, parent.attr.value)
        self.uses[name] = self.uses[whole] = use = Use(name, whole, path, binding)
        binding.uses.append(use)
