"""Checks of the arguments that operators and pipelines share. Each returns the value in a hashable form."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from flax import nnx

from native._core.gradients import not_learned
from native._core.live import Live


def count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, but got {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, but got {value}.")
    return int(value)


def size(name: str, value: Any) -> tuple[int, int]:
    """One side for a square, or (height, width)."""
    sides = list(value) if isinstance(value, Sequence) else [value]
    if len(sides) not in (1, 2):
        raise ValueError(f"{name} must be an integer or (height, width), but got {value!r}.")
    return count(name, sides[0]), count(name, sides[-1])


def numbers(name: str, value: Any) -> tuple[float, ...]:
    """A number, or a flat sequence of them."""
    if isinstance(value, nnx.Variable):
        raise TypeError(
            f"{name} is fixed when the operator is made, so it can't be an nnx.Variable. Pass its value."
        )
    values = np.asarray(value)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or values.size == 0:
        raise TypeError(f"{name} must be a number or a sequence of numbers, but got {value!r}.")
    if np.isnan(values).any():
        raise ValueError(f"{name} must not be NaN, but got {value!r}.")
    return tuple(values.astype(float).ravel().tolist())


def span(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> tuple[float, float]:
    """A fixed number, or a (low, high) range to draw from."""
    values = numbers(name, value)
    if len(values) > 2 or not least <= values[0] <= values[-1] <= most:
        raise ValueError(
            f"{name} must be a number or (low, high), within [{least}, {most}], but got {value!r}."
        )
    return values[0], values[-1]


def live_span(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> Any:
    """As `span`, or `Live` for a variable."""
    return (Live.range if isinstance(value, nnx.Variable) else span)(name, value, least, most)


def probability(name: str, value: Any) -> Any:
    """A float from 0 to 1, or `Live` for a variable."""
    if isinstance(value, nnx.Variable):
        return Live(name, not_learned(name, value), 0, 1)
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number from 0 to 1, but got {value!r}.")
    if not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, but got {value!r}.")
    return float(value)


def one_of(name: str, value: Any, allowed: Collection[str]) -> str:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {list(allowed)}, but got {value!r}.")
    return str(value)
