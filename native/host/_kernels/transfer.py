"""Copying uint8 pixels between planes and interleaved RGB, perhaps mirrored, and perhaps through tables.

A tensor's flip and its nearest resize only copy too.
"""

from . import jobs
from .language import Span, bytes_at, copy, inlined, ints_at, kernel


@kernel
def _split(pixels: Span, red: Span, green: Span, blue: Span) -> None:
    for at in range(len(red)):
        red[at], green[at], blue[at] = pixels[3 * at], pixels[3 * at + 1], pixels[3 * at + 2]


@kernel
def _interleave(red: Span, green: Span, blue: Span, pixels: Span) -> None:
    for at in range(len(red)):
        pixels[3 * at], pixels[3 * at + 1], pixels[3 * at + 2] = red[at], green[at], blue[at]


@kernel
def _reverse(values: Span, out: Span) -> None:
    for at in range(len(out)):
        out[at] = values[len(out) - 1 - at]


@kernel
def _put(line: Span, is_mirrored: bool, out: Span) -> None:
    if is_mirrored:
        _reverse(line, out)
    else:
        copy(line, 0, out, 0, len(out))


@inlined
def _line(memory: int, number: int, width: int) -> Span:
    return bytes_at(memory + number * width, width)


def mirror(source: int, form: int, rows: int, width: int, target: int, memory: int) -> int:
    """Reverses each of the contiguous rows. It needs no memory."""
    for start in range(0, rows * width, width):
        if form == jobs.FLOATS:
            _reverse(ints_at(source + 4 * start, width), ints_at(target + 4 * start, width))
        else:
            _reverse(bytes_at(source + start, width), bytes_at(target + start, width))
    return 0


@kernel
def _take(values: Span, places: Span, out: Span) -> None:
    for at in range(len(out)):
        out[at] = values[places[at]]


def pick(
    source: int, form: int, count: int, height: int, width: int, target: int,
    down: int, rows: int, across: int, columns: int, memory: int,
) -> int:  # fmt: skip
    """`down` and `across` have an int32 for each of the target's rows and columns. It needs no memory."""
    lines, places, size = ints_at(down, rows), ints_at(across, columns), 4 if form == jobs.FLOATS else 1
    length = size * columns
    for plane in range(count):
        for row in range(rows):
            start = source + size * (plane * height + lines[row]) * width
            to = target + (plane * rows + row) * length
            if row and lines[row] == lines[row - 1]:
                copy(bytes_at(to - length, length), 0, bytes_at(to, length), 0, length)
            elif size == 1:
                _take(bytes_at(start, width), places, bytes_at(to, columns))
            else:
                _take(ints_at(start, width), places, ints_at(to, columns))
    return 0


def transfer(
    source: int, down: int, across: int, plane: int, target: int, target_down: int, target_across: int,
    target_plane: int, height: int, width: int, channels: int, tables: int, memory: int,
) -> int:  # fmt: skip
    """Strides are in bytes. `across` is 1 for planes and 3 for RGB, or the negative of that.

    With `tables`, which are `(channels, 256)` entries of 4 bytes, the target has such entries. Otherwise
    it is planes or RGB too. `memory` has room for 6 lines.
    """
    is_mirrored, step = across < 0, target_across // 4
    for row in range(height):
        start, to = source + row * down + min(across, 0) * (width - 1), target + row * target_down
        if abs(across) == 3:
            _split(
                bytes_at(start, 3 * width),
                _line(memory, 0, width),
                _line(memory, 1, width),
                _line(memory, 2, width),
            )
        for channel in range(channels):
            line = (
                _line(memory, channel, width)
                if abs(across) == 3
                else bytes_at(start + channel * plane, width)
            )
            if tables:
                table = ints_at(tables + 1024 * channel, 256)
                entries = ints_at(to + channel * target_plane, (width - 1) * step + 1)
                if is_mirrored:
                    _put(line, True, _line(memory, 3, width))
                    line = _line(memory, 3, width)
                for at in range(width):
                    entries[at * step] = table[line[at]]
            elif target_across == 3:
                _put(line, is_mirrored, _line(memory, 3 + channel, width))
            else:
                _put(line, is_mirrored, bytes_at(to + channel * target_plane, width))
        if target_across == 3 and not tables:
            _interleave(
                _line(memory, 3, width),
                _line(memory, 4, width),
                _line(memory, 5, width),
                bytes_at(to, 3 * width),
            )
    return 0
