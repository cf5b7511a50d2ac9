"""Refusing to take batches under `jit`, where the batch that was traced would be used for ever."""

from collections.abc import Generator, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend import core

with jax.core.eval_context():
    _OUTSIDE = core.get_opaque_trace_state()


def is_eager() -> bool:
    """Whether this call is outside all of JAX's transformations."""
    return core.get_opaque_trace_state() == _OUTSIDE


class EagerOnly:
    """A pipeline's guard against `jit`. One made under `jit` starts anew in each call, so may run there."""

    def __init__(self) -> None:
        trace = core.get_opaque_trace_state()
        self._made_in = None if trace == _OUTSIDE else trace

    def check(self, call: str) -> None:
        if core.get_opaque_trace_state() in (_OUTSIDE, self._made_in):
            return
        # `grad` and `vmap` run their function on each call, and compute at once with constants.
        if isinstance(jax.lax.neg(np.int32(0)), jax.core.Tracer):
            raise RuntimeError(
                f"{call} moves the pipeline's position, which a compiled function can't do: it would see the "
                "same data on every call. Take the batch outside and pass it in, or use Pipeline.scan."
            )

    def each(self, batches: Iterator[Any]) -> Generator[Any, None, None]:
        """`batches`, with a check before each."""
        self.check("Iterating")
        for batch in batches:
            yield batch
            del batch
            self.check("Iterating")
