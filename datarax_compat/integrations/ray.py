"""Transforms for Ray Data's `map_batches`. Nothing here imports Ray: a batch is a dict of NumPy columns."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from datarax_compat._tensor import pending_of
from datarax_compat._tensor.joining import stack_later
from datarax_compat.integrations._calling import Caller, to_numpy
from datarax_compat.utils.data._loader.nested import leaves
from native import Key, host
from native._pipeline.pending import Tails
from native.integrations.ray import KeyedRows

__all__ = ["MapTransform"]


class MapTransform(KeyedRows):
    """A transform as a function for `map_batches`. It may hold your own steps, and images may differ in size.

    >>> from datarax_compat import transforms as T
    >>> crop = MapTransform(T.Compose([T.RandomResizedCrop(4), T.ToTensor()]), seed=0)
    >>> crop({"image": np.zeros((2, 8, 8, 3), np.uint8), "index": np.arange(2)})["image"].shape
    (2, 3, 4, 4)

    A row's draws, with those of `random` and `np.random`, depend on `seed`, `epoch` and its number alone.

    Args:
        index: the column that numbers the rows.
        column: the one to transform. `(H, W, C)` and `(H, W)` uint8 go in as PIL images, unless the first
            step takes none, as `ToPILImage` doesn't. With None, `transform` gets the row as a dict, and
            returns the new row.
    """

    def __init__(
        self,
        transform: Callable[[Any], Any],
        *,
        seed: int,
        epoch: int = 0,
        index: str = "index",
        column: str | None = "image",
    ) -> None:
        super().__init__(seed=seed, epoch=epoch, index=index)
        self._caller = Caller(transform)
        self._tails = Tails()
        self._names = index, column

    def map_rows(self, rows: list[dict[str, Any]], keys: list[Key]) -> list[dict[str, Any]]:
        index, column = self._names
        if column is not None and column not in rows[0]:
            raise KeyError(f"There is no column {column!r} among {list(rows[0])}. Name yours with column=...")
        results = []
        for row, key in zip(rows, keys, strict=True):
            try:
                if column is None:
                    results.append(dict.fromkeys(row) | _as_row(self._caller(dict(row), key)))
                else:
                    results.append({column: self._caller.on_image(row[column], key)})
            except Exception as error:
                host.add_context(error, f"in row {row[index]}")
                raise
        self._finish_together([leaf for leaf in leaves(results) if _is_worth_compiling(leaf)])
        return [{name: _cell(to_numpy(value)) for name, value in row.items()} for row in results]

    def _finish_together(self, values: list[Any]) -> None:
        values = list({id(value): value for value in values}.values())
        for rows in self.chunks([(value.shape, value.dtype) for value in values]):
            stack = pending_of(stack_later([values[row] for row in rows]))
            # The host is left with any size that isn't worth a compile.
            if (images := stack and self._tails.finish(stack.stack)) is not None:
                for row, image in zip(dict.fromkeys(rows), np.asarray(images), strict=False):
                    values[row].data = image


def _is_worth_compiling(value: Any) -> bool:
    """Whether it is one pending image, in a dtype that JAX holds."""
    later = pending_of(value)
    return later is not None and value.ndim == 3 and jax.dtypes.canonicalize_dtype(later.dtype) == later.dtype


def _as_row(result: Any) -> dict[str, Any]:
    if not isinstance(result, Mapping):
        raise TypeError(f"With column=None, transform must return a dict, but got a {type(result).__name__}.")
    return dict(result)


def _cell(value: Any) -> Any:
    """Several views, such as `FiveCrop`'s, become one array if they share a shape."""
    is_views = isinstance(value, list | tuple) and all(isinstance(view, np.ndarray) for view in value)
    return np.stack(value) if is_views and len({view.shape for view in value}) == 1 else value
