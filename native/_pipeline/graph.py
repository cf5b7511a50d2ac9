"""A pipeline's stages and the edges between them."""

import graphlib
import heapq
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flax import nnx

from native._core.fields import expose, finish, restore
from native._core.image_operator import ImageOperator, Role
from native._core.keys import Key
from native._core.mesh_constants import beside_constants
from native._core.modes import Mode
from native._core.operator import Operator, as_operator
from native._core.stages import call_stage
from native.host import add_context

SOURCE = -1


class Node(NamedTuple):
    """A module's inputs and key within a graph."""

    label: str
    inputs: tuple[int, ...]
    """The indices of the nodes that feed this one, or `SOURCE`."""
    path: tuple[int, ...]
    """From a sample's key to this node's."""


def is_operator(module: Any) -> bool:
    return isinstance(module, Operator) and type(module).__call__ is Operator.__call__


def name_of(module: Any) -> str:
    return (
        module._label()
        if isinstance(module, Operator)
        else getattr(module, "__name__", type(module).__name__)
    )


def follow(key: Key, path: tuple[int, ...]) -> Key:
    for index in path:
        key = key.child(index)
    return key


def _run_module(module: Any, inputs: list[Any], keys: Key, mode: Mode) -> Any:
    if is_operator(module):
        return module._run(inputs[0], keys, mode)
    plain = [expose(value) for value in inputs]
    result = call_stage(module, plain, keys, mode)
    if result is None:
        raise TypeError("A stage must return a batch, but this one returned None.")
    return restore(result, plain[0], inputs[0])


class Graph(nnx.Module):
    """Modules in the order that they run. `sink` is the index of the one whose output is the result."""

    def __init__(self, modules: Sequence[Any], nodes: Sequence[Node], sink: int) -> None:
        self.modules = nnx.List(modules)
        self.nodes = tuple(nodes)
        self.sink = sink

    def __call__(self, batch: Any, keys: Key, mode: Mode) -> Any:
        result = self.run(batch, keys, mode)
        return finish(result) if mode.batched else result

    def run(self, batch: Any, keys: Key, mode: Mode) -> Any:
        """The sink's output, in the inner form that operators pass along."""
        outputs = {SOURCE: batch}
        for index in range(len(self.nodes)):
            outputs[index] = self.run_node(
                index, [outputs[at] for at in self.nodes[index].inputs], keys, mode
            )
        return outputs[self.sink]

    def run_node(self, index: int, inputs: list[Any], keys: Key, mode: Mode) -> Any:
        module, node = self.modules[index], self.nodes[index]
        try:
            return beside_constants(_run_module, module, inputs, follow(keys, node.path), mode)
        except Exception as error:
            add_context(error, f"in {node.label}")
            raise

    def flattened(self) -> "Graph":
        """The same computation, with each chain and each nested graph opened up into a node for each step."""
        modules: list[Any] = []
        nodes: list[Node] = []
        sink = self._open_into(modules, nodes, Node("", (SOURCE,), ()))
        return Graph(modules, nodes, sink)

    def _open_into(self, modules: list[Any], nodes: list[Node], outer: Node) -> int:
        """Append this graph's steps, which take the place of `outer`. Gives the new index of the sink."""
        moved = {SOURCE: outer.inputs[0]}
        for index, (module, node) in enumerate(zip(self.modules, self.nodes, strict=True)):
            inputs = tuple(moved[at] for at in node.inputs)
            for step, path in module._steps() if is_operator(module) else [(module, ())]:
                within = f"step {'.'.join(map(str, path))} ({name_of(step)}) of " if path else ""
                label = within + node.label + (outer.label and f" of {outer.label}")
                opened = Node(label, inputs, outer.path + node.path + path)
                if is_operator(step) and (subgraph := step._subgraph()) is not None:
                    inputs = (subgraph._open_into(modules, nodes, opened),)
                else:
                    modules.append(step)
                    nodes.append(opened)
                    inputs = (len(nodes) - 1,)
            moved[index] = inputs[0]
        return moved[self.sink]

    def image_fields(self) -> set[Any]:
        """The fields that its operators take for images."""
        operators = [node for _, node in nnx.iter_graph(self) if isinstance(node, ImageOperator)]
        return {"image"} | {name for each in operators for name, role in each.roles if role is Role.IMAGE}

    def leading_chain(self) -> int:
        """How many of the first nodes are operators of one sample that all of the batch flows through."""
        for index, (module, node) in enumerate(zip(self.modules, self.nodes, strict=True)):
            later = [at for other in self.nodes[index + 1 :] for at in other.inputs]
            alone = node.inputs == (index - 1,) and min([self.sink, *later]) >= index
            if not (alone and is_operator(module)) or module._sees_batch():
                return index
        return len(self.nodes)

    def after(self, cut: int) -> "Graph":
        """The graph without the first `cut` nodes of its leading chain."""
        nodes = [node._replace(inputs=tuple(at - cut for at in node.inputs)) for node in self.nodes[cut:]]
        return Graph(list(self.modules)[cut:], nodes, self.sink - cut)


