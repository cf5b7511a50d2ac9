"""Deterministic image operations, on a PIL image or on an array wrapped in `Planes`.

Each returns the kind of image that it was given. Operators and the facade both call these.
"""

from native.functional._augment import augment, augment_magnitudes
from native.functional._color import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    gaussian_blur,
    to_grayscale,
    to_rgb,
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
from native.functional._pixels import add_noise, erase, jpeg, linear_transform, permute_channels
from native.functional._planes import Picture, Planes, Size, as_picture, channels_of, size_of, where
from native.functional._policies import AUGMENT_POLICIES
from native.functional._tone import adjust_gamma, autocontrast, equalize, invert, posterize, solarize
from native.functional._warp import affine, elastic, perspective, rotate

__all__ = [
    "AUGMENT_POLICIES",
    "Picture",
    "Planes",
    "Size",
    "add_noise",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine",
    "as_picture",
    "as_pillow",
    "as_tensor",
    "augment",
    "augment_magnitudes",
    "autocontrast",
    "center_offsets",
    "channels_of",
    "convert_dtype",
    "crop",
    "elastic",
    "equalize",
    "erase",
    "flip_horizontal",
    "flip_vertical",
    "gaussian_blur",
    "invert",
    "jpeg",
    "linear_transform",
    "normalize",
    "pad",
    "padding_sides",
    "permute_channels",
    "perspective",
    "posterize",
    "resize",
    "resized_crop",
    "resized_size",
    "rotate",
    "size_of",
    "solarize",
    "to_grayscale",
    "to_rgb",
    "to_tensor",
    "where",
]
