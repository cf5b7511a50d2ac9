"""The deterministic functions behind the v1 transforms.

An image is a PIL image, or a tensor `(..., C, H, W)`: a Tensor, a torch tensor or a `jax.Array`, traced or
not. The result is of the same kind, except that a torch tensor gives a Tensor.
"""

from datarax_compat.transforms._ops.convert import convert_image_dtype, pil_to_tensor, to_pil_image, to_tensor
from datarax_compat.transforms._ops.interpolation import InterpolationMode, pil_modes_mapping
from datarax_compat.transforms.functional._color import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    autocontrast,
    equalize,
    erase,
    gaussian_blur,
    invert,
    posterize,
    rgb_to_grayscale,
    solarize,
    to_grayscale,
)
from datarax_compat.transforms.functional._convert import (
    get_dimensions,
    get_image_num_channels,
    get_image_size,
    normalize,
)
from datarax_compat.transforms.functional._geometry import (
    center_crop,
    crop,
    five_crop,
    hflip,
    pad,
    resize,
    resized_crop,
    ten_crop,
    vflip,
)
from datarax_compat.transforms.functional._warps import affine, elastic_transform, perspective, rotate

__all__ = [
    "InterpolationMode", "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue",
    "adjust_saturation", "adjust_sharpness", "affine", "autocontrast", "center_crop", "convert_image_dtype",
    "crop", "elastic_transform", "equalize", "erase", "five_crop", "gaussian_blur", "get_dimensions",
    "get_image_num_channels", "get_image_size", "hflip", "invert", "normalize", "pad", "perspective",
    "pil_modes_mapping", "pil_to_tensor", "posterize", "resize", "resized_crop", "rgb_to_grayscale", "rotate",
    "solarize", "ten_crop", "to_grayscale", "to_pil_image", "to_tensor", "vflip",
]  # fmt: skip
