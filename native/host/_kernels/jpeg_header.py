"""A JPEG's header, accepted only if libjpeg and Pillow are sure to read it as the decoder here does.

A header is a run of segments: 0xFF, a marker, a 16-bit length that counts itself, and a body. Pixels are
coded in blocks of 8 x 8 for each component. An MCU (minimum coded unit) is the blocks of one patch of the
image: one, two or four of luma, and then one of each chroma component.
"""

from typing import NamedTuple

from .language import Span, clear, divided_up, inlined, kernel, part, word_at

_BASELINE, _EXTENDED, _HUFFMAN, _SCAN, _QUANTISATION, _RESTARTS = 0xC0, 0xC1, 0xC4, 0xDA, 0xDB, 0xDD
_APP0, _APP1, _APP2, _APP13, _APP14, _APP15, _COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF, 0xFE
_JFIF, _EXIF, _ICC, _ADOBE, _PHOTOSHOP = (
    int.from_bytes(name, "little") for name in (b"JFIF", b"Exif", b"ICC_", b"Adob", b"Phot")
)
_LONGEST_SIDE = 65500
"""libjpeg's limit."""
LONGEST_FILE = 1 << 27
"""A mark has 30 bits for a position."""

# A span of places holds where in the file each table is: first by its number, then by its component.
_DC_BY_NUMBER, _AC_BY_NUMBER, _QUANTISERS_BY_NUMBER, DC_TABLES, AC_TABLES, QUANTISERS = 0, 4, 8, 12, 15, 18
PLACES = 21


class Header(NamedTuple):
    """What the decoder needs from the segments before a JPEG's coded stream."""

    height: int
    """0 for a file that is left to Pillow."""
    width: int
    components: int
    wide: int
    """Luma blocks across an MCU."""
    tall: int
    mcus_across: int
    mcus_down: int
    restart_interval: int
    """MCUs between restart markers, or 0."""
    scan: int
    """Where the coded blocks start."""
    needs_vetting: bool
    """Whether it has metadata that `Image.open` parses, and could fail on."""


@inlined
def _refused() -> Header:
    return Header(0, 0, 0, 0, 0, 0, 0, 0, 0, False)


@inlined
def _short(data: Span, at: int) -> int:
    return data[at] << 8 | data[at + 1]


@kernel
def _note_huffman_tables(data: Span, at: int, stop: int, places: Span) -> bool:
    """Each is a byte for its class and number, 16 counts of codes by their length, and the symbols."""
    while at + 17 <= stop:
        symbols = 0
        for length in range(1, 17):
            symbols += data[at + length]
        if data[at] & ~0x13 or symbols > 256:
            return False
        places[(_AC_BY_NUMBER if data[at] >> 4 else _DC_BY_NUMBER) + (data[at] & 3)] = at + 1
        at += 17 + symbols
    return at == stop


@kernel
def _note_quantisers(data: Span, at: int, stop: int, places: Span) -> bool:
    """Each is a byte for its precision and number, and 64 steps. Only 8-bit steps are accepted."""
    while at + 65 <= stop and data[at] < 4:
        places[_QUANTISERS_BY_NUMBER + data[at]] = at + 1
        at += 65
    return at == stop


@kernel
def _match_components(frame: Span, scan: Span, places: Span) -> bool:
    """Finds each component's tables. The scan must hold every component, in order, and every coefficient."""
    components = frame[5]
    if len(scan) != 4 + 2 * components or scan[0] != components:
        return False
    if scan[len(scan) - 3] != 0 or scan[len(scan) - 2] != 63 or scan[len(scan) - 1] != 0:
        return False
    for component in range(components):
        name, quantiser, tables = frame[6 + 3 * component], frame[8 + 3 * component], scan[2 + 2 * component]
        if name != scan[1 + 2 * component] or quantiser > 3 or tables & ~0x33:
            return False
        dc, ac = places[_DC_BY_NUMBER + (tables >> 4)], places[_AC_BY_NUMBER + (tables & 3)]
        steps = places[_QUANTISERS_BY_NUMBER + quantiser]
        if min(dc, ac, steps) == 0:
            return False
        places[DC_TABLES + component], places[AC_TABLES + component] = dc, ac
        places[QUANTISERS + component] = steps
    return True


