"""The table of each JPEG's marks, by a hash of its bytes, in memory that threads and processes share.

It only grows, and takes no lock: a writer reserves a record, fills it, and then links it in atomically.
"""

from . import jobs
from .language import Span, copy, folded_product, inlined, kernel, part, replace_word, shared_word, word_at

# The first 63 bits of the fractions of the square roots of 2, 3, 5 and 7. They are part of the stored format.
_A, _B, _C, _D = 0x3504F333F9DE6484, 0x5DB3D742C265539D, 0x1E3779B97F4A7C15, 0x52A7FA9D2F8E9B78


@inlined
def _stir(state: int, first: int, second: int, salt: int) -> int:
    return state + folded_product(first ^ salt, second ^ state)


@kernel
def content_hash(data: Span) -> int:
    """64 bits that depend on every byte, and are never 0. Four independent sums keep the multiplier busy."""
    a, b, c, d = _B, _C, _D, _A
    whole = len(data) & -64
    for at in range(0, whole, 64):
        a = _stir(a, word_at(data, at), word_at(data, at + 8), _A)
        b = _stir(b, word_at(data, at + 16), word_at(data, at + 24), _B)
        c = _stir(c, word_at(data, at + 32), word_at(data, at + 40), _C)
        d = _stir(d, word_at(data, at + 48), word_at(data, at + 56), _D)
    for at in range(whole, len(data)):
        a = _stir(a, data[at], at, _A)
    return _stir(_stir(_stir(len(data), a, b, _B), c, d, _C), 0, 0, _D) or 1


@kernel
def find(index: Span, key: int, size: int) -> int:
    """The place of a file's record, or 0."""
    record = shared_word(index, jobs.HEADS + (key & jobs.BUCKETS - 1))
    while record and (index[record + jobs.FILE_HASH] != key or index[record + jobs.FILE_BYTES] != size):
        record = index[record + jobs.NEXT]
    return record


@inlined
def marks_of(index: Span, record: int) -> Span:
    return part(index, record + jobs.MARKS, index[record + jobs.MARK_COUNT]) if record else part(index, 0, 0)


@inlined
def _grow(index: Span, counter: int, by: int, most: int) -> int:
    """Adds to a counter and returns what it was, or returns -1 if it would pass `most`."""
    while True:
        before = shared_word(index, counter)
        if before + by > most:
            return -1
        if replace_word(index, counter, before, before + by):
            return before


@kernel
def add(index: Span, key: int, size: int, marks: Span) -> int:
    """The place of a new record, which hides any earlier one for the file, or 0 if the index is full."""
    used = _grow(index, jobs.USED, jobs.MARKS + len(marks), len(index) - jobs.RECORDS)
    if used < 0:
        return 0
    record, head = jobs.RECORDS + used, jobs.HEADS + (key & jobs.BUCKETS - 1)
    index[record + jobs.FILE_HASH], index[record + jobs.FILE_BYTES] = key, size
    index[record + jobs.MARK_COUNT] = len(marks)
    copy(marks, 0, index, record + jobs.MARKS, len(marks))
    while True:
        index[record + jobs.NEXT] = shared_word(index, head)
        if replace_word(index, head, index[record + jobs.NEXT], record):
            _grow(index, jobs.PHOTOS, 1, len(index))
            return record
