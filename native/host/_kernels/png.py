"""From a PNG's inflated rows to the pixels that a job's resize reads.

Each row is a byte that names its filter, and then each byte's difference from a prediction. That is made from
the same byte of the pixels to the left, above, and above left. So a window needs nothing below it or to its
right, and nothing above a row whose filter doesn't look up.
"""

from collections.abc import Callable
from typing import Any

from . import jobs
from .language import (
    Span,
    bytes_at,
    clear,
    copy,
    divided_up,
    inlined,
    kernel,
    new_bytes,
    overdrawn,
    part,
    traced,
)
from .resize import deliver, is_inside, plan_resize, run_resize
from .vectors import Memory, Value, repeated

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_PIXEL = 8
"""The most bytes in a pixel. Spare lanes compute nonsense, which the next pixel overwrites."""
_VECTOR = 32


def _pixel_by_pixel(predict: Callable[[Value, Value, Value], Value]) -> Callable[..., Any]:
    """A traced function that undoes a filter, for `count` pixels of `step` bytes."""

    def undo(changes: Memory, previous: Memory, row: Memory, count: Value, step: Value) -> None:
        def one_pixel(pixel: Value, known: list[Value]) -> list[Value]:
            (left, corner), at = known, pixel * step
            change, above = (each.load(at, _PIXEL).to(16, signed=False) for each in (changes, previous))
            # Adding bytes wraps by itself, and leaves the zeros between them.
            value = (predict(left, above, corner).viewed(8) + change.viewed(8)).viewed(16)
            row.store(at, value.to(8))
            return [value, above]

        repeated(count, [changes.load(0, _PIXEL).to(16).like(0)] * 2, one_pixel)

    return traced(undo)


def _paeth(left: Value, above: Value, corner: Value) -> Value:
    """Whichever is nearest to `left + above - corner`. In this form, few steps have to wait for `left`."""
    low, high, turn = left.at_most(above), left.at_least(above), corner * 3 - above - left
    return turn.choose(">", low, high.choose(">", turn, corner, low), high)


_undo_sub = _pixel_by_pixel(lambda left, above, corner: left)
_undo_average = _pixel_by_pixel(lambda left, above, corner: left + above >> 1)
_undo_paeth = _pixel_by_pixel(_paeth)


@traced
def _undo_up(changes: Memory, previous: Memory, row: Memory, at: Value) -> None:
    row.store(at, changes.load(at, _VECTOR) + previous.load(at, _VECTOR))


@kernel
def _undo_filter(line: Span, step: int, changes: Span, previous: Span, row: Span) -> None:
    """`line` is the start of an inflated row. The other spans have room for a vector more."""
    kind, length = line[0], len(line) - 1
    copy(line, 1, row if kind == _NONE else changes, 0, length)
    if kind == _SUB:
        _undo_sub(changes, previous, row, length // step, step)
    elif kind == _UP:
        for at in range(0, length, _VECTOR):
            _undo_up(changes, previous, row, at)
    elif kind == _AVERAGE:
        _undo_average(changes, previous, row, length // step, step)
    elif kind == _PAETH:
        _undo_paeth(changes, previous, row, length // step, step)


@inlined
def _copy_pixel(source: Span, at: int, step: int, out: Span, to: int, channels: int) -> None:
    # A loop of a fixed length unrolls.
    for channel in range(4):
        if channel < channels:
            out[to + channel] = source[at + channel * step]


@kernel
def _write_row(job: Span, row: Span, left: int, out: Span) -> None:
    """Converts pixels from `left` on. Pillow keeps a sample's first 8 bits."""
    depth, samples, channels = job[jobs.DEPTH], job[jobs.SAMPLES], job[jobs.CHANNELS]
    if job[jobs.COLOURS]:
        colours = bytes_at(job[jobs.COLOURS], 256 * channels)
        for x in range(len(out) // channels):
            bit = (left + x) * samples * depth
            level = row[bit >> 3] >> 8 - depth - (bit & 7) & (1 << depth) - 1
            _copy_pixel(colours, level * channels, 1, out, x * channels, channels)
    elif depth == 8 and samples == channels:
        copy(row, left * samples, out, 0, len(out))
    else:
        for x in range(len(out) // channels):
            _copy_pixel(row, (left + x) * samples * (depth >> 3), depth >> 3, out, x * channels, channels)


@kernel
def unfilter_job(job: Span, kind: int, scratch: Span) -> int:
    """Decodes and resizes rows that reach at least to the crop's last, and returns the job's status.

    It stays waiting if `scratch` is too small.
    """
    if not is_inside(job):
        return jobs.OUTSIDE
    plan = plan_resize(job, kind, scratch)
    top, left = job[jobs.TOP] + plan.down.first, job[jobs.LEFT] + plan.across.first
    bits, width = job[jobs.DEPTH] * job[jobs.SAMPLES], plan.across.inputs * plan.channels
    length = divided_up((left + plan.across.inputs) * bits, 8)
    changes = new_bytes(scratch, length + _VECTOR)
    previous, row = new_bytes(scratch, len(changes)), new_bytes(scratch, len(changes))
    resizes = plan.down.resizes or plan.across.resizes
    pixels = new_bytes(scratch, plan.down.inputs * width) if resizes else plan.out
    if overdrawn(scratch):
        return jobs.WAITING
    lines, stride, first = bytes_at(job[jobs.SOURCE], job[jobs.SOURCE_BYTES]), job[jobs.STRIDE], top
    while first and lines[first * stride] > _SUB:
        first -= 1
    clear(previous)
    for y in range(first, top + plan.down.inputs):
        _undo_filter(part(lines, y * stride, 1 + length), divided_up(bits, 8), changes, previous, row)
        if y >= top:
            _write_row(job, row, left, part(pixels, (y - top) * width, width))
        previous, row = row, previous
    if resizes:
        run_resize(pixels, width, plan)
    deliver(job, plan.out)
    return jobs.DONE
