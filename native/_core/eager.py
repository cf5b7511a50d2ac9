"""Whether JAX is tracing. Under `jit`, a batch or a draw that was taken once would be used for ever."""

import contextlib
import contextvars
from collections.abc import Generator, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend import core

with jax.core.eval_context():
    _OUTSIDE = core.find_top_trace(())


def is_eager() -> bool:
    """Whether this call is outside all of JAX's transformations."""
    return core.find_top_trace(()) is _OUTSIDE


def is_compiling() -> bool:
    """Whether it is being traced into a program. `grad` and `vmap` compute at once with constants."""
    return not is_eager() and isinstance(jax.lax.neg(np.int32(0)), jax.core.Tracer)


_only_shapes = contextvars.ContextVar("only_shapes", default=False)
is_finding_shapes = _only_shapes.get


@contextlib.contextmanager
def finding_shapes() -> Iterator[None]:
    """Marks tracing that compiles and runs nothing, and so is safe in a forked worker."""
    token = _only_shapes.set(True)
    try:
        yield
    finally:
        _only_shapes.reset(token)


class EagerOnly:
    """A pipeline's guard against `jit`. One made under `jit` starts anew in each call, so may run there."""

    def __init__(self) -> None:
        self._made_in = None if is_eager() else core.get_opaque_trace_state()

    def check(self, call: str) -> None:
        if is_compiling() and (self._made_in is None or core.get_opaque_trace_state() != self._made_in):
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
