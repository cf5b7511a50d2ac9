"""Areas, overlaps and extents of boxes, which are xyxy unless a format is given."""

import math
from typing import Any

import jax
import numpy as np

from native.kernels._box_formats import ROTATED, UPRIGHT, as_float, check_boxes, convert_boxes
from native.kernels._checks import is_float
from native.kernels._namespace import Array, namespace

__all__ = [
    "box_area",
    "box_iou",
    "boxes_at_least",
    "boxes_of_masks",
    "clip_boxes_to_size",
    "generalized_box_iou",
    "suppress_overlaps",
]


def box_area(boxes: Array, format: str = "xyxy") -> Array:
    """`(..., 4)` to `(...)`, in at least 32 bits."""
    check_boxes(boxes, format, UPRIGHT)
    boxes = _widened(boxes)
    return _product(boxes[..., 2:] - boxes[..., :2] if format == "xyxy" else boxes[..., 2:])


def box_iou(first: Array, second: Array, format: str = "xyxy") -> Array:
    """The intersection over the union of each pair: `(..., N, K)` and `(..., M, K)` to `(..., N, M)`.

    >>> box_iou(np.array([[0, 0, 2, 2]]), np.array([[0, 0, 2, 4]])).tolist()
    [[0.5]]
    """
    first, second = _pairs(first, second, format)
    if format in ROTATED:
        return _rotated_iou(*(convert_boxes(as_float(boxes), format, "cxcywhr") for boxes in (first, second)))
    return _ratio(*_intersection_and_union(first, second, format))


def generalized_box_iou(first: Array, second: Array, *, penalty: str = "area", eps: float = 1e-7) -> Array:
    """`box_iou`, less a penalty that also tells apart boxes which don't overlap.

    | `penalty` | known as | what is subtracted |
    |---|---|---|
    | "area" | GIoU | the share of each pair's enclosing box that neither covers |
    | "distance" | DIoU | the squared distance between the centres, over that box's squared diagonal |
    | "complete" | CIoU | the same, and a term for the difference in aspect ratio |

    The last two add `eps` to their divisors.
    """
    if penalty not in ("area", "distance", "complete"):
        raise ValueError(f"penalty must be 'area', 'distance' or 'complete', but is {penalty!r}.")
    first, second = _pairs(first, second, "xyxy")
    xp = namespace(first, second)
    intersection, union = _intersection_and_union(first, second, "xyxy")
    iou = _ratio(intersection, union)
    span = xp.maximum(first[..., 2:], second[..., 2:]) - xp.minimum(first[..., :2], second[..., :2])
    span = xp.maximum(span, 0)
    if penalty == "area":
        return iou - _ratio(_product(span) - union, _product(span))
    first, second = (convert_boxes(boxes, "xyxy", "cxcywh") for boxes in (first, second))
    apart = first[..., :2] - second[..., :2]
    result = iou - _ratio((apart * apart).sum(axis=-1), as_float((span * span).sum(axis=-1)) + eps)
    if penalty == "distance":
        return result
    slopes = [_slope(boxes[..., 2], boxes[..., 3]) for boxes in (first, second)]
    mismatch = 4 / math.pi**2 * (slopes[0] - slopes[1]) ** 2
    weight = _ratio(mismatch, 1 - iou + mismatch + eps)
    # CIoU defines the weight as a constant, which a loss does not differentiate.
    return result - (weight if xp is np else jax.lax.stop_gradient(weight)) * mismatch


def clip_boxes_to_size(boxes: Array, height: Any, width: Any) -> Array:
    """Moves each x into [0, width] and each y into [0, height]."""
    xp = namespace(boxes, height, width)
    if boxes.ndim == 0 or boxes.shape[-1] % 2:
        raise RuntimeError(
            f"The last axis of boxes must hold pairs of x and y, but the shape is {boxes.shape}."
        )
    if any(is_float(xp.asarray(side).dtype) for side in (height, width)):
        boxes = as_float(boxes)
    x, y = xp.clip(boxes[..., 0::2], 0, width), xp.clip(boxes[..., 1::2], 0, height)
    return xp.stack([x, y], axis=-1).reshape(boxes.shape).astype(boxes.dtype)


