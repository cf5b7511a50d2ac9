"""A source over arrays."""

import dataclasses
import math
import operator
from typing import Any

import jax
import numpy as np
from flax import nnx

from native._core.fields import batch_length, image_size
from native._sources.columns import OnDisk, columns_of, is_list, palette_fields
from native._sources.protocol import ArraySource, Rows
from native.functional import Size
from native.host import BufferPool


@dataclasses.dataclass(frozen=True)
class MemorySourceConfig:
    """Datarax's way to set up a `MemorySource`. `shuffle` is the default for a pipeline over the source."""

    shuffle: bool = False


class MemorySource(ArraySource):
    """Samples held in arrays that share a leading axis. NumPy arrays are not copied.

    Arrays on disk, such as h5py's, are read a batch at a time. If they are all JAX arrays on one device, a
    pipeline gathers each batch there, inside its program.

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
        self._palettes = palette_fields(data)
        self._hold(data)
        self._length = batch_length(self.data)

    def _hold(self, data: Any) -> None:
        self.data = columns_of(data)
        self._columns, self._structure = jax.tree.flatten(self.data)
        given = jax.tree.leaves(data, is_leaf=is_list)
        on_device = len(given) == len(self._columns) and all(
            isinstance(leaf, jax.Array) and len(leaf.devices()) == 1 for leaf in given
        )
        self._table = data if on_device else None
        self._on_disk = any(isinstance(leaf, np.memmap | OnDisk) for leaf in (*given, *self._columns))
        self._sample_bytes = sum(math.prod(leaf.shape[1:]) * leaf.dtype.itemsize for leaf in self._columns)

    def _follow_edits(self) -> None:
        """Take up the arrays that have been put into `data` since the last batch."""
        columns = jax.tree.leaves(self.data)
        if len(columns) == len(self._columns) and all(map(operator.is_, columns, self._columns)):
            return
        if (length := batch_length(columns_of(self.data))) != self._length:
            raise ValueError(
                f"The MemorySource had {self._length} samples, and its data now has {length}. Make a new "
                "source and pipeline."
            )
        self._hold(self.data)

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
        if self._table is not None:
            self._follow_edits()
        return None if self._table is None else Rows(self._table, indices.astype(np.int32), {})

    def _all_rows(self, sharded: bool) -> Any:
        self._follow_edits()
        if any(type(column) is OnDisk for column in self._columns):
            return self[np.arange(len(self))]
        return self.data if self._table is None or sharded else self._table

    def _gather(self, indices: np.ndarray, pool: BufferPool) -> Any:
        self._follow_edits()
        rows = [
            column[indices] if type(column) is OnDisk else pool.gather(column, indices)
            for column in self._columns
        ]
        return jax.tree.unflatten(self._structure, rows)

    def _shuffling(self) -> tuple[bool, nnx.Rngs | None]:
        return self.config.shuffle, self.rngs
