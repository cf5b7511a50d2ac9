"""Moving host arrays to devices without losing a value."""

import functools
import math
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from native._core.narrowing import narrowed


def to_device(array: np.ndarray, name: str = "The array", sharding: NamedSharding | None = None) -> jax.Array:
    """`array` on the default device, perhaps sharing its memory. An integer too large is an error.

    With a `sharding` that spans processes, `array` is this process's `local_rows`, and the result is global.
    """
    if sharding is not None and sharding.is_fully_addressable:
        local_rows(sharding, len(array))
    return place(narrowed(array, name), sharding)


def place(batch: Any, sharding: NamedSharding | None) -> Any:
    if sharding is None or sharding.is_fully_addressable:
        return jax.device_put(batch, sharding)
    return jax.tree.map(functools.partial(jax.make_array_from_process_local_data, sharding), batch)


def local_rows(sharding: NamedSharding | None, length: int) -> np.ndarray | None:
    """The places in a batch of `length` that this process's devices hold, or None for all of them."""
    if sharding is None:
        return None
    shards = _count_shards(sharding)
    if length % shards:
        raise ValueError(
            f"sharding splits a batch {shards} ways, but a batch has {length} samples. Pick a batch_size "
            "that it divides, and set drop_last=True if the last batch is short."
        )
    if sharding.is_fully_addressable:
        return None
    places = np.arange(length)
    return np.unique(
        [places[index] for index in sharding.addressable_devices_indices_map((length,)).values()]
    )


def _count_shards(sharding: Any) -> int:
    if not isinstance(sharding, NamedSharding) or any(axis is not None for axis in sharding.spec[1:]):
        raise TypeError(
            "sharding must be a NamedSharding that splits only the batch axis, such as "
            f'NamedSharding(mesh, PartitionSpec("data")), but got {sharding!r}.'
        )
    axes = sharding.spec[0] if len(sharding.spec) else None
    return math.prod(sharding.mesh.shape[axis] for axis in ([axes] if isinstance(axes, str) else axes or ()))
