"""What a name stands for, through variables, parameters, base classes and the project's imports."""

import functools
from collections.abc import Iterator

import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.index import Binding, Definition, Index, Node, dotted, last_name
from datarax_compat._migrate.modules import Modules, closure

Function = cst.FunctionDef | cst.Lambda


def bound_arguments(call: cst.Call, function: Function) -> Iterator[tuple[str, cst.Arg]]:
    """Each argument with the parameter that it goes to. An unpacked one may go to any that is left."""
    taken = (each.name.value for each in (*function.params.posonly_params, *function.params.params))
    declared = [name for name in taken if name not in ("self", "cls")]
    for at, arg in enumerate(call.args):
        positional = declared[at : None if arg.star else at + 1]
        yield from ((name, arg) for name in ([arg.keyword.value] if arg.keyword else positional))


class Symbols:
    """Looks names up across the project. It takes no account of the order in which statements run."""

    def __init__(self, index: Index) -> None:
        self.index, self.modules = index, Modules(index)
        self.targets = functools.cache(self._targets)
        self.lineage = functools.cache(self._lineage)
        self._members = functools.cache(self._members_of)
        for name in filter(index.loads.__contains__, index.all(cst.Name)):
            # After `from common import *`, this file's `torch` is whatever that one has imported.
            # So is `common.torch`.
            attributes = self._attributes(name)
            ways = (
                (found, local, depth)
                for depth in range(len(attributes) + 1)
                for local, found in self._imported(name, attributes[:depth])
                if isinstance(found, Binding)
            )
            if way := next(ways, None):
                index.link(name, *way)

    def _attributes(self, name: cst.Name) -> names.Dotted:
        """Those that follow an imported name."""
        use = self.index.uses.get(name)
        return use.path[len(use.binding.bound) :] if use else ()

    def _targets(self, name: cst.Name) -> list[Node]:
        """The definitions, values and parameters that a name may stand for. `self.step` is a member."""
        index = self.index
        if name not in index.loads:
            return []
        own = list(index.values(name))
        if name.value == "self" and isinstance(attribute := index.parents[name], cst.Attribute):
            return self._members(index.holder(cst.ClassDef, name)).get(attribute.attr.value, [])
        if any(isinstance(each, Definition) and index.parents[each] in index.files for each in own):
            # A definition at the top level replaces an import of the same name.
            return own
        imported = self._imported(name, self._attributes(name))
        return own + [found for _, found in imported if isinstance(found, Node)]

    def _members_of(self, owner: cst.ClassDef | None) -> dict[str, list[Node]]:
        members: dict[str, list[Node]] = {}
        for node in self.index.all(cst.FunctionDef | cst.Assign, owner) if owner else ():
            if isinstance(node, cst.FunctionDef):
                members.setdefault(node.name.value, []).append(node)
                continue
            for target in (dotted(each.target) for each in node.targets):
                if len(target) == 2 and target[0] == "self":
                    members.setdefault(target[1], []).append(node.value)
        return members

    def _imported(self, name: cst.Name, rest: names.Dotted) -> Iterator[tuple[Binding, Node | Binding]]:
        """What a name and its attributes are in other files, each after the import that brings it."""
        index, module = self.index, self.index.module(name)
        given = index.assignments(name)
        # A star import replaces whatever the top level has given that name before.
        last = max((index.end(each.node) for each in given), default=0)
        if all(each.scope is index.scopes[module] for each in given):
            for star, source in self._stars(module, name.value):
                if index.end(star.imports[0].alias) > last:
                    yield from ((star, found) for found in self._global(source, (name.value, *rest), set()))
        if (use := index.uses.get(name)) and use.local is use.binding:
            for each in use.local.imports:
                yield from ((use.local, found) for found in self._lookup(module, each.bound + rest, set()))

    def _stars(self, module: cst.Module, name: str) -> Iterator[tuple[Binding, cst.Module]]:
        """The star imports that may bring the name, from the last to the first, each with its file."""
        index = self.index
        for each in reversed(index.imports[module]):
            if isinstance(each.alias, cst.ImportStar) and (source := self.modules.find(module, each.path)):
                lists = index.values(source, "__all__")
                listed = [text.raw_value for value in lists for text in index.all(cst.SimpleString, value)]
                if name in listed or not listed:
                    yield index.bindings[each.alias, "*"], source

    def _lookup(self, importer: cst.Module, path: names.Dotted, seen: set) -> list[Node | Binding]:
        """What an imported path is in the project's files. A module stands for all of its definitions."""
        for end in range(1, len(path) + 1):
            if (module := self.modules.find(importer, path[:end])) is None:
                continue
            if path[end : end + 1] in ((), ("__dict__",)):
                return [node for node in module.body if isinstance(node, Definition)]
            if found := self._global(module, path[end:], seen):
                return found
        return []

    def _global(self, module: cst.Module, path: names.Dotted, seen: set) -> list[Node | Binding]:
        index, (name, *rest) = self.index, path
        # Packages import from their modules, and those from their package.
        if (module, name) in seen:
            return []
        seen.add((module, name))
        found: list[Node | Binding] = list(index.values(module, name))
        if binding := index.bindings.get((index.scopes[module], name)):
            if binding.bound[0] in (*names.THEIRS, names.OURS):
                return found or ([] if rest else [binding])
            ways = [(*each.bound, *rest) for each in binding.imports]
            return found + [each for way in ways for each in self._lookup(module, way, seen)]
        sources = [] if found else [source for _, source in self._stars(module, name)]
        return found + [each for source in sources for each in self._global(source, path, seen)]

    def meanings(self, node: Node) -> list[Node]:
        """The `targets` of a name, an imported path or `self.member`. A variable's method is out of sight."""
        if node in self.index.uses:
            node = self.index.uses[node].name
        elif isinstance(node, cst.Attribute) and getattr(node.value, "value", None) == "self":
            node = node.value
        return self.targets(node) if isinstance(node, cst.Name) else []

    def named_by(self, node: Node) -> Iterator[Node]:
        """The `targets` of each name in the node, but for those of which only the length is taken."""
        for name in self.index.all(cst.Name, node):
            call = self.index.holder(cst.Call, name)
            if not (call and dotted(call.func) == ("len",)):
                yield from (each for each in self.targets(name) if not isinstance(each, cst.Param))

    def _lineage(self, node: Node) -> list[cst.ClassDef]:
        """The class, and those of its ancestors that are the project's."""

        def parents(cls: cst.ClassDef) -> list[cst.ClassDef]:
            found = (each for base in cls.bases for each in self.meanings(base.value))
            return [each for each in found if isinstance(each, cst.ClassDef)]

        return list(closure([node], parents)) if isinstance(node, cst.ClassDef) else []

    def bases(self, node: Node) -> list[Node]:
        return [base.value for each in self.lineage(node) for base in each.bases]

    def methods(self, node: Node) -> set[str]:
        functions = (each for cls in self.lineage(node) for each in self.index.all(cst.FunctionDef, cls))
        return {each.name.value for each in functions}

    def functions(self, call: cst.Call) -> Iterator[Function]:
        """The project's functions that a call runs. For a class, that is its `__init__`."""
        for callee in self.meanings(call.func):
            starts = [each for cls in self.lineage(callee) for each in self._members(cls).get("__init__", ())]
            yield from (each for each in [callee, *starts[:1]] if isinstance(each, Function))

    @functools.cached_property
    def _arguments(self) -> dict[tuple[Node, str], list[Node]]:
        found: dict[tuple[Node, str], list[Node]] = {}
        for call in self.index.all(cst.Call):
            for function in self.functions(call):
                for name, arg in bound_arguments(call, function):
                    found.setdefault((function, name), []).append(arg.value)
        return found

    def handed_over(self, node: Node) -> Iterator[Node]:
        """Where a value comes from, one step back. A function that is called gives only its results."""
        if isinstance(node, cst.Lambda):
            yield from self.named_by(node)
        elif isinstance(node, cst.Name):
            yield from self.targets(node)
        elif isinstance(node, cst.Param):
            yield from self._arguments.get((self.index.holder(Function, node), node.name.value), ())
            yield from filter(None, [node.default])
        elif not isinstance(node, cst.Call):
            yield from () if isinstance(node, Definition) else filter(self.index.parents.get, node.children)
        elif last_name(node.func) not in ("len", "range"):
            for callee in self.meanings(node.func):
                if isinstance(callee, cst.FunctionDef):
                    yield from self.index.all(cst.Return, callee)
                elif not (isinstance(callee, cst.Param) or _is_an_object(callee)):
                    yield callee
            owner = node.func.value if isinstance(node.func, cst.Attribute) else node.func
            if isinstance(owner, cst.Call | cst.Subscript):
                yield owner
            elif isinstance(owner, cst.Name) and owner is not node.func:
                # In `T.Resize(8)` or `registry.get(name)`, the variable may hold a module or a table.
                yield from [] if owner in self.index.uses or owner.value == "self" else [owner]
            yield from node.args


def _is_an_object(value: Node) -> bool:
    """Whether a callable value is made on the spot, and isn't a class that is picked from several."""
    picks = isinstance(value, cst.Call) and last_name(value.func) in ("get", "getattr", "partial")
    return isinstance(value, cst.Lambda | cst.Call) and not picks
