"""The deterministic functions behind the v1 transforms.

An image is a PIL image, or a tensor `(..., C, H, W)`: a Tensor, a torch tensor or a `jax.Array`, traced or
not. The result is of the same kind, except that a torch tensor gives a Tensor.
"""

from datarax_compat.transforms import _builtin, _core

InterpolationMode = _core.interpolation.InterpolationMode
pil_modes_mapping = _core.interpolation.pil_modes_mapping
get_dimensions = _core.shapes.get_dimensions_v1
get_image_num_channels = _core.shapes.get_image_num_channels_v1
get_image_size = _core.shapes.get_image_size_v1
_is_pil_image = _core.private_helpers.is_pil_image

to_tensor = _builtin.conversions.to_tensor
pil_to_tensor = _builtin.conversions.pil_to_tensor
to_pil_image = _builtin.conversions.to_pil_image
convert_image_dtype = _builtin.conversions.convert_image_dtype
normalize = _builtin.conversions.normalize_v1

hflip = _builtin.flips.hflip_v1
vflip = _builtin.flips.vflip_v1

pad = _builtin.padding.pad_v1

crop = _builtin.crops.crop_v1
center_crop = _builtin.crops.center_crop_v1
five_crop = _builtin.crops.five_crop_v1
ten_crop = _builtin.crops.ten_crop_v1

resize = _builtin.resizes.resize_v1
resized_crop = _builtin.resizes.resized_crop_v1

rotate = _builtin.warps.rotate_v1
affine = _builtin.warps.affine_v1

perspective = _builtin.distortions.perspective_v1
elastic_transform = _builtin.distortions.elastic_transform_v1

adjust_brightness = _builtin.color.adjust_brightness_v1
adjust_contrast = _builtin.color.adjust_contrast_v1
adjust_saturation = _builtin.color.adjust_saturation_v1
adjust_hue = _builtin.color.adjust_hue_v1
rgb_to_grayscale = _builtin.color.rgb_to_grayscale_v1
to_grayscale = _builtin.color.to_grayscale_v1

adjust_gamma = _builtin.tone.adjust_gamma_v1
invert = _builtin.tone.invert_v1
autocontrast = _builtin.tone.autocontrast_v1
equalize = _builtin.tone.equalize_v1
posterize = _builtin.tone.posterize_v1
solarize = _builtin.tone.solarize_v1

gaussian_blur = _builtin.filters.gaussian_blur_v1
adjust_sharpness = _builtin.filters.adjust_sharpness_v1

erase = _builtin.pixels.erase_v1

_core.exports.publish(__name__)
