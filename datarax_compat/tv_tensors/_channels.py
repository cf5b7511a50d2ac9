"""Telling from its shape where a batch with no role has its channels."""

import enum

_MOST_CHANNELS = 4


class Channels(enum.Enum):
    """Where a batch's shape puts its channels."""

    FIRST = enum.auto()
    LAST = enum.auto()
    NONE = enum.auto()
    """It holds no images."""
    UNCLEAR = enum.auto()


def _likeness(length: int) -> int:
    """How much an axis looks like channels."""
    return 2 if length in (1, 3) else int(length <= _MOST_CHANNELS)


def find_channels(shape: tuple[int, ...], is_float: bool) -> Channels:
    """The rule for a batch with no role, which may be `(N, ..., C, H, W)` or `(N, ..., H, W, C)`.

    >>> shapes = [(8, 3, 9, 9), (8, 9, 9, 3), (8, 3, 9, 3), (8, 9, 17, 2)]
    >>> [find_channels(shape, True).name for shape in shapes]
    ['FIRST', 'LAST', 'UNCLEAR', 'NONE']
    """
    if len(shape) < 4:
        return Channels.NONE
    first, middle, last = shape[-3:]
    if last == 2 and middle > _MOST_CHANNELS:
        # These may be points, of which an image has any number.
        return Channels.UNCLEAR if first <= _MOST_CHANNELS else Channels.NONE
    if first > _MOST_CHANNELS >= max(middle, last):
        # These are narrow images, or small maps of many features.
        return Channels.UNCLEAR
    if _likeness(first) != _likeness(last):
        return Channels.FIRST if _likeness(first) > _likeness(last) else Channels.LAST
    if not _likeness(first) and len(shape) == 4:
        # Many channels are spectral bands or features. Integers may as well be a mask for each object.
        if is_float and first < min(middle, last):
            return Channels.FIRST
        if last < min(first, middle) / 2:
            return Channels.LAST
    return Channels.UNCLEAR
