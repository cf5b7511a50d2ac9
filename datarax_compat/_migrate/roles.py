"""Which parts of one file are data code, and which are model code.

Data code starts from what is plainly so, such as a Dataset or the arguments of `Compose`. `reach.py` follows
that, and the model code, through the project. Whatever both kinds of code use counts as the model's.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.index import Definition, Index, Node, dotted, last_name

_HOOK = re.compile(r"(^|_)(transforms?|collate(_fn)?|collator|worker_init_fn)$")
_DATA_BASE = re.compile(r"(Dataset|DataLoader)$")
_TRAINING_METHODS = frozenset({"backward", "cuda", "named_parameters", "zero_grad"})
_MODEL_METHODS = _TRAINING_METHODS | {"eval", "load_state_dict", "parameters"}
"""The last three are also methods of JAX's models."""


class Project(NamedTuple):
    """Facts about all of the files together."""

    has_data: bool
    has_model: bool
    """Whether there is a torch model."""
    uses_jax: bool
    files: frozenset[Path]
    beside_data: frozenset[Path]
    """The files that run in one program with data code, going by their imports."""
    modules: frozenset[str]
    """The names of its own modules and packages, any of which may be a known library's too."""


class Roles:
    """One file's data code and model code. The sets are complete only after `reach.assign_roles`."""

    def __init__(self, path: Path, index: Index, uses_jax: bool) -> None:
        self.path, self.index, self._uses_jax = path, index, uses_jax
        parts = path.resolve().with_suffix("").parts
        self.path_parts = {".", *parts}
        self.module_name = parts[-2] if parts[-1] == "__init__" else parts[-1]
        self.resolved: dict[names.Dotted, list[tuple[Roles, Node]]] = {}
        """For each imported path that has been looked up, its definitions in the project's files."""
        self.definitions = {
            node.name.value: node for node in index.module.body if isinstance(node, Definition)
        }
        self.data: set[Node] = set()
        self.model: dict[Node, Path] = dict.fromkeys(filter(self.is_module, index.all(cst.ClassDef)), path)
        """The modules, what they name, and the transforms that model code calls, with that code's file."""
        self.reached: set[Node] = set()
        """All that data code names, with the values of its variables."""
        self.shared: set[Node] = set()
        """Definitions that data code names, but that have to stay on torch."""
        self.calls_torch_code = False
        """Whether, outside of its data code, it uses another file's code that can't be ported."""
        self.keeps_data_on_torch = False
        """Whether a file with data code uses code of this one that can't be ported."""
        self.imported = [each.path for binding in index.bindings.values() for each in binding.imports]
        self.imports_data = any(
            map(names.is_data, [*self.imported, *(use.path for use in index.uses.values())])
        )

    def has_data(self) -> bool:
        """Whether it has data code, which is more than downloading a checkpoint or mixing a batch."""
        paths = [*self.imported, *(use.path for use in self.index.uses_in())]
        return any(isinstance(node, Definition) for node in self.data) or any(
            names.is_data(path) or libraries.own_loader(path) or libraries.is_for_data(path)
            for path in paths
            if not (names.is_under(path, "datasets", "utils") or names.is_timms_mixup(path))
        )

    def in_data(self, node: Node) -> bool:
        return any(each in self.data for each in self.index.around(node)) and not self.in_model(node)

    def in_model(self, node: Node) -> bool:
        for each in self.index.around(node):
            if each in self.model:
                return True
            if isinstance(each, Definition) and each in self.data:
                break
        return False

    def runs_in_data(self, node: Node, within: Node | None = None) -> bool:
        """Whether it is in a function or class of the data code. A data call's arguments run outside."""
        for each in self.index.around(node):
            if each is within:
                break
            if isinstance(each, Definition | cst.Lambda) and each in self.data:
                return True
        return False

    def runs_a_model(self, node: Node) -> bool:
        """Whether it is data code that has layers or turns gradients off, as a dataset of features may."""
        return isinstance(node, Definition) and node in self.data and self.may_run_a_model(node)

    def may_run_a_model(self, node: Node) -> bool:
        return self.holds_layers(node) or any(names.is_no_grad(use.path) for use in self.index.uses_in(node))

    def is_module(self, node: Node) -> bool:
        paths = map(self.index.path, self._bases(node))
        return any(names.is_under(path, "nn") or libraries.is_model(path) for path in paths)

    def has_model(self) -> bool:
        """Whether it has a torch model. Outside of a JAX project, any other use of torch is taken for one."""
        methods = _TRAINING_METHODS if self._uses_jax else _MODEL_METHODS
        calls = self._method_calls(None, methods)
        if not self._uses_jax and any(path[0] == "torch" for path in self.imported):
            calls += [call for call in self.index.all(cst.Call) if last_name(call.func) in ("model", "net")]
        return (
            any(isinstance(node, cst.ClassDef) and self.is_module(node) for node in self.model)
            or any(not self.in_data(node) for node in calls)
            or any(map(_makes_a_model, self._paths_outside_data()))
            or (not self._uses_jax and self.needs_torch())
        )

    def needs_torch(self) -> bool:
        """Whether, outside of its data code, it uses a part of torch that can't be ported."""
        return self.calls_torch_code or any(
            names.only_in_torch(path) or names.serves_models(path, self._uses_jax)
            for path in self._paths_outside_data()
        )

    def uses_unportable(self, node: Node) -> bool:
        return any(names.only_in_torch(use.path) for use in self.index.uses_in(node))

    def _paths_outside_data(self) -> list[names.Dotted]:
        unused = [binding for binding in self.index.bindings.values() if not binding.uses]
        paths = [each.path for binding in unused for each in binding.imports if each.path != each.bound]
        return paths + [use.path for use in self.index.uses_in() if not self.in_data(use.name)]

    def may_serve_a_model(self) -> bool:
        """Whether it uses torch outside of its data code, as a loss or a metric among utilities does."""
        uses = (use for use in self.index.uses_in() if use.path[0] in names.THEIRS)
        uses = (use for use in uses if not names.is_timms_constant(use.path))
        return any(
            self.in_model(use.name) or not (names.is_data(use.path) or self.in_data(use.name)) for use in uses
        )

    def holds_layers(self, node: Node) -> bool:
        """Whether it makes layers or trains, which is more than having a function that is missing here."""
        uses = self.index.uses_in(node)
        return bool(self._method_calls(node, _MODEL_METHODS)) or any(_makes_a_model(use.path) for use in uses)

    def _method_calls(self, within: Node | None, wanted: frozenset[str]) -> list[Node]:
        calls = self.index.all(cst.Call, within)
        methods = [call.func for call in calls if isinstance(call.func, cst.Attribute)]
        return [method for method in methods if method.attr.value in wanted]

    def _lineage(self, node: Node, depth: int = 8) -> Iterator[cst.ClassDef]:
        """The class, and those of its ancestors that are in this file."""
        if isinstance(node, cst.ClassDef) and depth:
            yield node
            for base in node.bases:
                for parent in self.index.values(base.value) if isinstance(base.value, cst.Name) else ():
                    yield from self._lineage(parent, depth - 1)

    def _bases(self, node: Node) -> list[Node]:
        return [base.value for each in self._lineage(node) for base in each.bases]

    def methods(self, node: Node) -> set[str]:
        functions = (each for cls in self._lineage(node) for each in self.index.all(cst.FunctionDef, cls))
        return {each.name.value for each in functions}

    def is_data_class(self, node: Node) -> bool:
        """Whether it is a dataset, a sampler or a loader."""
        if not isinstance(node, cst.ClassDef):
            return False
        bases, methods = self._bases(node), self.methods(node)
        if any(names.is_data(self.index.path(base)) or _DATA_BASE.search(last_name(base)) for base in bases):
            return True
        # Models have samplers too, of timesteps or of boxes, but only a loader's is iterated.
        if "__iter__" in methods and any(last_name(base).endswith("Sampler") for base in bases):
            return True
        return self.imports_data and not bases and {"__getitem__", "__len__"} <= methods

    def _is_transform_class(self, node: cst.ClassDef) -> bool:
        methods = self.methods(node)
        transforms = any(names.is_transform(use.path) for use in self.index.uses_in(node))
        # A module that only wraps other modules has no layers to tell it by.
        own = "__call__" in methods or ("forward" in methods and not self.holds_layers(self.index.module))
        return transforms and own and not self.holds_layers(node)

    def starts(self) -> Iterator[Node]:
        """What is data code on the face of it."""
        index = self.index
        classes = index.all(cst.ClassDef)
        yield from (node for node in classes if self.is_data_class(node) or self._is_transform_class(node))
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


def _makes_a_model(path: names.Dotted) -> bool:
    parts = (("nn",), ("optim",), ("models",), ("autograd",), ("hub", "load"), ("jit", "load"))
    in_torch = any(names.is_under(path, *part) for part in parts) and not names.exists(path)
    return (in_torch and not names.is_under(path, "nn", "functional")) or libraries.is_model(path)
