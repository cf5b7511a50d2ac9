"""Changes of colour in contiguous `(N, 3, area)` planes, with torchvision's arithmetic for tensors.

`memory` has room for 6 runs of floats.
"""

import numpy as np

from . import jobs
from .language import Span, floats_at, inlined, kernel
from .values import F, Float, clipped, float_of, loaded, place, run_at, store


@kernel
def _mix_luma(source: int, form: int, start: int, area: int, memory: int, grey: Span) -> None:
    red = loaded(source, form, start, run_at(memory, 0, len(grey)))
    green = loaded(source, form, start + area, run_at(memory, 1, len(grey)))
    blue = loaded(source, form, start + 2 * area, run_at(memory, 2, len(grey)))
    for at in range(len(grey)):
        value = red[at] * F(0.2989) + green[at] * F(0.587) + blue[at] * F(0.114)
        grey[at] = value if form == jobs.FLOATS else F(np.int32(value))


def luma(source: int, form: int, count: int, area: int, target: int, memory: int) -> int:
    """The target is `(N, area)` floats."""
    for image in range(count):
        for start in range(0, area, jobs.RUN):
            grey = floats_at(target + 4 * (image * area + start), min(jobs.RUN, area - start))
            _mix_luma(source, form, 3 * image * area + start, area, memory, grey)
    return 0


def blend(
    source: int,
    form: int,
    count: int,
    area: int,
    target: int,
    bases: int,
    factor: int,
    rest: int,
    memory: int,
) -> int:
    """`factor * value + rest * base`. `bases` has a float for each image, or is 0 for each pixel's luma."""
    own, other, white = float_of(factor), float_of(rest), F(1 if form == jobs.FLOATS else 255)
    for image in range(count):
        for start in range(0, area, jobs.RUN):
            first, length = 3 * image * area + start, min(jobs.RUN, area - start)
            base = run_at(memory, 3, length)
            if not bases:
                _mix_luma(source, form, first, area, memory, base)
            elif not start:
                level = floats_at(bases, count)[image]
                for at in range(length):
                    base[at] = level
            for channel in range(3):
                values = loaded(source, form, first + channel * area, run_at(memory, 0, length))
                out = place(target, form, first + channel * area, run_at(memory, 1, length))
                for at in range(length):
                    out[at] = clipped(own * values[at] + other * base[at], F(0), white)
                store(out, target, form, first + channel * area)
    return 0


@inlined
def _most(left: Float, right: Float) -> Float:
    return left if left > right or left != left else right


@inlined
def _least(left: Float, right: Float) -> Float:
    return left if left < right or left != left else right


@kernel
def _hexagon(
    reds: Span, greens: Span, blues: Span, white: Float, values: Span, chromas: Span, arcs: Span
) -> None:
    for at in range(len(reds)):
        red, green, blue = reds[at] / white, greens[at] / white, blues[at] / white
        value = _most(_most(red, green), blue)
        chroma = value - _least(_least(red, green), blue)
        arc = F(2) * chroma + blue - red if green == value else F(4) * chroma + red - green
        arc = green - blue if red == value else arc
        values[at], chromas[at], arcs[at] = value, chroma, arc + F(6) * chroma if arc < F(0) else arc


def turn_hue(source: int, form: int, count: int, area: int, target: int, factor: int, memory: int) -> int:
    white, scale = (F(1), F(1)) if form == jobs.FLOATS else (F(255), F(256 - 1e-3))
    for image in range(count):
        for start in range(0, area, jobs.RUN):
            first, length = 3 * image * area + start, min(jobs.RUN, area - start)
            red = loaded(source, form, first, run_at(memory, 0, length))
            green = loaded(source, form, first + area, run_at(memory, 1, length))
            blue = loaded(source, form, first + 2 * area, run_at(memory, 2, length))
            values, chromas, arcs = (
                run_at(memory, 3, length),
                run_at(memory, 4, length),
                run_at(memory, 5, length),
            )
            _hexagon(red, green, blue, white, values, chromas, arcs)
            for channel in range(3):
                turn = F(6) * float_of(factor) - F(2 * channel)
                out = place(target, form, first + channel * area, run_at(memory, 0, length))
                for at in range(length):
                    value, chroma = values[at], chromas[at]
                    distance = abs(arcs[at] + turn * chroma)
                    distance = _least(distance, abs(F(6) * chroma - distance))
                    dimming = clipped(distance - chroma, F(0), chroma)
                    out[at] = (clipped(value - dimming, F(0), F(1)) if dimming > F(0) else value) * scale
                store(out, target, form, first + channel * area)
    return 0
