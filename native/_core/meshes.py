"""Running on a mesh whose axes are explicit.

There, every gather and loop must say how its result is split. Operators don't, so they run with the axes
switched to automatic, and their results get explicit shardings back.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from native._core.eager import is_eager


def with_axes(sharding: NamedSharding, kind: AxisType) -> NamedSharding:
    """The same placement of the leading axis, on a mesh whose axes are all of one kind."""
    mesh = sharding.mesh
    kinds = (kind,) * len(mesh.axis_names)
    if isinstance(mesh, jax.sharding.Mesh):
        mesh = jax.sharding.Mesh(mesh.devices, mesh.axis_names, kinds)
    else:
        mesh = mesh.update(axis_types=kinds)
    return NamedSharding(mesh, PartitionSpec(*sharding.spec[:1]))


def with_auto_axes(sharding: NamedSharding) -> NamedSharding:
    """The same placement, on a mesh that lets the compiler work out the shardings inside a program."""
    return with_axes(sharding, AxisType.Auto)


def resharded(tree: Any, sharding: NamedSharding, length: int | None = None) -> Any:
    """`tree` on the mesh of `sharding`, which splits the leaves that lead with `length` if it is explicit."""
    mesh = sharding.mesh.abstract_mesh

    def placed(leaf: Any) -> Any:
        splits = mesh.explicit_axes and np.shape(leaf)[:1] == (length,)
        return jax.sharding.reshard(leaf, PartitionSpec(*sharding.spec[: bool(splits)]))

    with jax.sharding.use_abstract_mesh(mesh):
        return jax.tree.map(placed, tree)


def in_explicit_mesh() -> bool:
    """Whether the caller is inside `jax.set_mesh` of a mesh with explicit axes."""
    return bool(jax.sharding.get_abstract_mesh().explicit_axes)


def explicit_sharding(batch: Any) -> NamedSharding | None:
    """How the type of a traced batch splits its leading axis, if it does."""
    shardings = (jax.typeof(leaf).sharding for leaf in jax.tree.leaves(batch))
    return next((sharding for sharding in shardings if any(sharding.spec[:1])), None)


def on_auto_axes(fn: Callable[..., Any], sharding: NamedSharding, length: int, state: Any, *rest: Any) -> Any:
    """`fn(inner_sharding, state, *rest) -> (state, batch)`. The state, of which `fn` may give just a part,
    keeps its shardings, and the batch's leaves that lead with `length` get `sharding`.
    """
    inner, mesh = with_auto_axes(sharding), sharding.mesh.abstract_mesh
    with jax.sharding.use_abstract_mesh(inner.mesh.abstract_mesh):
        new_state, batch = fn(inner, *jax.sharding.reshard((state, *rest), PartitionSpec()))

    specs = {path: jax.typeof(leaf).sharding.spec for path, leaf in jax.tree.leaves_with_path(state)}
    with jax.sharding.use_abstract_mesh(mesh):
        new_state = jax.tree.map_with_path(
            lambda path, new: jax.sharding.reshard(new, specs[path]), new_state
        )
    return new_state, resharded(batch, sharding, length)


def to_mesh(tree: Any, mesh: Any) -> Any:
    """`tree`, with the arrays that lie on `mesh` but for its axes' types put on `mesh`. No value moves.

    JAX refuses a program whose arguments' meshes differ, even if only in that.
    """

    def moved(leaf: Any) -> Any:
        other = _mesh_of(leaf)
        if other is None or other == mesh or other.axis_names != mesh.axis_names:
            return leaf
        is_same = np.array_equal(other.device_ids, mesh.device_ids)
        return jax.device_put(leaf, leaf.sharding.update(mesh=mesh)) if is_same else leaf

    return jax.tree.map(moved, tree)


def _mesh_of(leaf: Any) -> Any:
    is_array = isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer)
    return getattr(leaf.sharding, "mesh", None) if is_array else None


def mesh_for_constants(
    sharding: NamedSharding | None, constants: Iterable[Any]
) -> AbstractContextManager[Any]:
    """Sets the explicit mesh if a program closes over arrays on it, since `to_mesh` can't reach those."""
    if sharding is None or not sharding.mesh.explicit_axes or in_explicit_mesh() or not is_eager():
        return nullcontext()
    mesh = next((mesh for mesh in map(_mesh_of, constants) if mesh == sharding.mesh), None)
    return nullcontext() if mesh is None else jax.set_mesh(mesh)
