"""The dispatchers, and their kernels for images, videos and masks.

The exception in a row is what torchvision raises for a plain tensor that has no channel axis.
"""

from datarax_compat._tensor import Tensor
from datarax_compat.transforms._ops import color, convert, geometry, warps
from datarax_compat.transforms._ops.interpolation import Interpolation, InterpolationMode, interpolation_name
from datarax_compat.transforms._ops.values import Fill, Value, unwrapped
from datarax_compat.transforms.v2.functional._utils import (
    STILLS,
    dispatcher,
    family,
    kernel_of,
    mask_kernel_of,
    serves,
)
from datarax_compat.tv_tensors import Image, Mask, Video

__all__ = [
    "adjust_brightness", "adjust_brightness_image", "adjust_brightness_video", "adjust_contrast",
    "adjust_contrast_image", "adjust_contrast_video", "adjust_gamma", "adjust_gamma_image",
    "adjust_gamma_video", "adjust_hue", "adjust_hue_image", "adjust_hue_video", "adjust_saturation",
    "adjust_saturation_image", "adjust_saturation_video", "adjust_sharpness", "adjust_sharpness_image",
    "adjust_sharpness_video", "affine", "affine_image", "affine_mask", "affine_video", "autocontrast",
    "autocontrast_image", "autocontrast_video", "center_crop", "center_crop_image", "center_crop_mask",
    "center_crop_video", "crop", "crop_image", "crop_mask", "crop_video", "elastic", "elastic_image",
    "elastic_mask", "elastic_transform", "elastic_video", "equalize", "equalize_image", "equalize_video",
    "erase", "erase_image", "erase_video", "five_crop", "five_crop_image", "five_crop_video", "gaussian_blur",
    "gaussian_blur_image", "gaussian_blur_video", "gaussian_noise", "gaussian_noise_image",
    "gaussian_noise_video", "grayscale_to_rgb", "grayscale_to_rgb_image", "hflip", "horizontal_flip",
    "horizontal_flip_image", "horizontal_flip_mask", "horizontal_flip_video", "invert", "invert_image",
    "invert_video", "jpeg", "jpeg_image", "jpeg_video", "normalize", "normalize_image", "normalize_video",
    "pad", "pad_image", "pad_mask", "pad_video", "permute_channels", "permute_channels_image",
    "permute_channels_video", "perspective", "perspective_image", "perspective_mask", "perspective_video",
    "posterize", "posterize_image", "posterize_video", "resize", "resize_image", "resize_mask",
    "resize_video", "resized_crop", "resized_crop_image", "resized_crop_mask", "resized_crop_video",
    "rgb_to_grayscale", "rgb_to_grayscale_image", "rotate", "rotate_image", "rotate_mask", "rotate_video",
    "solarize", "solarize_image", "solarize_video", "ten_crop", "ten_crop_image", "ten_crop_video",
    "to_dtype", "to_dtype_image", "to_dtype_video", "to_grayscale", "vertical_flip", "vertical_flip_image",
    "vertical_flip_mask", "vertical_flip_video", "vflip",
]  # fmt: skip

adjust_brightness, adjust_brightness_image, adjust_brightness_video = family(
    color.adjust_brightness, IndexError
)
adjust_contrast, adjust_contrast_image, adjust_contrast_video = family(color.adjust_contrast, IndexError)
adjust_gamma, adjust_gamma_image, adjust_gamma_video = family(color.adjust_gamma)
adjust_hue, adjust_hue_image, adjust_hue_video = family(color.adjust_hue, IndexError)
adjust_saturation, adjust_saturation_image, adjust_saturation_video = family(
    color.adjust_saturation, IndexError
)
adjust_sharpness, adjust_sharpness_image, adjust_sharpness_video = family(color.adjust_sharpness, ValueError)
autocontrast, autocontrast_image, autocontrast_video = family(color.autocontrast, IndexError)
equalize, equalize_image, equalize_video = family(color.equalize)
erase, erase_image, erase_video = family(color.erase)
gaussian_blur, gaussian_blur_image, gaussian_blur_video = family(color.gaussian_blur, IndexError)
gaussian_noise, gaussian_noise_image, gaussian_noise_video = family(color.gaussian_noise)
invert, invert_image, invert_video = family(color.invert)
jpeg, jpeg_image, jpeg_video = family(color.jpeg, RuntimeError)
permute_channels, permute_channels_image, permute_channels_video = family(color.permute_channels, ValueError)
posterize, posterize_image, posterize_video = family(color.posterize)
solarize, solarize_image, solarize_video = family(color.solarize)

