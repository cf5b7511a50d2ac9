"""Pillow's resize of 8-bit pixels: two passes, each rounded and clipped to bytes.

Mixing whole rows suits vectors, and mixing neighbours within a row does not. So the pass along the width
transposes a band of rows, mixes the rows of that, and transposes it back.
"""

from typing import NamedTuple

from . import jobs
from .language import Span, bytes_at, copy, inlined, kernel, new_bytes, overdrawn, part, rest, traced
from .vectors import Memory, Value, summed, transposed
from .weights import PRECISION, Axis, plan_axis, weigh

_BAND = 32
"""The rows that are transposed together, and the bytes in a vector."""
_TILE = 16
_HALF = 1 << PRECISION - 1


class Plan(NamedTuple):
    """One job's resize, with the memory that it needs."""

    down: Axis
    across: Axis
    channels: int
    height_first: bool
    between: Span
    """The first pass's result."""
    band: Span
    mixed_band: Span
    out: Span
    """Interleaved pixels: the job's output, or what `deliver` makes its planes from."""


def _mix(
    source: Memory, at: Value, stride: Value, weights: Memory, out: Memory, to: Value, count: int
) -> None:
    def terms(tap: Value) -> list[Value]:
        rows = [source.load(at + tap * stride + _BAND * number, _BAND) for number in range(count)]
        return [row.to(32, signed=False) * weights.item(tap) for row in rows]

    half = source.load(at, _BAND).to(32).like(_HALF)
    for number, total in enumerate(summed(weights.length, [half] * count, terms)):
        out.store(to + _BAND * number, (total >> PRECISION).saturated())


@traced
def _mix_one(source: Memory, at: Value, stride: Value, weights: Memory, out: Memory, to: Value) -> None:
    """Writes a vector of the weighted sum of the rows that start at `at`."""
    _mix(source, at, stride, weights, out, to, 1)


@traced
def _mix_three(source: Memory, at: Value, stride: Value, weights: Memory, out: Memory, to: Value) -> None:
    _mix(source, at, stride, weights, out, to, 3)


@inlined
def _mix_byte(source: Span, at: int, stride: int, weights: Span) -> int:
    total = _HALF
    for tap in range(len(weights)):
        total += source[at + tap * stride] * weights[tap]
    return min(max(total >> PRECISION, 0), 255)


@kernel
def _mix_rows(source: Span, stride: int, length: int, axis: Axis, out: Span) -> None:
    """The pass along the height, over rows of `length` bytes."""
    for row in range(axis.outputs):
        at, to = axis.starts[row] * stride, row * length
        weights = part(axis.weights, row * axis.taps, axis.taps)
        done = 0
        while done + 3 * _BAND <= length:
            _mix_three(source, at + done, stride, weights, out, to + done)
            done += 3 * _BAND
        while done < length and length >= _BAND:
            # The last vector overlaps the one before it, so that it stays inside the row.
            done = min(done, length - _BAND)
            _mix_one(source, at + done, stride, weights, out, to + done)
            done += _BAND
        while done < length:
            out[to + done] = _mix_byte(source, at + done, stride, weights)
            done += 1


@traced
def _into_band(source: Memory, at: Value, stride: Value, band: Memory, column: Value) -> None:
    """Transposes a tile of 32 rows of 16 bytes."""
    rows = [source.load(at + stride * row, _TILE) for row in range(_BAND)]
    pairs = [rows[row].joined(rows[row + _TILE]) for row in range(_TILE)]
    for number, vector in enumerate(transposed(pairs)):
        band.store((column + number) * _BAND, vector)


@traced
def _out_of_band(band: Memory, column: Value, out: Memory, at: Value, stride: Value) -> None:
    pairs = transposed([band.load((column + number) * _BAND, _BAND) for number in range(_TILE)])
    for half in (0, _TILE):
        for row, pair in enumerate(pairs):
            out.store(at + stride * (half + row), pair.pick(range(half, half + _TILE)))


@kernel
def _mix_columns(source: Span, stride: int, rows: int, plan: Plan, out: Span) -> None:
    """The pass along the width."""
    axis, channels = plan.across, plan.channels
    before, after = axis.inputs * channels, axis.outputs * channels
    if rows < _BAND or min(before, after) < _TILE:
        for row in range(rows):
            for column in range(axis.outputs):
                at, to = row * stride + axis.starts[column] * channels, row * after + column * channels
                weights = part(axis.weights, column * axis.taps, axis.taps)
                for channel in range(channels):
                    out[to + channel] = _mix_byte(source, at + channel, channels, weights)
        return
    for row in range(0, rows, _BAND):
        top = min(row, rows - _BAND)
        for column in range(0, before, _TILE):
            left = min(column, before - _TILE)
            _into_band(source, top * stride + left, stride, plan.band, left)
        _mix_rows(plan.band, channels * _BAND, channels * _BAND, axis, plan.mixed_band)
        for column in range(0, after, _TILE):
            left = min(column, after - _TILE)
            _out_of_band(plan.mixed_band, left, out, top * after + left, after)


