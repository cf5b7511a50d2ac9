"""Moving host arrays to devices without losing a value."""

import functools
import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from native._core.narrowing import narrowed


def to_device(array: np.ndarray, name: str = "The array", sharding: NamedSharding | None = None) -> jax.Array:
    """`array` on the default device, perhaps sharing its memory. An integer too large is an error.

    With a `sharding` that spans processes, `array` is this process's `local_rows`, and the result is global.
    """
    if sharding is not None:
        _check_splits(sharding, array.shape, name)
    return put_on_devices(narrowed(array, name), sharding)


def _check_splits(sharding: NamedSharding, shape: tuple[int, ...], name: str) -> None:
    _count_shards(sharding)
    mine = len(_local_shards(sharding))
    if not shape or shape[0] % mine:
        raise ValueError(
            f"sharding splits the first axis {mine} ways here, but {name} has the shape {shape}. Stack the "
            "samples along the first axis, padded to one shape."
        )


def on_accelerator() -> bool:
    return jax.default_device.value != "cpu" and jax.default_backend() != "cpu"


def put_on_devices(batch: Any, sharding: NamedSharding | None) -> Any:
    if sharding is None or sharding.is_fully_addressable:
        return jax.device_put(batch, sharding)
    shards, mine = _count_shards(sharding), len(_local_shards(sharding))

    def joined(rows: Any) -> jax.Array:
        # JAX can't work out the global shape where processes hold overlapping or unequal shares.
        shape = len(rows) // mine * shards, *rows.shape[1:]
        return jax.make_array_from_process_local_data(sharding, rows, shape)

    return jax.tree.map(joined, batch)


@functools.lru_cache(maxsize=16)
def local_sharding(sharding: NamedSharding) -> NamedSharding:
    """One on this process's devices alone, which gives each the part of `local_rows` that `sharding` does."""
    indices = sharding.addressable_devices_indices_map((_count_shards(sharding),))
    shards = [
        [device for device, index in indices.items() if index and (index[0].start or 0) == shard]
        for shard in _local_shards(sharding)
    ]
    # A process may hold more copies of one shard than of another.
    devices = np.array([each[: min(map(len, shards))] for each in shards])
    return NamedSharding(Mesh(devices, ("rows", "copies")), PartitionSpec("rows"))


def from_local_shards(array: jax.Array, sharding: NamedSharding) -> jax.Array:
    """The global array of which this process's rows are `array`, under `local_sharding`."""
    mine, count = _local_shards(sharding), _count_shards(sharding)
    rows = len(array) // len(mine)
    parts = {
        (shard.device, mine[(shard.index[0].start or 0) // rows]): shard.data
        for shard in array.addressable_shards
    }
    any_copy = {shard: data for (_, shard), data in parts.items()}
    placed = [
        parts[device, shard] if (device, shard) in parts else jax.device_put(any_copy[shard], device)
        for device, index in sharding.addressable_devices_indices_map((count,)).items()
        for shard in [index[0].start or 0 if index else 0]
    ]
    return jax.make_array_from_single_device_arrays((rows * count, *array.shape[1:]), sharding, placed)


def local_rows(sharding: NamedSharding | None, length: int) -> np.ndarray | None:
    """The rows of a batch of `length` that this process's devices hold, or None for all of them."""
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
    return np.arange(length).reshape(shards, length // shards)[_local_shards(sharding)].ravel()


@functools.lru_cache(maxsize=16)
def _local_shards(sharding: NamedSharding) -> list[int]:
    """Which of a batch's shards this process's devices hold, in order."""
    processes = {device.process_index for device in np.ravel(sharding.mesh.devices)}
    if not sharding.is_fully_addressable and len(processes) < jax.process_count():
        raise ValueError(
            f"sharding has devices of the processes {sorted(processes)}, out of {jax.process_count()}. Make "
            "its mesh from jax.devices(), or from jax.local_devices() for batches of this process's own."
        )
    indices = sharding.addressable_devices_indices_map((_count_shards(sharding),))
    return sorted({index[0].start or 0 for index in indices.values() if index})


def _count_shards(sharding: Any) -> int:
    if not isinstance(sharding, NamedSharding) or any(axis is not None for axis in sharding.spec[1:]):
        raise TypeError(
            "sharding must be a NamedSharding that splits only the batch axis, such as "
            f'NamedSharding(mesh, PartitionSpec("data")), but got {sharding!r}.'
        )
    axes = sharding.spec[0] if len(sharding.spec) else None
    return math.prod(sharding.mesh.shape[axis] for axis in ([axes] if isinstance(axes, str) else axes or ()))
