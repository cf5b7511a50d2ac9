"""Refusing to learn a value that no gradient can reach, which would otherwise just never change."""

from typing import Any, NoReturn, TypeVar

import jax
from flax import nnx

T = TypeVar("T")


def not_learned(name: str, value: T, reason: str = "it only decides between whole outcomes") -> T:
    """`value`, unless it is an `nnx.Param`."""
    if isinstance(value, nnx.Param):
        raise TypeError(
            f"{name} can't be an nnx.Param: {reason}, so its gradient is always 0. To change it on a "
            "schedule, make it an nnx.Variable."
        )
    return value


def refusing_gradient(value: T, message: str) -> T:
    """`value`, which raises `message` if JAX differentiates it."""
    if not isinstance(value, jax.core.Tracer):
        return value

    def refuse(*_: Any) -> NoReturn:
        raise TypeError(message)

    same = jax.custom_jvp(lambda given: given)
    same.defjvp(refuse)
    return same(value)
