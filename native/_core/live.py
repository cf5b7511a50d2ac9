"""Arguments of operators that are `nnx.Variable`s, and so can change with no new compile."""

import math
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from native._core.gradients import refusing_gradient

T = TypeVar("T")
Amount: TypeAlias = float | Sequence[float] | nnx.Variable
"""A number, a (low, high) range, or a variable that holds either."""


class Live(nnx.Module):
    """An argument that is read from a variable for each batch, and held within its bounds.

    Args:
        shapes: those that the variable may have. One of shape `(k,)` reads as a tuple.
        centre: one number is the reach on both sides of this.
        is_range: one number reads as (low, high).
    """

    def __init__(
        self,
        name: str,
        variable: nnx.Variable,
        least: float = -math.inf,
        most: float = math.inf,
        *,
        shapes: Collection[tuple[int, ...]] = ((),),
        centre: float | None = None,
        is_range: bool = False,
    ) -> None:
        value = variable.get_value()
        if not isinstance(value, int | float | np.generic | np.ndarray | jax.Array):
            raise TypeError(f"{name}'s variable must hold a number or an array, but it holds {value!r}.")
        if np.shape(value) not in shapes:
            raise ValueError(
                f"{name}'s variable must have a shape among {list(shapes)}, but has {np.shape(value)}."
            )
        low = 0 if centre is not None and not np.ndim(value) else least
        if not isinstance(value, jax.core.Tracer) and not np.array_equal(np.clip(value, low, most), value):
            raise ValueError(f"{name} must be within [{low}, {most}], but its variable holds {value}.")
        self.variable = variable
        self._bounds, self._centre, self._is_range = (least, most), centre, is_range

    @classmethod
    def range(
        cls,
        name: str,
        variable: nnx.Variable,
        least: float = -math.inf,
        most: float = math.inf,
        centre: float | None = None,
    ) -> "Live":
        return cls(name, variable, least, most, shapes=((), (2,)), centre=centre, is_range=True)

    def read(self, no_gradient: str = "") -> Any:
        """The argument as an operator holds a fixed one: Python floats on the host, or traced scalars.

        `no_gradient` is the error, if there is one, for differentiating an `nnx.Param`.
        """
        value = self.variable.get_value()
        if no_gradient and isinstance(self.variable, nnx.Param):
            value = refusing_gradient(value, no_gradient)
        is_traced = isinstance(value, jax.core.Tracer)
        value = jnp.asarray(value, np.float32) if is_traced else np.asarray(value, np.float32)

        def held(number: Any) -> Any:
            least, most = self._bounds
            if is_traced:
                # Unlike `clip`, this keeps the whole gradient of a value that lies on a bound.
                return jnp.where(number < least, least, jnp.where(number > most, most, number))
            return float(min(max(float(number), least), most))

        if value.ndim:
            return tuple(map(held, value))
        if self._centre is not None:
            return held(self._centre - value), held(self._centre + value)
        return (held(value),) * 2 if self._is_range else held(value)


def has_live(operator: Any) -> bool:
    return Live in map(type, vars(operator).values())


def read(argument: Any, no_gradient: str = "") -> Any:
    return argument.read(no_gradient) if type(argument) is Live else argument


def with_current_values(operator: T, no_gradient: str = "") -> T:
    """A shallow copy of the operator, with the present value of each live argument in its place."""
    fixed = object.__new__(type(operator))
    vars(fixed).update({name: read(value, no_gradient) for name, value in vars(operator).items()})
    return fixed
