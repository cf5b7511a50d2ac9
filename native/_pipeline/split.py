"""A chain of operators cut into a host part and a jitted tail."""

from typing import Any

import numpy as np

from native._core.fields import expose
from native._core.keys import Key
from native._core.modes import ONE
from native._core.operator import Operator
from native._core.snapshot import Snapshot
from native._pipeline.cut import find_cut
from native._pipeline.graph import linear
from native._pipeline.keyed import KeyedGraph
from native._pipeline.plan import Plan
from native.functional import Size


class Split:
    """A pipeline's plan without the pipeline, for code that loads and batches samples by itself.

    `start` runs the host part on one sample. Its results can be stacked and given to `finish_batch`, which is
    one compiled program, or be given one at a time to `finish`, with the same draws.

    Args:
        size: the (height, width) of every image, or None where it varies.
    """

    def __init__(self, operator: Operator, size: Size | None = None) -> None:
        self._graph, self._size = linear([operator]), size
        self._snapshot: Snapshot | None = None
        self._plan = self._new_plan()
        self._keyed: KeyedGraph | None = None

    def _new_plan(self) -> Plan:
        graph = self._graph.flattened()
        return Plan(graph, find_cut(graph, self._size))

    def _follow_edits(self, *, started: bool) -> Plan:
        """With `started`, samples have been through the host part, so an edit to that waits for a start."""
        if self._snapshot is None or not self._snapshot.is_current():
            old, plan = self._plan, self._new_plan()
            if started and list(map(id, plan.host.steps)) != list(map(id, old.host.steps)):
                self._plan = Plan(old.graph, old.cut)
            else:
                self._plan, self._snapshot = plan, Snapshot.of(self._graph)
        return self._plan

    def start(self, sample: Any, key: Key) -> Any:
        return self._follow_edits(started=False).host.run(sample, key)

    def finish(self, sample: Any, key: Key) -> Any:
        return expose(self._follow_edits(started=True).tail(sample, key, ONE))

    def keyed_tail(self) -> KeyedGraph:
        """The tail as it is now, for a pending image to take as a step."""
        tail = self._follow_edits(started=True).tail
        if self._keyed is None or self._keyed.graph is not tail:
            self._keyed = KeyedGraph(tail)
        return self._keyed

    def finish_batch(self, batch: Any, keys: Key) -> Any:
        return self._follow_edits(started=True).run_tail(batch, np.stack(keys.words, 1))
