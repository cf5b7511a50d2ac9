"""Running on a mesh whose axes are explicit.

There, every gather and loop must say how its result is split. Operators don't, so they run with the axes
switched to automatic, and their results get explicit shardings back.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec


def with_auto_axes(sharding: NamedSharding) -> NamedSharding:
    """The same placement, on a mesh that lets the compiler work out the shardings inside a program."""
    mesh = sharding.mesh
    kinds = (AxisType.Auto,) * len(mesh.axis_names)
    if isinstance(mesh, jax.sharding.Mesh):
        mesh = jax.sharding.Mesh(mesh.devices, mesh.axis_names, kinds)
    else:
        mesh = mesh.update(axis_types=kinds)
    return NamedSharding(mesh, PartitionSpec(*sharding.spec[:1]))


def in_explicit_mesh() -> bool:
    """Whether the caller is inside `jax.set_mesh` of a mesh with explicit axes."""
    return bool(jax.sharding.get_abstract_mesh().explicit_axes)


def explicit_sharding(batch: Any) -> NamedSharding | None:
    """How the type of a traced batch splits its leading axis, if it does."""
    shardings = (jax.typeof(leaf).sharding for leaf in jax.tree.leaves(batch))
    return next((sharding for sharding in shardings if any(sharding.spec[:1])), None)


def on_auto_axes(fn: Callable[..., Any], sharding: NamedSharding, length: int, state: Any, *rest: Any) -> Any:
    """`fn(inner_sharding, state, *rest) -> (state, batch)`. The state keeps its shardings, and the batch's
    leaves that lead with `length` get `sharding`.
    """
    inner, mesh = with_auto_axes(sharding), sharding.mesh.abstract_mesh
    with jax.sharding.use_abstract_mesh(inner.mesh.abstract_mesh):
        new_state, batch = fn(inner, *jax.sharding.reshard((state, *rest), PartitionSpec()))

    def placed(leaf: Any, spec: PartitionSpec) -> Any:
        return jax.sharding.reshard(leaf, NamedSharding(mesh, spec))

    with jax.sharding.use_abstract_mesh(mesh):
        return (
            jax.tree.map(lambda new, old: placed(new, jax.typeof(old).sharding.spec), new_state, state),
            jax.tree.map(
                lambda leaf: placed(leaf, inner.spec if leaf.shape[:1] == (length,) else PartitionSpec()),
                batch,
            ),
        )