def boxes_at_least(boxes: Array, min_size: float) -> Array:
    """Whether both sides of each box are at least `min_size`: `(..., 4)` to `(...)`."""
    check_boxes(boxes, "xyxy")
    boxes = _widened(boxes)
    return (boxes[..., 2:] - boxes[..., :2] >= min_size).all(axis=-1)


def boxes_of_masks(masks: Array) -> Array:
    """The first and last nonzero column and row: `(N, H, W)` to `(N, 4)` float32. Empty masks give 0."""
    xp = namespace(masks)
    if masks.size == 0:
        return xp.zeros((0, 4), np.float32)
    if masks.ndim != 3:
        raise ValueError(f"masks must have the shape (N, H, W), but have {masks.shape}.")
    columns, rows = masks.any(axis=1), masks.any(axis=2)
    starts = [used.argmax(axis=1) for used in (columns, rows)]
    ends = [used.shape[1] - 1 - used[:, ::-1].argmax(axis=1) for used in (columns, rows)]
    return (xp.stack(starts + ends, axis=1) * rows.any(axis=1, keepdims=True)).astype(np.float32)


def suppress_overlaps(boxes: Array, scores: Array, threshold: float, *, groups: Array = None) -> Array:
    """Non-maximum suppression: the indices of the boxes kept, by falling score.

    A box goes if its IoU with a better one that is kept exceeds `threshold`. With `(N,)` `groups`, that one
    must also be of its group. The result's length depends on the values, so this runs on the host and
    can't be traced.
    """
    check_scored_boxes(boxes, scores, groups)
    if any(isinstance(array, jax.core.Tracer) for array in (boxes, scores, groups)):
        raise TypeError(
            "The number of boxes that are kept depends on their values, which jit can't take. Pass size=..., "
            "as in ops.nms(boxes, scores, 0.5, size=100), for that many indices that end in -1."
        )
    groups = np.zeros(len(boxes)) if groups is None else np.asarray(groups)
    xp = namespace(boxes, scores)
    boxes, scores = _widened(np.asarray(boxes)), _widened(np.asarray(scores))
    # Reversed twice, so that ties keep their order and NaN comes first, as in torch's descending sort.
    waiting = len(scores) - 1 - np.argsort(scores[::-1], kind="stable")[::-1]
    kept = []
    while waiting.size:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        overlap = _ratio(*_intersection_and_union(boxes[best], boxes[waiting], "xyxy"))
        waiting = waiting[~(overlap > np.float64(threshold)) | (groups[waiting] != groups[best])]
    return xp.asarray(np.array(kept, np.int64))


def check_scored_boxes(boxes: Array, scores: Array, groups: Array, valid: Array = None) -> None:
    if boxes.ndim != 2 or boxes.shape[1] != 4 or scores.shape != boxes.shape[:1]:
        raise RuntimeError(
            f"boxes must be (N, 4) and scores (N,), but they are {boxes.shape} and {scores.shape}."
        )
    if not is_float(boxes.dtype) or boxes.dtype != scores.dtype:
        raise RuntimeError(
            f"boxes and scores must have one float dtype, but have {boxes.dtype} and {scores.dtype}."
        )
    for name, given in (("category", groups), ("flag", valid)):
        if given is not None and np.shape(given) != scores.shape:
            raise RuntimeError(
                f"There must be one {name} for each of {len(boxes)} boxes, not {np.shape(given)}."
            )


def _widened(boxes: Array) -> Array:
    if boxes.dtype.itemsize >= 4 and boxes.dtype.kind != "u":
        return boxes
    return boxes.astype(np.float32 if is_float(boxes.dtype) else np.int32)


def _product(sides: Array) -> Array:
    return sides[..., 0] * sides[..., 1]


