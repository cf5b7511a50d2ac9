"""Reading contiguous planes at given positions, as torch's `grid_sample` does with zeros all round."""

import numpy as np

from . import jobs
from .language import Span, bytes_at, floats_at, inlined, ints_at, kernel
from .values import F, Float, clipped, nearest, place, store


@inlined
def _in_pixels(position: Float, size: int) -> Float:
    pixels = F(np.float64(clipped(position, F(-1e6), F(1e6)) + F(1)) * (size / 2) - 0.5)
    return pixels if (pixels > F(-3)) & (pixels < F(size + 2)) else F(-3)


@kernel
def _taps(
    positions: Span, size: int, is_linear: bool, lows: Span, highs: Span, low: Span, high: Span
) -> None:
    """Each position's two pixels and their weights. A pixel outside reads the edge, and weighs nothing."""
    last = F(size - 1)
    for at in range(len(positions)):
        position = _in_pixels(positions[at], size)
        whole = nearest(position)
        whole = whole - F(1) if is_linear & (whole > position) else whole
        share = position - whole if is_linear else F(0)
        lows[at] = np.int32(clipped(whole, F(0), last))
        highs[at] = np.int32(clipped(whole + F(1), F(0), last))
        low[at] = F(1) - share if (whole >= F(0)) & (whole <= last) else F(0)
        high[at] = share if (whole >= F(-1)) & (whole < last) else F(0)


@kernel
def _gather(plane: int, form: int, height: int, width: int, rows: Span, columns: Span, out: Span) -> None:
    if form == jobs.FLOATS:
        floats = floats_at(plane, height * width)
        for at in range(len(out)):
            out[at] = floats[rows[at] * width + columns[at]]
    else:
        levels = bytes_at(plane, height * width)
        for at in range(len(out)):
            out[at] = F(np.int32(levels[rows[at] * width + columns[at]]))


@inlined
def _floats(memory: int, number: int, length: int) -> Span:
    return floats_at(memory + 4 * jobs.RUN * number, length)


@inlined
def _ints(memory: int, number: int, length: int) -> Span:
    return ints_at(memory + 4 * jobs.RUN * number, length)


def sample(
    source: int, form: int, count: int, height: int, width: int, target: int, area: int,
    x: int, y: int, is_linear: int, colours: int, fades: int, memory: int,
) -> int:  # fmt: skip
    """`x` and `y` are `area` floats, `colours` has the fill of each plane, and `memory` takes 13 runs."""
    for start in range(0, area, jobs.RUN):
        n = min(jobs.RUN, area - start)
        lefts, rights, tops, bottoms = (
            _ints(memory, 0, n),
            _ints(memory, 1, n),
            _ints(memory, 2, n),
            _ints(memory, 3, n),
        )
        left, right, top, bottom = (
            _floats(memory, 4, n),
            _floats(memory, 5, n),
            _floats(memory, 6, n),
            _floats(memory, 7, n),
        )
        a, b, c, d = (
            _floats(memory, 8, n),
            _floats(memory, 9, n),
            _floats(memory, 10, n),
            _floats(memory, 11, n),
        )
        _taps(floats_at(x + 4 * start, n), width, is_linear != 0, lefts, rights, left, right)
        _taps(floats_at(y + 4 * start, n), height, is_linear != 0, tops, bottoms, top, bottom)
        for number in range(count):
            plane = source + number * height * width * (4 if form == jobs.FLOATS else 1)
            colour, out = (
                floats_at(colours, count)[number],
                place(target, form, number * area + start, _floats(memory, 12, n)),
            )
            _gather(plane, form, height, width, tops, lefts, a)
            if not is_linear:
                for at in range(n):
                    out[at] = a[at] if left[at] * top[at] > F(0) else colour
            else:
                _gather(plane, form, height, width, tops, rights, b)
                _gather(plane, form, height, width, bottoms, lefts, c)
                _gather(plane, form, height, width, bottoms, rights, d)
                for at in range(n):
                    above, below = a[at] * left[at] + b[at] * right[at], c[at] * left[at] + d[at] * right[at]
                    level = above * top[at] + below * bottom[at]
                    cover = (left[at] + right[at]) * (top[at] + bottom[at])
                    out[at] = (level - colour) * cover + colour if fades else level
            store(out, target, form, number * area + start)
    return 0
