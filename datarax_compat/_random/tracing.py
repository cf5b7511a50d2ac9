"""Keeping draws on the host out of functions that JAX traces."""

import jax
from jax.extend import core

with jax.core.eval_context():
    _UNTRACED = core.find_top_trace(())


def is_untraced() -> bool:
    return core.find_top_trace(()) is _UNTRACED


def refuse_host_draw() -> None:
    """Call before a draw on the host, which a traced function would keep as a constant."""
    if core.find_top_trace(()) is not _UNTRACED:
        raise RuntimeError(
            "A random number was drawn on the host while JAX traced a function, so every call would get "
            "the same one. For a transform, write op = transform.to_native() outside the function, and "
            'op({"image": images}, key=key) inside it, on (N, H, W, C) images. For a number, write '
            "jax.random.uniform(key). Or draw outside the function, and pass the result in."
        )
