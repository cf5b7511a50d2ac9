"""Putting samples into a batch, from any thread."""

import threading
from typing import Any

import jax
import numpy as np
from PIL import Image

from native import host
from native._core.fields import with_colours
from native._pipeline.interleaving import is_interleaved
from native.functional import Planes


class UnequalSamples(RuntimeError):
    """Samples differ in their fields, shapes or dtypes, and so can't be one batch."""

    def __init__(self, problem: str, *, row: int = 0) -> None:
        """`row` is that of a sample which differs from the first, where that is known."""
        super().__init__(problem)
        self.row = row


def stackable(value: Any) -> Any:
    """A sample's leaf as an array, or as `Planes` where a bare array wouldn't say what it is."""
    if isinstance(value, Image.Image):
        return host.to_pixels(with_colours(value, is_image=False))
    if isinstance(value, Planes):
        usual = value.layout == "HWC" or (value.layout == "HW" and value.data.ndim == 3)
        return value.array if usual and value.pillow == (value.dtype == np.uint8) else value
    return np.array(value, object) if isinstance(value, str | bytes) else np.asarray(value)


def _is_leaf(value: Any) -> bool:
    return isinstance(value, Planes) or (
        isinstance(value, list) and all(isinstance(v, int | float | list) for v in value)
    )


class Stacker:
    """Copies samples into the rows of a batch, which takes its shapes from the first sample to arrive."""

    def __init__(self, length: int, pool: host.BufferPool) -> None:
        self._length = length
        self._pool = pool
        self._lock = threading.Lock()
        self._first: tuple[int, Any, list[np.ndarray]] | None = None

    def put(self, row: int, index: int, sample: Any) -> None:
        """Copy `sample`, which is the source's `index`, into `row`."""
        if type(sample) is dict and isinstance(image := sample.get("image"), Image.Image):
            sample = {**sample, "image": with_colours(image)}
        sample = jax.tree.map(stackable, sample, is_leaf=_is_leaf)
        leaves, structure = jax.tree.flatten(sample)
        with self._lock:
            if self._first is None:
                columns = [self._column(part) for part in jax.tree.leaves(sample, is_leaf=_is_leaf)]
                self._first = index, structure, columns
        first, expected, columns = self._first
        if structure != expected:
            raise UnequalSamples(
                f"Can't put samples {first} and {index} in one batch: they are {expected} and {structure}."
            )
        for position, (column, leaf) in enumerate(zip(columns, leaves, strict=True)):
            if (leaf.shape, leaf.dtype) != (column.shape[1:], column.dtype):
                path = jax.tree.leaves_with_path(sample)[position][0]
                raise UnequalSamples(
                    f"Can't put samples {first} and {index} in one batch: "
                    f"sample{jax.tree_util.keystr(path[:1])} is {column.dtype} {column.shape[1:]} in one and "
                    f"{leaf.dtype} {leaf.shape} in the other. For images, add a resize or crop to (height, "
                    "width) among the first steps, before any operator of your own."
                )
            column[row] = leaf[()]

    def _column(self, part: np.ndarray | Planes) -> np.ndarray:
        array = part.data if isinstance(part, Planes) else part
        if not (isinstance(part, Planes) and is_interleaved(array)):
            return self._pool.take((self._length, *array.shape), array.dtype)
        return np.moveaxis(
            self._pool.take((self._length, *np.moveaxis(array, -3, -1).shape), array.dtype), -1, -3
        )

    def batch(self) -> Any:
        assert self._first is not None
        return self._first[1].unflatten(self._first[2])
