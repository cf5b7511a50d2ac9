"""A composite's strategy and arguments, checked at construction."""

import dataclasses
import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, get_args

from native._core import checks
from native._core.operator import Operator, as_operator

MergeName: TypeAlias = Literal["concat", "stack", "sum", "mean", "dict"]


class CompositionStrategy(enum.Enum):
    """How a composite runs its operators."""

    SEQUENTIAL = "sequential"
    CONDITIONAL_SEQUENTIAL = "conditional_sequential"
    DYNAMIC_SEQUENTIAL = "dynamic_sequential"
    PARALLEL = "parallel"
    WEIGHTED_PARALLEL = "weighted_parallel"
    CONDITIONAL_PARALLEL = "conditional_parallel"
    ENSEMBLE_MEAN = "ensemble_mean"
    ENSEMBLE_SUM = "ensemble_sum"
    ENSEMBLE_MAX = "ensemble_max"
    ENSEMBLE_MIN = "ensemble_min"
    BRANCHING = "branching"


_S = CompositionStrategy
CHAINS = (_S.SEQUENTIAL, _S.DYNAMIC_SEQUENTIAL)
_MERGE_FIELDS = ("merge_strategy", "merge_axis", "merge_fn")
_FIELDS = {
    _S.CONDITIONAL_SEQUENTIAL: ("conditions",),
    _S.PARALLEL: _MERGE_FIELDS,
    _S.WEIGHTED_PARALLEL: ("weights", "learnable_weights"),
    _S.CONDITIONAL_PARALLEL: ("conditions", *_MERGE_FIELDS),
    _S.BRANCHING: ("router", "default_branch"),
}


def check_operator(name: str, operator: Any) -> Operator:
    operator = as_operator(operator)
    if not isinstance(operator, Operator) or type(operator).__call__ is not Operator.__call__:
        raise TypeError(
            f"{name} must be an Operator that keeps the inherited __call__, but got "
            f"{type(operator).__name__}. Wrap a function of one sample in ElementOperator, or subclass "
            "BatchOperator for one of a whole batch."
        )
    return operator


def check_operators(operators: Any) -> list[Operator]:
    if isinstance(operators, str) or not isinstance(operators, Sequence):
        raise TypeError(f"operators must be a list of operators, but got {type(operators).__name__}.")
    return [check_operator(f"operators[{index}]", operator) for index, operator in enumerate(operators)]


@dataclasses.dataclass(frozen=True)
class CompositeOperatorConfig:
    """The arguments of `CompositeOperatorModule`. A field that the strategy doesn't use is an error.

    Attributes:
        merge_strategy: "concat" (the default), "stack", "sum", "mean" or "dict".
        merge_axis: an axis of the merged batch. The default is the last for "concat", and 0 for "stack".
        merge_fn: in place of `merge_strategy`. It takes a list with each operator's output for one sample,
            cut down to the fields that any of them wrote, and returns a dict of merged fields.
        weights: one for each operator, used as they are. The default is equal weights that sum to 1.
        learnable_weights: hold the weights in an `nnx.Param`.
        conditions: one `condition(sample)` or `condition(sample, key)` for each operator.
        router: `router(sample)` or `router(sample, key)`, which gives an operator's index.
        default_branch: the operator for an index that is out of range. The default is 0.
    """

    strategy: CompositionStrategy
    operators: Sequence[Operator]
    merge_strategy: MergeName | None = None
    merge_axis: int | None = None
    merge_fn: Callable[[list[Any]], Any] | None = None
    weights: Sequence[float] | None = None
    learnable_weights: bool = False
    conditions: Sequence[Callable[..., Any]] | None = None
    router: Callable[..., Any] | None = None
    default_branch: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.strategy, CompositionStrategy):
            raise TypeError(
                f"strategy must be a CompositionStrategy, one of {[s.name for s in _S]}, but got "
                f"{self.strategy!r}."
            )
        name, used = self.strategy.name, _FIELDS.get(self.strategy, ())
        object.__setattr__(self, "operators", check_operators(self.operators))
        if not self.operators and self.strategy not in CHAINS:
            raise ValueError(f"{name} needs at least one operator, but operators is empty.")
        for field in dataclasses.fields(self)[2:]:
            if field.name not in used and getattr(self, field.name) is not field.default:
                raise ValueError(
                    f"{name} doesn't use {field.name}. Beside operators, it takes {list(used) or 'nothing'}."
                )
        self._check_merge()
        if self.weights is not None:
            weights = checks.numbers("weights", self.weights)
            self._check_count("weights", weights)
            if not all(map(math.isfinite, weights)):
                raise ValueError(f"weights must be finite, but got {list(weights)}.")
        if "conditions" in used:
            if not isinstance(self.conditions, Sequence):
                raise ValueError(f"{name} needs conditions: a list with one function for each operator.")
            self._check_count("conditions", self.conditions)
            for index, condition in enumerate(self.conditions):
                _check_function(f"conditions[{index}]", condition)
        if "router" in used:
            if self.router is None:
                raise ValueError(
                    f"{name} needs a router: a function that gives each sample an operator's index."
                )
            _check_function("router", self.router)
        if self.default_branch is not None and checks.count("default_branch", self.default_branch, 0) >= len(
            self.operators
        ):
            raise ValueError(
                f"default_branch must be below {len(self.operators)}, the number of operators, but got "
                f"{self.default_branch}."
            )

    def _check_merge(self) -> None:
        if self.merge_fn is not None:
            _check_function("merge_fn", self.merge_fn)
            if self.merge_strategy is not None or self.merge_axis is not None:
                raise ValueError(
                    "merge_fn takes the place of merge_strategy and merge_axis. Give one or the other."
                )
        if self.merge_strategy is not None:
            checks.one_of("merge_strategy", self.merge_strategy, get_args(MergeName))
        if self.merge_axis is not None:
            checks.count("merge_axis", self.merge_axis, -64)
            if self.merge_strategy not in (None, "concat", "stack"):
                raise ValueError(
                    f"The merge {self.merge_strategy!r} doesn't use merge_axis; only 'concat' and 'stack' do."
                )

    def _check_count(self, name: str, values: Sequence[Any]) -> None:
        if len(values) != len(self.operators):
            labels = [operator._label() for operator in self.operators]
            raise ValueError(
                f"There are {len(values)} {name} for the {len(labels)} operators {labels}. Give one for each."
            )


def _check_function(name: str, fn: Any) -> None:
    if not callable(fn):
        raise TypeError(f"{name} must be a function, but got {fn!r}.")
