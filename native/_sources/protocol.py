"""The two kinds of source that the engine reads a batch at a time.

Anything else with `__len__` and `__getitem__` is read a sample at a time, on one thread by default. A new
file format is a subclass of `EncodedSource`.
"""

import abc
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from native import host
from native.functional import Size
from native.host._batch import decode_rgb


class Rows(NamedTuple):
    """A batch that the compiled program gathers for itself, from arrays that are on the device already."""

    table: Any
    indices: Any
    fields: dict[str, Any]
    """More fields of the batch, which need no gathering."""

    def gather(self) -> Any:
        rows = jax.tree.map(lambda column: column.at[self.indices].get(mode="promise_in_bounds"), self.table)
        return {**rows, **self.fields} if self.fields else rows


class Source(abc.ABC):
    """What the two kinds share. Their methods are called from many threads, and in forked processes."""

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def __getitem__(self, index: Any) -> Any: ...

    def _reads_batches(self) -> bool:
        """False for a subclass with a `__getitem__` of its own, which reading batches would bypass."""
        classes = type(self).__mro__
        sample, batch = (
            next(at for at, cls in enumerate(classes) if names & vars(cls).keys())
            for names in ({"__getitem__"}, {"_gather", "_read"})
        )
        return batch <= sample

    def _shuffling(self) -> tuple[bool, Any]:
        """Whether a pipeline shuffles it by default, and the `nnx.Rngs` that seed that, if it has any."""
        return False, None

    def _parts(self) -> Sequence[Any]:
        """The sources whose samples, end to end, are this one's."""
        return [self]


class ArraySource(Source):
    """Samples that are the rows of arrays, so that their images share one size."""

    @abc.abstractmethod
    def _gather(self, indices: np.ndarray, pool: host.BufferPool) -> Any:
        """The batch of these rows, in arrays that nothing else refers to. The indices have been checked."""

    @abc.abstractmethod
    def _image_size(self) -> Size | None:
        """The (height, width) of the field "image", if there is one."""

    @abc.abstractmethod
    def _row_bytes(self) -> float:
        """How much a sample takes to gather. Infinite where that waits for a disk."""

    def _device_rows(self, indices: np.ndarray) -> Rows | None:
        """The batch for a program to gather, if the arrays are on the device."""
        return None

    def _all_rows(self, sharded: bool) -> Any:
        """Every sample as one batch, for a scan to index."""
        return self[np.arange(len(self))]


class EncodedSource(Source):
    """Samples that are an encoded image, which is decoded to `(H, W, 3)` uint8 in "image", and other fields.

    Indices lie in `range(-len(self), len(self))`.
    """

    cache: host.ImageCache | None = None

    @abc.abstractmethod
    def _read(self, indices: Sequence[int]) -> list[Any]:
        """Each image's bytes, or None where the read failed. `_read_one` is then asked, for the error."""

    @abc.abstractmethod
    def _read_one(self, index: int) -> Any:
        """An image's bytes or its open file, or an error that names the file and the fix."""

    @abc.abstractmethod
    def _field_names(self) -> Sequence[str]:
        """The names of the fields beside "image"."""

    @abc.abstractmethod
    def _fields(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        """Those fields, each with a row for each index. Text goes in an array of objects.

        The thread that asks goes on to `_read` the same indices, a few at a time, unless they are cached.
        """

    @abc.abstractmethod
    def _describe(self, index: int) -> str:
        """The image's name in errors, such as its path."""

    @abc.abstractmethod
    def _cache_id(self, index: int) -> tuple[str | os.PathLike[str] | None, str]:
        """The file whose change makes a cached image stale, and text that tells it from the file's others.

        Where there is no local file, the text alone must change with the image.
        """

    def _decode(self, index: int) -> np.ndarray:
        return decode_rgb(self._read_one(index), self._describe(index))

    def _sample(self, index: int) -> dict[str, Any]:
        """What a subclass's `__getitem__` returns."""
        if self.cache is None:
            image = self._decode(index)
        else:
            image = np.array(self.cache.load(*self._cache_id(index), lambda: (self._decode(index), True))[0])
        return {"image": image, **{name: rows[0] for name, rows in self._fields(np.array([index])).items()}}


def is_indexed(source: Any) -> bool:
    """Whether it gives samples by index, and is not a stream."""
    if not hasattr(source, "__len__") or not hasattr(source, "__getitem__"):
        return False
    # torch's IterableDataset, and those like it, inherit a `__getitem__` that only raises.
    owner = next((cls for cls in type(source).__mro__ if "__getitem__" in vars(cls)), object)
    return not any(
        cls.__name__ == "IterableDataset" and issubclass(cls, owner) for cls in type(source).__mro__
    )