def _ratio(part: Array, whole: Array) -> Array:
    if (xp := namespace(part, whole)) is not np:
        # Padding is empty boxes, and a NaN that a mask hides from a loss would still reach its gradient.
        return xp.where(whole == 0, 0, as_float(part) / as_float(xp.where(whole == 0, 1, whole)))
    # Two empty boxes give NaN as in torchvision, without NumPy's warning.
    with np.errstate(divide="ignore", invalid="ignore"):
        return as_float(part) / as_float(whole)


def _slope(width: Array, height: Array) -> Array:
    xp = namespace(width)
    angle = xp.arctan(_ratio(width, height))
    return angle if xp is np else xp.where(height == 0, xp.sign(width) * (math.pi / 2), angle)


def _pairs(first: Array, second: Array, format: str) -> tuple[Array, Array]:
    """Both in one dtype, shaped to broadcast to `(..., N, M, K)`."""
    check_boxes(first, format)
    check_boxes(second, format)
    if second.ndim < 2:
        raise IndexError(
            f"The second boxes must be (..., M, K), but are {second.shape}. Add an axis with [None]."
        )
    first, second = _widened(first), _widened(second)
    if is_float(first.dtype) or is_float(second.dtype):
        first, second = as_float(first), as_float(second)
        if (xp := namespace(first, second)) is not np:
            # A row of NaN is padding too, and would reach the gradient of every box that it is paired with.
            first, second = (xp.where(xp.isnan(b).all(-1, keepdims=True), 0, b) for b in (first, second))
    return first[..., None, :], second[..., None, :, :]


def _intersection_and_union(first: Array, second: Array, format: str) -> tuple[Array, Array]:
    xp = namespace(first, second)
    areas = box_area(first, format) + box_area(second, format)
    if format != "xyxy":
        first, second = convert_boxes(first, format, "xyxy"), convert_boxes(second, format, "xyxy")
    sides = xp.minimum(first[..., 2:], second[..., 2:]) - xp.maximum(first[..., :2], second[..., :2])
    intersection = _product(xp.maximum(sides, 0))
    return intersection, areas.astype(intersection.dtype) - intersection


def _rotated_iou(first: Array, second: Array) -> Array:
    """Works in the second box's frame. There, the first's outline clamped to it encloses the intersection."""
    xp = namespace(first, second)
    angle = xp.deg2rad(second[..., 4])
    cos, sin = xp.cos(angle), xp.sin(angle)
    dx, dy = first[..., 0] - second[..., 0], first[..., 1] - second[..., 1]
    fields = (
        dx * cos - dy * sin,
        dx * sin + dy * cos,
        first[..., 2],
        first[..., 3],
        first[..., 4] - second[..., 4],
    )
    moved = xp.stack(xp.broadcast_arrays(*fields), axis=-1)
    starts = convert_boxes(moved, "cxcywhr", "xyxyxyxy").reshape(*moved.shape[:-1], 4, 2)
    edges = xp.roll(starts, -1, axis=-2) - starts
    half = second[..., None, 2:4] / 2

    # Clamping bends an edge only where it crosses one of the four sides' lines.
    steps = xp.where(edges == 0, 1, edges)
    bends = xp.concatenate(
        [xp.zeros_like(edges[..., :1]), (-half - starts) / steps, (half - starts) / steps], axis=-1
    )
    points = starts[..., None, :] + xp.sort(xp.clip(bends, 0, 1), axis=-1)[..., None] * edges[..., None, :]
    outline = xp.clip(points.reshape(*moved.shape[:-1], 20, 2), -half, half)
    x, y = outline[..., 0], outline[..., 1]
    intersection = xp.abs((x * xp.roll(y, -1, axis=-1) - y * xp.roll(x, -1, axis=-1)).sum(axis=-1)) / 2

    union = _product(first[..., 2:4]) + _product(second[..., 2:4]) - intersection
    return xp.where(union > 0, _ratio(intersection, union), 0).astype(np.float32)