rgb_to_grayscale = to_grayscale = dispatcher(color.rgb_to_grayscale, STILLS, IndexError)
rgb_to_grayscale_image = kernel_of(rgb_to_grayscale, "image")
grayscale_to_rgb = dispatcher(color.grayscale_to_rgb, STILLS, IndexError)
grayscale_to_rgb_image = kernel_of(grayscale_to_rgb, "image")

normalize, normalize_image, normalize_video = family(convert.normalize, kinds=(Tensor, Image, Video))
to_dtype, to_dtype_image, to_dtype_video = family(convert.to_dtype, kinds=(Tensor, Image, Video))

affine, affine_image, affine_video = family(warps.affine, ValueError)
center_crop, center_crop_image, center_crop_video = family(geometry.center_crop)
crop, crop_image, crop_video = family(geometry.crop)
elastic, elastic_image, elastic_video = family(warps.elastic, ValueError)
five_crop, five_crop_image, five_crop_video = family(geometry.five_crop)
horizontal_flip, horizontal_flip_image, horizontal_flip_video = family(geometry.horizontal_flip)
pad, pad_image, pad_video = family(geometry.pad, ValueError)
perspective, perspective_image, perspective_video = family(warps.perspective, ValueError)
resize, resize_image, resize_video = family(geometry.resize, ValueError)
resized_crop, resized_crop_image, resized_crop_video = family(geometry.resized_crop, ValueError)
rotate, rotate_image, rotate_video = family(warps.rotate)
ten_crop, ten_crop_image, ten_crop_video = family(geometry.ten_crop)
vertical_flip, vertical_flip_image, vertical_flip_video = family(geometry.vertical_flip)
hflip, vflip, elastic_transform = horizontal_flip, vertical_flip, elastic

affine_mask = mask_kernel_of(affine, interpolation="nearest")
center_crop_mask = mask_kernel_of(center_crop)
crop_mask = mask_kernel_of(crop)
elastic_mask = mask_kernel_of(elastic, interpolation="nearest")
horizontal_flip_mask = mask_kernel_of(horizontal_flip)
perspective_mask = mask_kernel_of(perspective, interpolation="nearest")
resized_crop_mask = mask_kernel_of(resized_crop, interpolation="nearest", antialias=None)
rotate_mask = mask_kernel_of(rotate, interpolation="nearest")
vertical_flip_mask = mask_kernel_of(vertical_flip)


@serves(resize, Mask)
def resize_mask(
    mask: Value,
    size: list[int] | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
) -> Value:
    """`resize` for a mask `(..., H, W)`. Any interpolation but NEAREST_EXACT stands for NEAREST."""
    exact = interpolation_name(interpolation) == "nearest-exact"
    return geometry.resize(unwrapped(mask), size, "nearest-exact" if exact else "nearest", max_size)


@serves(pad, Mask)
def pad_mask(mask: Value, padding: list[int], fill: Fill = None, padding_mode: str = "constant") -> Value:
    """`pad` for a mask `(..., H, W)`."""
    if isinstance(fill, list | tuple):
        raise ValueError(f"A mask's fill must be one number, but got {fill}. Give masks a fill of their own.")
    return geometry.pad(unwrapped(mask), padding, fill, padding_mode)
