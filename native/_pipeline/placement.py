"""Moving host arrays to devices without losing a value."""

import math
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding


def narrowed(array: np.ndarray, name: str) -> np.ndarray:
    """The array in a dtype that JAX holds. JAX itself would wrap an integer that doesn't fit, silently."""
    if array.dtype.itemsize < 8 or (dtype := jax.dtypes.canonicalize_dtype(array.dtype)) == array.dtype:
        return array
    result = array.astype(dtype)
    if dtype.kind in "iu" and (lost := result != array).any():
        raise OverflowError(
            f"{name} holds {array[lost].flat[0]}, which doesn't fit in {dtype}. Turn on 64-bit types with "
            'jax.config.update("jax_enable_x64", True), or give that field smaller values.'
        )
    return result


def narrow_batch(batch: Any) -> Any:
    def narrow(path: Any, leaf: Any) -> Any:
        wide = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "iuf" and leaf.dtype.itemsize == 8
        return narrowed(leaf, f"batch{jax.tree_util.keystr(path)}") if wide else leaf

    return jax.tree.map_with_path(narrow, batch)


def to_device(array: np.ndarray, name: str = "The array") -> jax.Array:
    """`array` on the default device, perhaps sharing its memory. An integer that JAX can't hold is an error."""
    return jax.device_put(narrowed(array, name))


def count_shards(sharding: Any) -> int:
    """Into how many parts `sharding` splits a batch."""
    if sharding is None:
        return 1
    if not isinstance(sharding, NamedSharding) or any(axis is not None for axis in sharding.spec[1:]):
        raise TypeError(
            "sharding must be a NamedSharding that splits only the batch axis, such as "
            f'NamedSharding(mesh, PartitionSpec("data")), but got {sharding!r}.'
        )
    axes = sharding.spec[0] if len(sharding.spec) else None
    return math.prod(sharding.mesh.shape[axis] for axis in ([axes] if isinstance(axes, str) else axes or ()))


def with_auto_axes(sharding: NamedSharding) -> NamedSharding:
    """The same placement, on a mesh that lets the compiler work out the shardings inside a program."""
    mesh = jax.sharding.Mesh(
        sharding.mesh.devices,
        sharding.mesh.axis_names,
        (jax.sharding.AxisType.Auto,) * len(sharding.mesh.axis_names),
    )
    return NamedSharding(mesh, jax.sharding.PartitionSpec(*sharding.spec[:1]))
