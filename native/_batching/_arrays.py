"""Padding, joining and slicing every leaf of a pytree alike."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from native._batching._leaves import PyTree, concatenate, count_rows
from native._batching._remainder import PaddingCount, pad_with_last


def pytree_pad(
    x: PyTree, pad_to_size: int | None = None, pad_add_elements: int | None = None
) -> tuple[PyTree, int]:
    """Repeat the last element, up to `pad_to_size` or `pad_add_elements` times. Also gives how many times.

    >>> padded, count = pytree_pad(jnp.arange(3), pad_to_size=5)
    >>> padded.tolist(), count
    ([0, 1, 2, 2, 2], 2)
    """
    length = count_rows(x, "x")
    if pad_to_size is not None and pad_add_elements is None:
        count = pad_to_size - length
    elif pad_to_size is None and pad_add_elements is not None:
        count = pad_add_elements
    else:
        raise TypeError("Pass one of pad_to_size and pad_add_elements.")
    if count < 0:
        raise ValueError(f"x has {length} elements, so it can't be padded to {length + count}.")
    if count and not length:
        raise ValueError("x is empty, so it has no last element to pad with.")
    return pad_with_last(x, count), PaddingCount(count)


def pytree_concatenate_each_leaf(x: Sequence[PyTree], axis: int = 0) -> PyTree:
    """Join pytrees of one structure along `axis`."""
    if not isinstance(x, list | tuple) or not x:
        raise TypeError(f"x must be a list of one or more pytrees, but got {type(x).__name__}.")
    return jax.tree.map(lambda *leaves: concatenate(leaves, axis), *x)


def pytree_sub_index_each_leaf(x: PyTree, index: Any) -> PyTree:
    """`leaf[index]` for each leaf."""
    return jax.tree.map(lambda leaf: leaf[index], x)


def pytree_add_first_axis(x: PyTree) -> PyTree:
    """Make one element a batch of one."""
    return pytree_sub_index_each_leaf(x, None)


def pytree_squeeze_first_axis(x: PyTree) -> PyTree:
    """The element of a batch of one."""
    if (length := count_rows(x, "x")) != 1:
        raise ValueError(f"x must hold one element, but has {length}.")
    return pytree_sub_index_each_leaf(x, 0)


def pytree_dynamic_slice_in_dim(
    x: PyTree, start_index: Any, slice_size: int, axis: int = 0, if_out_of_bounds_set_all_nan: bool = False
) -> PyTree:
    """`jax.lax.dynamic_slice_in_dim` on each leaf. `start_index` may be traced.

    A slice that would reach past an end is moved back inside. With `if_out_of_bounds_set_all_nan` it is all
    NaN instead, and integer leaves always become floats.
    """

    def take(leaf: Any) -> jax.Array:
        part = jax.lax.dynamic_slice_in_dim(leaf, start_index, slice_size, axis)
        if not if_out_of_bounds_set_all_nan:
            return part
        length = leaf.shape[axis]
        start = jnp.where(start_index < 0, start_index + length, start_index)
        return jnp.where((start < 0) | (start + slice_size > length), jnp.nan, part)

    return jax.tree.map(take, x)


def pytree_dynamic_slice_in_dim__vmapped(
    x: PyTree,
    start_indies: Any,
    slice_size: int,
    axis: int = -1,
    vmap_axis: int = 0,
    if_out_of_bounds_set_all_nan: bool = False,
) -> PyTree:
    """`pytree_dynamic_slice_in_dim` with a start for each element along `vmap_axis`.

    `start_indies` is `(n,)`, spelled as in Batchix. `axis` counts the axes of one element.
    """
    take = functools.partial(
        pytree_dynamic_slice_in_dim,
        slice_size=slice_size,
        axis=axis,
        if_out_of_bounds_set_all_nan=if_out_of_bounds_set_all_nan,
    )
    return jax.vmap(take, (vmap_axis, 0), vmap_axis)(x, start_indies)


def pytree_dynamic_slice_in_dim__oob_set_nan(
    x: PyTree, start_index: Any, slice_size: int, axis: int = 0
) -> PyTree:
    """`pytree_dynamic_slice_in_dim`, with NaN for a slice that is out of bounds."""
    return pytree_dynamic_slice_in_dim(x, start_index, slice_size, axis, True)


def pytree_dynamic_slice_in_dim__vmapped__oob_set_nan(
    x: PyTree, start_indies: Any, slice_size: int, axis: int = -1, vmap_axis: int = 0
) -> PyTree:
    """`pytree_dynamic_slice_in_dim__vmapped`, with NaN for each slice that is out of bounds."""
    return pytree_dynamic_slice_in_dim__vmapped(x, start_indies, slice_size, axis, vmap_axis, True)
