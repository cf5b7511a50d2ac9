"""Adding a step to a pending image, in the form that leaves the least to compute. No pixel changes."""

from typing import Any, cast

import numpy as np

from native.host._pending.image import MIRROR, Crop, PendingImage, Source, Step, Window
from native.host._pending.steps import UPSIDE_DOWN, Frame, Gather, Lookup, Resize, overlap

_MOST_SHRINK = 1000
"""Up to this factor, the rounding of a resize's weights leaves a flat colour as it is."""


def with_step(image: PendingImage, step: Step) -> PendingImage:
    """`image.then(step)`, or an equal image."""
    if type(work := image.work) is not tuple:
        return image.then(step)
    before, last, _ = work
    # A lookup stays last, so that pixels move as uint8 and it can go to the tail.
    if type(last) is Lookup and step.only_moves and getattr(step, "fill", None) is None:
        return with_step(before, step).then(last)
    if type(last) is Lookup and type(step) is Frame and _is_black(step.fill, last.table):
        return with_step(before, Frame(step.window, 0)).then(last)
    if type(last) is Lookup and (on_levels := step.after_lookup(last.table)) is not None:
        return before.then(on_levels)
    if type(last) is Gather and step.only_moves and (both := _gathered(last, step)) is not None:
        return before.then(both)
    if type(step) is Resize and (border := _border(image)) is not None:
        # The canvas around a zoomed-out image is never made, only the resized one.
        inside = top, left, _, _ = step.spreads(border[0], image.shape)
        if inside[2:] != step.size and max(image.shape[:2]) < _MOST_SHRINK * min(step.size):
            return image.then(step).then(Crop(inside)).then(Frame((-top, -left, *step.size), border[1]))
    return image.then(step)


def _is_black(fill: Any, table: np.ndarray) -> bool:
    """Whether a colour has the very bits that a table gives for level 0."""
    return np.full(len(table), fill, table.dtype).tobytes() == table[:, 0].tobytes()


def _gathered(first: Gather, step: Any) -> Gather | None:
    """The two as one, unless they have different fills."""
    rows, columns, fill = first.rows, first.columns, getattr(step, "fill", None)
    if step is MIRROR or step is UPSIDE_DOWN:
        return Gather(*((rows, columns[::-1]) if step is MIRROR else (rows[::-1], columns)), first.fill)
    if type(step) is Crop:
        return Gather(*first.places(step.window), first.fill)
    if fill is not None and first.fill is not None and np.any(np.not_equal(fill, first.fill)):
        return None
    if type(step) is Gather:
        wanted = step.rows, step.columns
    else:
        top, left, height, width = step.window
        wanted = np.arange(top, top + height), np.arange(left, left + width)
    rows, columns = (
        np.where((at >= 0) & (at < len(places)), places.take(at, mode="clip"), -1)
        for places, at in zip((rows, columns), wanted, strict=True)
    )
    return Gather(rows, columns, first.fill if fill is None else fill)


def _border(image: PendingImage) -> tuple[Window, Any] | None:
    """A window outside of which the image has one colour, and that colour."""
    if type(work := image.work) is not tuple:
        return None
    before, step = work[0], cast(Any, work[1])
    if type(step) is Frame:
        border: Any = (0, 0, *before.shape[:2]), step.fill
    elif type(step) is Gather or not step.only_moves or (border := _border(before)) is None:
        return None
    (top, left, height, width), fill = border
    if step is MIRROR or step is UPSIDE_DOWN:
        return step.reads(border[0], before.shape), fill
    inside = overlap((top - step.window[0], left - step.window[1], height, width), image.shape)
    return None if inside is None else (inside, fill)


def with_channels(image: PendingImage, channels: list[int]) -> PendingImage | None:
    """Some channels of an image whose steps keep them apart. The others are never computed."""
    work = image.work
    if type(work) is np.ndarray:
        return PendingImage(work.transpose(2, 0, 1)[channels].transpose(1, 2, 0))
    if isinstance(work, Source):
        return work.with_channels(channels)
    before, step, _ = work
    keeps_them_apart = step.only_moves or step.treats_channels_alike or type(step) is Lookup
    if not keeps_them_apart or (fewer := with_channels(before, channels)) is None:
        return None
    if type(step) is Lookup:
        step = Lookup(step.table[channels], step.labels)
    elif isinstance(step, Frame | Gather) and type(step.fill) is tuple:
        fill = tuple(step.fill[channel] for channel in channels)
        step = Frame(step.window, fill) if isinstance(step, Frame) else Gather(step.rows, step.columns, fill)
    return fewer.then(step)
