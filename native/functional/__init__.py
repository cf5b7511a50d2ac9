"""Deterministic image operations, on a PIL image or on an array wrapped in `Planes`.

Each returns the kind of image that it was given. Operators and the facade both call these.
"""

from native.functional._color import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    gaussian_blur,
    to_grayscale,
)
from native.functional._convert import as_pillow, as_tensor, convert_dtype, normalize, to_tensor
from native.functional._geometry import (
    center_offsets,
    crop,
    flip_horizontal,
    flip_vertical,
    pad,
    padding_sides,
    resize,
    resized_crop,
    resized_size,
)
from native.functional._planes import Picture, Planes, Size, as_picture, channels_of, size_of, where

__all__ = [
    "Picture",
    "Planes",
    "Size",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "as_picture",
    "as_pillow",
    "as_tensor",
    "center_offsets",
    "channels_of",
    "convert_dtype",
    "crop",
    "flip_horizontal",
    "flip_vertical",
    "gaussian_blur",
    "normalize",
    "pad",
    "padding_sides",
    "resize",
    "resized_crop",
    "resized_size",
    "size_of",
    "to_grayscale",
    "to_tensor",
    "where",
]
