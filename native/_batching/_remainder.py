"""The elements that don't fill a batch: the strategies for them, and padding."""

import dataclasses
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np

from native._batching._leaves import PyTree, count_rows, join_rows, to_jax
from native._batching._meshes import gathered

BatchRemainderStrategy = Literal["None", "ExtraLastBatch", "Pad", "PadValidSampled", "PadAndExtraLastBatch"]


@jax.tree_util.register_static
class PaddingCount(int):
    """An `int` that stays one when it passes through `jit` or `vmap`, because it decides a shape."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class PaddedBatch:
    """The full-size last batch that splitting with `"PadAndExtraLastBatch"` sets apart.

    It is a pytree whose leaves are those of `x`, so `jax.tree.map` transforms it and keeps the count.

    Attributes:
        x: Leaves of shape `(batch_size, ...)`: the valid rows, then copies of the last one.
        invalid_last_n_elements_in_x: How many rows are padding.

    >>> import jax.numpy as jnp
    >>> from native import pytree_split_in_batches_with_remainder
    >>> _, last = pytree_split_in_batches_with_remainder(jnp.arange(6), 4, "PadAndExtraLastBatch")
    >>> last.x.tolist(), last.valid_x_mask.tolist()
    ([4, 5, 5, 5], [True, True, False, False])
    """

    x: PyTree
    invalid_last_n_elements_in_x: int = dataclasses.field(metadata={"static": True})

    @property
    def valid_x_mask(self) -> np.ndarray:
        """A `(batch_size,)` bool array, true on the valid rows. It can index arrays under `jit`."""
        return valid_mask(count_rows(self.x, "x"), self.invalid_last_n_elements_in_x)


def valid_mask(batch_size: int, padding: int) -> np.ndarray:
    # NumPy, because a traced mask cannot index: the result's shape would depend on its values.
    return np.arange(batch_size) < batch_size - padding


def check_batch_size(batch_size: Any) -> int:
    if isinstance(batch_size, bool) or not isinstance(batch_size, int | np.integer):
        raise TypeError(
            f"batch_size must be an int, got {batch_size!r}. It decides shapes, so under jax.jit "
            "close over it or list it in static_argnames."
        )
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, got {batch_size}.")
    return int(batch_size)


def check_strategy(strategy: Any, length: int, batch_size: int) -> None:
    allowed = get_args(BatchRemainderStrategy)
    if not isinstance(strategy, str) or strategy not in allowed:
        raise ValueError(f"batch_remainder_strategy is {strategy!r}. Use one of the strings {allowed}.")
    if strategy == "None" and length % batch_size:
        raise ValueError(
            f"x has {length} elements, so batch_size={batch_size} leaves {length % batch_size} over. "
            f"Use a batch size that divides {length}, or a batch_remainder_strategy of {allowed[1:]}."
        )


def check_key(key: Any, name: str, strategy: BatchRemainderStrategy) -> None:
    """Require a key exactly where one is used, whether or not this length needs padding."""
    if strategy != "PadValidSampled":
        if key is not None:
            raise ValueError(
                f"{name} is only for batch_remainder_strategy='PadValidSampled', not {strategy!r}. "
                "Remove it, or use that strategy."
            )
        return
    if key is None:
        raise ValueError(f"'PadValidSampled' draws its padding at random. Pass {name}=jax.random.key(seed).")
    dtype = getattr(key, "dtype", None)
    typed = dtype is not None and jnp.issubdtype(dtype, jax.dtypes.prng_key)
    if not (key.ndim == 0 if typed else dtype == np.uint32 and key.ndim == 1):
        raise TypeError(f"{name} must be one key, such as jax.random.key(0), got {key!r}.")


def pad_with_last(x: PyTree, count: int) -> PyTree:
    # A real row, unlike zeros, is in the domain of the user's function: no NaN reaches a gradient.
    return _append_rows(x, np.full(count, count_rows(x, "x") - 1))


def pad_with_samples(x: PyTree, count: int, key: jax.Array) -> PyTree:
    rows = jax.random.randint(key, (count,), 0, count_rows(x, "x"))
    if isinstance(rows, jax.core.Tracer):
        return _append_rows(to_jax(x, "x"), rows)
    return _append_rows(x, np.asarray(rows))


def _append_rows(x: PyTree, rows: np.ndarray | jax.Array) -> PyTree:
    return join_rows(x, jax.tree.map(lambda leaf: leaf[rows], gathered(x)))
