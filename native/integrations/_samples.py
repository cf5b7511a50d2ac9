"""What running an operator on another library's samples takes."""

from typing import Any

import jax
import numpy as np

from native._core.operator import Operator
from native._pipeline.split import Split
from native._pipeline.stacking import stackable


def split(operator: Operator) -> Split:
    if not isinstance(operator, Operator):
        raise TypeError(
            f"operator must be a native.Operator, but got {type(operator).__name__}. Join several with "
            "native.sequential. For a torchvision-style transform, use datarax_compat.integrations."
        )
    if operator._sees_batch():
        raise ValueError(
            f"{operator._label()} mixes the samples of a batch, so its results would depend on how they "
            "happen to be batched. Call it on the batches that you train on."
        )
    return Split(operator)


def finish(operator: Split, sample: Any, key: Any) -> Any:
    """The rest of the operator for one started sample, with no program to compile."""
    result = operator.finish(sample, key)
    return jax.tree.map(_as_array, result)


def _as_array(leaf: Any) -> Any:
    return leaf if isinstance(leaf, str | bytes | int | float) else np.asarray(stackable(leaf))
