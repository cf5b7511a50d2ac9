"""A source over arrays."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx

from native._core.fields import batch_length, image_size
from native.functional import Size
from native.host import BufferPool

_POOLED = 1 << 18
_QUICK = 1 << 21
"""The bytes of a batch from which reusing its memory pays, and those from which a thread does."""


@dataclasses.dataclass(frozen=True)
class MemorySourceConfig:
    """Datarax's way to set up a `MemorySource`. `shuffle` is the default for a pipeline over the source."""

    shuffle: bool = False


class Rows(NamedTuple):
    """A batch that the compiled program gathers for itself, from arrays that are on the device already."""

    table: Any
    indices: Any

    def gather(self) -> Any:
        return jax.tree.map(lambda column: column.at[self.indices].get(mode="promise_in_bounds"), self.table)


class MemorySource:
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

    def _is_quick(self, count: int) -> bool:
        """Whether gathering `count` samples costs less than handing the work to a thread."""
        return not self._on_disk and count * self._sample_bytes < _QUICK

    def _rows(self, indices: np.ndarray) -> Rows:
        return Rows(self._table, indices.astype(np.int32))

    def _gather(self, indices: np.ndarray, pool: BufferPool) -> Any:
        def rows(array: np.ndarray) -> np.ndarray:
            if not array.flags.c_contiguous:
                # `take` would first copy the whole array.
                return array[indices]
            if len(indices) * array.strides[0] < _POOLED:
                return array.take(indices, 0)
            # The indices were checked, and with any other mode NumPy fills a copy of `out` first.
            return array.take(indices, 0, pool.take((len(indices), *array.shape[1:]), array.dtype), "wrap")

        return jax.tree.unflatten(self._structure, map(rows, self._columns))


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
