"""Decoding just the part of a JPEG that a job's resize reads, a row of MCUs at a time."""

from typing import NamedTuple

from . import jobs
from .huffman import ZIGZAG
from .index import add, content_hash, find, marks_of
from .jpeg_header import PLACES, QUANTISERS, Header, read_header
from .jpeg_pixels import VECTOR, transform_pair, upsample, write_rgb
from .jpeg_scan import Scan, ends_soundly, new_scan, open_scan, read_to, skip_to
from .language import (
    Span,
    bytes_at,
    clear,
    copy,
    divided_up,
    inlined,
    kernel,
    new_bytes,
    new_shorts,
    new_words,
    overdrawn,
    part,
    rest,
)
from .resize import deliver, is_inside, plan_resize, run_resize

_RING = 32
"""The rows of samples that are kept for each component. Two rows of MCUs fit."""


class Region(NamedTuple):
    """The pixels that are wanted, the MCUs that they need, and the memory to decode those in."""

    top: int
    left: int
    height: int
    width: int
    first_row: int
    stop_row: int
    first_column: int
    columns: int
    steps: Span
    """Each component's quantisation steps, laid out as a pair of blocks is."""
    strips: Span
    strip_length: int
    planes: Span
    stride: int
    blues: Span
    reds: Span
    spare: Span


@inlined
def _mcus_needed(start: int, length: int, size: int, blocks: int) -> tuple[int, int]:
    """The first MCU and the stop, along one axis. Halved chroma is interpolated from a pixel further out."""
    margin = blocks - 1
    return max(start - margin, 0) // (8 * blocks), divided_up(min(start + length + margin, size), 8 * blocks)


@kernel
def _new_region(header: Header, top: int, left: int, height: int, width: int, scratch: Span) -> Region:
    first_row, stop_row = _mcus_needed(top, height, header.height, header.tall)
    first_column, stop_column = _mcus_needed(left, width, header.width, header.wide)
    columns = stop_column - first_column
    pairs = divided_up(columns * header.wide, 2)
    stride = 16 * pairs + 2 * VECTOR
    return Region(
        top,
        left,
        height,
        width,
        first_row,
        stop_row,
        first_column,
        columns,
        new_shorts(scratch, 3 * 128),
        new_shorts(scratch, (header.tall + header.components - 1) * pairs * 128),
        pairs * 128,
        new_bytes(scratch, 3 * _RING * stride),
        stride,
        new_bytes(scratch, stride),
        new_bytes(scratch, stride),
        new_bytes(scratch, 3 * VECTOR),
    )


@inlined
def _row_at(region: Region, component: int, row: int) -> int:
    """Where a row of a component's samples starts in the planes."""
    return (component * _RING + (row & _RING - 1)) * region.stride + VECTOR


@kernel
def _transform_strips(header: Header, region: Region, mcu_row: int) -> bool:
    """False if a block is too extreme to be sure of libjpeg-turbo's result."""
    extreme = 0
    for strip in range(header.tall + header.components - 1):
        component = max(strip - header.tall + 1, 0)
        row = mcu_row if component else mcu_row * header.tall + strip
        blocks = region.columns if component else region.columns * header.wide
        steps, to = part(region.steps, 128 * component, 128), _row_at(region, component, 8 * row)
        for pair in range(blocks + 1 >> 1):
            at = strip * region.strip_length + 128 * pair
            extreme |= transform_pair(region.strips, at, steps, region.planes, to + 16 * pair, region.stride)
    return extreme == 0


@kernel
def _write_row(header: Header, region: Region, row: int, out: Span) -> None:
    planes, wide, tall = region.planes, header.wide, header.tall
    x = region.left - 8 * wide * region.first_column
    if len(out) == region.width:
        copy(planes, _row_at(region, 0, row) + x, out, 0, len(out))
        return
    if wide * tall == 1:
        blues, reds = rest(planes, _row_at(region, 1, row) + x), rest(planes, _row_at(region, 2, row) + x)
    else:
        near = far = row
        if tall == 2:
            near = row >> 1
            far = min(max(near + 2 * (row & 1) - 1, 0), header.height - 1 >> 1)
        count = min(8 * region.columns, (header.width + wide - 1 >> wide - 1) - 8 * region.first_column)
        for component, full in ((1, region.blues), (2, region.reds)):
            rows = _row_at(region, component, near), _row_at(region, component, far)
            upsample(planes, rows[0], rows[1], count, wide, tall, row, full)
        blues, reds = rest(region.blues, x), rest(region.reds, x)
    write_rgb(
        rest(planes, _row_at(region, 0, row) + x), blues, reds, header.components == 1, out, region.spare
    )


