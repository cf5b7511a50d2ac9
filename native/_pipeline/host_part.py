"""The steps of a graph that run on the host, before the images share a size."""

from typing import Any

import numpy as np
from flax import nnx

from native import host
from native._core.keys import Key
from native._core.modes import ONE
from native._core.operator import CallCount
from native._operators.windows import changes_only_the_image
from native._pipeline.graph import Graph, follow
from native.functional import Size


class HostPart:
    """A graph's first `cut` steps.

    Attributes:
        fixed: how many of the first steps draw nothing, so that a cache can keep their result.
        fields: the fields beside "image" that the steps would move, if a sample had them.
        output_size: the images' size afterwards, or None if it depends on their size before.
        has_variables: whether a step holds something that training may update between two batches.
    """

    def __init__(self, graph: Graph, cut: int) -> None:
        self._graph = graph
        self.steps: list[Any] = list(graph.modules)[:cut]
        self.fixed = next(
            (at for at, step in enumerate(self.steps) if not changes_only_the_image(step) or step._random),
            cut,
        )
        self.fields = {name for step in self.steps for name in step._writes()} - {"image"}
        self.output_size: Size | None = None
        for step in self.steps:
            self.output_size = step.output_size(self.output_size)
        self.has_variables = any(map(_holds_variables, self.steps))
        self._cache_key: str | None = None

    @property
    def cache_key(self) -> str:
        """Text that differs wherever the `fixed` steps' pixels may differ. Stored caches are keyed on it."""
        if self._cache_key is None:
            self._cache_key = _cache_key(self.steps[: self.fixed])
        return self._cache_key

    def run(self, sample: Any, key: Key, start: int = 0, stop: int | None = None) -> Any:
        """The steps from `start` to `stop`, on one sample."""
        for index in range(start, len(self.steps) if stop is None else stop):
            sample = self._graph.run_node(index, [sample], key, ONE)
        return sample

    def key_of_step(self, keys: Key, index: int) -> Key:
        """What the step at `index` draws from, for samples with `keys`."""
        return follow(keys, self._graph.nodes[index].path) if self.steps[index]._random else keys


def _holds_variables(step: Any) -> bool:
    return not step._is_built_in() and any(
        isinstance(node, nnx.Variable) and not isinstance(node, CallCount | nnx.RngState)
        for _, node in nnx.iter_graph(step)
    )


def _cache_key(steps: list[Any]) -> str:
    described = [
        (type(step).__name__, [pair for pair in sorted(vars(step).items()) if _is_setting(pair[0])])
        for step in steps
    ]
    with np.printoptions(threshold=2**62, floatmode="unique"):
        return f"{described} {host.resizer_name()}" if steps else ""


def _is_setting(name: str) -> bool:
    return not name.startswith("_") and name not in ("rngs", "roles", "field")
