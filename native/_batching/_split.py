"""Split a pytree into batches, and combine them again."""

from typing import Any

import jax
import numpy as np

from native._batching._leaves import (
    PyTree,
    check_alike,
    count_rows,
    fold_rows,
    join_rows,
    leading_shape,
    slice_rows,
    to_jax,
    unfold_rows,
)
from native._batching._meshes import mesh_axes, split_over
from native._batching._remainder import (
    BatchRemainderStrategy,
    PaddedBatch,
    PaddingCount,
    check_batch_size,
    check_key,
    check_strategy,
    pad_with_last,
    pad_with_samples,
)


def pytree_split_in_batches(x: PyTree, batch_size: int, num_batches: int | None = None) -> PyTree:
    """Reshape every leaf from `(n, ...)` to `(n // batch_size, batch_size, ...)`.

    `batch_size` must divide n, into `num_batches` if that is given. Dtypes are kept, and NumPy leaves stay
    NumPy arrays.

    >>> import jax.numpy as jnp
    >>> from native import pytree_split_in_batches
    >>> pytree_split_in_batches(x=jnp.arange(15), batch_size=5).shape
    (3, 5)
    """
    batch_size = check_batch_size(batch_size)
    length = count_rows(x, "x")
    if length % batch_size:
        raise ValueError(
            f"x has {length} elements, so batch_size={batch_size} leaves {length % batch_size} over. "
            f"Use a batch size that divides {length}, or pytree_split_in_batches_with_remainder."
        )
    if num_batches not in (None, length // batch_size):
        raise ValueError(
            f"x has {length} elements, which make {length // batch_size} batches of {batch_size}, but "
            f"num_batches is {num_batches}."
        )
    return split_over(mesh_axes(x), fold_rows(x, batch_size), axis=1)


def pytree_split_in_batches_with_remainder(
    x: PyTree,
    batch_size: int,
    batch_remainder_strategy: BatchRemainderStrategy = "None",
    rng_key: jax.Array | None = None,
) -> tuple[PyTree, Any]:
    """Split a pytree of any length into batches. Dtypes are kept, and NumPy leaves stay NumPy arrays.

    Args:
        x: Leaves of shape `(n, ...)`.
        batch_size: The rows in each batch.
        batch_remainder_strategy: What becomes of the `n % batch_size` elements left over.
        rng_key: The key that draws the padding, for `"PadValidSampled"` only.

    Returns:
        `(batches, remainder)`, which `pytree_combine_batches` turns back into `x`. The leaves of `batches`
        have shape `(k, batch_size, ...)`. `remainder` is `None` when nothing is left over, and otherwise:

        - `"None"`: there is an error.
        - `"ExtraLastBatch"`: the smaller last batch.
        - `"Pad"`: the number of copies of the last element that fill up the end of `batches`.
        - `"PadValidSampled"`: likewise, but they are elements drawn from `x` with replacement.
        - `"PadAndExtraLastBatch"`: a `PaddedBatch`.

    >>> import jax.numpy as jnp
    >>> from native import pytree_split_in_batches_with_remainder
    >>> batches, rest = pytree_split_in_batches_with_remainder(jnp.arange(15), 10, "ExtraLastBatch")
    >>> batches.shape, rest.shape
    ((1, 10), (5,))
    """
    batch_size = check_batch_size(batch_size)
    length = count_rows(x, "x")
    check_strategy(batch_remainder_strategy, length, batch_size)
    check_key(rng_key, "rng_key", batch_remainder_strategy)

    def fold(rows: PyTree) -> PyTree:
        return split_over(mesh_axes(x), fold_rows(rows, batch_size), axis=1)

    padding = -length % batch_size
    if not padding:
        return fold(x), None
    if rng_key is not None:
        return fold(pad_with_samples(x, padding, rng_key)), PaddingCount(padding)
    if batch_remainder_strategy == "Pad":
        return fold(pad_with_last(x, padding)), PaddingCount(padding)

    cut = length - length % batch_size
    batches, rest = fold(slice_rows(x, 0, cut)), slice_rows(x, cut)
    if batch_remainder_strategy == "ExtraLastBatch":
        return batches, rest
    return batches, PaddedBatch(pad_with_last(rest, padding), padding)


def pytree_combine_batches(x: PyTree, batch_remainder: Any = None) -> PyTree:
    """Undo a split: leaves of shape `(k, batch_size, ...)` become `(n, ...)`, without any padding.

    Args:
        x: The batches, or anything computed from them row by row.
        batch_remainder: The second result of `pytree_split_in_batches_with_remainder`. A last batch is
            appended, and must have the structure, dtypes and row shapes of `x`. An int is the number of
            rows to drop from the end.

    >>> import jax.numpy as jnp
    >>> from native import pytree_combine_batches, pytree_split_in_batches_with_remainder
    >>> batches, padding = pytree_split_in_batches_with_remainder(jnp.arange(5), 3, "Pad")
    >>> pytree_combine_batches(batches * 2, padding).tolist()
    [0, 2, 4, 6, 8]
    """
    return split_over(mesh_axes(x, 2), _combined(x, batch_remainder))


def _combined(x: PyTree, batch_remainder: Any) -> PyTree:
    count, batch_size = leading_shape(x, "x", axes=2)
    if batch_remainder is None:
        return unfold_rows(x)
    if isinstance(batch_remainder, int | np.integer):
        return _drop_padding(unfold_rows(x), count * batch_size, batch_remainder)

    last = batch_remainder
    if isinstance(last, PaddedBatch):
        last = _drop_padding(
            last.x, count_rows(last.x, "batch_remainder.x"), last.invalid_last_n_elements_in_x
        )
    count_rows(last, "batch_remainder")
    x, last = _on_one_side(x, last)
    check_alike(last, "batch_remainder", x, "x", skip=(1, 2))
    return join_rows(unfold_rows(x), last)


def _drop_padding(rows: PyTree, length: int, padding: int | np.integer) -> PyTree:
    if not 0 <= padding <= length:
        raise ValueError(
            f"batch_remainder says that {padding} of {length} rows are padding. "
            "Pass the remainder that the split returned."
        )
    return slice_rows(rows, 0, length - int(padding))


def _on_one_side(x: PyTree, last: PyTree) -> tuple[PyTree, PyTree]:
    """Move a NumPy part to JAX when the other went through JAX, so that int64 meets its int32 form."""

    def all_jax(tree: PyTree) -> bool:
        return all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(tree))

    if all_jax(x) or all_jax(last):
        return to_jax(x, "x"), to_jax(last, "batch_remainder")
    return x, last
