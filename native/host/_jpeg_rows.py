"""Stopping a JPEG's decoding early, by giving it a header that claims fewer rows.

Huffman decoding is three quarters of the work and can't skip ahead, so the rows above a crop cost almost as
much as the crop. Those below it can be left out altogether.
"""

import numpy as np

_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_SCAN, _END = 0xDA, b"\xff\xd9"
_MARGIN = 4
"""The colour of the last rows is interpolated from the rows after them."""
_LEAST_SAVING = 24


def shortened(data: bytes, height: int, rows: int) -> bytearray | None:
    """A JPEG whose first `rows` are those of `data`, or None if that saves little or could hide damage."""
    if rows > height - _LEAST_SAVING or not data.endswith(_END):
        return None
    at, frame, marker = 2, 0, 0
    while marker != _SCAN:
        if at + 4 > len(data) or data[at] != 0xFF:
            return None
        marker = data[at + 1]
        frame = at if marker in _SEQUENTIAL_FRAMES else frame
        at += 2 + (data[at + 2] << 8 | data[at + 3])
    # A marker among the pixels, other than a restart, is a second scan or damage that a whole decoding
    # reports.
    scan = np.frombuffer(data, np.uint8)[at:-1]
    after = scan[np.flatnonzero(scan[:-1] == 0xFF) + 1]
    if not frame or ((after != 0) & (after >> 3 != 0xD0 >> 3)).any():
        return None
    shorter = bytearray(data)
    shorter[frame + 5 : frame + 7] = (max(rows, 0) + _MARGIN).to_bytes(2, "big")
    return shorter
