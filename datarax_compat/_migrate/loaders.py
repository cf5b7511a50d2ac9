"""Which loaders are given `return_tensors="pt"`, since their batches reach a torch model."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import libcst as cst

from datarax_compat._migrate import libraries, names
from datarax_compat._migrate.index import Node, Use, last_name
from datarax_compat._migrate.modules import closure
from datarax_compat._migrate.roles import Roles


class Loaders:
    """The places where a project makes its loaders.

    Args:
        ported: the uses of torch's names that move.
        with_model: the files that have a torch model.
        mixed: the files of which a part has to stay on torch.

    Attributes:
        edited: the calls that gain the argument, and the subclasses that gain the attribute.
        untraced: where the class is handed on, and no call of it is in sight.
        chosen: the arguments and attributes that have the name already.
        give_torch: the files with a loader that gives torch's tensors, once they are edited.
    """

    def __init__(
        self, roles: Roles, ported: Iterable[Use], with_model: Collection[Node], mixed: Collection[Node]
    ) -> None:
        self._index = index = roles.index
        has_model = with_model or roles.importers(libraries.is_trainer)
        # Beside JAX, a torch model is as often there for its weights or for a metric.
        beside_jax = roles.symbols.modules.beside(roles.importers(libraries.is_jax))
        moving = {use.whole for use in ported}
        self.edited: set[Node] = set()
        self.untraced: list[Node] = []
        self.chosen: set[Node] = set()
        self.give_torch: set[Node] = set()
        for use in index.uses_in():
            if not (names.is_loading(use.path) or use.path[0] == names.OURS) or use.path[-1] != "DataLoader":
                continue
            module, makers = index.module(use.name), list(self._makers(use.whole))
            is_for_torch = module not in beside_jax and (
                has_model or (module in mixed and not roles.uses_jax)
            )
            if use.whole in moving and is_for_torch and not makers and self._is_handed_on(use.whole):
                self.untraced.append(use.whole)
            for maker in makers:
                if given := self._choice(maker):
                    self.chosen.add(given)
                elif use.whole in moving and is_for_torch:
                    self.edited.add(maker)
                if maker in self.edited or getattr(given and given.value, "raw_value", "") == "pt":
                    self.give_torch.add(index.module(maker))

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

    def _choice(self, maker: Any) -> Any:
        if isinstance(maker, cst.Call):
            return next((arg for arg in maker.args if last_name(arg.keyword) == "return_tensors"), None)
        assigned = self._index.all(cst.Assign, maker)
        return next(
            (each for each in assigned if last_name(each.targets[0].target) == "return_tensors"), None
        )
