"""A graph as one compiled program, with its modules' state read before each batch and written after."""

import functools
import operator
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax.sharding import NamedSharding

from native._core.closures import Captured, captured_by
from native._core.eager import is_eager
from native._core.fields import batch_length
from native._core.host_draws import without_host_draws
from native._core.meshes import in_explicit_mesh, mesh_for_constants, on_auto_axes, to_mesh, with_auto_axes
from native._core.modes import Batched
from native._core.narrowing import narrow_batch
from native._core.operator import CallCount
from native._pipeline import interleaving
from native._pipeline.graph import Graph
from native._pipeline.job import sample_keys
from native._pipeline.outputs import large_outputs
from native._pipeline.placement import put_on_devices
from native._pipeline.workspace import Kept, keep_program, workspace
from native._sources.protocol import Rows
from native.kernels._promotion import standard_promotion

_MOST_SMALL_SIDE = 32


def run_graph(graph: Graph, batch: Any, words: Any, sharding: NamedSharding | None) -> Any:
    with standard_promotion():
        batch = batch.gather() if isinstance(batch, Rows) else interleaving.undo(batch)
        keys = sample_keys(words, batch_length(batch))
        if sharding is not None:
            batch, keys = jax.lax.with_sharding_constraint((batch, keys), sharding)
        return graph(batch, keys, Batched(sharding))


_shape_and_dtype = operator.attrgetter("shape", "dtype")


def _signature(batch: Any) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(batch)
    return structure, *map(_shape_and_dtype, leaves)


def _is_variable(value: Any) -> bool:
    # This runs for each variable and batch, and `isinstance` would call Python code in Variable's metaclass.
    return issubclass(type(value), nnx.Variable)


def _raw(holder: Any) -> Any:
    return holder.get_raw_value() if _is_variable(holder) else holder


def _split(graph: Graph) -> Any:
    """The definition, the call counts, and the rest of the state."""
    return nnx.split(graph, CallCount, ...)


class _Compiled(NamedTuple):
    """A graph's jitted functions."""

    nested: Any
    """(state, batch, words) -> (batch, the state that changed)."""
    plain: Any
    """The same, with options for the compiler, which JAX takes only outside its transformations."""
    into: Callable[..., Any]
    """As `nested`, with a last argument of arrays to write the large outputs into."""


def _compiler_options(batch: Any) -> dict[str, Any]:
    """At its default level, LLVM unrolls a short row's loop into scalar code, which takes twice as long."""
    shapes = [leaf.shape for leaf in jax.tree.leaves(batch) if leaf.ndim == 4]
    is_small = bool(shapes) and all(max(shape[1:]) <= _MOST_SMALL_SIDE for shape in shapes)
    return {"xla_backend_optimization_level": 2} if is_small and jax.default_backend() == "cpu" else {}


def _compile(
    definition: Any,
    counts: Any,
    structure: Any,
    sharding: NamedSharding | None,
    captured: Captured,
    options: dict[str, Any],
) -> _Compiled:
    # A pipeline gives its operators their keys, so their own call counts needn't travel with each batch.
    unused = counts.unflatten([np.zeros(2, np.uint32)] * counts.num_leaves)

    def run(sharding: Any, given: dict[int, Any], batch: Any, words: Any) -> tuple[dict[int, Any], Any]:
        values = list(given.values())

        def trace() -> tuple[Graph, Any]:
            graph = nnx.merge(definition, unused, structure.unflatten(jax.tree.leaves(values)), copy=True)
            return graph, run_graph(graph, batch, words, sharding)

        graph, result = without_host_draws(captured.generators, trace)
        after, _, state = _split(graph)
        if after != definition:
            raise ValueError(
                "A stage added or changed a plain attribute while it ran, which a compiled program can't do. "
                "Hold whatever changes in an nnx.Variable that the stage makes in __init__."
            )
        new_values = [_raw(holder) for holder in jax.tree.leaves(state, is_leaf=_is_variable)]
        return {
            at: new
            for at, (old, new) in enumerate(zip(values, new_values, strict=True))
            if not all(map(operator.is_, jax.tree.leaves(old), jax.tree.leaves(new)))
        }, result

    def tail(values: list[Any], batch: Any, words: Any) -> tuple[Any, dict[int, Any]]:
        arguments = dict(enumerate(values)), batch, words
        if sharding is not None and in_explicit_mesh():
            return on_auto_axes(run, sharding, batch_length(batch), *arguments)[::-1]
        return run(sharding and with_auto_axes(sharding), *arguments)[::-1]

    def tail_into(values: list[Any], batch: Any, words: Any, spares: list[jax.Array]) -> Any:
        del spares
        return nested(values, batch, words)

    nested = jax.jit(tail)
    into = jax.jit(tail_into, donate_argnums=3, keep_unused=True)
    return _Compiled(nested, jax.jit(tail, compiler_options=options), into)


class _Variant:
    """A program for one shape of batch."""

    def __init__(self, kept: Kept, large: dict[int, jax.ShapeDtypeStruct]) -> None:
        self.kept = weakref.ref(kept)
        self.large = large
        self.has_effects: bool | None = None


class Relaunch(NamedTuple):
    """A program's call in two halves, for more batches of a form that it has run on.

    `start` changes nothing, so the caller can look for edits to the stages while the program runs.
    """

    start: Callable[[Any, np.ndarray], Any]
    """(batch, words) -> what `finish` takes, or None if the batch must go the usual way."""
    finish: Callable[[Any], Any]
    """Writes the stages' state, and gives the result."""


