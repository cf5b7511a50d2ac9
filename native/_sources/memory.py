"""A source over arrays."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx

from native._core.fields import batch_length, image_size
from native._sources.protocol import ArraySource, Rows, take_rows
from native.functional import Size
from native.host import BufferPool


@dataclasses.dataclass(frozen=True)
class MemorySourceConfig:
    """Datarax's way to set up a `MemorySource`. `shuffle` is the default for a pipeline over the source."""

    shuffle: bool = False


class MemorySource(ArraySource):
    """Samples held in arrays that share a leading axis. NumPy arrays are not copied.

    If they are all JAX arrays on one device, a pipeline gathers each batch there, inside its program.

    >>> source = MemorySource({"image": np.zeros((10, 8, 8, 3), np.uint8), "label": np.arange(10)})
    >>> len(source), int(source[3]["label"])
    (10, 3)

    `MemorySource(MemorySourceConfig(), data=..., rngs=...)` works too. Its `rngs` then seed the shuffle, in
    place of the pipeline's.
    """

    def __init__(self, config: Any = None, data: Any = None, *, rngs: nnx.Rngs | None = None) -> None:
        if data is None and not isinstance(config, MemorySourceConfig):
            config, data = None, config
        if data is None or not isinstance(config, MemorySourceConfig | None):
            raise TypeError(
                "Give the arrays as MemorySource(data), or as MemorySource(MemorySourceConfig(), data=data)."
            )
        self.config = config or MemorySourceConfig()
        self.rngs = rngs
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            data = jax.tree.map(lambda *values: list(values), *data, is_leaf=_is_list)
        self.data = jax.tree.map_with_path(_array, data, is_leaf=_is_list)
        self._length = batch_length(self.data)
        self._columns, self._structure = jax.tree.flatten(self.data)
        given = jax.tree.leaves(data, is_leaf=_is_list)
        on_device = all(isinstance(leaf, jax.Array) and len(leaf.devices()) == 1 for leaf in given)
        self._table = data if on_device else None
        self._on_disk = any(isinstance(leaf, np.memmap) for leaf in given)
        self._sample_bytes = sum(leaf[:1].nbytes for leaf in self._columns)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int | np.ndarray) -> Any:
        return jax.tree.map(lambda array: array[index], self.data)

    def _image_size(self) -> Size | None:
        shapes = jax.tree.map(lambda array: np.broadcast_to(0, array.shape[1:]), self.data)
        return image_size(shapes)

    def _row_bytes(self) -> float:
        return math.inf if self._on_disk else self._sample_bytes

    def _device_rows(self, indices: np.ndarray) -> Rows | None:
        return None if self._table is None else Rows(self._table, indices.astype(np.int32), {})

    def _all_rows(self, sharded: bool) -> Any:
        return self.data if self._table is None or sharded else self._table

    def _gather(self, indices: np.ndarray, pool: BufferPool) -> Any:
        return jax.tree.unflatten(
            self._structure, [take_rows(array, indices, pool) for array in self._columns]
        )

    def _shuffling(self) -> tuple[bool, nnx.Rngs | None]:
        return self.config.shuffle, self.rngs


def _is_list(value: Any) -> bool:
    return isinstance(value, list)


def _array(path: Any, value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(
            f"data{jax.tree_util.keystr(path)} holds items of different shapes. Pad them to one shape, or "
            "use a list of samples as the pipeline's source, with a stage that resizes."
        ) from error
