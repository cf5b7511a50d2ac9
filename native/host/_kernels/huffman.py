"""The Huffman codes of a JPEG's blocks.

A block is the change in its DC coefficient since the component's last block, and then its AC coefficients in
zigzag order. Each is a code for a symbol, followed by a value of `size` bits, which is negative if its first
bit is 0. A DC symbol is the size. An AC symbol is a run of zeros and the size, in four bits each.

A table is looked up by the next few bits of the stream, and its entry decodes two symbols where they fit:

| bytes of the entry | hold |
|---|---|
| 0 | how many bits both symbols take, with their values |
| 1 | 64 less how many the first takes, which is the shift that leaves just those |
| 2; 3 | how many coefficients the first advances by; and the second |
| 4 and 5; 6 and 7 | what to add to all the bits up to the end of each value, to get that value in 16 bits |

An entry for one symbol repeats it, with no advance. An entry of 0 stands for a longer code.
"""

import numpy as np

from .jpeg_pixels import place_of
from .language import (
    Span,
    clear,
    inlined,
    kernel,
    part,
    swapped,
    top_bits,
    word_at,
)

DC_BITS, AC_BITS = 8, 10
"""How many bits a look-up takes."""
# After the look-up table come, for each length, the first code that is too high and the place of code 0
# among the symbols. Then come each symbol's entries, for a negative and for a positive value.
_LIMITS, _OFFSETS, _SYMBOLS, _EXTRA = 0, 17, 34, 34 + 512
DC_WORDS, AC_WORDS = (1 << DC_BITS) + _EXTRA, (1 << AC_BITS) + _EXTRA
LONGEST_BLOCK = 256
"""No block takes more bytes than this, whatever its bits."""

# The place in a block is 63 at its last coefficient and 128 or more after the code that ends it early. Any
# place in between is damage: a run past the end, or a code that means nothing.
_END, DAMAGE = 128, 64
_BAD = 16 | 48 << 8 | DAMAGE << 16


def _zigzag() -> list[int]:
    """Each coefficient's place in a pair of blocks."""
    cells = [(row, column) for row in range(8) for column in range(8)]
    cells.sort(key=lambda cell: (sum(cell), cell[0] if sum(cell) % 2 else cell[1]))
    return [place_of(*cell) for cell in cells]


ZIGZAG = np.array(_zigzag() + _zigzag()[-1:] * 192, np.uint8)
"""The end of a block has the value 0, and writes it to the last coefficient, which is still 0."""


@inlined
def _entry(symbol: int, code: int, length: int, is_dc: bool, positive: int) -> int:
    size, run = symbol & 15, symbol >> 4
    if size > (11 if is_dc else 10):
        return _BAD
    advance = 0 if is_dc else run + 1 if size or run == 15 else _END
    bias = -(code << size) - (0 if positive else (1 << size) - 1) & 0xFFFF
    return length + size | 64 - length - size << 8 | advance << 16 | bias << 32 | bias << 48


@kernel
def build_table(data: Span, at: int, is_dc: bool, table: Span, singles: Span, needs: Span) -> bool:
    """Makes the table whose counts are at `at`, and says whether libjpeg accepts it.

    `singles` and `needs` are working memory: each look-up's first symbol, and the bits that decide it.
    """
    bits = DC_BITS if is_dc else AC_BITS
    extra = part(table, 1 << bits, _EXTRA)
    code = count = filled = 0
    for length in range(1, 17):
        codes = data[at + length - 1]
        # The code of all ones is reserved.
        if code + codes >= 1 << length:
            return False
        extra[_OFFSETS + length] = count - code
        for _ in range(codes):
            symbol = data[at + 16 + count]
            if is_dc and symbol > 15:
                return False
            for positive in range(2):
                entry = _entry(symbol, code, length, is_dc, positive)
                extra[_SYMBOLS + 2 * count + positive] = entry
                if length < bits:
                    stop = filled + (1 << bits - length - 1)
                    for key in range(filled, stop):
                        singles[key], needs[key] = entry, length + (symbol & 15 != 0)
                    filled = stop
            code, count = code + 1, count + 1
        extra[_LIMITS + length] = code
        code <<= 1
    clear(part(table, filled, (1 << bits) - filled))
    for key in range(filled):
        entry = singles[key]
        used = entry & 255
        if not is_dc and used < bits and entry >> 16 & 255 < DAMAGE:
            following = key << used & (1 << bits) - 1
            if following < filled and used + needs[following] <= bits:
                second = singles[following]
                bias = (second >> 48) - (key >> bits - used << (second & 255))
                entry = (entry & 0xFFFFFFFFFFFF) + (second & 255) | (second >> 16 & 255) << 24 | bias << 48
        table[key] = entry
    return True


@inlined
def _completed(table: Span, bits: int, word: int, entry: int) -> int:
    """The entry for the code that `word` starts with, given what its first `bits` looked up."""
    if entry:
        return entry
    extra = part(table, 1 << bits, _EXTRA)
    for length in range(bits, 17):
        code = top_bits(word, length)
        if code < extra[_LIMITS + length]:
            return extra[_SYMBOLS + 2 * (code + extra[_OFFSETS + length]) + (top_bits(word, length + 1) & 1)]
    return _BAD


@inlined
def peek(stream: Span, bit: int) -> int:
    """A word that starts with the 57 bits from `bit` on."""
    return swapped(word_at(stream, bit >> 3)) << (bit & 7)


@inlined
def read_dc(stream: Span, bit: int, word: int, table: Span) -> tuple[int, int, int, int]:
    """The new position and word, the change, and 0 or `DAMAGE`."""
    entry = _completed(table, DC_BITS, word, table[top_bits(word, DC_BITS)])
    change = top_bits(word, entry) + (entry >> 48) << 48 >> 48
    return bit + (entry & 255), peek(stream, bit) << (entry & 63), change, entry >> 16 & DAMAGE


@inlined
def read_ac(stream: Span, bit: int, word: int, table: Span, keep: bool, block: Span) -> tuple[int, int, int]:
    """Reads the rest of a block, into `block` if `keep`. Returns the position, the word and any damage."""
    place, found, ahead = 0, table[top_bits(word, AC_BITS)], peek(stream, bit)
    while True:
        entry = _completed(table, AC_BITS, word, found)
        first = place + (entry >> 16 & 255)
        place = first + (entry >> 24 & 255)
        values = top_bits(word, -(entry >> 8)) + (entry >> 32), top_bits(word, entry) + (entry >> 48)
        # `ahead` was read at the old position, while the processor still waited for the entry.
        bit, word = bit + (entry & 255), ahead << (entry & 63)
        # All loads come before the stores. Where a load may not overtake a store whose address is unknown, as
        # in many virtual machines, the next look-up would otherwise wait for these.
        found, ahead = table[top_bits(word, AC_BITS)], peek(stream, bit)
        if keep:
            places = ZIGZAG[first], ZIGZAG[place]
            # The first is written last, as it may be the last coefficient.
            block[places[1]] = values[1]
            block[places[0]] = values[0]
        if place >= 63:
            break
    if 63 <= first < _END:
        # The block was full, so what looked like a second symbol belongs to the next one.
        bit += 64 - (entry >> 8 & 255) - (entry & 255)
        return bit, peek(stream, bit), first & DAMAGE
    return bit, word, place & DAMAGE
