"""The loop under `scan_batched` and `vmap_batched`: full batches, then one call for the rest."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from native._batching._leaves import (
    PyTree,
    check_alike,
    count_rows,
    fold_rows,
    join_rows,
    slice_rows,
    unfold_rows,
)

# (carry, batch) -> (carry, (y, summary)), where y has a row for each row of the batch, and summary is a
# tuple of one pytree or of none.
Step = Callable[[PyTree, PyTree], tuple[PyTree, tuple[PyTree, PyTree]]]


def loop_over_batches(step: Step, carry: PyTree, x: PyTree, batch_size: int) -> tuple[PyTree, PyTree, PyTree]:
    """Run `step` on each batch of `x`, a short last one included.

    Returns the last carry, the joined rows of `y`, and the stacked summaries.
    """
    length = count_rows(x, "x")
    if 0 < length < batch_size:
        batch_size = length
    if length % batch_size == 0:
        carry, (y, summaries) = lax.scan(step, carry, fold_rows(x, batch_size))
        return carry, unfold_rows(y), summaries
    # As one program, it makes its result on the mesh of `x`, even where that mesh isn't set.
    return jax.jit(lambda carry, x: _loop_in_place(step, carry, x, length, batch_size), inline=True)(carry, x)


def _loop_in_place(
    step: Step, carry: PyTree, x: PyTree, length: int, batch_size: int
) -> tuple[PyTree, PyTree, PyTree]:
    """Read batches from `x` and write them into the result, where each already lies.

    Scanning over `x[:cut]` and concatenating the last batch would hold a copy of nearly all of `x` or `y`.
    """
    cut = length - length % batch_size
    # The shapes are needed before the loop. jit's cache keeps that from tracing the user's code again.
    step = jax.jit(step, inline=True)

    def by_copying() -> PyTree:
        state, (y, summaries) = lax.scan(step, carry, fold_rows(slice_rows(x, 0, cut), batch_size))
        _, (last_y, last_summary) = step(state, slice_rows(x, cut))
        check_alike(last_y, "the last batch's y", y, "a full batch's y", skip=(1, 2))
        if len(last_summary) != len(summaries):
            raise ValueError("fn returned a summary for some batches only. Return one for all, or for none.")
        for last, full in zip(last_summary, summaries, strict=True):
            check_alike(last, "the last batch's summary", full, "a full batch's summary", skip=(0, 1))
        return join_rows(unfold_rows(y), last_y)

    def body(state: PyTree, _: None) -> tuple[PyTree, PyTree]:
        start, carry, out = state
        batch = jax.tree.map(lambda leaf: lax.dynamic_slice_in_dim(leaf, start, batch_size), x)
        carry, (y, summary) = step(carry, batch)
        return (start + batch_size, carry, _fill(out, y, start)), summary

    out = jax.tree.map(jnp.zeros_like, jax.eval_shape(by_copying))
    (_, carry, out), summaries = lax.scan(body, (0, carry, out), length=cut // batch_size)
    carry, (last_y, last_summary) = step(carry, slice_rows(x, cut))
    summaries = join_rows(summaries, jax.tree.map(lambda leaf: leaf[None], last_summary))
    return carry, _fill(out, last_y, cut), summaries


def _fill(out: PyTree, rows: PyTree, start: jax.Array | int) -> PyTree:
    def fill(whole: jax.Array, part: jax.Array) -> jax.Array:
        if part.dtype != whole.dtype:
            # Only in the trace that lax.scan discards once it has promoted a Python scalar in the carry.
            part = part.astype(whole.dtype)
        if jnp.issubdtype(whole.dtype, jnp.inexact):
            return _fill_zero_rows(whole, part, start)
        return lax.dynamic_update_slice_in_dim(whole, part, start, 0)

    return jax.tree.map(fill, out, rows)


@jax.custom_jvp
def _fill_zero_rows(whole: jax.Array, part: jax.Array, start: jax.Array | int) -> jax.Array:
    return lax.dynamic_update_slice_in_dim(whole, part, start, 0)


@_fill_zero_rows.defjvp
def _fill_zero_rows_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[jax.Array, jax.Array]:
    # The rows being written are still zero, so adding to them equals overwriting them. The gradient of an
    # overwrite copies the whole result for each batch, which takes time quadratic in the length.
    whole, part, start = primals
    window = lax.ScatterDimensionNumbers(tuple(range(part.ndim)), (), (0,))
    tangent = lax.scatter_add(tangents[0], jnp.reshape(start, (1,)), tangents[1], window, mode="clip")
    return _fill_zero_rows(whole, part, start), tangent
