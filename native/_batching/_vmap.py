"""`jax.vmap`, a batch at a time."""

from collections.abc import Callable

import jax

from native._batching._leaves import PyTree, count_rows, to_jax
from native._batching._loop import loop_over_batches
from native._batching._meshes import gathered, mesh_axes, split_over
from native._batching._remainder import check_batch_size


def vmap_batched(fn: Callable[[PyTree], PyTree], x: PyTree, batch_size: int) -> PyTree:
    """Compute `jax.vmap(fn)(x)` with the temporary memory of one batch.

    Args:
        fn: A function of one element. It never sees padding.
        x: Leaves of shape `(n, ...)`, for any n from 0 up. Put several arguments in a tuple.
        batch_size: How many elements are computed together. It need not divide n.

    Returns:
        The results of `fn`, with a leading axis n on every leaf.

    >>> import jax.numpy as jnp
    >>> from native import vmap_batched
    >>> vmap_batched(jnp.sum, jnp.ones((5, 3)), batch_size=2).tolist()
    [3.0, 3.0, 3.0, 3.0, 3.0]
    """
    if not callable(fn):
        raise TypeError(f"fn must be a function of one element, got {type(fn).__name__}. Pass it before x.")
    batch_size = check_batch_size(batch_size)
    count_rows(x, "x")
    names = mesh_axes(x)

    def step(carry: None, batch: PyTree) -> tuple[None, tuple[PyTree, tuple[()]]]:
        return carry, (gathered(jax.vmap(fn)(split_over(names, batch))), ())

    return split_over(names, loop_over_batches(step, None, gathered(to_jax(x, "x")), batch_size)[1])


def vmap_batched_scan(
    fn: Callable[..., PyTree],
    args: tuple[PyTree, ...],
    batch_size: int,
    *,
    batch_axis_needs_to_be_dividable_by_batch_size: bool = True,
) -> PyTree:
    """`vmap_batched` under Batchix's name: `jax.vmap(fn)(*args)`, a batch at a time.

    By default, a length above `batch_size` must be a multiple of it. For a carry, use `scan_batched`.
    """
    if not isinstance(args, tuple | list):
        raise TypeError(
            f"args must be a tuple of fn's arguments, such as (x,), but got {type(args).__name__}."
        )
    length, batch_size = count_rows(args, "args"), check_batch_size(batch_size)
    if batch_axis_needs_to_be_dividable_by_batch_size and length > batch_size and length % batch_size:
        raise ValueError(
            f"args have {length} elements, so batch_size={batch_size} leaves {length % batch_size} over. "
            "Pass batch_axis_needs_to_be_dividable_by_batch_size=False, or use vmap_batched."
        )
    return vmap_batched(lambda elements: fn(*elements), args, batch_size)
