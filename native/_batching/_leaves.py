"""Operations on the rows of every leaf of a pytree, and checks whose errors name the leaf."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from native._batching._meshes import gathered

PyTree = Any


def named_leaves(tree: PyTree, name: str) -> Iterator[tuple[str, Any]]:
    """Each leaf, with the expression that reaches it, such as `x['image']`."""
    for path, leaf in jax.tree.leaves_with_path(tree):
        yield name + jax.tree_util.keystr(path), leaf


def leading_shape(tree: PyTree, name: str, axes: int = 1) -> tuple[int, ...]:
    """The first `axes` sizes of the leaves, which must all be arrays that agree on them."""
    leaves = list(named_leaves(tree, name))
    if not leaves:
        raise ValueError(f"{name} holds no arrays (got {tree!r}). Pass an array or a pytree of arrays.")
    wanted = "a leading axis, one row for each element" if axes == 1 else "axes (batches, batch_size, ...)"
    first_name, first = leaves[0]
    for leaf_name, leaf in leaves:
        if not hasattr(leaf, "shape"):
            raise TypeError(
                f"{leaf_name} is of type {type(leaf).__name__}, but every leaf must be an array with "
                f"{wanted}. Convert a list with np.asarray, and keep constants out of {name}."
            )
        if len(leaf.shape) < axes:
            raise ValueError(
                f"{leaf_name} has shape {leaf.shape}, but every leaf needs {wanted}. "
                f"Add the missing axis, or keep this leaf out of {name}."
            )
        if leaf.shape[:axes] != first.shape[:axes]:
            raise ValueError(
                f"{leaf_name} has shape {leaf.shape} and {first_name} has shape {first.shape}. "
                f"Give every leaf the same {'length' if axes == 1 else 'first two sizes'}."
            )
    return tuple(first.shape[:axes])


def count_rows(tree: PyTree, name: str) -> int:
    return leading_shape(tree, name)[0]


def same_structure(first: PyTree, second: PyTree) -> bool:
    # Annotated because mypy cannot resolve jaxlib's type for a structure.
    structure: object = jax.tree.structure(first)
    return structure == jax.tree.structure(second)


def check_alike(tree: PyTree, name: str, model: PyTree, model_name: str, *, skip: tuple[int, int]) -> None:
    """Require one structure, and equal dtypes and shapes past the leading axes that `skip` counts."""
    if not same_structure(tree, model):
        raise ValueError(
            f"{name} has the structure {jax.tree.structure(tree)}, but {model_name} has "
            f"{jax.tree.structure(model)}. Give them the same structure."
        )
    for (leaf_name, leaf), other in zip(named_leaves(tree, name), jax.tree.leaves(model), strict=True):
        got, wanted = leaf.shape[skip[0] :], other.shape[skip[1] :]
        if got != wanted or leaf.dtype != other.dtype:
            raise ValueError(
                f"{leaf_name} holds {leaf.dtype} items of shape {got}, but in {model_name} they are "
                f"{other.dtype} of shape {wanted}. Give them the same dtype and shape."
            )


def to_jax(tree: PyTree, name: str) -> PyTree:
    """Make every leaf a JAX array, refusing integers that JAX's narrowing to 32 bits would corrupt."""
    for leaf_name, leaf in named_leaves(tree, name):
        if not isinstance(leaf, np.ndarray):
            continue
        if leaf.dtype.kind in "OSUMm":
            raise TypeError(
                f"{leaf_name} has dtype {leaf.dtype}, which JAX cannot hold. "
                f"Encode it as numbers, or keep it out of {name}."
            )
        narrow = jax.dtypes.canonicalize_dtype(leaf.dtype)
        if leaf.dtype.kind in "iu" and narrow != leaf.dtype and leaf.size:
            limits = np.iinfo(narrow)
            if leaf.min() < limits.min or leaf.max() > limits.max:
                raise ValueError(
                    f"{leaf_name} holds {leaf.dtype} values that don't fit {narrow}, to which JAX narrows "
                    'them. Call jax.config.update("jax_enable_x64", True) first.'
                )
    return jax.tree.map(jnp.asarray, tree)


def slice_rows(tree: PyTree, start: int, stop: int | None = None) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[start:stop], gathered(tree))


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    # Staying in NumPy keeps the dtypes that JAX would narrow or refuse.
    on_host = all(isinstance(array, np.ndarray) for array in arrays)
    return np.concatenate(arrays, axis) if on_host else jnp.concatenate(arrays, axis)


def join_rows(first: PyTree, second: PyTree) -> PyTree:
    return jax.tree.map(lambda *arrays: concatenate(arrays), *gathered((first, second)))


def fold_rows(tree: PyTree, batch_size: int) -> PyTree:
    """`(k * batch_size, ...)` to `(k, batch_size, ...)`."""
    return jax.tree.map(
        lambda a: a.reshape((a.shape[0] // batch_size, batch_size, *a.shape[1:])), gathered(tree)
    )


def unfold_rows(tree: PyTree) -> PyTree:
    """`(k, batch_size, ...)` to `(k * batch_size, ...)`."""
    return jax.tree.map(lambda a: a.reshape((a.shape[0] * a.shape[1], *a.shape[2:])), gathered(tree, 2))
