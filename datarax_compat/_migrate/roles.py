"""Telling data code from model code, across the files of a project.

Data code starts from what is plainly so, such as a Dataset or the arguments of `Compose`, and takes in
whatever that names. It has to move whole, since torch's functions refuse this package's tensors.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.index import Definition, Index, Node, Use, dotted, last_name

_HOOK = re.compile(r"(^|_)(transforms?|collate(_fn)?|collator|worker_init_fn|sampler)$")
_DATA_BASE = re.compile(r"(Dataset|Sampler|DataLoader)$")
_MODEL_METHODS = frozenset(
    {"backward", "cuda", "eval", "load_state_dict", "named_parameters", "parameters", "zero_grad"}
)
_MODEL_NAMES = ("device", "inference_mode", "no_grad")
"""They exist here, for data code's sake, but outside of it they are there for a model."""


class Project(NamedTuple):
    has_data: bool
    has_model: bool
    files: frozenset[Path]


class Roles:
    """One file's data code. It is complete only after `spread`."""

    def __init__(self, path: Path, index: Index) -> None:
        self.path, self.index = path, index
        self.places = {".", *path.resolve().with_suffix("").parts}
        self.definitions = {
            node.name.value: node for node in index.module.body if isinstance(node, Definition)
        }
        self.data: set[Node] = set()
        self.reached: set[Node] = set()
        """All that data code names, with the values of its variables."""
        self.shared: set[Node] = set()
        """Definitions that data code names, but that have to stay on torch."""
        imported = [each.path for binding in index.bindings.values() for each in binding.imports]
        self.imports_data = any(map(names.is_data, [*imported, *(use.path for use in index.uses.values())]))

    def in_data(self, node: Node) -> bool:
        return any(each in self.data for each in self.index.around(node))

    def in_model(self, node: Node) -> bool:
        return any(self.is_module(each) and each not in self.data for each in self.index.around(node))

    def is_module(self, node: Node) -> bool:
        return any(names.is_under(self.index.path(base), "nn") for base in self._bases(node))

    def has_model(self) -> bool:
        imports = [each for binding in self.index.bindings.values() for each in binding.imports]
        bare = [each.path for each in imports if each.path != each.bound]
        return (
            any(map(_only_for_models, bare))
            or any(not self.in_data(node) for node in self._model_calls(None))
            or any(
                not self.in_data(use.name)
                and (_only_for_models(use.path) or (use.path[0] == "torch" and use.path[-1] in _MODEL_NAMES))
                for use in self.index.uses_in()
            )
        )

    def may_serve_a_model(self) -> bool:
        """Whether it uses torch outside of its data code, as a loss or a metric among utilities does."""
        uses = (use for use in self.index.uses_in() if use.path[0] in names.THEIRS)
        return any(not names.is_data(use.path) and not self.in_data(use.name) for use in uses)

    def holds_layers(self, node: Node) -> bool:
        """Whether it makes layers or trains, which is more than having a function that is missing here."""
        return bool(self._model_calls(node)) or any(_is_layer(use.path) for use in self.index.uses_in(node))

    def _model_calls(self, within: Node | None) -> list[Node]:
        calls = self.index.all(cst.Call, within)
        methods = [call.func for call in calls if isinstance(call.func, cst.Attribute)]
        return [method for method in methods if method.attr.value in _MODEL_METHODS]

    def _bases(self, node: Node, depth: int = 8) -> Iterator[Node]:
        for base in node.bases if isinstance(node, cst.ClassDef) and depth else ():
            yield base.value
            for parent in self.index.values(base.value) if isinstance(base.value, cst.Name) else ():
                yield from self._bases(parent, depth - 1)

    def is_data_class(self, node: Node) -> bool:
        if not isinstance(node, cst.ClassDef):
            return False
        bases = list(self._bases(node))
        if any(names.is_data(self.index.path(base)) or _DATA_BASE.search(last_name(base)) for base in bases):
            return True
        methods = {each.name.value for each in self.index.all(cst.FunctionDef, node)}
        if self.imports_data and not bases and {"__getitem__", "__len__"} <= methods:
            return True
        transforms = any(names.is_under(use.path, "transforms") for use in self.index.uses_in(node))
        # A module that only wraps other modules has no layers to tell it by.
        own = "__call__" in methods or ("forward" in methods and not self.holds_layers(self.index.module))
        return transforms and own and not self.holds_layers(node)

    def starts(self) -> Iterator[Node]:
        """What is data code on the face of it."""
        index = self.index
        yield from filter(self.is_data_class, index.all(cst.ClassDef))
        yield from (node for node in index.all(cst.FunctionDef) if "collate" in node.name.value.lower())
        for call in index.all(cst.Call):
            path = index.path(call.func)
            chains = path[-1] in ("Sequential", "ModuleList") and names.is_under(path, "nn")
            chains = chains and any(names.is_data(use.path) for use in index.uses_in(call))
            if (names.is_data(path) or chains) and not self.in_model(call):
                if not (chains and self.holds_layers(call)):
                    yield call
            elif self.imports_data:
                called = dotted(call.func)
                fills = called[-2:-1] == ("transforms",) or called[-1:] in (
                    ("with_transform",),
                    ("set_transform",),
                )
                yield from (arg for arg in call.args if fills or _HOOK.search(last_name(arg.keyword)))
        for assign in index.all(cst.Assign) if self.imports_data else ():
            targets = [each.target for each in assign.targets if isinstance(each.target, cst.Attribute)]
            if any(_HOOK.search(last_name(target)) for target in targets) and not self.in_model(assign):
                yield assign.value


