"""Weighted sums of neighbours in contiguous planes: the two passes of a tensor's resize, and the blur.

The `index` and `weight` of a resize are int32 and float32 of shape `(taps, outputs)`.
"""

from . import jobs
from .language import Span, bytes_at, clear, copy, floats_at, inlined, ints_at, kernel, part, rest, traced
from .values import Float, loaded, place, store
from .vectors import Memory, Value, repeated, transposed

_BAND, _TILE = 8, 4


@inlined
def _room(memory: int, number: int, length: int) -> Span:
    return floats_at(memory + 4 * number * length, length)


@traced
def _into_band(lines: Memory, stride: Value, column: Value, band: Memory) -> None:
    """Transposes a tile of 8 rows of 4 values."""
    rows = [lines.load(stride * row + column, _TILE) for row in range(_BAND)]
    for number, vector in enumerate(
        transposed([rows[row].joined(rows[row + _TILE]) for row in range(_TILE)])
    ):
        band.store((column + number) * _BAND, vector)


@traced
def _out_of_band(band: Memory, column: Value, lines: Memory, stride: Value) -> None:
    for row, pair in enumerate(transposed([band.load((column + at) * _BAND, _BAND) for at in range(_TILE)])):
        for half in (0, _TILE):
            lines.store(stride * (half + row) + column, pair.pick(range(half, half + _TILE)))


@traced
def _weigh_band(
    band: Memory, places: Memory, weights: Memory, output: Value, outputs: Value, taps: Value, out: Memory
) -> None:
    def term(tap: Value) -> Value:
        at = tap * outputs + output
        return band.load(places.item(at).to(64) * _BAND, _BAND).float_times(weights.item(at))

    totals = repeated(taps - 1, [term(taps.like(0))], lambda tap, sums: [sums[0].float_plus(term(tap + 1))])
    out.store(output * _BAND, totals[0])


@kernel
def _look_up(levels: Span, table: Span, out: Span) -> None:
    """Writes every eighth value of `out`, which is a row of a band."""
    for at in range(len(levels)):
        out[_BAND * at] = table[levels[at]]


def weigh_across(
    source: int, form: int, tables: int, planes: int, height: int, width: int, target: int, target_form: int,
    outputs: int, taps: int, index: int, weight: int, memory: int,
) -> int:  # fmt: skip
    """A band of 8 rows is transposed, so that a vector holds a column of it. Floats are moved as their bits.

    With `tables`, which have 256 floats for each plane, the source's bytes stand for their entries.
    `memory` has room for 16 rows of the source and of the target, each with 4 more values.
    """
    places, weights = ints_at(index, taps * outputs), ints_at(weight, taps * outputs)
    before, after = width + -width % _TILE, outputs + -outputs % _TILE
    lines, band = ints_at(memory, _BAND * before), ints_at(memory + 4 * _BAND * before, _BAND * before)
    more = memory + 8 * _BAND * before
    results, mixed = ints_at(more, _BAND * after), ints_at(more + 4 * _BAND * after, _BAND * after)
    clear(band if tables else lines)
    rows = planes * height
    for top in range(0, rows, _BAND):
        count = min(_BAND, rows - top)
        for row in range(count):
            start = (top + row) * width
            if tables:
                table = ints_at(tables + 1024 * ((top + row) // height), 256)
                _look_up(bytes_at(source + start, width), table, rest(band, row))
            elif form == jobs.FLOATS:
                copy(ints_at(source + 4 * start, width), 0, lines, row * before, width)
            else:
                loaded(source, form, start, floats_at(memory + 4 * row * before, width))
        for column in range(0, 0 if tables else before, _TILE):
            _into_band(lines, before, column, band)
        for output in range(outputs):
            _weigh_band(band, places, weights, output, outputs, taps, mixed)
        for column in range(0, after, _TILE):
            _out_of_band(mixed, column, results, after)
        for row in range(count):
            if target_form == jobs.FLOATS:
                copy(results, row * after, ints_at(target + 4 * (top + row) * outputs, outputs), 0, outputs)
            else:
                store(floats_at(more + 4 * row * after, outputs), target, target_form, (top + row) * outputs)
    return 0


@kernel
def _scale(values: Span, share: Float, out: Span) -> None:
    for at in range(len(out)):
        out[at] = values[at] * share


def weigh_down(
    source: int, form: int, count: int, height: int, width: int, target: int, target_form: int,
    outputs: int, taps: int, index: int, weight: int, memory: int,
) -> int:  # fmt: skip
    """`memory` has room for two rows."""
    places, weights = ints_at(index, taps * outputs), floats_at(weight, taps * outputs)
    for plane in range(count):
        for output in range(outputs):
            start = (plane * outputs + output) * width
            out = place(target, target_form, start, _room(memory, 1, width))
            for tap in range(output, taps * outputs, outputs):
                row = loaded(source, form, (plane * height + places[tap]) * width, _room(memory, 0, width))
                share = weights[tap]
                if tap == output:
                    _scale(row, share, out)
                else:
                    for at in range(width):
                        out[at] = out[at] + row[at] * share
            store(out, target, target_form, start)
    return 0


@kernel
def _add_pair(first: Span, second: Span, share: Float, out: Span) -> None:
    for at in range(len(out)):
        out[at] = out[at] + share * (first[at] + second[at])


@inlined
def _reflected(at: int, size: int) -> int:
    return size - 1 - abs(size - 1 - abs(at))


def blur(
    source: int, form: int, count: int, height: int, width: int, target: int,
    vertical: int, rows: int, horizontal: int, columns: int, memory: int,
) -> int:  # fmt: skip
    """`rows` and `columns` are the radii. `memory` has room for three rows and two radii."""
    down, across = floats_at(vertical, rows + 1), floats_at(horizontal, columns + 1)
    line = floats_at(memory + 8 * width, width + 2 * columns)
    middle, first, second = part(line, columns, width), _room(memory, 0, width), _room(memory, 1, width)
    for plane in range(count):
        top = plane * height
        for row in range(height):
            _scale(loaded(source, form, (top + row) * width, first), down[rows], middle)
            for tap in range(rows):
                above = loaded(source, form, (top + _reflected(row - rows + tap, height)) * width, first)
                below = loaded(source, form, (top + _reflected(row + rows - tap, height)) * width, second)
                _add_pair(above, below, down[tap], middle)
            for away in range(1, columns + 1):
                line[columns - away], line[columns + width - 1 + away] = (
                    middle[away],
                    middle[width - 1 - away],
                )
            out = place(target, form, (top + row) * width, first)
            _scale(middle, across[columns], out)
            for tap in range(columns):
                _add_pair(part(line, tap, width), part(line, 2 * columns - tap, width), across[tap], out)
            store(out, target, form, (top + row) * width)
    return 0
