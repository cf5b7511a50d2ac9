"""The operator that wraps a function."""

from collections.abc import Callable
from typing import Any

import jax
from flax import nnx

from native._core.operator import Operator
from native.functional import Size


class ElementOperator(Operator):
    """Run `fn(sample, key) -> sample` on each sample, with a JAX key of its own.

    >>> invert = ElementOperator(lambda sample, key: {**sample, "image": 1 - sample["image"]})
    >>> invert({"image": jax.numpy.zeros((2, 1, 1, 1))})["image"].ravel().tolist()
    [1.0, 1.0]
    """

    def __init__(self, fn: Callable[[Any, jax.Array], Any], *, rngs: nnx.Rngs | None = None) -> None:
        super().__init__(rngs=rngs)
        if not callable(fn):
            raise TypeError(f"fn must be a function (sample, key) -> sample, but got {fn!r}.")
        self.fn = fn

    def draw(self, key: Any, size: Size | None) -> Any:
        return key

    def apply(self, sample: Any, params: Any) -> Any:
        return self.fn(sample, params)

    def _label(self) -> str:
        return f"ElementOperator({getattr(self.fn, '__name__', type(self.fn).__name__)})"
