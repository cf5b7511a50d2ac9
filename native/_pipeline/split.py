"""A chain of operators cut into a host part and a jitted tail."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.sharding import NamedSharding

from native._core.fields import expose
from native._core.keys import Key
from native._core.modes import ONE
from native._core.operator import Operator
from native._pipeline.explanation import Explanation
from native._pipeline.graph import linear
from native._pipeline.plan import Plan, host_steps
from native.functional import Size
from native.host import simd_resizing


class SplitOperator:
    """A pipeline's plan without the pipeline, for code that loads and batches samples by itself.

    `start` runs the host part on one sample. Its results can be stacked and given to `finish_batch`, which is
    one compiled program, or be given one at a time to `finish`, with the same draws. A sample's key is that
    of a pipeline whose stages are the operator and then those of `then`.

    Args:
        size: the (height, width) of every image, or None where it varies.
        then: more operators, for the end of the tail.
        sharding: as for `Pipeline`.
    """

    def __init__(
        self,
        operator: Operator,
        size: Size | None = None,
        *,
        then: Sequence[Operator] = (),
        sharding: NamedSharding | None = None,
    ) -> None:
        graph = linear([operator, *then]).flattened()
        self._plan = Plan(graph, host_steps(graph, size)[0], sharding)

    @property
    def has_host_part(self) -> bool:
        return self._plan.cut > 0

    def start(self, sample: Any, key: Key) -> Any:
        with simd_resizing():
            return self._plan.host.run(sample, key)

    def finish(self, sample: Any, key: Key) -> Any:
        return expose(self._plan.tail(sample, key, ONE))

    def finish_batch(self, batch: Any, keys: Key) -> Any:
        """With a sharding that spans processes, `batch` and `keys` are this process's `local_rows`."""
        return self._plan.run_tail(batch, np.stack(keys.words, 1))

    def explain(self) -> Explanation:
        """The host's time is left at 0, since the caller is the one who can measure it."""
        return self._plan.explain()
