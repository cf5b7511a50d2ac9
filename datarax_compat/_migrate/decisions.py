"""Which imports move, which uses are renamed, and which seeds are repeated."""

from collections.abc import Collection
from typing import Any

import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.index import Binding, Definition, Node, Use, last_name
from datarax_compat._migrate.loaders import Loaders
from datarax_compat._migrate.marks import KEEP, MOVE
from datarax_compat._migrate.roles import Roles


class Decisions:
    """The edits to make to a project.

    An import moves if all of its uses do. If only some do, it stays, and those are spelled out in full.

    Args:
        roles: the project.
        unseen: the files in which a part that can't be parsed uses torch.
    """

    def __init__(self, roles: Roles, unseen: Collection[cst.Module]) -> None:
        self.roles, self.symbols = roles, roles.symbols
        self.index = index = roles.index
        self.with_model = set(filter(roles.has_model, index.files))
        """The files that have a torch model."""
        self.mixed = {
            module
            for module in index.files
            if module in unseen
            or module in self.with_model
            or roles.needs_torch(module)
            or (self.with_model and roles.may_serve_a_model(module))
        }
        """The files of which a part has to stay on torch."""
        reached = () if self.with_model else map(index.module, roles.reached)
        self._all_data = roles.importing_data.union(reached) - self.mixed
        definitions = (node for node in roles.data if isinstance(node, Definition) and not roles.mark(node))
        self.running_models = set(filter(roles.may_run_a_model, definitions))
        """Data code of which only the datasets, samplers and loaders move."""
        self.moved: set[Node] = set()
        self.joined: dict[Node, set[str]] = {}
        """Imports that need modules of this package imported beside them."""
        self.renamed: dict[Node, str] = {}
        self.seeds: dict[Node, str] = {}
        """Statements that seed torch, each with the one to put after it."""
        self.lone_seeds: list[Use] = []
        """Seeds that have no place for such a statement."""
        self.theirs = [binding for binding in index.bindings.values() if binding.bound[0] in names.THEIRS]
        uses = [use for binding in self.theirs for use in binding.uses if not _is_stray(use)]
        self.ported = {use.whole: use for use in uses if self._ports(use)}
        self.kept = {use.whole: use for use in uses if use.whole not in self.ported}
        self._keeping_torch = {
            index.module(node) for node, use in self.kept.items() if use.path[0] == "torch"
        }
        for binding in self.theirs:
            self._decide(binding)
        self.loaders = Loaders(roles, self.ported.values(), self.with_model, self.mixed)
        beside_data = self.symbols.modules.beside(filter(roles.has_data, index.files))
        for node, use in self.kept.items():
            if names.is_seeding(use.path) and index.module(node) in beside_data and roles.mark(node) != KEEP:
                self._seed_too(use)

    def _ports(self, use: Use) -> bool:
        roles, module, around = self.roles, self.index.module(use.name), list(self.index.around(use.name))
        if not names.exists(use.path) or roles.in_model(use.name) or self.refused_option(use):
            return False
        if roles.mark(use.name) == MOVE:
            return True
        if names.is_no_grad(use.path):
            return False
        if names.is_timms_mixup(use.path) and self.with_model:
            return roles.runs_in_data(use.name)
        if self.running_models.intersection(around):
            return names.is_loading(use.path)
        if module in self._all_data or names.is_data(use.path):
            return True
        if names.is_seeding(use.path):
            # A function that seeds a worker is often the one that seeds the model.
            return any(isinstance(node, cst.ClassDef) and node in roles.data for node in around)
        if module in self.with_model and self.index.is_called(use.whole):
            # In `TensorDataset(torch.cat(outputs))`, `cat` works on the model's values.
            return roles.in_data(use.name) and roles.runs_in_data(use.name)
        return roles.in_data(use.name)

    def refused_option(self, use: Use) -> str:
        """The keyword, if the use is a call with one that this package's counterpart refuses."""
        call: Any = self.index.parents[use.whole]
        given = call.args if self.index.is_called(use.whole) else ()
        keywords = (last_name(arg.keyword) for arg in given if last_name(arg.value) != "False")
        return next((keyword for keyword in keywords if names.refuses(use.path, keyword)), "")

    def _decide(self, binding: Binding) -> None:
        ported = [use for use in binding.uses if use.whole in self.ported]
        imports = [each for each in binding.imports if each.path[0] in names.THEIRS]
        module, mark = self.index.module(imports[0].alias), self.roles.mark(imports[0].alias)
        portable = [each for each in imports if names.exists(each.path)]
        if self.with_model and not ported:
            portable = [each for each in portable if not names.is_timms_mixup(each.path)]
        stays = mark == KEEP or any(use.whole in self.kept for use in binding.uses)
        if binding.bound == ("torch",) and mark != MOVE:
            # Beside a model, a `torch` that is not torch would mislead whoever edits the file next.
            stays = stays or module in self.mixed or module in self._keeping_torch
        if binding.name == "*" and mark != MOVE:
            stays = stays or not names.is_data(binding.bound)
        is_idle = mark == MOVE or (module in self._all_data and module not in self._keeping_torch)
        if (
            portable
            and not stays
            and (ported or is_idle or all(names.is_data(each.path) for each in portable))
        ):
            self.moved.update(each.alias for each in portable)
            given = {names.OURS, *(names.to_import(each.bound) for each in portable)}
            for each in portable:
                # A submodule that torchvision imports by itself may need an import here.
                needed = map(names.to_import, [each.path, *(use.path for use in ported)])
                self.joined[each.alias] = set(needed) - given
            return
        for use in ported:
            if use.whole is not use.name or not binding.rebound:
                self.renamed[use.name] = names.ported(binding.bound)
                self._join(use, names.to_import(use.path))

    def _join(self, use: Use, module: str) -> None:
        """Import the module wherever the use's name is imported, since any one of those may be what runs."""
        for each in use.local.imports:
            self.joined.setdefault(each.alias, set()).add(module)

    def _seed_too(self, use: Use) -> None:
        index = self.index
        call = index.parents[use.whole]
        statement = index.parents[call]
        line = index.parents.get(statement)
        if not (
            isinstance(call, cst.Call) and len(call.args) == 1 and isinstance(statement, cst.Expr) and line
        ):
            self.lone_seeds.append(use)
            return
        if (names.OURS, "manual_seed") in index.paths_in(self._nearby(line, index.parents[line])):
            return
        seed = index.module(call).code_for_node(call.args[0].value)
        if index.all(cst.Call | cst.NamedExpr, call.args[0]):
            # Working it out again might give another number.
            if use.binding.bound != ("torch",):
                self.lone_seeds.append(use)
                return
            seed = f"{use.name.value}.initial_seed()"
        self.seeds[statement] = f"{names.OURS}.manual_seed({seed})"
        self._join(use, names.OURS)

    def _nearby(self, line: Node, block: Node) -> Node:
        """Where an earlier run would have put its seed: on the next line, or on this one if it holds more."""
        lines = list(block.body) if isinstance(block, cst.Module | cst.IndentedBlock) else []
        if line not in lines[:-1] or len(self.index.all(cst.BaseSmallStatement, line)) > 1:
            return line
        following = lines[lines.index(line) + 1]  # type: ignore[arg-type]
        return following if isinstance(following, cst.SimpleStatementLine) else line


def _is_stray(use: Use) -> bool:
    """Such as `data.to(device)`, in a script that imports `data` and then loops over `data, target`."""
    return use.binding.rebound and not names.exists(use.path) and names.is_data(use.path)
