"""From a JPEG's coefficients to RGB, in the integer arithmetic of libjpeg-turbo's default settings."""

from .language import Span, copy, inlined, kernel, traced
from .vectors import Memory, Value, transposed

VECTOR = 32
"""The pixels that are converted together. Rows of samples have this much padding on each side."""
_POINT = 13
"""Bits after the point in the transform's constants."""


def _fixed(number: float, bits: int = _POINT) -> int:
    return round(number * (1 << bits))


def _inverse_dct(inputs: list[Value], shift: int, level: int = 0) -> list[Value]:
    """The 8-point transform of Loeffler, Ligtenberg and Moschytz, plus `level`, in 32-bit lanes."""
    x = [value.to(32) for value in inputs]
    rounding = (1 << shift - 1) + (level << shift)
    turn = (x[2] + x[6]) * _fixed(0.541196100)
    outer, inner = turn + x[2] * _fixed(0.765366865), turn - x[6] * _fixed(1.847759065)
    total, difference = (x[0] + x[4] << _POINT) + rounding, (x[0] - x[4] << _POINT) + rounding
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
    pairs = list(zip(evens, odds, strict=True))
    return [even + odd >> shift for even, odd in pairs] + [even - odd >> shift for even, odd in pairs[::-1]]


@traced
def transform_pair(strip: Memory, at: Value, steps: Memory, plane: Memory, to: Value, stride: Value) -> Value:
    """Turns two blocks' coefficients into 8 rows of 16 samples, and leaves zeros in their place.

    Returns nonzero if the first pass leaves 15 bits. No encoder's output does, and libjpeg-turbo's 16-bit
    sums would then overflow, differently on each processor.
    """
    rows = [strip.load(at + 16 * row, 16) * steps.load(16 * row, 16) for row in range(8)]
    for row in range(8):
        strip.store(at + 16 * row, rows[0].like(0))
    # The first pass keeps two more bits. The second drops those, and the transform's factor of 8.
    rows = _inverse_dct(rows, _POINT - 2)
    spread = rows[0].like(0)
    for values in rows:
        spread |= values + (1 << 14)
    columns = _inverse_dct(transposed([values.to(16) for values in rows]), _POINT + 5, level=128)
    for row, samples in enumerate(transposed([values.to(16) for values in columns])):
        plane.store(to + stride * row, samples.saturated())
    return spread.where(">=", 1 << 15)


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


@traced
def _colour(luma: Memory, blues: Memory, reds: Memory, x: Value, out: Memory, to: Value) -> None:
    y, cb, cr = _samples(luma, x), (_samples(blues, x) - 128).to(32), (_samples(reds, x) - 128).to(32)
    # Whole multiples are taken out of the factors, so that what is left fits a 16-bit multiplication.
    one = 1 << 16
    red = cr * (_fixed(1.40200, 16) - one) + (cr << 16)
    green = cb * -_fixed(0.34414, 16) + cr * (one - _fixed(0.71414, 16)) - (cr << 16)
    blue = cb * (_fixed(1.77200, 16) - 2 * one) + (cb << 17)
    _store_rgb(out, to, *((y + (change + one // 2 >> 16)).saturated() for change in (red, green, blue)))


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
