"""Loops over batches in Python, so that one compiled function serves data of every length."""

from collections.abc import Callable
from typing import Any

import jax

from native._batching._arrays import pytree_concatenate_each_leaf
from native._batching._leaves import PyTree, count_rows, slice_rows, to_jax
from native._batching._remainder import check_batch_size, pad_with_last
from native._batching._scan import check_rows, scan_batched, split_result


def scan_batched_dynamic_padded(
    fn: Callable[[PyTree, PyTree], tuple[Any, ...]], x: PyTree, batch_size: int, fn_carry_init: PyTree = None
) -> tuple[PyTree, PyTree]:
    """`scan_batched` with the strategy "Pad", as a Python loop. Jit `fn`: it sees one shape for any length.

    `fn(carry, x)` returns `(carry, y)`. The carry sees the padding, and the joined `y` leaves it out.
    """
    batch_size, length = check_batch_size(batch_size), count_rows(x, "x")
    if not length:
        return scan_batched(fn, x, batch_size, fn_carry_init)[:2]
    carry, parts = fn_carry_init, []
    for start in range(0, length, batch_size):
        batch, padding = slice_rows(x, start, start + batch_size), max(start + batch_size - length, 0)
        result = fn(carry, pad_with_last(batch, padding) if padding else batch)
        carry, y, summary = split_result(result)
        check_rows(y, {batch_size})
        if summary:
            raise TypeError("fn must return (carry, y). For a summary of each batch, use scan_batched.")
        parts.append(slice_rows(y, 0, batch_size - padding) if padding else y)
    return carry, pytree_concatenate_each_leaf(parts)


class DynamicVMapFlexibleLength:
    """`jax.vmap(fn)`, a batch at a time, with one compile of `fn` for data of every length.

    >>> import jax.numpy as jnp
    >>> double = DynamicVMapFlexibleLength(lambda value: 2 * value, vmap_batch_size=2)
    >>> double(jnp.arange(3)).tolist(), double(jnp.arange(1)).tolist()
    ([0, 2, 4], [0])
    """

    def __init__(self, fn: Callable[[PyTree], PyTree], vmap_batch_size: int) -> None:
        self._batch_size = check_batch_size(vmap_batch_size)
        self._mapped = jax.jit(jax.vmap(fn))

    def __call__(self, x: PyTree) -> PyTree:
        def step(carry: None, batch: PyTree) -> tuple[None, PyTree]:
            return carry, self._mapped(to_jax(batch, "x"))

        return scan_batched_dynamic_padded(step, x, self._batch_size)[1]
