"""Takes a Tensor or a jax.Array in, and gives the same kind back."""

from typing import Any

import jax
import numpy as np

from datarax_compat._tensor import Tensor, as_numpy


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor | jax.Array)


def unwrap(value: Any, name: str) -> Any:
    """A jax.Array as it is, or a tensor's NumPy array. `name` is the argument's, for the error."""
    if not is_tensor(value):
        raise TypeError(
            f"{name} must be a Tensor or a jax.Array, but is of type {type(value).__name__}. "
            "Convert it with datarax_compat.as_tensor or jax.numpy.asarray."
        )
    return value if isinstance(value, jax.Array) else as_numpy(value)


def rewrap(array: Any) -> Any:
    return array if isinstance(array, jax.Array) else Tensor._wrap(np.asarray(array))
