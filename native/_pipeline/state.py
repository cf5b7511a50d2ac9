"""A pipeline's place in its data, and the stored form of that."""

import dataclasses
import operator
import zlib
from collections.abc import Callable, Mapping
from numbers import Integral, Number
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from native._core.operator import CallCount
from native._pipeline.graph import Graph

VERSION = 1


@dataclasses.dataclass
class Cursor:
    """Before batch number `batch` of `epoch`."""

    epoch: int = 0
    batch: int = 0
    checksum: int = 0
    """Of the indices that this epoch has given, so that a resumed run can tell that its order is the same."""

    def advance(self, indices: np.ndarray | None) -> None:
        self.batch += 1
        if indices is not None:
            self.checksum = zlib.crc32(indices.astype("<i8").tobytes(), self.checksum)

    def next_epoch(self) -> None:
        self.epoch, self.batch, self.checksum = self.epoch + 1, 0, 0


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


def _plain(leaf: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)


def dump(cursor: Cursor, seeds: list[int], settings: dict[str, Any], graph: Graph) -> dict[str, Any]:
    names, leaves, _ = _stored(graph)
    stages = {name: _plain(leaf).ravel().tolist() for name, leaf in zip(names, leaves, strict=True)}
    return {
        "version": VERSION,
        "seeds": seeds,
        **dataclasses.asdict(cursor),
        "settings": settings,
        "stages": stages,
    }


def load(
    stored: Any, settings: dict[str, Any], graph: Graph, check_place: Callable[[Cursor, list[int]], None]
) -> tuple[Cursor, list[int]]:
    """Check all of `stored`, then put its stages' state into `graph`, and return its cursor and seeds."""
    if not isinstance(stored, Mapping) or "version" not in stored:
        raise ValueError(
            "This is not a pipeline's state: it has no version. Pass what state_dict() returned."
        )
    if stored["version"] != VERSION:
        raise ValueError(
            f"The state has version {stored['version']!r}, but this release reads version {VERSION}. Upgrade "
            "datarax-compat."
        )
    try:
        numbers = [_word(stored[name]) for name in ("epoch", "batch", "checksum")]
        seeds = [_word(word) for word in stored["seeds"]]
        saved, stages = dict(stored["settings"]), dict(stored["stages"])
        if len(seeds) != 4:
            raise ValueError("it needs 4 seeds")
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"The pipeline's state is damaged ({error!r}). Pass what state_dict() returned."
        ) from error
    for name, value in settings.items():
        if saved.get(name) != value:
            raise ValueError(
                f"The state is from a pipeline whose {name} is {saved.get(name)!r}, but here it is "
                f"{value!r}. Build the pipeline as it was, or start a new run."
            )
    names, leaves, structure = _stored(graph)
    if differing := sorted(stages.keys() ^ set(names), key=str):
        raise ValueError(
            f"The state and the stages don't hold the same variables: {differing}. Build the stages as they "
            "were."
        )
    values = [_restored(name, stages[name], leaf) for name, leaf in zip(names, leaves, strict=True)]
    check_place(Cursor(*numbers), seeds)
    nnx.update(graph, structure.unflatten(values))
    return Cursor(*numbers), seeds


def _word(value: Any) -> int:
    if not 0 <= operator.index(value) < 2**32:
        raise ValueError(f"{value} is out of range")
    return int(value)


def _restored(name: str, values: Any, leaf: Any) -> Any:
    like = _plain(leaf)
    whole = like.dtype.kind in "biu"
    try:
        if not all(isinstance(value, Integral if whole else Number) for value in values):
            raise TypeError(f"it must be a flat list of {'integers' if whole else 'numbers'}")
        array = jnp.asarray(np.asarray(values, like.dtype).reshape(like.shape))
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"The state's {name!r} doesn't fit the stage's {like.dtype} {like.shape}: {error}"
        ) from error
    return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf)) if _is_key(leaf) else array
