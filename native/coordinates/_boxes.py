"""Moving boxes. Where a function takes `clamping`, it ends with `clamp_boxes` in that mode."""

import math

from native.coordinates._clamping import clamp_boxes
from native.coordinates._formats import corner_format, corners_of, enclose, paired, reformat_boxes, unpaired
from native.coordinates._points import Canvas, constant, displace_points, resize_points, warp_points
from native.kernels import Array, Scalar, namespace
from native.kernels._box_formats import ROTATED, as_float, check_boxes, direction


def flip_boxes(boxes: Array, format: str, size: Canvas, vertical: bool = False) -> Array:
    """Mirror boxes left to right, or top to bottom.

    >>> import numpy as np
    >>> flip_boxes(np.array([[0, 1, 2, 3]]), "xyxy", (4, 6)).tolist()
    [[4, 1, 6, 3]]
    """
    check_boxes(boxes, format)
    xp, axis, length = namespace(boxes, *size), int(vertical), size[0] if vertical else size[1]
    columns = [boxes[..., place] for place in range(boxes.shape[-1])]
    # First make the leading point the one that will lead in the mirror.
    if format == "xyxy":
        columns[axis], columns[axis + 2] = columns[axis + 2], columns[axis]
    elif format == "xywh":
        columns[axis] = columns[axis] + columns[axis + 2]
    elif format == "xyxyxyxy":
        columns = [*columns[2:4], *columns[:2], *columns[6:], *columns[4:6]]
    elif format == "xywhr":
        cos, sin = direction(columns[4] * math.pi / 180)
        columns[:2] = columns[0] + columns[2] * cos, columns[1] - columns[2] * sin
    for index in range(axis, 2 * _points_in(format), 2):
        columns[index] = length - columns[index]
    if format.endswith("r"):
        columns[4] = 180 * axis - columns[4]
    return xp.concatenate([xp.asarray(column)[..., None] for column in columns], -1).astype(boxes.dtype)


def shift_boxes(boxes: Array, format: str, x: Scalar, y: Scalar) -> Array:
    """Move right by `x` and down by `y`, as a pad does, with no clamping."""
    check_boxes(boxes, format)
    offsets = [x, y] * _points_in(format)
    return boxes + constant(offsets + [0] * (boxes.shape[-1] - len(offsets)), boxes.dtype)


def crop_boxes(
    boxes: Array, format: str, top: Scalar, left: Scalar, size: Canvas, clamping: str | None = "soft"
) -> Array:
    """The boxes as a window of `size` sees them. One that lies outside is left with no area."""
    boxes = shift_boxes(boxes, format, -left, -top)
    if format == "xyxyxyxy":
        boxes = enclose(paired(as_float(boxes)), format).astype(boxes.dtype)
    return clamp_boxes(boxes, format, size, clamping)


def resize_boxes(
    boxes: Array, format: str, size: Canvas, new_size: Canvas, clamping: str | None = "soft"
) -> Array:
    """Scale with the image. Only rotated boxes are clamped, since only they can grow past its edge."""
    check_boxes(boxes, format)
    if format not in ROTATED:
        return unpaired(resize_points(paired(boxes), size, new_size))
    corners = resize_points(as_float(corners_of(boxes, format)), size, new_size)
    return _around(corners, format, new_size, clamping).astype(boxes.dtype)


def warp_boxes(
    boxes: Array,
    format: str,
    forward: Array,
    size: Canvas,
    clamping: str | None = "soft",
    *,
    whole_corners: bool = False,
) -> Array:
    """The boxes around the corners that `warp_points` gives. `size` is the warped image's.

    `whole_corners` first truncates the corners of integer boxes, as torchvision's `perspective` does.
    """
    corners = as_float(corners_of(boxes if whole_corners else as_float(boxes), format))
    return _around(warp_points(corners, forward), format, size, clamping).astype(boxes.dtype)


def displace_boxes(boxes: Array, format: str, displacement: Array, clamping: str | None = "soft") -> Array:
    """Follow `kernels.warp_elastic`, as `displace_points` does. Of a rotated box, only the centre moves."""
    xp, size = namespace(boxes, displacement), displacement.shape[-3:-1]

    def move(points: Array) -> Array:
        return displace_points(xp.ceil(points).astype(points.dtype), displacement)

    if format not in ROTATED:
        return _around(move(corners_of(boxes, format)), format, size, clamping)
    boxes = reformat_boxes(boxes, format, "cxcywhr")
    boxes = xp.concatenate([move(boxes[..., :2]), boxes[..., 2:]], axis=-1)
    return reformat_boxes(clamp_boxes(boxes, "cxcywhr", size, clamping), "cxcywhr", format)


def valid_boxes(
    boxes: Array, format: str, size: Canvas, min_size: Scalar = 1.0, min_area: Scalar = 1.0
) -> Array:
    """Whether each box lies in the image and is large enough, as bool `(...)`.

    As in torchvision, a rotated box's height is taken to be its diagonal times the cosine of its angle.
    """
    xp, corners = namespace(boxes), reformat_boxes(boxes, format, corner_format(format))
    x, y = corners[..., ::2], corners[..., 1::2]
    width, height = x[..., 1] - x[..., 0], y[..., 1] - y[..., 0]
    if format in ROTATED:
        width, height = xp.hypot(width, height), xp.hypot(y[..., 2] - y[..., 1], x[..., 2] - x[..., 3])
    inside = ((x >= 0) & (y >= 0) & (x <= size[1]) & (y <= size[0])).all(axis=-1)
    return inside & (width >= min_size) & (height >= min_size) & (width * height >= min_area)


def _points_in(format: str) -> int:
    """How many (x, y) pairs a box starts with."""
    return format.count("x")


def _around(corners: Array, format: str, size: Canvas, clamping: str | None) -> Array:
    hub = corner_format(format)
    return reformat_boxes(clamp_boxes(enclose(corners, format), hub, size, clamping), hub, format)
