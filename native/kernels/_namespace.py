"""What lets one kernel run on NumPy and on JAX."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

__all__ = ["Array", "Scalar", "namespace"]

Array: TypeAlias = Any
"""A NumPy or JAX array."""

Scalar: TypeAlias = Any
"""A Python number, or a 0-d array that may be traced."""

_ON_HOST = frozenset({np.ndarray, int, float})
"""Asking JAX about them would take ten times as long."""


def namespace(*values: object) -> Any:
    """`jax.numpy` if any value is a JAX array or tracer, else `numpy`."""
    for value in values:
        if type(value) not in _ON_HOST and isinstance(value, jax.Array):
            return jnp
    return np
