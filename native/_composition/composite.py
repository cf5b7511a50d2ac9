"""The operator that runs other operators by one of the 11 strategies."""

import weakref
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from native._composition import choices
from native._composition.annotations import split_annotations
from native._composition.config import CHAINS, CompositeOperatorConfig, CompositionStrategy, check_operator
from native._composition.container import UNCHANGED, Container
from native._composition.merge import Merge, merge_outputs, merge_with, untouched
from native._core import checks
from native._core.fields import set_aside
from native._core.keys import Key
from native._core.modes import ONE, Branch, Mode
from native._core.operator import Operator, as_arrays
from native._core.snapshot import Snapshot
from native._core.tracing import is_traced
from native.functional import Size

_S = CompositionStrategy
_REDUCTIONS = {
    _S.WEIGHTED_PARALLEL: "weighted",
    _S.ENSEMBLE_MEAN: "mean",
    _S.ENSEMBLE_SUM: "sum",
    _S.ENSEMBLE_MAX: "max",
    _S.ENSEMBLE_MIN: "min",
}
_written: weakref.WeakKeyDictionary[Operator, tuple[Snapshot, dict[Any, set[Any]]]]
_written = weakref.WeakKeyDictionary()
"""What tracing has found that a merge's branches write, by the sample's fields, until the merge is edited."""


def _may_skip_users_code(operator: Operator) -> bool:
    chooses = isinstance(operator, CompositeOperatorModule) and operator._count_choices() > 0
    return any(
        not child._is_built_in() if chooses else _may_skip_users_code(child) for child in operator._children()
    )