@inlined
def _fits(start: int, length: int, size: int) -> bool:
    return start >= 0 and 0 < length <= size - start


@inlined
def _is_kept_inside(job: Span) -> bool:
    return (
        min(job[jobs.CROP_HEIGHT], job[jobs.CROP_WIDTH]) > 0
        and _fits(job[jobs.DOWN], job[jobs.OUT_HEIGHT], job[jobs.RESIZED_HEIGHT])
        and _fits(job[jobs.ACROSS], job[jobs.OUT_WIDTH], job[jobs.RESIZED_WIDTH])
    )


@kernel
def is_inside(job: Span) -> bool:
    """Whether the crop is inside the source, and the kept part inside the resized crop."""
    return (
        _fits(job[jobs.TOP], job[jobs.CROP_HEIGHT], job[jobs.HEIGHT])
        and _fits(job[jobs.LEFT], job[jobs.CROP_WIDTH], job[jobs.WIDTH])
        and _is_kept_inside(job)
    )


@kernel
def plan_resize(job: Span, kind: int, scratch: Span) -> Plan:
    """The plan is good only if `scratch` is not overdrawn."""
    height, rows, top = job[jobs.CROP_HEIGHT], job[jobs.RESIZED_HEIGHT], job[jobs.DOWN]
    width, columns, left = job[jobs.CROP_WIDTH], job[jobs.RESIZED_WIDTH], job[jobs.ACROSS]
    down = plan_axis(kind, height, rows, top, job[jobs.OUT_HEIGHT], scratch)
    across = plan_axis(kind, width, columns, left, job[jobs.OUT_WIDTH], scratch)
    if not overdrawn(scratch):
        weigh(down, kind, height, rows, top)
        weigh(across, kind, width, columns, left)
    channels, height_first = job[jobs.CHANNELS], job[jobs.HEIGHT_FIRST] != 0
    between = down.outputs * across.inputs if height_first else down.inputs * across.outputs
    size = down.outputs * across.outputs * channels
    return Plan(
        down,
        across,
        channels,
        height_first,
        new_bytes(scratch, between * channels if down.resizes and across.resizes else 0),
        new_bytes(scratch, across.inputs * channels * _BAND),
        new_bytes(scratch, across.outputs * channels * _BAND),
        new_bytes(scratch, size) if job[jobs.PLANAR] else bytes_at(job[jobs.OUT], size),
    )


@kernel
def run_resize(source: Span, stride: int, plan: Plan) -> None:
    """`source` starts at the first pixel that the plan reads."""
    down, across = plan.down, plan.across
    before, after = across.inputs * plan.channels, across.outputs * plan.channels
    if not across.resizes and not down.resizes:
        for row in range(down.outputs):
            copy(source, row * stride, plan.out, row * after, after)
    elif not across.resizes:
        _mix_rows(source, stride, after, down, plan.out)
    elif not down.resizes:
        _mix_columns(source, stride, down.outputs, plan, plan.out)
    elif plan.height_first:
        _mix_rows(source, stride, before, down, plan.between)
        _mix_columns(plan.between, before, down.outputs, plan, plan.out)
    else:
        _mix_columns(source, stride, down.inputs, plan, plan.between)
        _mix_rows(plan.between, after, after, down, plan.out)


@traced
def _split_vector(pixels: Memory, at: Value, planes: Memory, area: Value) -> None:
    colours = pixels.load(at * 3, 3 * _BAND)
    for channel in range(3):
        planes.store(at + area * channel, colours.pick(range(channel, 3 * _BAND, 3)))


@kernel
def deliver(job: Span, pixels: Span) -> None:
    """Splits a plan's result into the planes of a job that asks for them."""
    if not job[jobs.PLANAR]:
        return
    planes, area = bytes_at(job[jobs.OUT], len(pixels)), len(pixels) // 3
    whole = area - area % _BAND
    for at in range(0, whole, _BAND):
        _split_vector(pixels, at, planes, area)
    for at in range(whole, area):
        for channel in range(3):
            planes[channel * area + at] = pixels[3 * at + channel]


@kernel
def resize_job(job: Span, kind: int, scratch: Span) -> int:
    """Resizes decoded pixels, and returns the job's status. It stays waiting if `scratch` is too small.

    The source need hold only the part of the crop that is read.
    """
    if not _is_kept_inside(job):
        return jobs.OUTSIDE
    plan = plan_resize(job, kind, scratch)
    if overdrawn(scratch):
        return jobs.WAITING
    top, left = job[jobs.TOP] + plan.down.first, job[jobs.LEFT] + plan.across.first
    if not (
        _fits(top, plan.down.inputs, job[jobs.HEIGHT]) and _fits(left, plan.across.inputs, job[jobs.WIDTH])
    ):
        return jobs.OUTSIDE
    source, stride = bytes_at(job[jobs.SOURCE], job[jobs.SOURCE_BYTES]), job[jobs.STRIDE]
    run_resize(rest(source, top * stride + left * plan.channels), stride, plan)
    deliver(job, plan.out)
    return jobs.DONE
