"""Which imports move, and which uses are renamed."""

from collections.abc import Collection

import libcst as cst

from datarax_compat._migrate import names
from datarax_compat._migrate.index import Binding, Definition, Node, Use, last_name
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
        self.theirs = [binding for binding in index.bindings.values() if binding.bound[0] in names.THEIRS]
        uses = [use for binding in self.theirs for use in binding.uses if not _is_stray(use)]
        self.ported = {use.whole: use for use in uses if self._ports(use)}
        self.kept = {use.whole: use for use in uses if use.whole not in self.ported}
        self._keeping_torch = {
            index.module(node) for node, use in self.kept.items() if use.path[0] == "torch"
        }
        for binding in self.theirs:
            self._decide(binding)

    def _ports(self, use: Use) -> bool:
        roles, module, around = self.roles, self.index.module(use.name), list(self.index.around(use.name))
        if self._is_type_test(use) and (roles.shared | self.running_models).intersection(around):
            # Data code may hand it either library's tensors, and only our test is true of both.
            return roles.mark(use.name) != KEEP and not any(map(roles.is_module, around))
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
        # This package follows torch's seed, and a function that seeds a worker often seeds the model too.
        is_data = roles.in_data(use.name) and use.path[-1] != "manual_seed"
        if module in self.with_model and self.index.is_called(use.whole):
            # In `TensorDataset(torch.cat(outputs))`, `cat` works on the model's values.
            return is_data and roles.runs_in_data(use.name)
        return is_data

    def _is_type_test(self, use: Use) -> bool:
        called = last_name(getattr(self.index.holder(cst.Call, use.name), "func", None))
        return (*use.path, called) in (("torch", "Tensor", "isinstance"), ("torch", "is_tensor", "is_tensor"))

    def refused_option(self, use: Use) -> str:
        """The keyword, if the use is a call with one that this package's counterpart refuses."""
        is_factory = use.path[0] == "timm" and use.path[-1] == "create_transform"
        given = getattr(self.index.parents[use.whole], "args", ()) if is_factory else ()
        keywords = (last_name(arg.keyword) for arg in given if last_name(arg.value) != "False")
        return next((each for each in keywords if each in ("naflex", "patchify", "tf_preprocessing")), "")

    def _decide(self, binding: Binding) -> None:
        ported = [use for use in binding.uses if use.whole in self.ported]
        imports = [each for each in binding.imports if each.path[0] in names.THEIRS]
        module, mark = self.index.module(imports[0].alias), self.roles.mark(imports[0].alias)
        portable = [each for each in imports if names.exists(each.path)]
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
            if use.whole is not use.head or not binding.rebound:
                self.renamed[use.head] = names.ported(binding.bound)
                # Any one of the name's imports may be what runs.
                for each in use.local.imports:
                    self.joined.setdefault(each.alias, set()).add(names.to_import(use.path))


def _is_stray(use: Use) -> bool:
    """Such as `data.to(device)`, in a script that imports `data` and then loops over `data, target`."""
    return use.binding.rebound and not names.exists(use.path) and names.is_data(use.path)
