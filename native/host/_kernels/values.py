"""Runs of a tensor's values, which are bytes or float32, as float32 in a kernel's own memory.

The kernels for tensors compute on these runs, so each is written once for both dtypes. They take the same
steps in the same order as `native.kernels` does on NumPy, and so give the same bits.
"""

import numpy as np

from . import jobs
from .language import Span, bytes_at, floats_at, inlined, kernel

F = np.float32
Float = np.float32
_WHOLE = 3 * 2**22
"""Floats of this size are one apart, so adding it rounds to a whole number."""


@inlined
def clipped(value: Float, low: Float, high: Float) -> Float:
    """NaN stays NaN."""
    value = low if value < low else value
    return high if value > high else value


@inlined
def nearest(value: Float) -> Float:
    return value + F(_WHOLE) - F(_WHOLE)


@inlined
def float_of(bits: int) -> Float:
    """A float32 that was passed as its bits."""
    return np.int32(bits).view(np.float32)


@inlined
def run_at(memory: int, number: int, length: int) -> Span:
    """Room for `length` floats, in one of the runs of a kernel's memory."""
    return floats_at(memory + 4 * jobs.RUN * number, length)


@kernel
def loaded(array: int, form: int, start: int, room: Span) -> Span:
    """As many values as `room` takes, from `start` on. Floats are read where they lie."""
    if form == jobs.FLOATS:
        return floats_at(array + 4 * start, len(room))
    levels = bytes_at(array + start, len(room))
    for at in range(len(room)):
        room[at] = F(np.int32(levels[at]))
    return room


@inlined
def place(array: int, form: int, start: int, room: Span) -> Span:
    """Where to compute the values that `store` is then given."""
    return floats_at(array + 4 * start, len(room)) if form == jobs.FLOATS else room


@kernel
def store(values: Span, array: int, form: int, start: int) -> None:
    if form == jobs.FLOATS:
        return
    levels = bytes_at(array + start, len(values))
    before = F(_WHOLE if form == jobs.NEAREST_EVEN else 0.5 if form == jobs.HALF_UP else 0)
    after = before if form == jobs.NEAREST_EVEN else F(0)
    for at in range(len(values)):
        levels[at] = np.int32(clipped(values[at], F(0), F(255)) + before - after)
