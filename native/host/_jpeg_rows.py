"""Stopping a JPEG's decoding early, by giving it a header that claims fewer rows.

Huffman decoding is three quarters of the work and can't skip ahead, so the rows above a crop cost almost as
much as the crop. Those below it can be left out altogether.
"""

_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_SCAN, _RESTARTS, _END = 0xDA, 0xDD, b"\xff\xd9"
_MARGIN = 4
"""The colour of the last rows is interpolated from the rows after them."""
_LEAST_SAVING = 24


def shortened(data: bytes, height: int, rows: int) -> bytearray | None:
    """A JPEG whose first `rows` are those of `data`, or None if that saves little or could hide damage."""
    if rows > height - _LEAST_SAVING or not data.endswith(_END):
        return None
    at, start, frame, marker, restarts = 2, 0, 0, 0, False
    while marker != _SCAN:
        if at + 4 > len(data) or data[at] != 0xFF:
            return None
        start, marker = at, data[at + 1]
        restarts = restarts or marker == _RESTARTS
        frame = at if marker in _SEQUENTIAL_FRAMES else frame
        at += 2 + (data[at + 2] << 8 | data[at + 3])
    # Only in one unbroken scan of every component are stray bytes sure to come after the last row.
    if not frame or restarts or data[frame + 9 : frame + 10] != data[start + 4 : start + 5]:
        return None
    shorter = bytearray(data)
    shorter[frame + 5 : frame + 7] = (max(rows, 0) + _MARGIN).to_bytes(2, "big")
    return shorter


def is_only_short(complaint: str) -> bool:
    """Whether libjpeg's first complaint is of the rows that were left out, with no damage among them."""
    return complaint.endswith("extraneous bytes before marker 0xd9")
