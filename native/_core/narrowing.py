"""Fitting 64-bit NumPy arrays into the types that JAX holds, without losing an integer."""

from typing import Any

import jax
import numpy as np


def narrowed(array: np.ndarray, name: str) -> np.ndarray:
    """The array in a dtype that JAX holds. JAX itself would wrap an integer that doesn't fit, silently."""
    if array.dtype.itemsize < 8 or (dtype := jax.dtypes.canonicalize_dtype(array.dtype)) == array.dtype:
        return array
    result = array.astype(dtype)
    if dtype.kind in "iu" and (lost := result != array).any():
        raise OverflowError(
            f"{name} holds {array[lost].flat[0]}, which doesn't fit in {dtype}. Turn on 64-bit types with "
            'jax.config.update("jax_enable_x64", True), or give that field smaller values.'
        )
    return result


def _is_wide(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.itemsize == 8 and leaf.dtype.kind in "iuf"


def narrow_batch(batch: Any) -> Any:
    """The batch with each NumPy array `narrowed`, or the same object if none has 64 bits."""
    if type(batch) is dict and all(type(leaf) is np.ndarray for leaf in batch.values()):
        wide = {name: narrowed(leaf, f"batch[{name!r}]") for name, leaf in batch.items() if _is_wide(leaf)}
        return batch | wide if wide else batch

    def narrow(path: Any, leaf: Any) -> Any:
        return narrowed(leaf, f"batch{jax.tree_util.keystr(path)}") if _is_wide(leaf) else leaf

    return jax.tree.map_with_path(narrow, batch) if any(map(_is_wide, jax.tree.leaves(batch))) else batch