@kernel
def _decode_region(data: Span, places: Span, scan: Scan, region: Region, pixels: Span) -> bool:
    """False unless `pixels` are what libjpeg-turbo gives."""
    header = scan.header
    if not open_scan(data, places, scan):
        return False
    for component in range(header.components):
        for place in range(64):
            at = 128 * component + ZIGZAG[place]
            region.steps[at] = region.steps[at + 8] = data[places[QUANTISERS + component] + place]
    clear(region.strips)
    row, bottom, length = region.top, region.top + region.height, len(pixels) // region.height
    for mcu_row in range(region.first_row, region.stop_row):
        first = mcu_row * header.mcus_across + region.first_column
        if not (
            skip_to(scan, first, region.strips)
            and read_to(scan, first + region.columns, region.strips, region.strip_length)
            and _transform_strips(header, region, mcu_row)
        ):
            return False
        # With halved chroma, the last row of pixels waits for the first row of the next MCUs.
        ready = (
            bottom if mcu_row + 1 == region.stop_row else 8 * header.tall * (mcu_row + 1) - header.tall + 1
        )
        while row < min(ready, bottom):
            _write_row(header, region, row, part(pixels, (row - region.top) * length, length))
            row += 1
    return scan.is_indexed or ends_soundly(scan, region.strips)


@kernel
def measure_job(job: Span, places: Span) -> Header:
    header = read_header(bytes_at(job[jobs.SOURCE], job[jobs.SOURCE_BYTES]), places)
    job[jobs.HEIGHT], job[jobs.WIDTH] = header.height, header.width
    return header


@kernel
def look_up_job(job: Span, index: Span) -> None:
    if job[jobs.HASH] == 0:
        job[jobs.HASH] = content_hash(bytes_at(job[jobs.SOURCE], job[jobs.SOURCE_BYTES]))
    job[jobs.RECORD] = find(index, job[jobs.HASH], job[jobs.SOURCE_BYTES])


@kernel
def decode_job(job: Span, kind: int, most_pixels: int, index: Span, scratch: Span) -> int:
    """Decodes and resizes a JPEG, and returns the job's status. It stays waiting if `scratch` is too small.

    `index` may be empty.
    """
    data, places = bytes_at(job[jobs.SOURCE], job[jobs.SOURCE_BYTES]), new_words(scratch, PLACES)
    header = measure_job(job, places)
    # An MCU takes two bits at least, so a short file can't ask for much memory or time.
    if not 0 < header.height * header.width <= most_pixels or header.mcus_across * header.mcus_down > 4 * len(
        data
    ):
        return jobs.REFUSED
    if job[jobs.CHANNELS] not in (3, header.components):
        return jobs.REFUSED
    if not is_inside(job):
        return jobs.OUTSIDE
    if len(index):
        look_up_job(job, index)
    if header.needs_vetting and not job[jobs.RECORD] and not job[jobs.VETTED]:
        return jobs.UNVETTED
    plan = plan_resize(job, kind, scratch)
    top, left = job[jobs.TOP] + plan.down.first, job[jobs.LEFT] + plan.across.first
    region = _new_region(header, top, left, plan.down.inputs, plan.across.inputs, scratch)
    resizes = plan.down.resizes or plan.across.resizes
    pixels = new_bytes(scratch, plan.channels * region.height * region.width) if resizes else plan.out
    scan = new_scan(data, header, marks_of(index, job[jobs.RECORD]), scratch)
    if overdrawn(scratch):
        return jobs.WAITING
    if not _decode_region(data, places, scan, region, pixels):
        return jobs.REFUSED
    if len(index) and not scan.is_indexed:
        job[jobs.RECORD] = add(index, job[jobs.HASH], len(data), scan.marks)
    if resizes:
        run_resize(pixels, plan.channels * region.width, plan)
    deliver(job, plan.out)
    return jobs.DONE