class CompositeOperatorModule(Container):
    """Operators, composed by a strategy. A composite is an operator, so composites nest.

    >>> from native import BrightnessOperator
    >>> config = CompositeOperatorConfig(
    ...     strategy=CompositionStrategy.PARALLEL,
    ...     operators=[BrightnessOperator(0.1), BrightnessOperator(0.3)],
    ...     merge_strategy="stack",
    ... )
    >>> CompositeOperatorModule(config, rngs=nnx.Rngs(0))({"image": jnp.zeros((8, 4, 4, 3))})["image"].shape
    (2, 8, 4, 4, 3)

    Attributes:
        operators: the children, in an `nnx.List`.
        weights: for `WEIGHTED_PARALLEL`, a tuple, or an `nnx.Param` if they are learnable.
    """

    def __init__(self, config: CompositeOperatorConfig, *, rngs: nnx.Rngs | None = None) -> None:
        if not isinstance(config, CompositeOperatorConfig):
            raise TypeError(f"config must be a CompositeOperatorConfig, but got {type(config).__name__}.")
        # The config is unpacked, since a dataclass would hide the children's parameters from NNX.
        super().__init__(config.operators, rngs)
        self.strategy = config.strategy
        self.merge_strategy = config.merge_strategy
        self.merge_axis = config.merge_axis
        self.merge_fn = config.merge_fn
        self.conditions = nnx.List(config.conditions or ())
        self.router = config.router
        self.default_branch = config.default_branch or 0
        weights: Any = None
        if self.strategy is _S.WEIGHTED_PARALLEL:
            count = len(config.operators)
            weights = (
                (1 / count,) * count if config.weights is None else checks.numbers("weights", config.weights)
            )
        self.weights = nnx.Param(jnp.asarray(weights, float)) if config.learnable_weights else weights

    def add_operator(self, operator: Operator, index: int | None = None) -> None:
        """Insert an operator before `index`, or at the end. Only `DYNAMIC_SEQUENTIAL` can be edited."""
        operators = self._editable("add_operator")
        operator = check_operator("operator", operator)
        if any(node is self for _, node in nnx.iter_graph(operator)):
            raise ValueError("A chain can't hold itself, but the operator to add is or contains this chain.")
        operators.insert(
            len(operators) if index is None else self._checked_index(index, len(operators)), operator
        )
        self.operators = nnx.List(operators)

    def remove_operator(self, index: int) -> Operator:
        """Take out the operator at `index`, and return it."""
        operators = self._editable("remove_operator")
        removed = operators.pop(self._checked_index(index, len(operators) - 1))
        self.operators = nnx.List(operators)
        return removed

    def reorder_operators(self, order: Sequence[int]) -> None:
        """Put the operator that is now at `order[i]` at index `i`."""
        operators = self._editable("reorder_operators")
        if sorted(order) != list(range(len(operators))):
            raise ValueError(
                f"order must hold each index below {len(operators)} once, but got {list(order)}."
            )
        self.operators = nnx.List([operators[index] for index in order])

    def clear_operators(self) -> None:
        """Take out every operator, which leaves batches unchanged."""
        self._editable("clear_operators")
        self.operators = nnx.List([])

    def _editable(self, method: str) -> list[Operator]:
        if self.strategy is not _S.DYNAMIC_SEQUENTIAL:
            raise ValueError(
                f"{method} needs the strategy DYNAMIC_SEQUENTIAL, but this is {self.strategy.name}."
            )
        return list(self.operators)

    def _checked_index(self, index: int, last: int) -> int:
        if not -len(self.operators) <= index <= last:
            raise IndexError(f"index {index} is out of range for a chain of {len(self.operators)} operators.")
        return index

    def _count_choices(self) -> int:
        return len(self.conditions) + (self.router is not None)

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        params = self.draw(params, None) if isinstance(params, Key) else params
        branches = self._branches()
        if self.router is not None:
            key = choices.key_for_choice(params["choices"][0], self.router, self.operators, mode)
            index = choices.choose("router", self.router, np.int32, value, key, mode)
            index = choices.index_or_default(index, len(branches), self.default_branch)
            return mode.switch(
                index, branches, value, params["operators"], loop=self._worth_looping(*self.operators)
            )
        if self.strategy in (*CHAINS, _S.CONDITIONAL_SEQUENTIAL):
            for position, branch in enumerate(branches):
                value, _ = self._run_child(position, branch, value, params, mode)
            return value
        outputs, active = zip(
            *(self._run_child(*child, value, params, mode) for child in enumerate(branches)), strict=True
        )
        written = self._writes()
        if not (mode.batched or is_traced((value, params))) and _may_skip_users_code(self):
            written |= self._written_by_any_branch(value)
        if self.merge_fn is not None:
            return merge_with(self.merge_fn, value, list(outputs), written, mode)
        weights = self.weights[...] if isinstance(self.weights, nnx.Variable) else self.weights
        merge = Merge(
            _REDUCTIONS.get(self.strategy) or self.merge_strategy or "concat", self.merge_axis, weights
        )
        labels = [branch.label for branch in branches]
        holds = list(active) if self.conditions else None
        shared: dict[str, Any] = {}
        afters = list(outputs)
        if not merge.keeps_outputs_apart:
            shared, afters = split_annotations(value, afters, self._children(), holds is not None, merge.how)
        merged = merge_outputs(merge, value, afters, labels, written - shared.keys(), holds, mode)
        return {**merged, **shared} if shared else merged

    def _written_by_any_branch(self, sample: Any) -> set[Any]:
        """The host runs only the branches that are taken, so the others are traced to see what they write."""
        names: set[Any] = set()
        numeric, _ = set_aside(as_arrays(sample))

        def trace(before: Any, key: Key) -> None:
            params = self.draw(key, None)
            for child in enumerate(self._branches()):
                after, _ = self._run_child(*child, before, params, ONE)
                names.update(
                    name for name in before if not untouched(before[name], after.get(name, before[name]))
                )

        if not isinstance(numeric, dict):
            return names
        if (known := _written.get(self)) is None or not known[0].is_current():
            known = _written[self] = Snapshot.of(self), {}
        if (fields := jax.tree.structure(numeric)) not in known[1]:
            jax.eval_shape(trace, numeric, Key(0, 0))
            known[1][fields] = names
        return known[1][fields]

    def _run_child(
        self, position: int, branch: Branch, value: Any, params: Any, mode: Mode
    ) -> tuple[Any, Any]:
        """The child's output, or the input where its condition fails; and where the condition holds."""
        if not self.conditions:
            return branch.run(value, params["operators"], mode), None
        name, key = f"conditions[{position}]", params["choices"][position]
        key = choices.key_for_choice(key, self.conditions[position], [self.operators[position]], mode)
        holds = choices.choose(name, self.conditions[position], np.bool_, value, key, mode)
        loop = self._worth_looping(self.operators[position])
        return mode.switch(holds * 1, [UNCHANGED, branch], value, params["operators"], loop=loop), holds

    def output_size(self, size: Size | None) -> Size | None:
        if self.strategy in CHAINS:
            for child in self.operators:
                size = child.output_size(size)
            return size
        if self.conditions:
            return size if self._keeps(size) else None
        sizes = [child.output_size(size) for child in self.operators]
        return None if None in sizes or (self.router is not None and len(set(sizes)) > 1) else sizes[0]

    def _traceable(self, size: Size) -> bool:
        if self.strategy not in CHAINS:
            return super()._traceable(size)
        current: Size | None = size
        for child in self.operators:
            if current is None or not child._traceable(current):
                return False
            current = child.output_size(current)
        return True

    def _steps(self) -> list[tuple[Operator, tuple[int, ...]]]:
        if self.strategy not in CHAINS:
            return super()._steps()
        return [
            (step, (index, *path))
            for index, child in enumerate(self.operators)
            for step, path in child._steps()
        ]

    def _is_built_in(self) -> bool:
        choosers = [*self.conditions, *([self.router] if self.router else [])]
        own = self.merge_fn is None and not isinstance(self.weights, nnx.Variable)
        return own and all(map(choices.is_fixed, choosers)) and super()._is_built_in()

    def _label(self) -> str:
        return self.strategy.name
