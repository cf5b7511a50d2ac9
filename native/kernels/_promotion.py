"""JAX's strict modes of rank and dtype promotion are for the user's code, and ours is traced without them."""

import contextlib
import contextvars
from collections.abc import Iterator

import jax

__all__ = ["standard_promotion"]

_STANDARD = "allow", "standard"
_users: contextvars.ContextVar[tuple[str, str] | None] = contextvars.ContextVar("promotion", default=None)


@contextlib.contextmanager
def _promoting(modes: tuple[str, str], users: tuple[str, str] | None) -> Iterator[None]:
    token = _users.set(users)
    try:
        with jax.numpy_rank_promotion(modes[0]), jax.numpy_dtype_promotion(modes[1]):
            yield
    finally:
        _users.reset(token)


@contextlib.contextmanager
def standard_promotion() -> Iterator[None]:
    """NumPy's broadcasting and JAX's default dtypes, which the kernels are written for.

    Call a kernel inside this block, or in a function that it decorates, if your program sets
    `jax_numpy_rank_promotion` or `jax_numpy_dtype_promotion`. Operators do so by themselves.
    """
    now = jax.numpy_rank_promotion.value, jax.numpy_dtype_promotion.value
    with _promoting(_STANDARD, _users.get() or now):
        yield


def users_promotion() -> contextlib.AbstractContextManager[None]:
    """The modes from outside `standard_promotion`, for a call of the user's code."""
    return contextlib.nullcontext() if (modes := _users.get()) is None else _promoting(modes, None)
