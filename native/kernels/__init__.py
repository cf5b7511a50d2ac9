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
from native.kernels._filter import adjust_sharpness, gaussian_blur
from native.kernels._geometry import PAD_MODES, crop, flip_horizontal, flip_vertical, pad
from native.kernels._levels import convert_dtype, max_level, normalize
from native.kernels._matrices import affine_matrix, expanded_size, perspective_coefficients, rotation_matrix
from native.kernels._namespace import Array, Scalar, namespace
from native.kernels._pixels import add_noise, erase, linear_transform, permute_channels
from native.kernels._resize import resize
from native.kernels._taps import INTERPOLATIONS
from native.kernels._tone import adjust_gamma, autocontrast, equalize, invert, posterize, solarize
from native.kernels._warp import warp_affine, warp_elastic, warp_perspective

__all__ = [
    "INTERPOLATIONS",
    "PAD_MODES",
    "Array",
    "Scalar",
    "add_noise",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine_matrix",
    "autocontrast",
    "box_area",
    "box_iou",
    "boxes_at_least",
    "boxes_of_masks",
    "clip_boxes_to_size",
    "convert_boxes",
    "convert_dtype",
    "crop",
    "equalize",
    "erase",
    "expanded_size",
    "flip_horizontal",
    "flip_vertical",
    "gaussian_blur",
    "generalized_box_iou",
    "invert",
    "linear_transform",
    "max_level",
    "namespace",
    "normalize",
    "pad",
    "permute_channels",
    "perspective_coefficients",
    "posterize",
    "resize",
    "rotation_matrix",
    "solarize",
    "suppress_overlaps",
    "to_grayscale",
    "warp_affine",
    "warp_elastic",
    "warp_perspective",
]