@kernel
def _is_ycbcr(frame: Span, has_jfif: bool, adobe_transform: int) -> bool:
    """libjpeg's rule for three components: JFIF decides, then Adobe's segment, then their names."""
    first, second, third = frame[6], frame[9], frame[12]
    if first in (second, third) or second == third:
        return False
    if has_jfif or adobe_transform >= 0:
        return has_jfif or adobe_transform == 1
    return first << 16 | second << 8 | third != 0x524742  # "RGB"


@kernel
def read_header(data: Span, places: Span) -> Header:
    """Fills in `places` too."""
    if not 4 <= len(data) < LONGEST_FILE or _short(data, 0) != 0xFFD8:
        return _refused()
    clear(places)
    frame = body = part(data, 0, 0)
    at, marker, restart_interval, adobe_transform = 2, 0, 0, -1
    has_jfif = has_density = has_exif = needs_vetting = False
    while marker != _SCAN:
        if at + 12 > len(data) or data[at] != 0xFF:
            return _refused()
        marker, start, at = data[at + 1], at + 4, at + 2 + _short(data, at + 2)
        if not start <= at <= len(data):
            return _refused()
        body = part(data, start, at - start)
        name = word_at(data, start) & 0xFFFFFFFF if len(body) >= 4 else 0
        sound = True
        if marker in (_BASELINE, _EXTENDED):
            sound = len(frame) == 0 and len(body) >= 9 and len(body) == 6 + 3 * body[5]
            frame = body
        elif marker == _HUFFMAN:
            sound = _note_huffman_tables(data, start, at, places)
        elif marker == _QUANTISATION:
            sound = _note_quantisers(data, start, at, places)
        elif marker == _RESTARTS:
            sound, restart_interval = len(body) == 2, _short(data, start)
        elif marker == _APP0 and name == _JFIF:
            sound = has_jfif = len(body) >= 14 and body[4] == 0
            has_density |= sound and body[7] == 1
        elif marker == _APP14 and name == _ADOBE:
            sound = len(body) >= 12 and body[4] == 0x65  # "e"
            adobe_transform = body[11] if sound else -1
        elif marker == _APP1:
            has_exif |= name == _EXIF
        elif marker == _APP2:
            needs_vetting |= name != _ICC or len(body) < 14
        elif marker == _APP13:
            needs_vetting |= name == _PHOTOSHOP
        else:
            sound = _APP0 <= marker <= _APP15 or marker in (_COMMENT, _SCAN)
        if not sound:
            return _refused()
    if (
        len(frame) == 0
        or frame[0] != 8
        or frame[5] not in (1, 3)
        or not _match_components(frame, body, places)
    ):
        return _refused()
    height, width, components = _short(frame, 1), _short(frame, 3), frame[5]
    wide, tall = frame[7] >> 4, frame[7] & 15
    if min(height, width, wide, tall) == 0 or max(height, width) > _LONGEST_SIDE or max(wide, tall) > 2:
        return _refused()
    if components == 1:
        # A scan of one component has one block in each MCU, whatever its sampling factors.
        wide = tall = 1
    elif frame[10] != 0x11 or frame[13] != 0x11 or not _is_ycbcr(frame, has_jfif, adobe_transform):
        return _refused()
    elif wide == 2 and width <= 4:
        # libjpeg repeats chroma samples here, where it otherwise interpolates them.
        return _refused()
    # Pillow parses EXIF only to find dots per inch that JFIF did not give.
    needs_vetting |= has_exif and not has_density
    across, down = divided_up(width, 8 * wide), divided_up(height, 8 * tall)
    return Header(height, width, components, wide, tall, across, down, restart_interval, at, needs_vetting)
