"""Control over what XLA's CPU backend fuses."""

from collections.abc import Callable

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from native.kernels._namespace import Array


def unfused(fn: Callable[..., Array], *args: Array) -> Array:
    """`fn(*args)`, with its inputs and its result held in memory.

    On a CPU, XLA fuses a gather with whatever feeds it, which recomputes that for each use and stops
    vectorisation: a two-pass resize runs ten times slower. `lax.optimization_barrier` is dropped before
    fusion, but a call that may not be inlined stays.
    """
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(args))
    if not traced or jax.default_backend() != "cpu":
        return fn(*args)
    return set_xla_metadata(jax.jit(fn)(*args), inlineable="false")
