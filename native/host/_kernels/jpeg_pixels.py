"""From a JPEG's coefficients to RGB, in the integer arithmetic of libjpeg-turbo's default settings."""

import numpy as np

from .language import Span, copy, inlined, kernel, traced
from .vectors import Memory, Value

VECTOR = 32
"""The pixels that are converted together. Rows of samples have this much padding on each side."""
ORDER = [0, 4, 2, 6, 1, 3, 5, 7]
"""The order in which the transform takes a block's rows, and its columns."""
_POINT = 13
"""Bits after the point in the transform's constants."""


def _fixed(number: float, bits: int = _POINT) -> int:
    return round(number * (1 << bits))


def place_of(row: int, column: int) -> int:
    """Where a coefficient of the first of two blocks lies. The second's is 8 further on.

    A vector holds four columns of each block, and for each column the pair of rows that is summed first.
    """
    row, column = ORDER.index(row), ORDER.index(column)
    return 64 * (column // 4) + 16 * (row // 2) + 2 * (column % 4) + row % 2


def _factors() -> np.ndarray:
    """What each input adds to the first four outputs of the transform of Loeffler, Ligtenberg and Moschytz.

    libjpeg rounds the constants of its steps, and nothing in between, so the steps may be multiplied out.
    """
    x = np.eye(8, dtype=np.int64)
    turn = (x[2] + x[6]) * _fixed(0.541196100)
    outer, inner = turn + x[2] * _fixed(0.765366865), turn - x[6] * _fixed(1.847759065)
    total, difference = x[0] + x[4] << _POINT, x[0] - x[4] << _POINT
    evens = [total + outer, difference + inner, difference - inner, total - outer]

    shared = (x[7] + x[3] + x[5] + x[1]) * _fixed(1.175875602)
    of_7_1, of_5_3 = (x[7] + x[1]) * _fixed(0.899976223), (x[5] + x[3]) * _fixed(2.562915447)
    of_7_3, of_5_1 = (
        shared - (x[7] + x[3]) * _fixed(1.961570560),
        shared - (x[5] + x[1]) * _fixed(0.390180644),
    )
    odds = [
        x[1] * _fixed(1.501321110) - of_7_1 + of_5_1,
        x[3] * _fixed(3.072711026) - of_5_3 + of_7_3,
        x[5] * _fixed(2.053119869) - of_5_3 + of_5_1,
        x[7] * _fixed(0.298631336) - of_7_1 + of_7_3,
    ]
    return np.add(evens, odds)[:, ORDER].reshape(4, 4, 2)


def _inverse_dct(pairs: list[Value], shift: int, level: int = 0) -> list[Value]:
    """The 8 outputs plus `level`, in 32-bit lanes, of the inputs in `ORDER`, which come in four pairs."""
    factors, rounding = _factors().tolist(), (1 << shift - 1) + (level << shift)

    def term(output: int, pair: int) -> Value:
        return pairs[pair].pair_sums(*factors[output][pair])

    total, difference, outer, inner = term(0, 0) + rounding, term(1, 0) + rounding, term(0, 1), term(1, 1)
    evens = [total + outer, difference + inner, difference - inner, total - outer]
    halves = [(even, term(output, 2) + term(output, 3)) for output, even in enumerate(evens)]
    return [even + odd >> shift for even, odd in halves] + [even - odd >> shift for even, odd in halves[::-1]]


def _shorts(values: list[Value]) -> list[Value]:
    return [values[at].packed(values[at + 1], -32768, 32767) for at in range(0, len(values), 2)]


@traced
def transform_pair(strip: Memory, at: Value, steps: Memory, plane: Memory, to: Value, stride: Value) -> Value:
    """Turns two blocks' coefficients into 8 rows of 16 samples, and leaves zeros in their place.

    Returns nonzero if the first pass leaves 15 bits. No encoder's output does, and libjpeg-turbo's 16-bit
    sums would then overflow, differently on each processor.
    """
    spread = steps.load(0, 16).like(0)
    upper: list[Value] = []
    lower: list[Value] = []
    # The first pass does four columns at a time, and keeps two more bits.
    for starts in (range(0, 64, 16), range(64, 128, 16)):
        pairs = [strip.load(at + start, 16) * steps.load(start, 16) for start in starts]
        for start in starts:
            strip.store(at + start, spread.like(0))
        rows = _shorts(_inverse_dct(pairs, _POINT - 2))
        for values in rows:
            spread |= values + (1 << 14)
        for half, (first, second) in ((upper, rows[:2]), (lower, rows[2:])):
            for pair in (0, 1):
                lanes = [pair + lane for lane in (0, 2, 8, 10, 4, 6, 12, 14)]
                half.append(first.viewed(32).pick(lanes, second.viewed(32)).viewed(16))
    # The second does four rows at a time. It drops those bits, and the transform's factor of 8.
    for top, half in ((0, upper), (4, lower)):
        columns = _shorts(_inverse_dct(half, _POINT + 5, level=128))
        by_row = [
            16 * block + 4 * column + row for block in (0, 1) for row in range(4) for column in range(4)
        ]
        left, right = (columns[at].packed(columns[at + 1], 0, 255).pick(by_row).viewed(32) for at in (0, 2))
        for row in (0, 2):
            samples = left.zipped(right, row // 2).viewed(64).pick([0, 2, 1, 3]).viewed(8)
            plane.store(to + stride * (top + row), samples.pick(range(16)))
            plane.store(to + stride * (top + row + 1), samples.pick(range(16, 32)))
    return spread.viewed(8).where(">=", 128) & 0xAAAAAAAA


def _samples(plane: Memory, at: Value, lanes: int = VECTOR) -> Value:
    return plane.load(at, lanes).to(16, signed=False)


@traced
def _blend_down(plane: Memory, near: Value, far: Value, bias: Value, out: Memory, to: Value) -> None:
    out.store(to, (_samples(plane, near) * 3 + _samples(plane, far) + bias >> 2).to(8))


@traced
def _blend_across(
    plane: Memory, near: Value, far: Value, even: Value, odd: Value, out: Memory, to: Value
) -> None:
    left, middle, right = (
        _samples(plane, near + step) * 3 + _samples(plane, far + step) for step in (-1, 0, 1)
    )
    evens, odds = middle * 3 + left + even >> 4, middle * 3 + right + odd >> 4
    out.store(to, (evens | odds << 8).viewed(8))


@kernel
def upsample(plane: Span, near: int, far: int, count: int, wide: int, tall: int, row: int, out: Span) -> None:
    """One row of chroma at full size, from `count` samples of the nearest row and of the next nearest.

    Along each halved axis, a pixel takes 3/4 of the nearest sample and 1/4 of the next. The rounding
    alternates, so that it has no bias. Where the height is not halved, `far` is `near`.
    """
    if wide == 1:
        for x in range(0, count, VECTOR):
            _blend_down(plane, near + x, far + x, 1 + (row & 1), out, x)
        return
    for at in (near, far):
        plane[at - 1], plane[at + count] = plane[at], plane[at + count - 1]
    even, odd = (8, 7) if tall == 2 else (4, 8)
    for x in range(0, count, VECTOR):
        _blend_across(plane, near + x, far + x, even, odd, out, 2 * x)


def _store_rgb(out: Memory, to: Value, red: Value, green: Value, blue: Value) -> None:
    lanes = [pixel + VECTOR * channel for pixel in range(VECTOR) for channel in range(3)]
    out.store(to, red.joined(green).pick(lanes, blue.joined(blue)))


def _times(values: Value, factor: int) -> Value:
    """The rounded product with a factor that has 16 bits after the point, and is under a half."""
    return ((values + values).to(32) * factor >> 16).to(16) + 1 >> 1


@traced
def _colour(luma: Memory, blues: Memory, reds: Memory, x: Value, out: Memory, to: Value) -> None:
    # Whole multiples are taken out of the factors, so that what is left fits a 16-bit multiplication.
    one, halves = 1 << 16, []
    for at in (x, x + 16):
        y, cb, cr = _samples(luma, at, 16), _samples(blues, at, 16) - 128, _samples(reds, at, 16) - 128
        factors = -_fixed(0.34414, 16), one - _fixed(0.71414, 16)
        (green,) = _shorts([cb.zipped(cr, half).pair_sums(*factors) + one // 2 >> 16 for half in (0, 1)])
        red, blue = _times(cr, _fixed(1.40200, 16) - one), _times(cb, _fixed(1.77200, 16) - 2 * one)
        halves.append((y + cr + red, y - cr + green, y + cb + cb + blue))
    _store_rgb(out, to, *(first.joined(second).saturated() for first, second in zip(*halves, strict=True)))


@traced
def _grey(luma: Memory, x: Value, out: Memory, to: Value) -> None:
    _store_rgb(out, to, *[luma.load(x, VECTOR)] * 3)


@inlined
def write_rgb(luma: Span, blues: Span, reds: Span, is_grey: bool, out: Span, spare: Span) -> None:
    """Fills the row `out` from rows of samples. `spare` takes a last vector that would not fit."""
    for x in range(0, len(out) // 3, VECTOR):
        fits = 3 * (x + VECTOR) <= len(out)
        target, to = (out, 3 * x) if fits else (spare, 0)
        if is_grey:
            _grey(luma, x, target, to)
        else:
            _colour(luma, blues, reds, x, target, to)
        if not fits:
            copy(spare, 0, out, 3 * x, len(out) - 3 * x)
