"""Boxes and keypoints under the geometric changes of their image, on NumPy and JAX alike.

Points are `(..., 2)`, as x and y in pixels, and sizes are (height, width). Boxes are `(..., K)` in a format
of `kernels.convert_boxes`. A result has its input's dtype, and integers are truncated. Shapes never depend on
values, and offsets, sizes and matrices may be traced.
"""

from native.coordinates._boxes import (
    crop_boxes,
    displace_boxes,
    flip_boxes,
    resize_boxes,
    shift_boxes,
    valid_boxes,
    warp_boxes,
)
from native.coordinates._clamping import clamp_boxes
from native.coordinates._formats import reformat_boxes
from native.coordinates._objects import OBJECT_FIELDS, named_like_boxes, padding_for
from native.coordinates._points import (
    affine_map,
    clamp_points,
    displace_points,
    flip_points,
    perspective_map,
    resize_points,
    shift_points,
    valid_points,
    warp_points,
)

__all__ = [
    "OBJECT_FIELDS",
    "affine_map",
    "clamp_boxes",
    "clamp_points",
    "crop_boxes",
    "displace_boxes",
    "displace_points",
    "flip_boxes",
    "flip_points",
    "named_like_boxes",
    "padding_for",
    "perspective_map",
    "reformat_boxes",
    "resize_boxes",
    "resize_points",
    "shift_boxes",
    "shift_points",
    "valid_boxes",
    "valid_points",
    "warp_boxes",
    "warp_points",
]
