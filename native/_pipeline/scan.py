"""Many batches and a step on each, as one compiled program."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from native._core.fields import set_aside
from native._core.meshes import in_explicit_mesh, on_auto_axes, with_auto_axes
from native._core.narrowing import narrow_batch
from native._pipeline.graph import Graph
from native._pipeline.program import run_graph


class Schedule(NamedTuple):
    """Which rows of `table` each step takes."""

    table: Any
    rows: Sequence[np.ndarray]
    words: Sequence[np.ndarray]


def run_scan(
    graph: Graph,
    schedule: Schedule,
    step_fn: Callable[..., Any],
    modules: Sequence[Any],
    carry: Any,
    sharding: Any,
) -> Any:
    table, aside = set_aside(schedule.table)
    if aside:
        raise TypeError(
            f"scan can't pass the fields {list(aside)}, which aren't numeric. Leave them out of the source."
        )
    sizes = tuple(sorted({len(rows) for rows in schedule.rows}))
    padded = np.zeros((len(schedule.rows), sizes[-1]), np.int32)
    for row, indices in zip(padded, schedule.rows, strict=True):
        row[: len(indices)] = indices
    kinds = np.searchsorted(sizes, [len(rows) for rows in schedule.rows]).astype(np.int32)
    # One split of both keeps a module that is a stage and an argument a single module.
    everything = graph, tuple(modules)
    definition, state = nnx.split(everything)
    steps = padded, np.stack(schedule.words), kinds
    (state, final), outputs = _scan(
        definition, step_fn, sizes, sharding, state, carry, narrow_batch(table), steps
    )
    nnx.update(everything, state)
    return outputs if carry is None else (final, outputs)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _scan(
    definition: Any,
    step_fn: Callable[..., Any],
    sizes: tuple[int, ...],
    sharding: Any,
    state: Any,
    carry: Any,
    table: Any,
    steps: Any,
) -> Any:
    shapes: list[Any] = []

    def prepare(sharding: Any, state: Any, table: Any, rows: jax.Array, words: jax.Array) -> tuple[Any, Any]:
        everything = nnx.merge(definition, state, copy=True)
        batch = jax.tree.map(lambda column: jnp.take(column, rows, axis=0, mode="clip"), table)
        batch = run_graph(everything[0], batch, words, sharding)
        return nnx.state(everything), batch

    def step(size: int, carried: tuple[Any, Any], rows: jax.Array, words: jax.Array) -> Any:
        arguments = carried[0], table, rows[:size], words
        if sharding is not None and in_explicit_mesh():
            current, batch = on_auto_axes(prepare, sharding, size, *arguments)
        else:
            current, batch = prepare(sharding and with_auto_axes(sharding), *arguments)
        graph, modules = nnx.merge(definition, current, copy=True)
        if carry is None:
            new_carry, output = None, step_fn(*modules, batch)
        else:
            new_carry, output = _pair(step_fn(carried[1], *modules, batch))
        shapes.append(jax.tree.map(jnp.shape, output))
        if shapes[-1] != shapes[0]:
            raise ValueError(
                f"scan stacks step_fn's outputs, but they have the shapes {shapes[0]} and {shapes[-1]} for "
                f"batches of {list(sizes)} samples. Reduce over the batch, or make the pipeline with "
                "drop_last=True."
            )
        return (nnx.state((graph, modules)), new_carry), output

    def body(carried: Any, one: Any) -> Any:
        rows, words, kind = one
        return jax.lax.switch(kind, [functools.partial(step, size) for size in sizes], carried, rows, words)

    return jax.lax.scan(body, (state, carry), steps)


def _pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple) or len(result) != 2:
        raise TypeError(
            f"With init_carry, step_fn must return (carry, output), but it returned {type(result).__name__}."
        )
    return result
