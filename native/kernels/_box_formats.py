"""Converts boxes between formats. An angle is in degrees, anticlockwise on the image."""

import math

import numpy as np

from native.kernels._checks import is_float
from native.kernels._namespace import Array, namespace

__all__ = ["convert_boxes"]

UPRIGHT = ("xyxy", "xywh", "cxcywh")
ROTATED = ("xywhr", "cxcywhr", "xyxyxyxy")


def convert_boxes(boxes: Array, source: str, target: str) -> Array:
    """`(..., K)` boxes in another format, as a new array.

    Upright formats are xyxy, xywh and cxcywh. Rotated ones are xywhr, cxcywhr and xyxyxyxy. Integer boxes
    become float32 when they go to or from cxcywh, and are rounded in rotated formats.

    >>> convert_boxes(np.array([[1, 2, 4, 8]]), "xyxy", "xywh").tolist()
    [[1, 2, 3, 6]]
    """
    check_boxes(boxes, source)
    check_format(target)
    if source == target:
        return boxes.copy()
    if (source in UPRIGHT) != (target in UPRIGHT):
        raise NotImplementedError(
            f"Cannot convert {source} to {target}. Both must be among {UPRIGHT}, or both among {ROTATED}."
        )
    hub = "xyxy" if source in UPRIGHT else "xywhr"
    if source != hub:
        boxes = _to_corners(boxes, source) if source in UPRIGHT else _rounded(_to_xywhr(boxes, source), boxes)
    if target == hub:
        return boxes
    return _from_corners(boxes, target) if target in UPRIGHT else _rounded(_from_xywhr(boxes, target), boxes)


def check_format(format: str, allowed: tuple[str, ...] = UPRIGHT + ROTATED) -> None:
    if format not in allowed:
        raise ValueError(f"The box format must be one of {', '.join(allowed)}, but is {format!r}.")


def check_boxes(boxes: Array, format: str, allowed: tuple[str, ...] = UPRIGHT + ROTATED) -> None:
    check_format(format, allowed)
    length = len(format.replace("c", ""))
    if boxes.shape[-1:] != (length,):
        raise ValueError(f"{format} boxes must have the shape (..., {length}), but have {boxes.shape}.")


def as_float(values: Array) -> Array:
    """Integers as float32, which is what torch makes of them. NumPy would make float64."""
    return values if is_float(values.dtype) else values.astype(np.float32)


def direction(radians: Array) -> tuple[Array, Array]:
    """The cosine and the sine."""
    return _trigonometry("cos", radians), _trigonometry("sin", radians)


def polar(vector: Array) -> tuple[Array, Array]:
    """The length of `(..., 2)`, and its angle in radians, anticlockwise on the image."""
    x, y = vector[..., 0], vector[..., 1]
    # Subtracting from zero never gives -0, which arctan2 would take for the far side of its cut.
    return namespace(vector).sqrt(x * x + y * y), _trigonometry("arctan2", 0 - y, x)


def _trigonometry(name: str, *values: Array) -> Array:
    # NumPy's float32 forms often miss torch's last bit, which decides between 180 and -180 degrees.
    xp = namespace(*values)
    if xp is np:
        return getattr(np, name)(*values, dtype=np.float64).astype(values[0].dtype)
    return getattr(xp, name)(*values)


def _to_corners(boxes: Array, source: str) -> Array:
    xp = namespace(boxes)
    if source == "xywh":
        return xp.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], axis=-1)
    centre, half = as_float(boxes[..., :2]), as_float(boxes[..., 2:]) / 2
    return xp.concatenate([centre - half, centre + half], axis=-1)


def _from_corners(boxes: Array, target: str) -> Array:
    if target == "cxcywh":
        boxes = as_float(boxes)
    start, end = boxes[..., :2], boxes[..., 2:]
    return namespace(boxes).concatenate(
        [start if target == "xywh" else (start + end) / 2, end - start], axis=-1
    )


def _sides(boxes: Array) -> tuple[Array, Array]:
    """The vectors along the width and the height of boxes that end in w, h and r."""
    xp = namespace(boxes)
    cos, sin = direction(boxes[..., 4] * math.pi / 180)
    return boxes[..., 2:3] * xp.stack([cos, -sin], axis=-1), boxes[..., 3:4] * xp.stack([sin, cos], axis=-1)


def _to_xywhr(boxes: Array, source: str) -> Array:
    xp, boxes = namespace(boxes), as_float(boxes)
    if source == "cxcywhr":
        across, down = _sides(boxes)
        return xp.concatenate([boxes[..., :2] - across / 2 - down / 2, boxes[..., 2:]], axis=-1)
    width, angle = polar(boxes[..., 2:4] - boxes[..., :2])
    height, _ = polar(boxes[..., 4:6] - boxes[..., 2:4])
    return xp.stack([boxes[..., 0], boxes[..., 1], width, height, angle / math.pi * 180], axis=-1)


def _from_xywhr(boxes: Array, target: str) -> Array:
    xp, boxes = namespace(boxes), as_float(boxes)
    corner, (across, down) = boxes[..., :2], _sides(boxes)
    if target == "cxcywhr":
        return xp.concatenate([corner + across / 2 + down / 2, boxes[..., 2:]], axis=-1)
    return xp.concatenate([corner, corner + across, corner + (across + down), corner + down], axis=-1)


def _rounded(values: Array, like: Array) -> Array:
    return values if is_float(like.dtype) else values.round().astype(like.dtype)
