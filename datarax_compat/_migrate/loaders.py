"""Which loaders are given `return_tensors="pt"`, since what takes their batches needs torch's tensors."""

from collections.abc import Iterator
from typing import Any

import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.batches import Batches
from datarax_compat._migrate.decisions import Decisions
from datarax_compat._migrate.findings import Finding
from datarax_compat._migrate.index import Node, last_name
from datarax_compat._migrate.modules import closure

_UNTRACED = 'Can\'t tell where this loader is made. For a torch model, give it return_tensors="pt".'


class Loaders:
    """The places where a project makes its loaders.

    Attributes:
        makers: the calls that make one, and the subclasses.
        edited: those that gain the argument or the attribute.
        give_torch: the files with a loader that gives torch's tensors, once they are edited.
        notes: on loaders that can't be edited, and on the code that takes batches.
    """

    def __init__(self, decisions: Decisions) -> None:
        self._index = index = decisions.index
        roles, batches = decisions.roles, Batches(decisions)
        beside = roles.symbols.modules.beside
        has_model = decisions.with_model or roles.importers(lambda path: path[0] in libraries.TRAINERS)
        for_torch = set(index.files if has_model else () if roles.uses_jax else decisions.mixed)
        # Beside JAX, a torch model is as often there for its weights or for a metric.
        for_torch -= beside(roles.importers(libraries.is_jax))
        for_torch |= beside(index.module(each.node) for each in batches.torch_uses)
        self.makers: set[Node] = set()
        self.edited: set[Node] = set()
        self.give_torch: set[cst.Module] = set()
        self.notes: list[Finding] = []
        for use in index.uses_in():
            if use.path[-1] == "DataLoader" and (names.is_loading(use.path) or use.path[0] == names.OURS):
                gains = use.whole in decisions.ported and index.module(use.name) in for_torch
                makers = list(self._makers(use.whole))
                if gains and not makers and self._is_handed_on(use.whole):
                    self.notes.append(Finding(use.whole, _UNTRACED))
                for maker in makers:
                    self._add(maker, gains)
        # A library's own loader still gives torch's tensors.
        if self.makers or not any(map(libraries.own_loader, index.paths_in())):
            self.notes += batches.notes(self.give_torch)

    def _add(self, maker: Any, gains: bool) -> None:
        if isinstance(maker, cst.Call):
            given = {last_name(arg.keyword): arg.value for arg in maker.args}
        else:
            given = {
                last_name(each.targets[0].target): each.value for each in self._index.all(cst.Assign, maker)
            }
        self.makers.add(maker)
        if gains and "return_tensors" not in given:
            self.edited.add(maker)
        if maker in self.edited or getattr(given.get("return_tensors"), "raw_value", "") == "pt":
            self.give_torch.add(self._index.module(maker))

    def _makers(self, loader: Node) -> Iterator[Node]:
        """The calls, `partial`s and subclasses of the class, by its own name or a variable's."""
        index = self._index
        for node in closure([loader], self._aliases):
            parent = index.parents[node]
            owner: Any = index.parents[parent]
            if index.is_called(node):
                yield parent
            elif isinstance(parent, cst.Arg) and (
                isinstance(owner, cst.ClassDef)
                or (last_name(owner.func) == "partial" and parent is owner.args[0])
            ):
                yield owner

    def _aliases(self, node: Node) -> Iterator[Node]:
        index, parent = self._index, self._index.parents[node]
        if isinstance(parent, cst.Subscript | cst.IfExp) and node is not getattr(parent, "test", None):
            yield parent
        elif isinstance(parent, cst.Assign | cst.AnnAssign):
            loads = (name for name in index.all(cst.Name, index.module(node)) if name in index.loads)
            yield from (name for name in loads if node in index.values(name))

    def _is_handed_on(self, node: Node) -> bool:
        call = self._index.holder(cst.Call, node)
        is_test = call and last_name(call.func) in ("cast", "isinstance", "issubclass")
        return not (is_test or self._index.holder(cst.Annotation, node))
