"""Checks of constructors' arguments, with torchvision's exception types.

They refuse at construction what torchvision refuses there or at every call, and pass whatever it can run.
"""

import warnings
from collections.abc import Collection, Sequence
from numbers import Integral, Number
from typing import Any, TypeAlias, TypeVar

import numpy as np

Amount: TypeAlias = float | Sequence[float]
Range: TypeAlias = Sequence[float] | None

T = TypeVar("T")


def number(name: str, value: T) -> T:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, but got {value!r}.")
    return value


def within(name: str, value: Any, least: float, most: float = float("inf")) -> Any:
    if not least <= number(name, value) <= most:
        bounds = f"at least {least}" if most == float("inf") else f"from {least} to {most}"
        raise ValueError(f"{name} must be {bounds}, but got {value!r}.")
    return value


def positive(name: str, value: Any) -> Any:
    if not number(name, value) > 0:
        raise ValueError(f"{name} must be positive, but got {value!r}.")
    return value


def one_of(name: str, value: T, allowed: Collection[Any]) -> T:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {list(allowed)}, but got {value!r}.")
    return value


def sequence(name: str, value: Any, *lengths: int) -> Any:
    if not isinstance(value, Sequence) or len(value) not in lengths:
        error = ValueError if isinstance(value, Sequence) else TypeError
        raise error(
            f"{name} must be a sequence of {' or '.join(map(str, lengths))} numbers, but got {value!r}."
        )
    return value


def two_numbers(name: str, value: Any) -> Any:
    if np.shape(value) != (2,):
        raise TypeError(f"{name} must be two numbers, but got {value!r}.")
    return value


def rising(name: str, value: Any) -> Any:
    """A range to draw from. torch's sampler raises this error."""
    low, high = (number(name, end) for end in value[:2])
    if low > high:
        raise RuntimeError(f"{name} must be (low, high), but got {value!r}.")
    return value


def pair(name: str, value: Any) -> Any:
    """One number for both sides, or two."""
    if isinstance(value, Number):
        return (int(value),) * 2  # type: ignore[call-overload]
    if hasattr(value, "__len__") and len(value) not in (1, 2):
        raise ValueError(f"{name} must be one integer or two, but got {value!r}.")
    if isinstance(value, str) or not hasattr(value, "__len__"):
        raise TypeError(f"{name} must be an integer or a sequence of two, but got {value!r}.")
    return value if len(value) == 2 else (value[0], value[0])


def size(value: Any) -> Any:
    sides = pair("size", value)
    if any(number("size", side) < 0 for side in sides):
        raise ValueError(f"size can't be negative, but got {value!r}.")
    return sides


def angles(name: str, value: Any, *lengths: int) -> list[float]:
    """One or two ranges of degrees. A single number is the reach on both sides of zero."""
    if isinstance(value, Number):
        value = [-within(name, value, 0), value]
    ends = [float(end) for end in sequence(name, value, *lengths)]
    for start in range(0, len(ends), 2):
        rising(name, ends[start : start + 2])
    return ends


def window_ranges(scale: Any, ratio: Any) -> None:
    """The ranges of a random window's area and shape."""
    for name, ends in (("scale", scale), ("ratio", ratio)):
        if not isinstance(ends, Sequence) or len(ends) < 2:
            raise TypeError(f"{name} must be a sequence of two numbers, but got {ends!r}.")
        if ends[0] > ends[1]:
            warnings.warn(f"{name} should be (low, high), but is {ends!r}.", stacklevel=3)


def fill(value: T) -> T:
    return value if value is None else given_fill(value)


def given_fill(value: T) -> T:
    if isinstance(value, str) or not isinstance(value, Number | Sequence):
        raise TypeError(f"fill must be a number, or a sequence with one for each channel, but got {value!r}.")
    return value


def is_integer(value: Any) -> bool:
    return isinstance(value, Integral)


def two_floats(name: str, value: Any) -> list[float]:
    """One number for both, or two."""
    values = [value] if isinstance(value, int | float) else sequence(name, value, 1, 2)
    if not all(isinstance(item, int | float) for item in values):
        raise ValueError(f"{name} must be one number or two, but got {value!r}.")
    return [float(values[0]), float(values[-1])]
