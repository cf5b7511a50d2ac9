"""Between a box's formats, and between boxes and their corners."""

import math

import numpy as np

from native.kernels import Array, convert_boxes, namespace
from native.kernels._box_formats import ROTATED, as_float, check_boxes, check_format, direction, polar
from native.kernels._checks import is_float


def reformat_boxes(boxes: Array, source: str, target: str) -> Array:
    """Boxes in another format. Unlike `kernels.convert_boxes` it keeps integers, and so loses half pixels.

    >>> reformat_boxes(np.array([[1, 2, 4, 8]]), "xyxy", "cxcywh").tolist()
    [[2, 5, 3, 6]]
    """
    check_boxes(boxes, source)
    check_format(target)
    if source == target:
        return boxes
    if (source in ROTATED) != (target in ROTATED):
        raise ValueError(f"Can't convert {source} to {target}: both must be rotated formats, or neither.")
    if source in ROTATED:
        return convert_boxes(boxes, source, target)
    whole = not is_float(boxes.dtype)
    start, extent = boxes[..., :2], boxes[..., 2:]
    if source == "xyxy":
        extent, end = extent - start, extent
    else:
        start = as_float(start) - as_float(extent) / 2 if source == "cxcywh" else start
        end = start + extent.astype(start.dtype)
        if whole:
            start, end = start.astype(boxes.dtype), end.astype(boxes.dtype)
            extent = end - start
    if target == "cxcywh":
        start = start + (extent // 2 if whole else extent / 2)
    return namespace(boxes).concatenate([start, end if target == "xyxy" else extent], axis=-1)


def corner_format(format: str) -> str:
    return "xyxyxyxy" if format in ROTATED else "xyxy"


def paired(values: Array) -> Array:
    """`(..., 2 n)` as points `(..., n, 2)`."""
    return values.reshape(*values.shape[:-1], values.shape[-1] // 2, 2)


def unpaired(points: Array) -> Array:
    return points.reshape(*points.shape[:-2], 2 * points.shape[-2])


def corners_of(boxes: Array, format: str) -> Array:
    """`(..., 4, 2)`, clockwise from the top left of an upright box."""
    boxes = reformat_boxes(boxes, format, corner_format(format))
    return paired(boxes if format in ROTATED else boxes[..., np.array([0, 1, 2, 1, 2, 3, 0, 3])])


def enclose(corners: Array, format: str) -> Array:
    """The box around `(..., 4, 2)`, in `corner_format(format)`.

    A rotated box takes the corners for a parallelogram, and lies along its longer sides.
    """
    xp = namespace(corners)
    if format not in ROTATED:
        return xp.concatenate([corners.min(axis=-2), corners.max(axis=-2)], axis=-1)
    first = corners[..., 0, :]
    width, heading = polar(corners[..., 1, :] - first)
    height, other_heading = polar(corners[..., 3, :] - first)
    between = heading - other_heading
    cos, sin = direction(between)
    slant = xp.where(between > math.pi / 2, -cos, cos)
    along = xp.where(width < height, width * sin, width + height * slant)
    across = xp.where(width > height, height * sin, height + width * slant)
    cos, sin = direction(xp.where(height > width, other_heading + math.pi / 2, heading))
    right = along[..., None] / 2 * xp.stack([cos, -sin], axis=-1)
    down = across[..., None] / 2 * xp.stack([sin, cos], axis=-1)
    centre = (first + corners[..., 2, :]) / 2
    sides = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    return xp.concatenate([centre + x * right + y * down for x, y in sides], axis=-1)
