"""The functions that Python calls. They take addresses and counts, and most loop over a table of jobs."""

from . import jobs
from .colour import change_colour
from .files import open_file, read_file
from .filters import blur as blur
from .filters import weigh_across as weigh_across
from .filters import weigh_down as weigh_down
from .index import add
from .jpeg import decode_job, look_up_job, measure_job
from .jpeg_header import PLACES
from .language import Span, bytes_at, inlined, new_words, overdrawn, release, words_at
from .png import unfilter_job
from .resize import resize_job
from .sampling import sample as sample
from .tensor_colour import blend as blend
from .tensor_colour import luma as luma
from .tensor_colour import turn_hue as turn_hue
from .transfer import mirror as mirror
from .transfer import pick as pick
from .transfer import transfer as transfer


@inlined
def _job(table: int, row: int) -> Span:
    return words_at(table + 8 * jobs.FIELDS * row, jobs.FIELDS)


def measure(table: int, count: int, memory: int, words: int) -> int:
    """Gives each job its JPEG's height, width and channels. The size is 0 for a header that is refused."""
    scratch = words_at(memory, words)
    release(scratch)
    places = new_words(scratch, PLACES)
    for row in range(count):
        job = _job(table, row)
        job[jobs.CHANNELS] = measure_job(job, places).components
    return 0


def resize(table: int, count: int, kind: int, memory: int, words: int) -> int:
    """Returns 0, or the bytes of scratch memory that it needs to go on."""
    scratch = words_at(memory, words)
    for row in range(count):
        job = _job(table, row)
        if job[jobs.STATUS] == jobs.WAITING:
            release(scratch)
            job[jobs.STATUS] = resize_job(job, kind, scratch)
            if overdrawn(scratch):
                return scratch[0]
    return 0


def decode(
    table: int, count: int, kind: int, most_pixels: int, index: int, index_words: int, memory: int, words: int
) -> int:
    """Returns 0, or the bytes of scratch memory that it needs to go on."""
    scratch = words_at(memory, words)
    for row in range(count):
        job = _job(table, row)
        if job[jobs.STATUS] == jobs.WAITING:
            release(scratch)
            job[jobs.STATUS] = decode_job(job, kind, most_pixels, words_at(index, index_words), scratch)
            if overdrawn(scratch):
                return scratch[0]
    return 0


def unfilter(table: int, count: int, kind: int, memory: int, words: int) -> int:
    """Runs a table of one job. Returns 0, or the bytes of scratch memory that it needs."""
    job, scratch = _job(table, 0), words_at(memory, words)
    release(scratch)
    if job[jobs.STATUS] == jobs.WAITING:
        job[jobs.STATUS] = unfilter_job(job, kind, scratch)
    return scratch[0] if overdrawn(scratch) else 0


def colour(kind: int, source: int, target: int, size: int, amount: int, short_hues: int) -> int:
    change_colour(kind, bytes_at(source, size), bytes_at(target, size), amount, words_at(short_hues, 4))
    return 0


def look_up(table: int, count: int, index: int, index_words: int) -> int:
    """Gives each job its hash and its record."""
    for row in range(count):
        look_up_job(_job(table, row), words_at(index, index_words))
    return 0


def remember(index: int, index_words: int, key: int, size: int, marks: int, count: int) -> int:
    """Adds marks that were stored to the index."""
    return add(words_at(index, index_words), key, size, words_at(marks, count))


def open_files(table: int, count: int) -> int:
    for row in range(count):
        open_file(words_at(table + 8 * jobs.FILE_FIELDS * row, jobs.FILE_FIELDS))
    return 0


def read_files(table: int, count: int) -> int:
    for row in range(count):
        read_file(words_at(table + 8 * jobs.FILE_FIELDS * row, jobs.FILE_FIELDS))
    return 0
