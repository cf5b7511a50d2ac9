"""A short constructor for each strategy. `CompositeOperatorConfig` describes the arguments."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from flax import nnx

from native._composition.choices import RandomCondition, RandomRouter, VariableChooser
from native._composition.composite import CompositeOperatorModule
from native._composition.config import (
    CompositeOperatorConfig,
    CompositionStrategy,
    MergeName,
    check_operators,
)
from native._core import checks
from native._core.gradients import not_learned
from native._core.live import Live
from native._core.operator import Operator

_S = CompositionStrategy
Operators: TypeAlias = Sequence[Operator]
Rngs: TypeAlias = nnx.Rngs | None
Chooser: TypeAlias = Callable[..., Any]
MergeChoice: TypeAlias = MergeName | Callable[[list[Any]], Any]


def _make(
    strategy: CompositionStrategy, operators: Operators, rngs: Rngs, **fields: Any
) -> CompositeOperatorModule:
    return CompositeOperatorModule(CompositeOperatorConfig(strategy, operators, **fields), rngs=rngs)


def _merge_fields(merge: MergeChoice, axis: int | None) -> dict[str, Any]:
    return {"merge_fn" if callable(merge) else "merge_strategy": merge, "merge_axis": axis}


def sequential(operators: Operators, *, rngs: Rngs = None) -> CompositeOperatorModule:
    """Each operator takes the last one's output."""
    return _make(_S.SEQUENTIAL, operators, rngs)


def conditional_sequential(
    operators: Operators, conditions: Sequence[Chooser], *, rngs: Rngs = None
) -> CompositeOperatorModule:
    """A chain in which each operator runs on the samples where its condition holds."""
    return _make(_S.CONDITIONAL_SEQUENTIAL, operators, rngs, conditions=conditions)


def dynamic_sequential(operators: Operators = (), *, rngs: Rngs = None) -> CompositeOperatorModule:
    """A chain that can be edited, in a running pipeline too."""
    return _make(_S.DYNAMIC_SEQUENTIAL, operators, rngs)


def parallel(
    operators: Operators,
    merge: MergeChoice = "concat",
    *,
    axis: int | None = None,
    rngs: Rngs = None,
) -> CompositeOperatorModule:
    """Every operator takes the same input, and the outputs merge by a name or a function."""
    return _make(_S.PARALLEL, operators, rngs, **_merge_fields(merge, axis))


def weighted_parallel(
    operators: Operators,
    weights: Sequence[float] | None = None,
    *,
    learnable: bool = False,
    rngs: Rngs = None,
) -> CompositeOperatorModule:
    """The sum of each operator's output times its weight."""
    return _make(_S.WEIGHTED_PARALLEL, operators, rngs, weights=weights, learnable_weights=learnable)


def conditional_parallel(
    operators: Operators,
    conditions: Sequence[Chooser],
    merge: MergeChoice = "concat",
    *,
    axis: int | None = None,
    rngs: Rngs = None,
) -> CompositeOperatorModule:
    """As `parallel`, over the operators whose condition holds for the sample."""
    return _make(
        _S.CONDITIONAL_PARALLEL, operators, rngs, conditions=conditions, **_merge_fields(merge, axis)
    )


def ensemble_mean(operators: Operators, *, rngs: Rngs = None) -> CompositeOperatorModule:
    """The mean of the outputs. Integers become float32."""
    return _make(_S.ENSEMBLE_MEAN, operators, rngs)


def ensemble_sum(operators: Operators, *, rngs: Rngs = None) -> CompositeOperatorModule:
    """The sum of the outputs. Narrow integers become int32."""
    return _make(_S.ENSEMBLE_SUM, operators, rngs)


def ensemble_max(operators: Operators, *, rngs: Rngs = None) -> CompositeOperatorModule:
    """The largest of the outputs, element by element."""
    return _make(_S.ENSEMBLE_MAX, operators, rngs)


def ensemble_min(operators: Operators, *, rngs: Rngs = None) -> CompositeOperatorModule:
    """The smallest of the outputs, element by element."""
    return _make(_S.ENSEMBLE_MIN, operators, rngs)


def branching(
    operators: Operators, router: Chooser, *, default: int | None = None, rngs: Rngs = None
) -> CompositeOperatorModule:
    """Each sample goes through the one operator whose index `router` gives."""
    return _make(_S.BRANCHING, operators, rngs, router=router, default_branch=default)


def random_apply(
    operators: Operators, p: float | nnx.Variable = 0.5, *, rngs: Rngs = None
) -> CompositeOperatorModule:
    """Each sample goes through all of the operators with probability `p`, and otherwise through none."""
    chance = checks.probability("p", p)
    condition: Chooser = (
        VariableChooser(RandomCondition, chance) if isinstance(chance, Live) else RandomCondition(chance)
    )
    return conditional_sequential([sequential(operators)], [condition], rngs=rngs)


def random_choice(
    operators: Operators, p: Sequence[float] | nnx.Variable | None = None, *, rngs: Rngs = None
) -> CompositeOperatorModule:
    """Each sample goes through one operator, picked in proportion to the weights `p`, or evenly."""
    operators = check_operators(operators)
    count = len(operators)
    if isinstance(p, nnx.Variable):
        return branching(
            operators,
            VariableChooser(RandomRouter, Live("p", not_learned("p", p), 0, shapes=[(count,)])),
            rngs=rngs,
        )
    weights = (1.0,) * count if p is None else checks.numbers("p", p)
    if p is not None and (len(weights) != count or min(weights) < 0 or not 0 < sum(weights) < float("inf")):
        raise ValueError(
            f"p must be {count} weights, one for each operator, of 0 or more and not all 0, but got {p!r}."
        )
    return branching(operators, RandomRouter(weights), rngs=rngs)
