"""A graph as one compiled program, with its modules' state read before each batch and written after."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import NamedSharding

from native._core.fields import batch_length
from native._core.keys import Key
from native._core.meshes import in_explicit_mesh, on_auto_axes, with_auto_axes
from native._core.modes import Batched
from native._pipeline.graph import Graph
from native._pipeline.outputs import OutputRing, rings_for
from native._sources.memory import Rows


def sample_keys(words: Any, length: int) -> Key:
    """Each sample's key, from an epoch's two words and the batch's place in it, or from (2, N) words."""
    if words.ndim == 2:
        return Key(words[0], words[1])
    return Key(words[0], words[1]).child(words[2] + jnp.arange(length, dtype=np.uint32))


def run_graph(graph: Graph, batch: Any, words: Any, sharding: NamedSharding | None) -> Any:
    batch = batch.gather() if isinstance(batch, Rows) else batch
    keys = sample_keys(words, batch_length(batch))
    if sharding is not None:
        batch, keys = jax.lax.with_sharding_constraint((batch, keys), sharding)
    return graph(batch, keys, Batched(sharding))


_shape_and_dtype = operator.attrgetter("shape", "dtype")


def _is_variable(value: Any) -> bool:
    # This runs for each variable and batch, and `isinstance` would call Python code in Variable's metaclass.
    return issubclass(type(value), nnx.Variable)


def _raw(holder: Any) -> Any:
    return holder.get_raw_value() if _is_variable(holder) else holder


class _Compiled(NamedTuple):
    plain: Any
    """(state, batch, words) -> (batch, the state that changed)."""
    into: Callable[..., Any]
    """The same, with a last argument of arrays to write the large outputs into."""


def _compile(definition: Any, structure: Any, sharding: NamedSharding | None) -> _Compiled:
    def run(written: list[int], sharding: Any, values: list[Any], batch: Any, words: Any) -> tuple[Any, Any]:
        graph = nnx.merge(definition, structure.unflatten(jax.tree.leaves(values)))
        result = run_graph(graph, batch, words, sharding)
        after, state = nnx.split(graph)
        if after != definition:
            raise ValueError(
                "A stage added or changed a plain attribute while it ran, which a compiled program can't do. "
                "Hold whatever changes in an nnx.Variable that the stage makes in __init__."
            )
        new_values = [_raw(holder) for holder in jax.tree.leaves(state, is_leaf=_is_variable)]
        for place, (old, new) in enumerate(zip(values, new_values, strict=True)):
            if not all(map(operator.is_, jax.tree.leaves(old), jax.tree.leaves(new))):
                written.append(place)
        return new_values, result

    def tail(values: list[Any], batch: Any, words: Any) -> tuple[Any, dict[int, Any]]:
        written: list[int] = []
        fn = functools.partial(run, written)
        if sharding is not None and in_explicit_mesh():
            values, result = on_auto_axes(fn, sharding, batch_length(batch), values, batch, words)
        else:
            values, result = fn(sharding and with_auto_axes(sharding), values, batch, words)
        return result, {place: values[place] for place in written}

    plain = jax.jit(tail)

    def tail_into(values: list[Any], batch: Any, words: Any, spares: list[jax.Array]) -> Any:
        del spares
        return plain(values, batch, words)

    return _Compiled(plain, jax.jit(tail_into, donate_argnums=3, keep_unused=True))


_compile_once = functools.lru_cache(maxsize=64)(_compile)


class Program:
    """`nnx.jit` walks the modules on each call. This splits them once, and keeps hold of their variables."""

    def __init__(self, graph: Graph, sharding: NamedSharding | None) -> None:
        self._graph = graph
        self._sharding = sharding
        self._inner = sharding and with_auto_axes(sharding)
        definition, state = nnx.split(graph)
        self._holders, self._outline = jax.tree.flatten(state, is_leaf=_is_variable)
        key = definition, jax.tree.structure(state), sharding
        try:
            self._compiled = _compile_once(*key)
        except TypeError:
            # A module with an unhashable attribute can't share a program with an equal one.
            self._compiled = _compile(*key)
        self._rings: dict[Any, dict[int, OutputRing]] = {}
        self._reuses = sharding is None and jax.default_backend() == "cpu"

    def __call__(self, batch: Any, words: np.ndarray) -> Any:
        if self._inner is not None:
            batch = jax.device_put(batch, self._sharding if in_explicit_mesh() else self._inner)
        values = [_raw(holder) for holder in self._holders]
        rings = self._rings_for(values, batch, words) if self._reuses else {}
        if rings:
            result, changed = self._compiled.into(
                values, batch, words, [ring.spare() for ring in rings.values()]
            )
            leaves, structure = jax.tree.flatten(result)
            for place, ring in rings.items():
                leaves[place] = ring.alias(leaves[place])
            result = jax.tree.unflatten(structure, leaves)
        else:
            result, changed = self._compiled.plain(values, batch, words)
        if changed:
            self._write(changed)
        return result if self._sharding is None else self._placed(result, batch_length(batch))

    def _rings_for(self, values: list[Any], batch: Any, words: np.ndarray) -> dict[int, OutputRing]:
        leaves, structure = jax.tree.flatten(batch)
        signature = structure, *map(_shape_and_dtype, leaves)
        if (rings := self._rings.get(signature)) is None:
            result, _ = self._compiled.plain.eval_shape(values, batch, words)
            rings = self._rings[signature] = rings_for(jax.tree.leaves(result), leaves)
        return rings

    def _write(self, changed: dict[int, Any]) -> None:
        bare = False
        for place, value in changed.items():
            if _is_variable(self._holders[place]):
                self._holders[place].set_raw_value(value)
            else:
                self._holders[place], bare = value, True
        if bare:
            nnx.update(self._graph, jax.tree.unflatten(self._outline, self._holders))

    def _placed(self, result: Any, length: int) -> Any:
        """Give each leaf that leads with the batch axis the caller's own sharding. It has the same layout."""
        return jax.tree.map(
            lambda leaf: jax.device_put(leaf, self._sharding) if leaf.shape[:1] == (length,) else leaf, result
        )


class Snapshot:
    """Tells whether any attribute of any module in a graph has been assigned since."""

    def __init__(self, root: nnx.Module) -> None:
        modules = [node for _, node in nnx.iter_graph(root) if isinstance(node, nnx.Pytree)]
        self._views = [vars(module).values() for module in modules]
        self._values = self._read()

    def _read(self) -> list[Any]:
        return list(itertools.chain.from_iterable(self._views))

    def is_current(self) -> bool:
        values = self._read()
        return len(values) == len(self._values) and all(map(operator.is_, values, self._values))
