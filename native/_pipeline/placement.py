"""Moving host arrays to devices without losing a value."""

import math
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from native._core.narrowing import narrowed


def to_device(array: np.ndarray, name: str = "The array") -> jax.Array:
    """`array` on the default device, perhaps sharing its memory. An integer too large is an error."""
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
