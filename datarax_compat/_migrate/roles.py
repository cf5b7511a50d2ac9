"""Which parts of a project are data code, and which are model code.

Each kind starts from what is plainly so, such as a Dataset or a layer, and takes in what that names. Whatever
both kinds use counts as the model's. A user's mark overrules all of this.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.index import Definition, Node, dotted, last_name
from datarax_compat._migrate.marks import KEEP, MOVE
from datarax_compat._migrate.modules import closure
from datarax_compat._migrate.symbols import Symbols, bound_arguments

_HOOK = re.compile(r"(^|_)(transforms?|collate(_fn)?|collator|worker_init_fn)$")
_DATA_BASE = re.compile(r"(Dataset|DataLoader)$")
_COLLATOR = re.compile("collat", re.IGNORECASE)
_REGISTRY = re.compile("regist", re.IGNORECASE)
_WEIGHTS = re.compile(r"_Weights$|^get_(model_)?weights?$")
_TRAINING_METHODS = frozenset({"backward", "cuda", "named_parameters", "zero_grad"})
_MODEL_METHODS = _TRAINING_METHODS | {"eval", "load_state_dict", "parameters"}
"""The last three are also methods of JAX's models."""


class Roles:
    """The data code and the model code of a project.

    Attributes:
        data: the definitions and expressions that are data code.
        model: the modules, what they name, and the transforms that model code calls. Each has its first user.
        reached: all that data code names, with the values of its variables.
        shared: the definitions that data code names, but that have to stay on torch.
        importing_data: the files that name a dataset, a transform or a loader of torch's.
    """

    def __init__(self, symbols: Symbols, marks: dict[Node, str]) -> None:
        self.symbols, self.marks = symbols, marks
        self.index = index = symbols.index
        self.holds_layers = functools.cache(self._holds_layers)
        self.uses_jax = bool(self.importers(libraries.is_jax))
        self.importing_data = self.importers(names.is_data)
        self.data: set[Node] = set()
        self.shared: set[Node] = set()
        self.reached: set[Node] = set()
        kept = [node for node, mark in marks.items() if mark == KEEP]
        self.model = {node: node for node in [*filter(self.is_module, index.all(cst.ClassDef)), *kept]}
        self._spread_data([*self._starts(), *(node for node, mark in marks.items() if mark == MOVE)])
        self._spread_data(list(self._registered()))
        self._using_unportable = {
            index.module(use.name)
            for use in index.uses_in()
            for node in symbols.targets(use.name)
            if isinstance(node, Definition) and node not in self.data and not self.in_data(use.name)
            if any(map(names.only_in_torch, index.paths_in(node)))
        }
        self._spread_model()

    def mark(self, node: Node) -> str:
        return next((self.marks[each] for each in self.index.around(node) if each in self.marks), "")

    def in_data(self, node: Node) -> bool:
        return any(each in self.data for each in self.index.around(node)) and not self.in_model(node)

    def in_model(self, node: Node) -> bool:
        if mark := self.mark(node):
            return mark == KEEP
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
        return self.mark(node) == MOVE

    def may_run_a_model(self, node: Node) -> bool:
        """Whether it has layers or turns gradients off, as a dataset of features may."""
        return self.holds_layers(node) or any(map(names.is_no_grad, self.index.paths_in(node)))

    def _holds_layers(self, node: Node) -> bool:
        """Whether it makes layers or trains, which is more than having a function that is missing here."""
        return bool(self._calls(node, _MODEL_METHODS)) or any(map(_makes_a_model, self.index.paths_in(node)))

    def _calls(self, within: Node, methods: frozenset[str]) -> list[Node]:
        called = (call.func for call in self.index.all(cst.Call, within))
        return [each for each in called if isinstance(each, cst.Attribute) and each.attr.value in methods]

    def is_module(self, node: Node) -> bool:
        paths = map(self.index.path, self.symbols.bases(node))
        return any(names.is_under(path, "nn") or libraries.is_model(path) for path in paths)

    def _is_data_class(self, node: Node) -> bool:
        """Whether it is a dataset, a sampler or a loader, or derives from a transform."""
        bases, methods = self.symbols.bases(node), self.symbols.methods(node)
        if any(names.is_data(self.index.path(base)) or _DATA_BASE.search(last_name(base)) for base in bases):
            return True
        # Models have samplers too, of timesteps or of boxes, but only a loader's is iterated.
        if "__iter__" in methods and any(last_name(base).endswith("Sampler") for base in bases):
            return True
        is_sequence = {"__getitem__", "__len__"} <= methods and not bases
        return is_sequence and self.index.module(node) in self.importing_data

    # The facts about a file.

    def paths(self, module: cst.Module) -> list[names.Dotted]:
        return [each.path for each in self.index.imports[module]] + self.index.paths_in(module)

    def importers(self, test: Callable[[names.Dotted], bool]) -> set[cst.Module]:
        return {module for module in self.index.files if any(map(test, self.paths(module)))}

    def has_data(self, module: cst.Module) -> bool:
        """Whether it has data code, which is more than downloading a checkpoint or mixing a batch."""
        return not self.data.isdisjoint(self.index.all(Definition, module)) or any(
            names.is_data(path) or libraries.own_loader(path) or path[:2] == ("albumentations", "pytorch")
            for path in self.paths(module)
            if not (names.is_under(path, "datasets", "utils") or names.is_timms_mixup(path))
        )

    def has_model(self, module: cst.Module) -> bool:
        """Whether it has a torch model. Outside of a JAX project, any other use of torch is taken for one."""
        index = self.index
        calls = self._calls(module, _TRAINING_METHODS if self.uses_jax else _MODEL_METHODS)
        if not self.uses_jax and any(each.path[0] == "torch" for each in index.imports[module]):
            calls += [
                call for call in index.all(cst.Call, module) if last_name(call.func) in ("model", "net")
            ]
        return (
            any(self.is_module(node) and self.in_model(node) for node in index.all(cst.ClassDef, module))
            or not all(map(self.in_data, calls))
            or any(map(_makes_a_model, self._paths_outside_data(module)))
            or (not self.uses_jax and self.needs_torch(module))
        )

    def needs_torch(self, module: cst.Module) -> bool:
        """Whether, outside of its data code, it uses a part of torch that can't be ported."""
        return module in self._using_unportable or any(
            names.only_in_torch(path) or names.serves_models(path, self.uses_jax)
            for path in self._paths_outside_data(module)
        )

    def _paths_outside_data(self, module: cst.Module) -> list[names.Dotted]:
        uses = self.index.uses_in(module)
        used = {each.alias for use in uses for each in use.local.imports}
        unused = [each for each in self.index.imports[module] if each.alias not in used]
        paths = [each.path for each in unused if each.path != each.bound]
        return paths + [use.path for use in uses if not self.in_data(use.name)]

    def may_serve_a_model(self, module: cst.Module) -> bool:
        """Whether it uses torch outside of its data code, as a loss or a metric among utilities does."""
        return any(
            self.in_model(use.name) or not (names.is_data(use.path) or self.in_data(use.name))
            for use in self.index.uses_in(module)
            if use.path[0] in names.THEIRS and not names.is_timms_constant(use.path)
        )

    # How far the data code goes.

    def _starts(self) -> Iterator[Node]:
        """What is data code on the face of it."""
        index = self.index
        yield from (node for node in index.all(cst.FunctionDef) if "collate" in node.name.value.lower())
        yield from (
            node for node in index.all(cst.ClassDef) if self._is_data_class(node) or self._is_step(node)
        )
        for call in index.all(cst.Call):
            path, called = index.path(call.func), dotted(call.func)
            chains = path[-1] in ("Sequential", "ModuleList") and names.is_under(path, "nn")
            chains = chains and any(map(names.is_data, index.paths_in(call))) and not self.holds_layers(call)
            if (
                names.is_data(path)
                or chains
                or any(map(self._is_data_class, self.symbols.meanings(call.func)))
            ):
                yield from [] if self.in_model(call) else [call]
            elif index.module(call) in self.importing_data:
                fills = called[-2:-1] == ("transforms",)
                fills = fills or last_name(call.func) in ("with_transform", "set_transform")
                yield from (arg for arg in call.args if fills or _HOOK.search(last_name(arg.keyword)))
        for assign in index.all(cst.Assign):
            targets = [each.target for each in assign.targets if isinstance(each.target, cst.Attribute)]
            hooks = any(_HOOK.search(last_name(target)) for target in targets)
            if hooks and index.module(assign) in self.importing_data and not self.in_model(assign):
                yield assign.value

    def _is_step(self, node: cst.ClassDef) -> bool:
        """Whether it is a transform or a collator."""
        methods = self.symbols.methods(node)
        collates = any(_COLLATOR.search(each.name.value) for each in self.symbols.lineage(node))
        # A module that only wraps other modules has no layers to tell it by.
        is_called = "__call__" in methods or (
            "forward" in methods and not self.holds_layers(self.index.module(node))
        )
        transforms = any(map(names.is_transform, self.index.paths_in(node)))
        return (collates or transforms) and is_called and not self.holds_layers(node)

    def _registered(self) -> Iterator[Node]:
        """What is in a registry that data code fills or reads, if that holds no layers.

        One registry often serves a whole project, so its entries in each file are judged by themselves too.
        """
        groups: dict[tuple[names.Dotted, Node | None], list[Node]] = {}
        read: list[tuple[names.Dotted, None]] = []
        for decorator in self.index.all(cst.Decorator):
            name, node = dotted(decorator.decorator), self.index.parents[decorator]
            if _REGISTRY.search(".".join(name)):
                for place in (None, self.index.module(node)):
                    groups.setdefault((name, place), []).append(node)
                owners = self.symbols.targets(self.index.all(cst.Name, decorator)[0])
                tables = [*owners, *(each for owner in owners for each in self.symbols.named_by(owner))]
                read += [(name, None)] * (not self.reached.isdisjoint(tables))
        for key, nodes in groups.items():
            if (key in read or self.data.intersection(nodes)) and not any(map(self.holds_layers, nodes)):
                yield from nodes

    def _spread_data(self, starts: Iterable[Node]) -> None:
        starts = dict.fromkeys(node for node in starts if self.mark(node) != KEEP)

        def step(node: Node) -> Iterable[Node]:
            if self.mark(node) == KEEP or (node not in starts and self._is_a_model(node)):
                return ()
            is_code = isinstance(node, Definition) or node in self.marks
            return self.symbols.named_by(node) if is_code else self.symbols.handed_over(node)

        for node in closure(starts, step):
            self.reached.add(node)
            if not isinstance(node, Definition):
                # A variable may be the model's too, and this package takes torch's tensors and generators.
                if node in starts or isinstance(node, cst.Lambda):
                    self.data.add(node)
            elif self.mark(node) != KEEP and (node in starts or not self.holds_layers(node)):
                self.data.add(node)
                self.model.pop(node, None)
            elif node not in self.data:
                self.shared.add(node)

    def _is_a_model(self, node: Node) -> bool:
        """Whether a value has layers, comes from a function that runs them, or is a module around them."""
        if isinstance(node, cst.Call):
            callees = self.symbols.meanings(node.func)
            if any(isinstance(each, cst.FunctionDef) and self.may_run_a_model(each) for each in callees):
                return True
            if any(map(self.is_module, callees)) and any(map(self.holds_layers, self.symbols.named_by(node))):
                return not any(map(self.holds_layers, callees))
        return self.holds_layers(node)

    # How far the model code goes.

    def _spread_model(self) -> None:
        symbols, applied = self.symbols, {}

        def run_by(node: Node) -> Iterator[Node]:
            for call in self.index.all(cst.Call, node):
                if not self.runs_in_data(call, node) and self.mark(call) != MOVE:
                    applied.update(dict.fromkeys(self._applied_by(call), call))
                    yield from filter(self._runs_at_once, symbols.meanings(call.func))

        def is_the_models(node: Node) -> bool:
            return self.mark(node) != MOVE and (node in self.model or not self._only_sizes_a_model(node))

        files: list[Node] = [module for module in self.index.files if self.has_model(module)]
        if files and not self.uses_jax:
            self.model |= {each: each for each in filter(self._has_batches, self.index.all(cst.FunctionDef))}
        called = closure(files, run_by)
        starts = filter(is_the_models, [*self.model, *applied])
        used = closure(starts, lambda node: filter(is_the_models, symbols.named_by(node)))
        self.model |= {node: applied.get(start, start) for node, start in used.items()}
        for node in [*called, *used]:
            if isinstance(node, Definition) and node in self.data and self.mark(node) != MOVE:
                self.data.remove(node)
                self.shared.add(node)

    def _has_batches(self, method: cst.FunctionDef) -> bool:
        """Whether a subclass of the loader changes finished batches in it, which the model gets next."""
        bases = map(self.index.path, self.symbols.bases(self.index.holder(cst.ClassDef, method)))
        is_loaders = any(path[-1].endswith("DataLoader") for path in bases)
        return is_loaders and method.name.value in ("__iter__", "__next__") and self.mark(method) != MOVE

    def _applied_by(self, call: cst.Call) -> Iterator[Node]:
        """The expressions that a call applies to its arguments, or makes a part of a model."""
        index, path, found = self.index, self.index.path(call.func), self.symbols.meanings(call.func)
        yield from (each for each in found if not isinstance(each, Definition | cst.Param))
        if names.is_image_function(path):
            yield call
        elif isinstance(call.func, cst.Call) and names.is_transform(index.path(call.func.func)):
            yield call.func
        is_layer = names.is_under(path, "nn") and call not in self.data and self.holds_layers(call)
        if is_layer or any(each in self.model for each in found):
            yield from (arg.value for arg in call.args)
        for function in found:
            if isinstance(function, cst.FunctionDef):
                calls = index.all(cst.Call, function)
                called = {dotted(each.func) for each in calls if not self.runs_in_data(each, function)}
                yield from (arg.value for name, arg in bound_arguments(call, function) if (name,) in called)

    def _runs_at_once(self, node: Node) -> bool:
        """Whether a call runs it there and then, and doesn't only make a transform or a dataset for later."""
        if not isinstance(node, cst.ClassDef):
            return isinstance(node, cst.FunctionDef)
        is_for_later = self.symbols.methods(node) & {"__call__", "forward", "__getitem__", "__iter__"}
        return not (is_for_later or self._is_data_class(node))

    def _only_sizes_a_model(self, node: Node) -> bool:
        """Whether it loads data or reads the command line.

        A model is often made from its dataset's classes or its loader's length, which makes none of that
        dataset's transforms its own.
        """
        index = self.index
        if ("argparse", "ArgumentParser") in index.paths_in(node) and not self.holds_layers(node):
            return True

        def definitions(user: Node) -> Iterable[Node]:
            named = () if isinstance(user, cst.ClassDef) else self.symbols.named_by(user)
            return (each for each in named if isinstance(each, Definition))

        return not self.data.isdisjoint(index.all(cst.Arg, node)) or any(
            self._is_data_class(each) or any(map(names.is_loading, index.paths_in(each)))
            for each in closure([node], definitions)
        )


def _makes_a_model(path: names.Dotted) -> bool:
    if names.is_under(path, "models") and any(_WEIGHTS.search(part) for part in path):
        # Data code asks these for the transforms that a model was trained with.
        return False
    parts = (("nn",), ("optim",), ("models",), ("autograd",), ("hub", "load"), ("jit", "load"))
    in_torch = any(names.is_under(path, *part) for part in parts) and not names.exists(path)
    return (in_torch and not names.is_under(path, "nn", "functional")) or libraries.is_model(path)
