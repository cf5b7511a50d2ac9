"""A graph as an operator."""

from collections.abc import Mapping, Sequence
from typing import Any

from flax import nnx

from native._core.keys import Key
from native._core.modes import Mode
from native._core.operator import BuiltIn, Operator
from native._pipeline import picture
from native._pipeline.graph import SOURCE, Graph, from_edges, is_operator
from native.functional import Size


class Dag(BuiltIn, picture.Drawable):
    """Nodes and the edges between them, as an operator. `dag` makes one."""

    def __init__(self, graph: Graph, names: Sequence[str], rngs: nnx.Rngs | None) -> None:
        super().__init__(rngs=rngs)
        self.graph = graph
        self._names = tuple(names)

    @property
    def nodes(self) -> dict[str, Any]:
        """The modules by name, in the order that they run: topological, with ties in order of name."""
        return dict(zip(self._names, self.graph.modules, strict=True))

    def draw(self, key: Any, size: Size | None) -> Key:
        """A key, because a node can draw only once it sees its input."""
        return Key.of(key)

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        if not mode.batched and (
            stages := [name for name, node in self.nodes.items() if not is_operator(node)]
        ):
            raise ValueError(
                f"The nodes {stages} of this DAG take whole batches, but here it would get one sample at a "
                "time. Call it on a batch, after the steps that give every image the same size."
            )
        return self.graph.run(value, params, mode)

    def _subgraph(self) -> Graph:
        return self.graph

    def _children(self) -> tuple[Operator, ...]:
        return tuple(filter(is_operator, self.graph.modules))

    def _sizes(self, size: Size | None) -> dict[int, Size | None]:
        """The image's size after each node. One that is no operator is taken to keep its first input's."""
        sizes = {SOURCE: size}
        for index, (module, node) in enumerate(zip(self.graph.modules, self.graph.nodes, strict=True)):
            given = sizes[node.inputs[0]]
            sizes[index] = module.output_size(given) if is_operator(module) else given
        return sizes

    def output_size(self, size: Size | None) -> Size | None:
        return self._sizes(size)[self.graph.sink]

    def _traceable(self, size: Size) -> bool:
        sizes = self._sizes(size)
        return all(
            (given := sizes[node.inputs[0]]) is not None and module._traceable(given)
            for module, node in zip(self.graph.modules, self.graph.nodes, strict=True)
            if is_operator(module)
        )

    def _has_stages(self) -> bool:
        return not all(map(is_operator, self.graph.modules)) or super()._has_stages()

    def _is_built_in(self) -> bool:
        return all(is_operator(module) and module._is_built_in() for module in self.graph.modules)

    def _writes(self) -> frozenset[Any]:
        """Those of the operators that lead straight to the sink. Any other node may drop a field."""
        written: frozenset[Any] = frozenset()
        index = self.graph.sink
        while index != SOURCE and is_operator(self.graph.modules[index]):
            written |= self.graph.modules[index]._writes()
            index = self.graph.nodes[index].inputs[0]
        return written

    def _label(self) -> str:
        return "DAG"

    def _boxes(self) -> list[picture.Box]:
        return picture.boxes(self.graph, self._names, {})


def dag(
    nodes: Mapping[str, Any], edges: Mapping[str, Sequence[str]], sink: str, *, rngs: nnx.Rngs | None = None
) -> Dag:
    """A graph as an operator: it is called on a batch, nests in composites, and can be differentiated.

    >>> import numpy as np
    >>> from native import BrightnessOperator
    >>> graph = dag(
    ...     nodes={
    ...         "low": BrightnessOperator(1),
    ...         "high": BrightnessOperator(3),
    ...         "sum": lambda a, b: {"image": a["image"] + b["image"]},
    ...     },
    ...     edges={"low": [], "high": [], "sum": ["low", "high"]},
    ...     sink="sum",
    ... )
    >>> graph({"image": np.zeros((1, 1, 1, 1))})["image"].item()
    4.0

    Args:
        nodes: operators, and modules or functions that take and return whole batches. A module may hold
            parameters and state.
        edges: each node's predecessors, whose outputs it gets as arguments in this order. With `[]` it gets
            the batch. A node runs once, however many others use it.
        sink: the node whose output is the result.
        rngs: see `Operator`.
    """
    return Dag(*from_edges(nodes, edges, sink), rngs)
