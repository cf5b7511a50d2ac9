"""Checks of the arguments that several families of operators share."""

import math
from typing import Any

import numpy as np
from flax import nnx

from native._core import checks
from native._core.live import Live


def warp_interpolation(value: Any) -> str:
    return checks.one_of("interpolation", value, ("nearest", "nearest-exact", "bilinear", "bicubic"))


def optional_fill(value: Any) -> tuple[float, ...] | None:
    return None if value is None else checks.numbers("fill", value)


def pair(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> tuple[float, float]:
    """Two numbers, for x and y."""
    values = checks.numbers(name, value)
    if len(values) != 2 or not least <= min(values) <= max(values) <= most:
        raise ValueError(f"{name} must be two numbers (x, y) within [{least}, {most}], but got {value!r}.")
    return values[0], values[1]


def number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    if np.ndim(value) != 0:
        raise TypeError(f"{name} must be one number, but got {value!r}.")
    (result,) = checks.numbers(name, value)
    if not least <= result <= most:
        raise ValueError(f"{name} must be within [{least}, {most}], but got {value!r}.")
    return result


def live_number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> Any:
    """As `number`, or `Live` for a variable."""
    return (Live if isinstance(value, nnx.Variable) else number)(name, value, least, most)


def positive(name: str, value: Any) -> float:
    if number(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, but got {value!r}.")
    return float(value)


def way_to_floats(dtype: Any) -> str:
    """The step that an error should advise for an integer image. `ToTensor` converts only uint8."""
    return "ToTensor()" if dtype == np.uint8 else "ToDtype(float32), and scale=True for values in [0, 1]"
