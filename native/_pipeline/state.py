"""A pipeline's position in its data, and the stored form of that."""

import dataclasses
import warnings
from collections.abc import Callable
from numbers import Integral, Number
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from native._core.operator import CallCount
from native._pipeline.checkpoint import Envelope, Position
from native._pipeline.graph import Graph

_ENVELOPE = Envelope("pipeline", 3)
"""The stages' variables are flat lists in version 1, and from version 2 they may be arrays. In version 3,
the samples of shards' class folders have `ImageFolder`'s order."""
_IN_OLD_ORDER = Envelope("pipeline", 2)
_MOST_JSON_VALUES = 100_000


@dataclasses.dataclass
class Cursor:
    """An epoch, and how much of it has been delivered."""

    epoch: int = 0
    position: Position = dataclasses.field(default_factory=Position)
    is_old: bool = False
    """Whether the epoch was stored before version 3."""

    def copy(self) -> "Cursor":
        return Cursor(self.epoch, dataclasses.replace(self.position), self.is_old)

    def next_epoch(self) -> None:
        self.epoch, self.position, self.is_old = self.epoch + 1, Position(), False


def _stored(graph: Graph) -> tuple[list[str], list[Any], Any]:
    """The stages' state, flat. An operator's own call count is left out, since a pipeline never uses it."""
    state = nnx.state(graph, nnx.Not(CallCount))
    pairs, structure = jax.tree.flatten_with_path(state)
    names = [
        jax.tree_util.keystr(path, simple=True, separator="/").removesuffix("/value") for path, _ in pairs
    ]
    return names, [leaf for _, leaf in pairs], structure


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _array(leaf: Any) -> np.ndarray | jax.Array:
    """A JAX array stays on its devices, which this process may not all reach."""
    if isinstance(leaf, jax.Array):
        return jax.random.key_data(leaf) if _is_key(leaf) else leaf
    return np.array(leaf)


def dump(
    cursor: Cursor, seeds: list[int], settings: dict[str, Any], graph: Graph, arrays: bool
) -> dict[str, Any]:
    names, leaves, _ = _stored(graph)
    values = list(map(_array, leaves))
    if not arrays and (count := sum(value.size for value in values)) > _MOST_JSON_VALUES:
        warnings.warn(
            f"The stages hold {count:,} values, which are slow and large as JSON. Save "
            "state_dict(arrays=True) with Orbax's StandardSave.",
            stacklevel=3,
        )
    stages = {
        # Orbax refuses an array with no elements.
        name: value if arrays and value.size else np.asarray(value).ravel().tolist()
        for name, value in zip(names, values, strict=True)
    }
    batch, checksum = cursor.position.batches, cursor.position.checksum
    return (_IN_OLD_ORDER if cursor.is_old else _ENVELOPE).seal(
        settings, seeds=seeds, epoch=cursor.epoch, batch=batch, checksum=checksum, stages=stages
    )


def load(
    stored: Any, settings: dict[str, Any], graph: Graph, check_cursor: Callable[[Cursor, list[int]], None]
) -> tuple[Cursor, list[int]]:
    """Check all of `stored`, then put its stages' state into `graph`, and return its cursor and seeds."""
    with _ENVELOPE.reading(stored) as version:
        epoch, batch, checksum = (
            Envelope.count(stored[name], 2**32) for name in ("epoch", "batch", "checksum")
        )
        seeds = [Envelope.count(word, 2**32) for word in stored["seeds"]]
        saved, stages = dict(stored["settings"]), dict(stored["stages"])
        if len(seeds) != 4:
            raise ValueError("it needs 4 seeds")
    _ENVELOPE.check_settings(saved, settings)
    cursor = Cursor(epoch, Position(batches=batch, checksum=checksum), bool(version < 3))
    names, leaves, structure = _stored(graph)
    if differing := sorted(stages.keys() ^ set(names), key=str):
        raise ValueError(
            f"The state and the stages don't hold the same variables: {differing}. Build the stages as they "
            "were."
        )
    values = [_restored(name, stages[name], leaf) for name, leaf in zip(names, leaves, strict=True)]
    check_cursor(cursor, seeds)
    nnx.update(graph, structure.unflatten(values))
    return cursor, seeds


def _restored(name: str, values: Any, leaf: Any) -> Any:
    like = _array(leaf)
    whole = like.dtype.kind in "biu"
    try:
        if isinstance(values, np.ndarray | np.generic | jax.Array):
            dtypes = {jax.dtypes.canonicalize_dtype(each.dtype) for each in (values, like)}
            if values.shape != like.shape or len(dtypes) > 1:
                raise ValueError(f"it is {values.dtype} {values.shape}")
        elif all(isinstance(value, Integral if whole else Number) for value in values):
            values = np.asarray(values, like.dtype).reshape(like.shape)
        else:
            raise TypeError(f"it must be an array, or a flat list of {'integers' if whole else 'numbers'}")
        if isinstance(like, jax.Array) and like.committed:
            array = jax.device_put(values, like.sharding)
        else:
            # Orbax commits what it restores to its devices, and a sharded batch then couldn't meet it.
            array = jnp.asarray(np.array(values))
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"The state's {name!r} doesn't fit the stage's {like.dtype} {like.shape}: {error}"
        ) from error
    return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf)) if _is_key(leaf) else array
