"""Moving through a JPEG's coded blocks: from the start, or from a mark.

A block can be read only if its position and the DC values before it are known. A mark is those, in one word:
30 bits of position and 11 for each of three DC values. The first pass over a file writes a mark every few
MCUs, and checks the whole stream. Later passes start at the marks, and check the ones that they pass.
"""

from typing import NamedTuple

from .huffman import AC_BITS, AC_WORDS, DC_WORDS, LONGEST_BLOCK, build_table, peek, read_ac, read_dc
from .jpeg_header import AC_TABLES, DC_TABLES, Header
from .language import (
    Span,
    clear,
    divided_up,
    inlined,
    kernel,
    new_bytes,
    new_words,
    part,
    rest,
    traced,
    trailing_zeros,
)
from .vectors import Memory, Value

_BYTES_A_MARK = 256
"""Marks take 8 bytes, so about 3% of the file's size."""
_MOST_MARKS_A_ROW = 16
_PADDING = 7 * LONGEST_BLOCK
"""The position is checked after each MCU, which has up to six blocks."""
_FIRST_RESTART, _END_OF_IMAGE = 0xD0, 0xD9
_TABLE_WORDS = DC_WORDS + AC_WORDS
# A scan's changing state: its length and position in bits, the next MCU, and two words for each component.
_LENGTH, _BIT, _MCU, _DC, _TABLES, _STATE = 0, 1, 2, 3, 6, 9


class Scan(NamedTuple):
    """A JPEG's coded stream, and the state of reading it."""

    header: Header
    stream: Span
    """The coded bytes, without stuffing or markers."""
    restarts: Span
    """The byte at which each restart interval starts."""
    tables: Span
    state: Span
    spacing: int
    """MCUs between marks."""
    marks: Span
    is_indexed: bool
    """Whether the marks are given. Otherwise they are written."""
    singles: Span
    needs: Span