def _checked_stage(label: str, module: Any) -> Any:
    if isinstance(module, type) or not callable(module):
        raise TypeError(f"{label} must be an nnx.Module that takes and returns a batch, but got {module!r}.")
    return as_operator(module)


def linear(stages: Sequence[Any]) -> Graph:
    if not isinstance(stages, Sequence):
        raise TypeError(f"stages must be a list of modules, but got {type(stages).__name__}.")
    stages = [_checked_stage(f"stages[{index}]", stage) for index, stage in enumerate(stages)]
    nodes = [
        Node(f"stage {index} ({name_of(stage)})", (index - 1,), (index,))
        for index, stage in enumerate(stages)
    ]
    return Graph(stages, nodes, len(stages) - 1)


def from_edges(
    nodes: Mapping[str, Any], edges: Mapping[str, Sequence[str]], sink: str
) -> tuple[Graph, list[str]]:
    """The graph and its nodes' names, in topological order with ties in order of name."""
    known = sorted(nodes)
    if sink not in nodes:
        raise ValueError(f"The sink {sink!r} is not a node. The nodes are {known}.")
    for name in edges:
        if name not in nodes:
            raise ValueError(f"edges has an entry for the unknown node {name!r}. The nodes are {known}.")
    nodes = {name: _checked_stage(f"The node {name!r}", module) for name, module in nodes.items()}
    for name, module in nodes.items():
        if name not in edges:
            raise ValueError(
                f"The node {name!r} has no entry in edges. Give it [] to feed it the source's batch."
            )
        if isinstance(edges[name], str) or not isinstance(edges[name], Sequence):
            raise TypeError(f"edges[{name!r}] must be a list of names, but got {edges[name]!r}.")
        for before in edges[name]:
            if before not in nodes:
                raise ValueError(f"edges[{name!r}] names the unknown node {before!r}. The nodes are {known}.")
        if len(edges[name]) > 1 and is_operator(module):
            raise ValueError(
                f"The node {name!r} is an operator, which takes one batch, but edges gives it "
                f"{list(edges[name])}. Put a module that merges them before it."
            )
    order = _topological(edges)
    index_of = {name: index for index, name in enumerate(order)}
    described = [
        Node(
            f"node {name!r} ({name_of(nodes[name])})",
            tuple(index_of[at] for at in edges[name]) or (SOURCE,),
            (index,),
        )
        for index, name in enumerate(order)
    ]
    return Graph([nodes[name] for name in order], described, index_of[sink]), order


def _topological(edges: Mapping[str, Sequence[str]]) -> list[str]:
    sorter = graphlib.TopologicalSorter(edges)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise ValueError(
            f"The edges form a cycle: {' -> '.join(map(repr, error.args[1]))}. Remove one of them."
        ) from None
    order: list[str] = []
    ready: list[str] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, name)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order
