"""Cutting boxes back to their image."""

import functools

import numpy as np

from native.coordinates._formats import corners_of, reformat_boxes, unpaired
from native.coordinates._points import Canvas, constant
from native.kernels import Array, Scalar, namespace
from native.kernels._box_formats import ROTATED, as_float, check_boxes


def clamp_boxes(boxes: Array, format: str, size: Canvas, mode: str | None = "soft") -> Array:
    """Cut boxes at the edges of an image, or with `mode=None` leave them.

    A rotated box keeps its angle. "hard" shrinks it until it lies inside, and "soft" only as far as it still
    covers all that was visible of it. A box that lies wholly outside is left with no area.

    >>> clamp_boxes(np.array([[-2, 1, 9, 3]]), "xyxy", (4, 6)).tolist()
    [[0, 1, 6, 3]]
    """
    if mode not in (None, "soft", "hard"):
        raise ValueError(f"The clamping mode must be 'soft', 'hard' or None, but got {mode!r}.")
    check_boxes(boxes, format)
    if mode is None:
        return boxes
    if format in ROTATED:
        # Upright sides have infinite slopes. What those give is never the case that is chosen.
        with np.errstate(all="ignore"):
            corners = _clamp_corners(corners_of(as_float(boxes), format), size, mode == "hard")
        return reformat_boxes(unpaired(corners), "xyxyxyxy", format).astype(boxes.dtype)
    corners = reformat_boxes(as_float(boxes), format, "xyxy")
    limits = constant([size[1], size[0]] * 2, corners.dtype)
    return reformat_boxes(_between(corners, 0, limits), "xyxy", format).astype(boxes.dtype)


def _clamp_corners(corners: Array, size: Canvas, hard: bool) -> Array:
    """Cut at the left edge four times, with a quarter turn of the image after each."""
    xp = namespace(corners, *size)
    # The corner comes first. The next axis holds the box as it is now, and as it was at the start.
    x, y = xp.moveaxis(xp.stack([corners, corners]), (-1, -2), (0, 1))
    height, width = size
    places = np.arange(4).reshape(4, *[1] * (x.ndim - 1))
    for _ in range(4):
        # The leftmost corner goes first, and of two such the upper.
        leftness = y[:, :1] / abs(y[:, :1]).max(axis=0) + x[:, :1] / abs(x[:, :1]).max(axis=0) * 100
        order = (places + leftness.argmin(axis=0)) % 4
        x, y = xp.take_along_axis(x, order, 0), xp.take_along_axis(y, order, 0)
        cut = _cut_at_left(x, y, height, width, hard)
        # torchvision shifts the order on by as much again, which shows in the corner that leads the result.
        x, y = (
            xp.take_along_axis(xp.stack([new, old[:, 1]], axis=1), order, 0)
            for new, old in zip(cut, (x, y), strict=True)
        )
        x, y, height, width = y, width - x, width, height
    return xp.moveaxis(xp.stack([x[:, 0], y[:, 0]]), (0, 1), (-1, -2))


def _cut_at_left(x: Array, y: Array, height: Scalar, width: Scalar, hard: bool) -> tuple[Array, Array]:
    """The corners of the current box once it respects x >= 0. Side `i` runs from corner `i` to the next."""
    xp = namespace(x)
    slopes = (xp.roll(y, -1, 0) - y) / (xp.roll(x, -1, 0) - x)
    intercepts = y - slopes * x
    x, y, slopes = x[:, 0], y[:, 0], slopes[:, 0]
    moved = _moved_sides(slopes, intercepts[:, 0], intercepts[:, 1], height, width, hard)
    new_x = (xp.roll(moved, 1, 0) - moved) / (slopes - xp.roll(slopes, 1, 0))
    new_y = slopes * new_x + moved

    upright = xp.isclose(y[0], y[1]) | xp.isclose(y[2], y[3])
    flat = xp.isclose(y[0], y[3]) | xp.isclose(y[1], y[2]) | (upright & xp.isclose(x[0], x[1]))
    gone = flat | (x <= 0).all(axis=0)
    crossing = (x[0] < 0) & ~(xp.isnan(new_x) | xp.isnan(new_y)).any(axis=0)
    trimmed = xp.stack([xp.maximum(x[0], 0), x[1], x[2], xp.maximum(x[3], 0)])
    x = xp.where(upright, trimmed, xp.where(crossing, new_x, x))
    y = xp.where(crossing & ~upright, new_y, y)
    return xp.where(gone, 0, x), xp.where(gone, 0, y)


def _moved_sides(slopes: Array, now: Array, start: Array, height: Scalar, width: Scalar, hard: bool) -> Array:
    """Where each side meets x = 0, after it has slid. None slides out of the box as it first was."""
    xp = namespace(slopes)
    # The two sides at the leftmost corner slide in to where the far sides leave the image.
    upper_left = _between(_between(now[1], now[0], now[2]), 0, height)
    lower_left = _between(_between(now[2], now[1], now[3]), 0, height)
    upper_right, lower_right = now[1], now[2]
    if hard:
        # They meet on the edge itself. The far sides may then slide back out, until a corner touches an edge.
        upper_left = lower_left = (upper_left + lower_left) / 2

        def meeting(side: int, other: int, intercept: Array, level: Scalar) -> list[Array]:
            """`side`'s intercepts at which it meets `other` on y = level, and on the right edge."""
            own, crossed = slopes[side], slopes[other]
            return [
                level * (1 - own / crossed) + intercept * own / crossed,
                (crossed - own) * width + intercept,
            ]

        limits = meeting(1, 0, upper_left, 0) + meeting(1, 2, lower_right, 0)
        upper_right = xp.minimum(functools.reduce(xp.maximum, limits), upper_right)
        limits = meeting(2, 3, lower_left, height) + meeting(2, 1, upper_right, height)
        lower_right = xp.maximum(functools.reduce(xp.minimum, limits), lower_right)
    first, second = (start[0], start[2]), (start[1], start[3])
    upper_left = _between(upper_left, *first)
    lower_left = _between(upper_left if hard else lower_left, *second)
    upper_left = lower_left if hard else upper_left
    return xp.stack([upper_left, _between(upper_right, *second), _between(lower_right, *first), lower_left])


def _between(values: Array, low: Array, high: Array) -> Array:
    """`high` wins where the bounds cross, and NaN spreads."""
    xp = namespace(values, low, high)
    return xp.minimum(xp.maximum(values, low), high)
