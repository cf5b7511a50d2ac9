"""Many batches and a step on each, as one compiled program."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import errors, nnx

from native._core.closures import Captured, captured_by
from native._core.fields import set_aside
from native._core.host_draws import without_host_draws
from native._core.meshes import in_explicit_mesh, mesh_for_constants, on_auto_axes, to_mesh, with_auto_axes
from native._core.narrowing import narrow_batch
from native._core.stages import written_state
from native._pipeline.graph import Graph
from native._pipeline.job import with_mask
from native._pipeline.program import run_graph


class ScanInputs(NamedTuple):
    """A scan's samples, and the rows of them and the keys that each step takes."""

    table: Any
    rows: Sequence[np.ndarray]
    words: Sequence[np.ndarray]
    real: np.ndarray | None
    """How many rows of each step aren't padding, where batches carry a mask."""


class _StaticArguments(NamedTuple):
    """All that a scan's program is compiled for, beside the shapes of its arguments."""

    definition: Any
    step_fn: Callable[..., Any]
    captured: Captured
    sizes: tuple[int, ...]
    sharding: Any
    wrt: int | None
    """The index among the modules of the one that `step_fn` differentiates the batch with respect to."""


def run_scan(
    graph: Graph,
    inputs: ScanInputs,
    step_fn: Callable[..., Any],
    modules: Sequence[Any],
    carry: Any,
    sharding: Any,
    wrt: nnx.Module | None = None,
) -> Any:
    index = None if wrt is None else _index_of(wrt, modules, graph)
    table, aside = set_aside(inputs.table)
    if aside:
        raise TypeError(
            f"scan can't pass the fields {list(aside)}, which aren't numeric. Leave them out of the source."
        )
    sizes = tuple(sorted({len(rows) for rows in inputs.rows}))
    padded = np.zeros((len(inputs.rows), sizes[-1]), np.int32)
    for row, indices in zip(padded, inputs.rows, strict=True):
        row[: len(indices)] = indices
    kinds = np.searchsorted(sizes, [len(rows) for rows in inputs.rows]).astype(np.int32)
    # One split of both keeps a module that is a stage and an argument a single module.
    everything = graph, tuple(modules)
    definition, state = nnx.split(everything)
    steps = padded, np.stack(inputs.words), inputs.real, kinds
    static = _StaticArguments(definition, step_fn, captured_by(graph, step_fn), sizes, sharding, index)
    arguments = state, carry, narrow_batch(table)
    with mesh_for_constants(sharding, static.captured.arrays()):
        if sharding is not None:
            arguments = to_mesh(
                arguments, (sharding if in_explicit_mesh() else with_auto_axes(sharding)).mesh
            )
        result = _scan(static, *arguments, steps)
    (state, final), outputs = result if sharding is None else to_mesh(result, sharding.mesh)
    nnx.update(everything, state)
    return outputs if carry is None else (final, outputs)


def _variables(module: nnx.Module) -> dict[Any, nnx.Variable]:
    return dict(nnx.to_flat_state(nnx.state(module, nnx.Variable)))


def _index_of(wrt: nnx.Module, modules: Sequence[Any], graph: Graph) -> int:
    index = next((index for index, module in enumerate(modules) if module is wrt), None)
    if index is None:
        raise ValueError(
            f"wrt must be one of modules, but it is another {type(wrt).__name__}. Add it to them."
        )
    if set(map(id, _variables(wrt).values())).isdisjoint(map(id, _variables(graph).values())):
        raise ValueError(
            f"wrt, a {type(wrt).__name__}, shares no variable with the compiled stages, so no gradient could "
            "reach it. Pass a stage, or a module that holds one, and put it after the steps that run on the "
            "host."
        )
    return index


def _with_variables_of(graph: Graph, original: nnx.Module, copy: nnx.Module) -> Graph:
    """The graph, with `copy`'s variable in place of each that it shares with `original`."""
    old = _variables(original)
    if type(copy) is not type(original) or (new := _variables(copy)).keys() != old.keys():
        raise TypeError(
            "The function that makes the batch takes the module that wrt names, a "
            f"{type(original).__name__}, but got a {type(copy).__name__} with other variables."
        )
    moved = {id(variable): new[path] for path, variable in old.items()}
    definition, state = nnx.split(graph)
    return nnx.merge(definition, nnx.map_state(lambda _, leaf: moved.get(id(leaf), leaf), state))


@functools.partial(jax.jit, static_argnums=0)
def _scan(static: _StaticArguments, state: Any, carry: Any, table: Any, steps: Any) -> Any:
    definition, step_fn, captured, sizes, sharding, wrt = static
    shapes: list[Any] = []

    def prepare(graph: Graph, rows: jax.Array, words: jax.Array) -> Any:
        def run(sharding: Any, graph: Graph, table: Any, rows: jax.Array, words: jax.Array) -> Any:
            batch = jax.tree.map(lambda column: jnp.take(column, rows, axis=0, mode="clip"), table)
            return run_graph(graph, batch, words, sharding)

        if sharding is None or not in_explicit_mesh():
            return run(sharding and with_auto_axes(sharding), graph, table, rows, words)
        outline, before = nnx.split(graph)

        def run_copy(sharding: Any, state: Any, *arguments: Any) -> tuple[Any, Any]:
            copy = nnx.merge(outline, state, copy=True)
            batch = run(sharding, copy, *arguments)
            return written_state(state, nnx.state(copy)), batch

        written, batch = on_auto_axes(run_copy, sharding, len(rows), before, table, rows, words)
        nnx.update(graph, written)
        return batch

    def step(size: int, carried: tuple[Any, Any], rows: jax.Array, words: jax.Array, real: Any) -> Any:
        graph, modules = nnx.merge(definition, carried[0], copy=True)

        def batch_from(graph: Graph) -> Any:
            batch = prepare(graph, rows[:size], words)
            return batch if real is None else with_mask(batch, jnp.arange(size) < real)

        def make_batch(module: nnx.Module) -> Any:
            try:
                return batch_from(_with_variables_of(graph, modules[wrt], module))
            except errors.TraceContextError as error:
                error.add_note("Under a gradient, wrt must hold every stage that changes its own state.")
                raise

        batch = batch_from(graph) if wrt is None else make_batch
        if carry is None:
            new_carry, output = None, step_fn(*modules, batch)
        else:
            new_carry, output = _pair(step_fn(carried[1], *modules, batch))
        shapes.append(jax.tree.map(jnp.shape, output))
        if shapes[-1] != shapes[0]:
            raise ValueError(
                f"scan stacks step_fn's outputs, but they have the shapes {shapes[0]} and {shapes[-1]} for "
                f"batches of {list(sizes)} samples. Reduce over the batch, or make the pipeline with "
                "drop_last=True or pad_last=True."
            )
        return (nnx.state((graph, modules)), new_carry), output

    def body(carried: Any, one: Any) -> Any:
        *arguments, kind = one
        return jax.lax.switch(kind, [functools.partial(step, size) for size in sizes], carried, *arguments)

    return without_host_draws(captured.generators, lambda: jax.lax.scan(body, (state, carry), steps))


def _pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple) or len(result) != 2:
        raise TypeError(
            f"With init_carry, step_fn must return (carry, output), but it returned {type(result).__name__}."
        )
    return result
