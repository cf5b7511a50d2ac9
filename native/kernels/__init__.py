"""Pure image functions on planar `(..., C, H, W)` arrays, for NumPy and JAX alike."""

from native.kernels._box_formats import convert_boxes
from native.kernels._box_measures import (
    box_area,
    box_iou,
    boxes_at_least,
    boxes_of_masks,
    clip_boxes_to_size,
    generalized_box_iou,
    suppress_overlaps,
)
from native.kernels._color import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    to_grayscale,
)
from native.kernels._filter import gaussian_blur
from native.kernels._geometry import PAD_MODES, crop, flip_horizontal, flip_vertical, pad
from native.kernels._levels import convert_dtype, normalize
from native.kernels._namespace import Array, Scalar, namespace
from native.kernels._resize import resize
from native.kernels._taps import INTERPOLATIONS

__all__ = [
    "INTERPOLATIONS",
    "PAD_MODES",
    "Array",
    "Scalar",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "box_area",
    "box_iou",
    "boxes_at_least",
    "boxes_of_masks",
    "clip_boxes_to_size",
    "convert_boxes",
    "convert_dtype",
    "crop",
    "flip_horizontal",
    "flip_vertical",
    "gaussian_blur",
    "generalized_box_iou",
    "namespace",
    "normalize",
    "pad",
    "resize",
    "suppress_overlaps",
    "to_grayscale",
]
