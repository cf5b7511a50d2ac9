"""Weighted sums of neighbours in contiguous planes: the two passes of a tensor's resize, and the blur.

The `index` and `weight` of a resize are int32 and float32 of shape `(taps, outputs)`.
"""

from .language import Span, floats_at, inlined, ints_at, kernel, part
from .values import Float, loaded, place, store


@inlined
def _room(memory: int, number: int, length: int) -> Span:
    return floats_at(memory + 4 * number * length, length)


def weigh_across(
    source: int, form: int, rows: int, width: int, target: int, target_form: int,
    outputs: int, taps: int, index: int, weight: int, memory: int,
) -> int:  # fmt: skip
    """Four rows share each load of a tap. `memory` has room for four rows of the source and of the target."""
    places, weights, more = (
        ints_at(index, taps * outputs),
        floats_at(weight, taps * outputs),
        memory + 16 * width,
    )
    for top in range(0, rows, 4):
        # At the end, the last row stands in for those that are missing.
        second, third, fourth = min(top + 1, rows - 1), min(top + 2, rows - 1), min(top + 3, rows - 1)
        a = loaded(source, form, top * width, _room(memory, 0, width))
        b = loaded(source, form, second * width, _room(memory, 1, width))
        c = loaded(source, form, third * width, _room(memory, 2, width))
        d = loaded(source, form, fourth * width, _room(memory, 3, width))
        out_a = place(target, target_form, top * outputs, _room(more, 0, outputs))
        out_b = place(target, target_form, second * outputs, _room(more, 1, outputs))
        out_c = place(target, target_form, third * outputs, _room(more, 2, outputs))
        out_d = place(target, target_form, fourth * outputs, _room(more, 3, outputs))
        for output in range(outputs):
            at, share = places[output], weights[output]
            sums = a[at] * share, b[at] * share, c[at] * share, d[at] * share
            for tap in range(output + outputs, taps * outputs, outputs):
                at, share = places[tap], weights[tap]
                sums = (
                    sums[0] + a[at] * share,
                    sums[1] + b[at] * share,
                    sums[2] + c[at] * share,
                    sums[3] + d[at] * share,
                )
            out_a[output], out_b[output], out_c[output], out_d[output] = sums
        store(out_a, target, target_form, top * outputs)
        store(out_b, target, target_form, second * outputs)
        store(out_c, target, target_form, third * outputs)
        store(out_d, target, target_form, fourth * outputs)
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
