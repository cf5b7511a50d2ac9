"""The weights of a resize along one axis, in the same floating-point steps as Pillow's, and so equal."""

import math
from typing import NamedTuple

from . import jobs
from .language import Span, clear, inlined, kernel, new_ints, part

PRECISION = 22
"""Bits after the point. The rest of an int32 holds a byte, a sign and a filter's overshoot."""
# Pillow writes 0.54 and 0.46 as single-precision numbers.
_HAMMING_LEVEL, _HAMMING_SWING = 0.5400000214576721, 0.46000000834465027


class Axis(NamedTuple):
    """How some consecutive outputs are made. Each reads `taps` consecutive inputs."""

    first: int
    """The first input that any of them reads."""
    inputs: int
    """How many inputs they read, from `first` on."""
    outputs: int
    resizes: bool
    taps: int
    starts: Span
    """Each output's first input, counted from `first`."""
    weights: Span
    """`taps` for each output."""


@inlined
def _sinc(x: float) -> float:
    return 1.0 if x == 0.0 else math.sin(x * math.pi) / (x * math.pi)


@inlined
def _filter(kind: int, x: float) -> float:
    if kind == jobs.BILINEAR:
        return max(1.0 - abs(x), 0.0)
    if kind == jobs.BOX:
        return 1.0 if -0.5 < x <= 0.5 else 0.0
    if kind == jobs.LANCZOS:
        return _sinc(x) * _sinc(x / 3) if -3.0 <= x < 3.0 else 0.0
    x = abs(x)
    if kind == jobs.BICUBIC:
        if x < 1.0:
            return (1.5 * x - 2.5) * x * x + 1
        return (((x - 5) * x + 8) * x - 4) * -0.5 if x < 2.0 else 0.0
    if x == 0.0:
        return 1.0
    return _sinc(x) * (_HAMMING_LEVEL + _HAMMING_SWING * math.cos(x * math.pi)) if x < 1.0 else 0.0


@inlined
def _reach(kind: int, scale: float) -> float:
    """How far from its centre an output reads. A filter widens with the scale, which is the antialiasing."""
    support = (
        0.5 if kind == jobs.BOX else 2.0 if kind == jobs.BICUBIC else 3.0 if kind == jobs.LANCZOS else 1.0
    )
    return support * max(scale, 1.0)


@inlined
def _bounds(output: int, scale: float, reach: float, size: int) -> tuple[int, int]:
    centre = (output + 0.5) * scale
    return max(int(centre - reach + 0.5), 0), min(int(centre + reach + 0.5), size)


@inlined
def _nearest(size: int, scale: float, output: int) -> int:
    # Pillow adds the scale once for each output, and the rounding of that sum decides ties.
    place = scale * 0.5
    for _ in range(output):
        place += scale
    return min(int(place), size - 1)


@kernel
def plan_axis(kind: int, size: int, resized: int, offset: int, outputs: int, scratch: Span) -> Axis:
    """The outputs from `offset` on, of a resize from `size` to `resized`. `weigh` fills in the spans."""
    scale = size / resized
    if size == resized:
        first, stop, taps = offset, offset + outputs, 0
    elif kind == jobs.NEAREST:
        first, stop, taps = _nearest(size, scale, offset), _nearest(size, scale, offset + outputs - 1) + 1, 1
    else:
        reach = _reach(kind, scale)
        first, stop, taps = size, 0, 1
        for output in range(offset, offset + outputs):
            low, high = _bounds(output, scale, reach, size)
            first, stop, taps = min(first, low), max(stop, high), max(taps, high - low)
    starts, weights = new_ints(scratch, outputs), new_ints(scratch, outputs * taps)
    return Axis(first, stop - first, outputs, size != resized, taps, starts, weights)


@kernel
def weigh(axis: Axis, kind: int, size: int, resized: int, offset: int) -> None:
    if not axis.resizes:
        return
    scale = size / resized
    if kind == jobs.NEAREST:
        place = scale * 0.5
        for output in range(offset + axis.outputs):
            if output >= offset:
                axis.starts[output - offset] = min(int(place), size - 1) - axis.first
                axis.weights[output - offset] = 1 << PRECISION
            place += scale
        return
    reach, shrink = _reach(kind, scale), 1.0 / max(scale, 1.0)
    clear(axis.weights)
    for output in range(axis.outputs):
        centre = (offset + output + 0.5) * scale
        low, high = _bounds(offset + output, scale, reach, size)
        # An output with fewer taps than the rest gets weights of zero, on a side where there are inputs.
        start = min(low, axis.first + axis.inputs - axis.taps)
        axis.starts[output] = start - axis.first
        weights = part(axis.weights, output * axis.taps, axis.taps)
        total = 0.0
        for tap in range(low, high):
            total += _filter(kind, (tap - centre + 0.5) * shrink)
        for tap in range(low, high):
            weight = _filter(kind, (tap - centre + 0.5) * shrink)
            if total != 0.0:
                weight /= total
            weights[tap - start] = int(weight * (1 << PRECISION) + (-0.5 if weight < 0 else 0.5))
