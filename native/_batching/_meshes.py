"""Rows that a mesh with explicit axes splits, which JAX won't slice, pad or fold as they are.

They are gathered first, and each batch is split again for the user's function.
"""

import math
from typing import Any

import jax
from jax.sharding import PartitionSpec


def _spec(leaf: Any) -> tuple[Any, ...]:
    return tuple(jax.typeof(leaf).sharding.spec) if isinstance(leaf, jax.Array) else ()


def _with_spec(leaf: jax.Array, spec: tuple[Any, ...]) -> jax.Array:
    typed: Any = jax.typeof(leaf) if isinstance(leaf, jax.core.Tracer) else leaf
    return jax.sharding.reshard(leaf, typed.sharding.update(spec=PartitionSpec(*spec)))


def mesh_axes(tree: Any, axes: int = 1) -> Any:
    """The mesh's axes that split one of the first `axes` of a leaf, or None."""
    return next((names for leaf in jax.tree.leaves(tree) for names in _spec(leaf)[:axes] if names), None)


def gathered(tree: Any, axes: int = 1) -> Any:
    """`tree`, with the first `axes` of each leaf whole on every device."""

    def gather(leaf: Any) -> Any:
        spec = _spec(leaf)
        return _with_spec(leaf, (None,) * axes + spec[axes:]) if any(spec[:axes]) else leaf

    return jax.tree.map(gather, tree)


def split_over(names: Any, tree: Any, axis: int = 0) -> Any:
    """`tree`, with `axis` split over the mesh's axes `names` in each leaf where they divide it."""
    parts = set(jax.tree.leaves(names))

    def split(leaf: Any) -> Any:
        spec = _spec(leaf)
        if not spec or parts & set(jax.tree.leaves(spec)):
            return leaf
        sizes = jax.typeof(leaf).sharding.mesh.shape
        if not parts <= sizes.keys() or leaf.shape[axis] % math.prod(sizes[name] for name in parts):
            return leaf
        return _with_spec(leaf, (*spec[:axis], names, *spec[axis + 1 :]))

    return jax.tree.map(split, tree) if names else tree
