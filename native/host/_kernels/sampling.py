"""Reading contiguous planes at given positions, as torch's `grid_sample` does with zeros all round."""

import numpy as np

from . import jobs
from .language import Span, bytes_at, floats_at, inlined, ints_at, kernel
from .values import F, Float, clipped, loaded, nearest, place, run_at, store

_NEAREST, _LOWER, _UPPER = range(3)


@kernel
def _to_pixels(positions: Span, size: int, out: Span) -> None:
    half, beyond = size / 2, F(size + 2)
    for at in range(len(positions)):
        pixels = F(np.float64(clipped(positions[at], F(-1e6), F(1e6)) + F(1)) * half - 0.5)
        out[at] = pixels if (pixels > F(-3)) & (pixels < beyond) else F(-3)


@inlined
def _below(position: Float) -> Float:
    whole = nearest(position)
    return whole - F(1) if whole > position else whole


@kernel
def _tap(positions: Span, size: int, which: int, stride: int, places: Span, weights: Span) -> None:
    """One of each position's pixels, and its weight. A pixel outside reads the edge, and weighs nothing."""
    last = F(size - 1)
    for at in range(len(positions)):
        whole = nearest(positions[at]) if which == _NEAREST else _below(positions[at])
        share = F(0) if which == _NEAREST else positions[at] - whole
        whole, share = (whole + F(1), share) if which == _UPPER else (whole, F(1) - share)
        places[at] = np.int32(clipped(whole, F(0), last)) * stride
        weights[at] = share if (whole >= F(0)) & (whole <= last) else F(0)


@kernel
def _gather(plane: int, form: int, area: int, rows: Span, columns: Span, memory: int, out: Span) -> None:
    """`memory` takes a run of bytes, which become floats many at a time."""
    if form == jobs.FLOATS:
        floats = floats_at(plane, area)
        for at in range(len(out)):
            out[at] = floats[rows[at] + columns[at]]
    else:
        levels, picked = bytes_at(plane, area), bytes_at(memory, len(out))
        for at in range(len(out)):
            picked[at] = levels[rows[at] + columns[at]]
        loaded(memory, form, 0, out)


@inlined
def _ints(memory: int, number: int, length: int) -> Span:
    return ints_at(memory + 4 * jobs.RUN * number, length)


def sample(
    source: int, form: int, count: int, height: int, width: int, target: int, area: int,
    x: int, y: int, is_linear: int, colours: int, fades: int, memory: int,
) -> int:  # fmt: skip
    """`x` and `y` are `area` floats, `colours` has the fill of each plane, and `memory` takes 14 runs."""
    spare = memory + 4 * 13 * jobs.RUN
    for start in range(0, area, jobs.RUN):
        n = min(jobs.RUN, area - start)
        lefts, rights, tops, bottoms = (
            _ints(memory, 0, n),
            _ints(memory, 1, n),
            _ints(memory, 2, n),
            _ints(memory, 3, n),
        )
        left, right, top, bottom = (
            run_at(memory, 4, n),
            run_at(memory, 5, n),
            run_at(memory, 6, n),
            run_at(memory, 7, n),
        )
        a, b, c, d = (
            run_at(memory, 8, n),
            run_at(memory, 9, n),
            run_at(memory, 10, n),
            run_at(memory, 11, n),
        )
        _to_pixels(floats_at(x + 4 * start, n), width, a)
        _to_pixels(floats_at(y + 4 * start, n), height, b)
        _tap(a, width, _LOWER if is_linear else _NEAREST, 1, lefts, left)
        _tap(b, height, _LOWER if is_linear else _NEAREST, width, tops, top)
        if is_linear:
            _tap(a, width, _UPPER, 1, rights, right)
            _tap(b, height, _UPPER, width, bottoms, bottom)
        for number in range(count):
            plane = source + number * height * width * (4 if form == jobs.FLOATS else 1)
            colour, out = (
                floats_at(colours, count)[number],
                place(target, form, number * area + start, run_at(memory, 12, n)),
            )
            _gather(plane, form, height * width, tops, lefts, spare, a)
            if not is_linear:
                for at in range(n):
                    value = a[at]
                    out[at] = value if left[at] * top[at] > F(0) else colour
            else:
                _gather(plane, form, height * width, tops, rights, spare, b)
                _gather(plane, form, height * width, bottoms, lefts, spare, c)
                _gather(plane, form, height * width, bottoms, rights, spare, d)
                for at in range(n):
                    above, below = a[at] * left[at] + b[at] * right[at], c[at] * left[at] + d[at] * right[at]
                    level = above * top[at] + below * bottom[at]
                    cover = (left[at] + right[at]) * (top[at] + bottom[at])
                    out[at] = (level - colour) * cover + colour if fades else level
            store(out, target, form, number * area + start)
    return 0
