"""For one file: which imports move, which uses are renamed, and which seeds are repeated."""

from typing import Any

import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.index import Binding, Node, Use, last_name
from datarax_compat._migrate.roles import Project, Roles


class Decisions:
    """The edits to make to one file.

    An import moves if all of its uses do. If only some do, it stays, and those are spelled out in full.

    Args:
        roles: the file.
        project: what all of the files have between them.
        unseen: whether a part of the file that can't be parsed uses torch.
    """

    def __init__(self, roles: Roles, project: Project, unseen: bool) -> None:
        self.roles, self.index, self.project = roles, roles.index, project
        self.has_model = roles.has_model()
        self.mixed = (
            unseen
            or self.has_model
            or roles.needs_torch()
            or (project.has_model and roles.may_serve_a_model())
        )
        """Whether some of the file has to stay on torch."""
        self.all_data = not self.mixed and (
            roles.imports_data or (bool(roles.reached) and not project.has_model)
        )
        self.with_models = set(filter(roles.runs_a_model, roles.data))
        """Data code of which only the datasets, samplers and loaders move."""
        self.moved: set[Node] = set()
        self.joined: dict[Node, str] = {}
        """Imports that need a module of this package imported beside them."""
        self.renamed: dict[Node, str] = {}
        self.seeds: dict[Node, str] = {}
        """Statements that seed torch, each with the one to put after it."""
        self.lone_seeds: list[Use] = []
        """Seeds that have no place for such a statement."""
        self.theirs = [
            binding for binding in self.index.bindings.values() if binding.imports[0].path[0] in names.THEIRS
        ]
        uses = [use for binding in self.theirs for use in binding.uses if not _is_stray(use)]
        self.ported = [use for use in uses if self._ports(use)]
        moving = {use.name for use in self.ported}
        self.kept = [use for use in uses if use.name not in moving]
        for binding in self.theirs:
            self._decide(binding)
        for use in self.kept if roles.path in project.beside_data else ():
            if names.is_seeding(use.path):
                self._seed_too(use)

    def _ports(self, use: Use) -> bool:
        roles = self.roles
        if not names.exists(use.path) or names.is_no_grad(use.path) or roles.in_model(use.name):
            return False
        if self.refused_option(use):
            return False
        if names.is_timms_mixup(use.path) and self.project.has_model:
            return roles.runs_in_data(use.name)
        if self.with_models.intersection(self.index.around(use.name)):
            return names.is_loading(use.path)
        if self.all_data or names.is_data(use.path):
            return True
        if names.is_seeding(use.path):
            # A function that seeds a worker is often the one that seeds the model.
            around = self.index.around(use.name)
            return any(isinstance(node, cst.ClassDef) and node in roles.data for node in around)
        if self.has_model and self.index.is_called(use.whole):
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
        ported = [use for use in self.ported if use.binding is binding]
        imports = [each for each in binding.imports if each.path[0] in names.THEIRS]
        portable = [each for each in imports if names.exists(each.path)]
        if self.project.has_model and not ported:
            portable = [each for each in portable if not names.is_timms_mixup(each.path)]
        stays = any(use.binding is binding for use in self.kept)
        if binding.imports[0].bound == ("torch",):
            # Beside a model, a `torch` that is not torch would mislead whoever edits the file next.
            stays = stays or self.mixed or any(use.path[0] == "torch" for use in self.kept)
        if binding.name == "*":
            stays = stays or not names.is_data(binding.imports[0].path)
        unused = self.all_data and not any(use.path[0] == "torch" for use in self.kept)
        wanted = ported or unused or all(names.is_data(each.path) for each in imports)
        if wanted and portable and not stays:
            self.moved.update(each.alias for each in portable)
            for each in portable:
                module = names.to_import(each.path)
                if each.path != each.bound and module != names.ported(each.bound):
                    self.joined[each.alias] = module
            return
        for use in ported:
            if use.whole is not use.name or not binding.rebound:
                self.renamed[use.name] = names.ported(binding.imports[0].bound)
                self._join(binding)

    def _join(self, binding: Binding) -> None:
        for each in binding.imports:
            if each.path[0] in names.THEIRS:
                self.joined[each.alias] = names.to_import(each.path)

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
        block = index.parents[line]
        if any(each.path == (names.OURS, "manual_seed") for each in index.uses_in(self._nearby(line, block))):
            return
        seed = index.module.code_for_node(call.args[0].value)
        if index.all(cst.Call | cst.NamedExpr, call.args[0]):
            # Working it out again might give another number.
            if use.binding.imports[0].bound != ("torch",):
                self.lone_seeds.append(use)
                return
            seed = f"{use.name.value}.initial_seed()"
        self.seeds[statement] = f"{names.OURS}.manual_seed({seed})"
        self._join(use.binding)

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
