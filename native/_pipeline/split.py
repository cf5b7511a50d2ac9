"""A chain of operators cut into a host part and a jitted tail."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.sharding import NamedSharding

from native._core.fields import expose
from native._core.keys import Key
from native._core.modes import ONE
from native._core.operator import Operator
from native._operators.windows import only_moves_pixels
from native._pipeline.explanation import Explanation
from native._pipeline.graph import linear
from native._pipeline.keyed import KeyedGraph
from native._pipeline.plan import Plan, host_steps
from native._pipeline.program import Snapshot
from native._pipeline.workspace import hold_workspace
from native.functional import Size


class Split:
    """A `SplitOperator` that holds no buffers, so that the facade can keep one for each chain."""

    def __init__(
        self,
        operator: Operator,
        size: Size | None = None,
        *,
        then: Sequence[Operator] = (),
        sharding: NamedSharding | None = None,
    ) -> None:
        self._graph, self._size = linear([operator, *then]), size
        graph = self._graph.flattened()
        self._plan = Plan(graph, host_steps(graph, size)[0], sharding)
        self._snapshot: Snapshot | None = None
        self._keyed: KeyedGraph | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_snapshot": None, "_keyed": None}

    def follow_edits(self, *, started: bool) -> None:
        """Plan again if the operators, or what they capture, have changed.

        With `started`, samples have been through the host part, so an edit to that waits for the next start.
        """
        if self._snapshot is not None and self._snapshot.is_current():
            return
        old, graph = self._plan, self._graph.flattened()
        plan = Plan(graph, host_steps(graph, self._size)[0], old.sharding)
        if started and list(map(id, plan.host.steps)) != list(map(id, old.host.steps)):
            self._plan = Plan(old.graph, old.cut, old.sharding)
        else:
            self._plan, self._snapshot = plan, Snapshot(self._graph)

    @property
    def has_host_part(self) -> bool:
        return self._plan.cut > 0

    @property
    def host_only_moves_pixels(self) -> bool:
        """Whether compiling the host part would give the very same pixels."""
        return all(map(only_moves_pixels, self._plan.host.steps))

    def start(self, sample: Any, key: Key) -> Any:
        return self._plan.host.run(sample, key)

    def finish(self, sample: Any, key: Key) -> Any:
        return expose(self._plan.tail(sample, key, ONE))

    def keyed_tail(self) -> KeyedGraph:
        """The tail as it is now, for a pending image to take as a step."""
        self.follow_edits(started=True)
        if self._keyed is None or self._keyed.graph is not self._plan.tail:
            self._keyed = KeyedGraph(self._plan.tail)
        return self._keyed

    def finish_batch(self, batch: Any, keys: Key) -> Any:
        self.follow_edits(started=True)
        return self._plan.run_tail(batch, np.stack(keys.words, 1))

    def explain(self) -> Explanation:
        return self._plan.explain()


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
        self._split = Split(operator, size, then=then, sharding=sharding)
        self._workspace = hold_workspace()

    @property
    def has_host_part(self) -> bool:
        return self._split.has_host_part

    def start(self, sample: Any, key: Key) -> Any:
        self._split.follow_edits(started=False)
        return self._split.start(sample, key)

    def finish(self, sample: Any, key: Key) -> Any:
        self._split.follow_edits(started=True)
        return self._split.finish(sample, key)

    def finish_batch(self, batch: Any, keys: Key) -> Any:
        """With a sharding that spans processes, `batch` and `keys` are this process's `local_rows`."""
        return self._split.finish_batch(batch, keys)

    def explain(self) -> Explanation:
        """The host's time is left at 0, since the caller is the one who can measure it."""
        return self._split.explain()
