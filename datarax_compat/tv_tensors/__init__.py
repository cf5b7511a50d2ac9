"""Tensors that say what they hold, so that a v2 transform can move an image and its labels together."""

from datarax_compat.tv_tensors._base import TVTensor, set_return_type, wrap
from datarax_compat.tv_tensors._coordinates import (
    BoundingBoxes,
    BoundingBoxFormat,
    KeyPoints,
    is_rotated_bounding_format,
)
from datarax_compat.tv_tensors._pixels import Image, Mask, Video

__all__ = [
    "BoundingBoxFormat",
    "BoundingBoxes",
    "Image",
    "KeyPoints",
    "Mask",
    "TVTensor",
    "Video",
    "is_rotated_bounding_format",
    "set_return_type",
    "wrap",
]
