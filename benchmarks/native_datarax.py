"""Each strategy and DAG recipe against the `datarax` package.

Run `python -m benchmarks.native_datarax --python PATH`, where PATH is a Python 3.12 that has `datarax`. Both
sides run in that one process, so on one version of JAX. Each iterates a pipeline of its own, with the same
functions and the same JAX arrays.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

import native
from benchmarks.native_timing import check_same, drain, parse_arguments, random_batch

WORKLOADS = [(32, 8, 200), (32, 128, 20), (224, 32, 4)]
"""The image's side, the batch size and the number of batches."""

FUNCTIONS = {
    "normalize": lambda image: (image - 0.5) / 0.25,
    "brighten": lambda image: (image + 0.1).clip(0, 1),
    "invert": lambda image: 1 - image,
}
CONDITIONS = [lambda s: s["label"] % 2 == 0, lambda s: s["label"] % 2 == 1, lambda s: s["label"] % 3 == 0]
FIELDS: dict[str, dict[str, Any]] = {
    "CONDITIONAL_SEQUENTIAL": {"conditions": CONDITIONS},
    "PARALLEL": {"merge_strategy": "stack", "merge_axis": -1},
    "WEIGHTED_PARALLEL": {"weights": [0.5, 0.3, 0.2]},
    "CONDITIONAL_PARALLEL": {"conditions": CONDITIONS, "merge_strategy": "mean"},
    "BRANCHING": {"router": lambda sample: sample["label"] % 3},
}
RECIPES: dict[str, tuple[list[str], Callable[..., jax.Array]]] = {
    "stack": (["normalize", "invert"], lambda *images: jnp.stack(images, 1)),
    "average": (["brighten", "invert"], lambda a, b: (a + b) / 2),
    "branch": ([], lambda x: jax.lax.cond(x.mean() < 0.3, FUNCTIONS["brighten"], lambda x: x, x)),
    "concat": (["normalize", "brighten", "invert"], lambda *images: jnp.concatenate(images, -1)),
}


class Node(nnx.Module):
    def __init__(self, fn: Callable[..., jax.Array]) -> None:
        self.fn = fn

    def __call__(self, *batches: Any) -> Any:
        return {**batches[0], "image": self.fn(*(batch["image"] for batch in batches))}


def our_composite(name: str) -> nnx.Module:
    operators = [
        native.ElementOperator(lambda sample, key, fn=fn: {**sample, "image": fn(sample["image"])})
        for fn in FUNCTIONS.values()
    ]
    config = native.CompositeOperatorConfig(
        native.CompositionStrategy[name], operators, **FIELDS.get(name, {})
    )
    return native.CompositeOperatorModule(config, rngs=nnx.Rngs(0))


def their_composite(name: str) -> nnx.Module:
    from datarax.operators import composite_operator as theirs
    from datarax.operators.element_operator import ElementOperator, ElementOperatorConfig

    operators = [
        ElementOperator(
            ElementOperatorConfig(stochastic=False),
            lambda element, key, fn=fn: element.update_data({"image": fn(element.data["image"])}),
        )
        for fn in FUNCTIONS.values()
    ]
    fields = FIELDS.get(name, {}) | ({"mix_fields": ["image"]} if name == "WEIGHTED_PARALLEL" else {})
    config = theirs.CompositeOperatorConfig(
        strategy=theirs.CompositionStrategy[name], operators=operators, **fields
    )
    return theirs.CompositeOperatorModule(config, rngs=nnx.Rngs(0))


def pairs(side: int, batch_size: int, count: int) -> Iterator[tuple[str, Any, Any]]:
    """Each case's name, our pipeline and theirs."""
    from datarax import Pipeline
    from datarax.sources.memory_source import MemorySource, MemorySourceConfig

    data = jax.device_put(random_batch(count * batch_size, side))
    ours = {"source": native.MemorySource(data), "batch_size": batch_size}
    theirs = {"source": MemorySource(MemorySourceConfig(), data), "batch_size": batch_size}
    for name in native.CompositionStrategy.__members__:
        yield (
            name,
            native.Pipeline(stages=[our_composite(name)], rngs=nnx.Rngs(0), **ours),
            Pipeline(stages=[their_composite(name)], rngs=nnx.Rngs(0), **theirs),
        )
    for name, (roots, merge) in RECIPES.items():
        nodes = {root: Node(FUNCTIONS[root]) for root in roots} | {name: Node(merge)}
        graph = {"nodes": nodes, "edges": {root: [] for root in roots} | {name: roots}, "sink": name}
        yield (
            f"recipe: {name}",
            native.Pipeline.from_dag(rngs=nnx.Rngs(0), **graph, **ours),
            Pipeline.from_dag(rngs=nnx.Rngs(0), **graph, **theirs),
        )


def their_epoch(pipeline: Any) -> None:
    pipeline.reset()
    drain(pipeline)


def main() -> None:
    timer, arguments = parse_arguments(__doc__, python="a Python that has datarax; the default is this one")
    if arguments.python:
        command = [
            Path(arguments.python).absolute(),
            "-m",
            __spec__.name,
            f"--rounds={timer.rounds}",
            f"--clock={timer.clock}",
        ]
        sys.exit(subprocess.run(command, cwd=Path(__file__).parents[1]).returncode)
    try:
        import datarax
    except ImportError:
        sys.exit("This Python has no datarax. Name one that does with --python.")
    print(f"{timer} for an epoch, native / datarax {datarax.__version__}")
    for side, batch_size, count in WORKLOADS:
        print(f"{side} px, batches of {batch_size}")
        for name, ours, theirs in pairs(side, batch_size, count):
            check_same(name, ours, theirs)
            print(f"  {name:<24}{timer.ratio(partial(drain, ours), partial(their_epoch, theirs))}")


if __name__ == "__main__":
    main()
