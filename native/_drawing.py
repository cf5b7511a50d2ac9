"""Draws boxes, masks and keypoints on pictures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

_DASH = 5
_FILL_OPACITY = 100


def draw_box(
    image: Image.Image,
    box: Sequence[float],
    color: Any,
    *,
    width: int = 1,
    fill: bool = False,
    dashed: bool = False,
    label: str | None = None,
    font: Any = None,
    label_color: Any = None,
    label_background: Any = None,
) -> None:
    """Draws one box on an RGB PIL image, in place.

    Args:
        image: the picture to draw on.
        box: `(x1, y1, x2, y2)`, or the x and y of four corners.
        color: the outline's `(r, g, b)`.
        width: the outline's width in pixels.
        fill: whether to tint the inside.
        dashed: with four corners, whether to dash the first side, which shows how the box is turned.
        label: text to write inside the first corner.
        font: a `PIL.ImageFont` for the label.
        label_color: the text's colour, by default the outline's.
        label_background: the colour of a plate behind the text, by default none.
    """
    canvas = ImageDraw.Draw(image, "RGBA" if fill else None)
    tint = (*color[:3], _FILL_OPACITY) if fill else None
    if len(box) == 4:
        canvas.rectangle(box, tint, color, width)
    else:
        corners = list(zip(box[::2], box[1::2], strict=True))
        sides = list(zip(corners, corners[1:] + corners[:1], strict=True))
        for line in _dashes(*sides[0]) + sides[1:] if dashed else sides:
            canvas.line(line, color, width)
        canvas.polygon(corners, tint, width=0)
    if label is not None:
        origin = box[0] + width + 1, box[1] + width + 1
        if label_background is not None:
            left, top, right, bottom = canvas.textbbox(origin, label, font)
            canvas.rectangle((left - 1, top - 1, right + 1, bottom + 1), label_background)
        canvas.text(origin, label, color if label_color is None else label_color, font)


def _dashes(start: tuple[float, float], end: tuple[float, float]) -> list[Any]:
    length, points = math.dist(start, end), [start]
    # Each step aims at the end again. Pillow truncates, so other rounding would move torchvision's pixels.
    for done in range(0, math.ceil(length), _DASH):
        (x, y), step = points[-1], min(length - done, _DASH)
        angle = math.atan2(end[1] - y, end[0] - x)
        points.append((x + step * math.cos(angle), y + step * math.sin(angle)))
    return list(zip(points[::2], points[1::2], strict=False))


def draw_points(
    image: Image.Image,
    points: Sequence[Sequence[float] | None],
    color: Any = None,
    *,
    radius: float = 2,
    outline: Any = None,
    links: Sequence[Sequence[int]] = (),
    width: int = 3,
) -> None:
    """Draws one object's keypoints on an RGB PIL image, in place.

    Args:
        image: the picture to draw on.
        points: each point's `(x, y)`, or None for one that is hidden.
        color: the colour of the dots. With None, Pillow draws none.
        radius: the radius of the dots in pixels.
        outline: the colour of a ring around each dot, by default none.
        links: pairs of indices of points to join with a white line, where both are visible.
        width: the width of those lines in pixels.
    """
    canvas = ImageDraw.Draw(image)
    for x, y, *_ in filter(None, points):
        canvas.ellipse(
            (x - radius, y - radius, x + radius, y + radius), color, outline, int(outline is not None)
        )
    for first, second in links:
        if (start := points[first]) and (end := points[second]):
            canvas.line((*start[:2], *end[:2]), width=width)


def tint_masks(image: np.ndarray, masks: np.ndarray, colors: np.ndarray, alpha: float) -> np.ndarray:
    """A `(3, H, W)` image with `(N, H, W)` boolean masks laid over it, as a new array of its dtype.

    `colors` is `(N, 3)`, in the image's range, and `alpha` is their opacity. Overlaps are black.

    >>> tint_masks(np.zeros((3, 1, 2)), np.array([[[True, False]]]), np.ones((1, 3)), 0.5)[0].tolist()
    [[0.5, 0.0]]
    """
    cover = masks.sum(axis=0)
    paint = np.moveaxis(colors.astype(image.dtype)[masks.argmax(axis=0)], -1, 0)
    layer = np.where(cover == 0, image, paint * (cover == 1))
    working = np.promote_types(image.dtype, np.float32)
    return (image.astype(working) * (1 - alpha) + layer.astype(working) * alpha).astype(image.dtype)