def _is_layer(path: names.Dotted) -> bool:
    parts = (("nn",), ("optim",), ("models",), ("autograd",))
    functional = names.is_under(path, "nn", "functional")
    return any(names.is_under(path, *part) for part in parts) and not functional and not names.exists(path)


def _only_for_models(path: names.Dotted) -> bool:
    return path[0] in names.THEIRS and not names.is_data(path) and not names.exists(path)


def _named_by(roles: Roles, node: Node, project: list[Roles]) -> Iterator[tuple[Roles, Node]]:
    index = roles.index
    for name in index.all(cst.Name, node):
        if name in index.uses:
            yield from _elsewhere(index.uses[name], project)
        elif name in index.loads:
            yield from ((roles, value) for value in index.values(name))
            if name.value == "self" and isinstance(attribute := index.parents[name], cst.Attribute):
                owner = next((each for each in index.around(name) if isinstance(each, cst.ClassDef)), None)
                methods = index.all(cst.FunctionDef, owner) if owner else []
                yield from ((roles, each) for each in methods if each.name.value == attribute.attr.value)


def _elsewhere(use: Use, project: list[Roles]) -> Iterator[tuple[Roles, Node]]:
    """A definition matches if its file is in the module's path. That sees through a package's re-exports."""
    if use.path[0] not in (*names.THEIRS, names.OURS):
        for other in project:
            for place, name in enumerate(use.path[1:], 1):
                if name in other.definitions and set(use.path[:place]) <= other.places:
                    yield other, other.definitions[name]


def _reach(starts: Iterable[tuple[Roles, Node]], project: list[Roles]) -> dict[Node, Roles]:
    reached: dict[Node, Roles] = {}
    waiting = list(starts)
    while waiting:
        roles, node = waiting.pop()
        if node not in reached:
            reached[node] = roles
            if not isinstance(node, Definition) or not roles.holds_layers(node) or roles.is_data_class(node):
                waiting += _named_by(roles, node, project)
    return reached


def spread(project: list[Roles]) -> None:
    """Fill in every file's `data`, `reached` and `shared`."""
    starts = {node: roles for roles in project for node in roles.starts()}
    reached = _reach(((roles, node) for node, roles in starts.items()), project)
    by_models = _reach(
        (
            named
            for roles in project
            for node in roles.index.all(cst.ClassDef)
            if roles.is_module(node) and (node not in reached or roles.holds_layers(node))
            for named in _named_by(roles, node, project)
        ),
        project,
    )
    for node, roles in reached.items():
        roles.reached.add(node)
        if node in starts:
            roles.data.add(node)
        elif not isinstance(node, Definition):
            # A variable may be the model's too, and this package takes torch's tensors and generators.
            roles.data.update(roles.index.all(cst.Lambda, node))
        elif roles.holds_layers(node) or node in by_models:
            roles.shared.add(node)
        else:
            roles.data.add(node)
