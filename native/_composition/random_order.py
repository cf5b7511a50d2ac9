"""The operator that shuffles its children."""

from collections.abc import Sequence
from typing import Any

import jax
from flax import nnx

from native._composition.config import check_operators
from native._composition.container import Container
from native._core.keys import Key
from native._core.modes import Mode
from native._core.operator import Operator
from native._core.tracing import scan_keeping_unwritten
from native.functional import Size


class RandomOrder(Container):
    """Run every operator once, in an order drawn for each sample. Its one choice is that permutation.

    Under `jit`, each operator must keep the shapes and dtypes.
    """

    def __init__(self, operators: Sequence[Operator], *, rngs: nnx.Rngs | None = None) -> None:
        super().__init__(check_operators(operators), rngs)

    def _count_choices(self) -> int:
        return 1

    def output_size(self, size: Size | None) -> Size | None:
        return size if self._keeps(size) else None

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        params = self.draw(params, None) if isinstance(params, Key) else params
        branches, order = self._branches(), params["choices"][0]
        if not branches:
            return value
        if isinstance(order, Key):
            order = mode.each(lambda key: key.draws().permutation(len(branches)), order)
        indices = order.T if mode.batched else order

        def step(current: Any, index: Any) -> Any:
            loop = self._worth_looping(*self.operators)
            return mode.switch(index, branches, current, params["operators"], loop=loop)

        if isinstance(order, jax.core.Tracer):
            # The first step settles the inner form of each field, and a loop compiles the others once.
            return scan_keeping_unwritten(step, step(value, indices[0]), indices[1:])
        for index in indices:
            value = step(value, index)
        return value