@kernel
def new_scan(data: Span, header: Header, marks: Span, scratch: Span) -> Scan:
    """Takes a scan's memory. `marks` are used if there are as many as this file has."""
    mcus, size = header.mcus_across * header.mcus_down, max(len(data) - header.scan, 1)
    spacing = max(divided_up(mcus * _BYTES_A_MARK, size), header.mcus_across // _MOST_MARKS_A_ROW)
    count = divided_up(mcus, spacing)
    return Scan(
        header,
        new_bytes(scratch, size + _PADDING),
        new_words(scratch, divided_up(mcus, header.restart_interval) if header.restart_interval else 1),
        new_words(scratch, 3 * _TABLE_WORDS),
        new_words(scratch, _STATE),
        spacing,
        marks if len(marks) == count else new_words(scratch, count),
        len(marks) == count,
        new_words(scratch, 1 << AC_BITS),
        new_bytes(scratch, 1 << AC_BITS),
    )


@traced
def _copy_64(data: Memory, at: Value, stream: Memory, to: Value) -> Value:
    """Copies 64 bytes, and returns a bit for each that is 0xFF."""
    vector = data.load(at, 64)
    stream.store(to, vector)
    return vector.where("==", -1)


@kernel
def _unstuff(data: Span, at: int, stream: Span, restarts: Span) -> int:
    """Copies the coded bytes, and returns their number, or -1 unless the markers are just the right ones.

    A coded 0xFF is followed by a stuffed 0. Any other byte after 0xFF makes a marker. Restart markers count
    from 0 to 7 and round again.
    """
    length, intervals = 0, 1
    restarts[0] = 0
    while at + 2 <= len(data):
        if at + 66 <= len(data):
            plain = trailing_zeros(_copy_64(data, at, stream, length))
            if plain == 64:
                at, length = at + 64, length + 64
                continue
            at, length = at + plain, length + plain
        byte, marker = data[at], data[at + 1]
        if byte != 0xFF or marker == 0:
            stream[length] = byte
            at, length = at + 1 + (byte == 0xFF), length + 1
        elif intervals < len(restarts) and marker == _FIRST_RESTART + (intervals - 1 & 7):
            restarts[intervals] = length
            at, intervals = at + 2, intervals + 1
        else:
            return length if marker == _END_OF_IMAGE and intervals == len(restarts) else -1
    return -1


@kernel
def open_scan(data: Span, places: Span, scan: Scan) -> bool:
    """Prepares the stream and the tables, and says whether they are sound."""
    length = _unstuff(data, scan.header.scan, scan.stream, scan.restarts)
    if length < 0:
        return False
    clear(part(scan.stream, length, _PADDING))
    clear(scan.state)
    scan.state[_LENGTH] = 8 * length
    for component in range(scan.header.components):
        dc, ac = places[DC_TABLES + component], places[AC_TABLES + component]
        if component and dc == places[DC_TABLES + component - 1] and ac == places[AC_TABLES + component - 1]:
            scan.state[_TABLES + component] = scan.state[_TABLES + component - 1]
            continue
        scan.state[_TABLES + component] = component * _TABLE_WORDS
        tables = rest(scan.tables, component * _TABLE_WORDS)
        if not build_table(data, dc, True, tables, scan.singles, scan.needs):
            return False
        if not build_table(data, ac, False, rest(tables, DC_WORDS), scan.singles, scan.needs):
            return False
    return True


@inlined
def _pass_mark(scan: Scan, number: int, bit: int) -> bool:
    mark = bit
    for component in range(3):
        dc = scan.state[_DC + component] + 1024
        if dc & ~2047:
            return False
        mark = mark << 11 | dc
    if not scan.is_indexed:
        scan.marks[number] = mark
    return scan.marks[number] == mark


@inlined
def _advance(scan: Scan, stop: int, keep: bool, strips: Span, strip_length: int) -> bool:
    header, stream, state = scan.header, scan.stream, scan.state
    bit, start, interval = state[_BIT], state[_MCU], header.restart_interval
    next_mark = divided_up(start, scan.spacing)
    next_restart = divided_up(start, interval) if interval else -1
    luma_blocks, damage = header.wide * header.tall, 0
    for mcu in range(start, stop):
        if interval and mcu == next_restart * interval:
            # An interval starts on a whole byte, with DC values of 0.
            bit = bit + 7 & -8
            if bit != 8 * scan.restarts[next_restart]:
                return False
            state[_DC] = state[_DC + 1] = state[_DC + 2] = 0
            next_restart += 1
        if mcu == next_mark * scan.spacing:
            if not _pass_mark(scan, next_mark, bit):
                return False
            next_mark += 1
        word = peek(stream, bit)
        for number in range(luma_blocks + header.components - 1):
            component = max(number - luma_blocks + 1, 0)
            tables = rest(scan.tables, state[_TABLES + component])
            bit, word, change, bad_dc = read_dc(stream, bit, word, tables)
            state[_DC + component] += change
            block = strips
            if keep:
                strip, column = header.tall + component - 1, mcu - start
                if component == 0:
                    strip, column = (
                        number >> header.wide - 1,
                        column * header.wide + (number & header.wide - 1),
                    )
                block = rest(strips, strip * strip_length + (column >> 1) * 128 + (column & 1) * 8)
                block[0] = state[_DC + component]
            bit, word, bad_ac = read_ac(stream, bit, word, rest(tables, DC_WORDS), keep, block)
            damage |= bad_dc | bad_ac
        if damage or bit > state[_LENGTH]:
            return False
    state[_BIT], state[_MCU] = bit, stop
    return True


@kernel
def skip_to(scan: Scan, mcu: int, strips: Span) -> bool:
    """Moves on to an MCU, by way of the last mark before it if there is one. False means damage."""
    number = mcu // scan.spacing
    if scan.is_indexed and number * scan.spacing > scan.state[_MCU]:
        mark = scan.marks[number]
        if not 0 <= mark >> 33 <= scan.state[_LENGTH]:
            return False
        scan.state[_BIT], scan.state[_MCU] = mark >> 33, number * scan.spacing
        for component in range(3):
            scan.state[_DC + component] = (mark >> 22 - 11 * component & 2047) - 1024
    return _advance(scan, mcu, False, strips, 0)


@kernel
def read_to(scan: Scan, mcu: int, strips: Span, strip_length: int) -> bool:
    """Reads the coefficients up to an MCU into `strips`, which must be zeros. False means damage.

    A strip is a row of blocks: one or two of luma, then one for each chroma component. In a strip, each two
    blocks are laid out together, as `place_of` says.
    """
    return _advance(scan, mcu, True, strips, strip_length)


@kernel
def ends_soundly(scan: Scan, strips: Span) -> bool:
    """Whether the rest of the stream is sound, and ends within a byte of the last block."""
    mcus = scan.header.mcus_across * scan.header.mcus_down
    return skip_to(scan, mcus, strips) and scan.state[_BIT] + 7 & -8 == scan.state[_LENGTH]
