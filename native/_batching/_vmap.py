"""`jax.vmap`, a batch at a time."""

from collections.abc import Callable

import jax

from native._batching._leaves import PyTree, count_rows, to_jax
from native._batching._loop import loop_over_batches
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

    def step(carry: None, batch: PyTree) -> tuple[None, tuple[PyTree, tuple[()]]]:
        return carry, (jax.vmap(fn)(batch), ())

    return loop_over_batches(step, None, to_jax(x, "x"), batch_size)[1]