class Program:
    """A graph as a compiled function of a batch.

    `nnx.jit` walks the modules on each call. This splits them once, and keeps hold of their variables.
    """

    def __init__(self, graph: Graph, sharding: NamedSharding | None) -> None:
        self._graph = graph
        self._sharding = sharding
        self._inner = sharding and with_auto_axes(sharding)
        definition, counts, state = _split(graph)
        self._holders, self._outline = jax.tree.flatten(state, is_leaf=_is_variable)
        self._parts = definition, jax.tree.structure(counts), jax.tree.structure(state), sharding
        self._captured = captured_by(graph)
        self._constants = self._captured.arrays()
        self._token = object()
        self._variants: dict[Any, _Variant] = {}
        self._reuses = sharding is None and jax.default_backend() == "cpu"

    @property
    def compiles(self) -> int:
        return len(self._variants)

    def __call__(self, batch: Any, words: np.ndarray) -> Any:
        with mesh_for_constants(self._sharding, self._constants):
            return self._call(batch, words)

    def _call(self, batch: Any, words: np.ndarray) -> Any:
        batch = interleaving.keep(batch)
        if self._inner is not None:
            sharding = self._sharding if in_explicit_mesh() else self._inner
            batch = put_on_devices(batch, sharding)
            words = put_on_devices(words, sharding) if words.ndim == 2 else words
        workspace().remember(self._token, (batch, words))
        result, changed = self._run(batch, words)
        if changed:
            self._write(changed if self._sharding is None else to_mesh(changed, self._sharding.mesh))
        return result if self._sharding is None else self._placed(result, batch_length(batch))

    def relaunch(self, batch: Any, words: np.ndarray) -> Relaunch | None:
        """None for a program with large outputs, or with effects such as printing."""
        narrow = batch if type(batch) is Rows else narrow_batch(batch)
        is_wide, variant = narrow is not batch, self._variants.get(_signature(narrow))
        if variant is None or variant.large or (kept := variant.kept()) is None:
            return None
        if variant.has_effects is None:
            traced = kept.use().nested.trace(list(map(_raw, self._holders)), narrow, words)
            variant.has_effects = bool(traced.jaxpr.effects)
        alive, memory = variant.kept, workspace()

        def start(batch: Any, words: np.ndarray) -> Any:
            if (kept := alive()) is None:
                return None
            batch = narrow_batch(batch) if is_wide else batch
            try:
                return batch, words, kept.use().plain(list(map(_raw, self._holders)), batch, words)
            except Exception:
                # The usual call gets past a transfer guard, and raises any other error again.
                return None

        def finish(started: Any) -> Any:
            batch, words, (result, changed) = started
            memory.remember(self._token, (batch, words))
            if changed:
                self._write(changed)
            return result

        return None if variant.has_effects else Relaunch(start, finish)

    def time_again(self) -> float:
        """The seconds for each sample of the latest batch, by running it again and dropping its updates."""
        if (latest := workspace().latest(self._token)) is None:
            return 0.0
        batch, times = latest[0], []
        for _ in range(3):
            start = time.perf_counter()
            with mesh_for_constants(self._sharding, self._constants):
                jax.block_until_ready(self._run(*latest))
            times.append(time.perf_counter() - start)
        return min(times) / (len(batch.indices) if isinstance(batch, Rows) else batch_length(batch))

    def _run(self, batch: Any, words: Any) -> tuple[Any, dict[int, Any]]:
        values = [_raw(holder) for holder in self._holders]
        if self._sharding is not None and self._inner is not None:
            values = to_mesh(values, (self._sharding if in_explicit_mesh() else self._inner).mesh)
        compiled, large = self._compiled_for(values, batch, words)
        # Sending a batch is this call's purpose, and costs less as an argument than by `device_put`.
        with jax.transfer_guard_host_to_device("allow"):
            if not large:
                return (compiled.plain if is_eager() else compiled.nested)(values, batch, words)
            pool = workspace().outputs
            result, changed = compiled.into(values, batch, words, list(map(pool.spare, large.values())))
        leaves, structure = jax.tree.flatten(result)
        for at in large:
            leaves[at] = pool.alias(leaves[at])
        return jax.tree.unflatten(structure, leaves), changed

    def _compiled_for(self, values: list[Any], batch: Any, words: Any) -> tuple[_Compiled, dict[int, Any]]:
        signature = _signature(batch)
        variant = self._variants.get(signature)
        if variant is None or (kept := variant.kept()) is None:
            make = functools.partial(_compile, *self._parts, self._captured, _compiler_options(batch))
            try:
                kept = keep_program((self._parts, self._captured, signature), make)
            except TypeError:
                # A module with an unhashable attribute can't share a program with an equal one.
                kept = keep_program((self._token, signature), make)
            results = kept.use().nested.eval_shape(values, batch, words)[0] if self._reuses else ()
            variant = self._variants[signature] = _Variant(kept, large_outputs(jax.tree.leaves(results)))
        return kept.use(), variant.large

    def _write(self, changed: dict[int, Any]) -> None:
        bare = False
        for at, value in changed.items():
            if _is_variable(self._holders[at]):
                self._holders[at].set_raw_value(value)
            else:
                self._holders[at], bare = value, True
        if bare:
            nnx.update(self._graph, jax.tree.unflatten(self._outline, self._holders))

    def _placed(self, result: Any, length: int) -> Any:
        """Give each leaf that leads with the batch axis the caller's own sharding. It has the same layout."""
        assert self._sharding is not None
        placed = jax.tree.map(
            lambda leaf: jax.device_put(leaf, self._sharding) if leaf.shape[:1] == (length,) else leaf, result
        )
        return to_mesh(placed, self._sharding.mesh)
