"""The base of operators that see the whole batch."""

from typing import Any

import jax

from native._core.fields import expose, image_size, restore
from native._core.keys import Key
from native._core.modes import Mode
from native._core.operator import Operator


class BatchOperator(Operator):
    """An operator that mixes samples: `draw` is called once for a batch, and `apply` gets the whole batch.

    Its draws therefore depend on the batch size, unlike those of other operators.
    """

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        if not mode.batched:
            raise ValueError(
                f"{self._label()} needs a whole batch, but here it would get one sample at a time. "
                "Put it after the steps that give every image the same size."
            )
        if isinstance(params, Key):
            sample = jax.tree.map(lambda leaf: leaf[0], value)
            params = self.draw(Key(*(word[0] for word in params.words)).to_jax(), image_size(sample))
        plain = expose(value)
        return restore(self.apply(plain, params), plain, value)

    def _mixes_samples(self) -> bool:
        return True
