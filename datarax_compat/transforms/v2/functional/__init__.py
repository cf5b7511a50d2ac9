"""The deterministic functions behind the v2 transforms.

A function such as `resize` takes a PIL image, a tv_tensor or a plain tensor, which counts as an image, and
gives the same kind back. A plain tensor is a Tensor, a torch tensor, which gives a Tensor, or a `jax.Array`,
traced or not. A kernel such as `resize_bounding_boxes` takes a plain tensor and what is needed to read it.
"""

from datarax_compat.transforms import _builtin, _core
from datarax_compat.transforms._core.dispatch import with_kernels as _kernels

InterpolationMode = _core.interpolation.InterpolationMode
get_dimensions, get_dimensions_image, get_dimensions_video = _kernels(_core.shapes.get_dimensions)
get_num_channels, get_num_channels_image, get_num_channels_video = _kernels(_core.shapes.get_num_channels)
get_image_num_channels = get_num_channels
get_size, get_size_image, get_size_video = _kernels(_core.shapes.get_size)
get_size_mask = _core.dispatch.kernel_of(get_size, "mask")
get_size_bounding_boxes = _core.shapes.get_size_bounding_boxes
get_size_keypoints = _core.shapes.get_size_keypoints
get_image_size = _core.shapes.get_image_size_v2
is_pure_tensor = _core.values.is_pure_tensor
register_kernel = _core.dispatch.register_kernel

to_tensor = _builtin.conversions.to_tensor_v2
pil_to_tensor = _builtin.conversions.pil_to_tensor
to_image = _builtin.conversions.to_image
to_pil_image = _builtin.conversions.to_pil_image
to_dtype, to_dtype_image, to_dtype_video = _kernels(_builtin.conversions.to_dtype)
convert_image_dtype = _builtin.conversions.convert_image_dtype_v2
normalize, normalize_image, normalize_video = _kernels(_builtin.conversions.normalize)

horizontal_flip, horizontal_flip_image, horizontal_flip_video = _kernels(_builtin.flips.horizontal_flip)
hflip = horizontal_flip
horizontal_flip_mask = _builtin.flips.horizontal_flip_mask
horizontal_flip_bounding_boxes = _builtin.flips.horizontal_flip_bounding_boxes
horizontal_flip_keypoints = _builtin.flips.horizontal_flip_keypoints
vertical_flip, vertical_flip_image, vertical_flip_video = _kernels(_builtin.flips.vertical_flip)
vflip = vertical_flip
vertical_flip_mask = _builtin.flips.vertical_flip_mask
vertical_flip_bounding_boxes = _builtin.flips.vertical_flip_bounding_boxes
vertical_flip_keypoints = _builtin.flips.vertical_flip_keypoints

pad, pad_image, pad_video = _kernels(_builtin.padding.pad)
pad_mask = _builtin.padding.pad_mask
pad_bounding_boxes = _builtin.padding.pad_bounding_boxes
pad_keypoints = _builtin.padding.pad_keypoints

crop, crop_image, crop_video = _kernels(_builtin.crops.crop)
crop_mask = _builtin.crops.crop_mask
crop_bounding_boxes = _builtin.crops.crop_bounding_boxes
crop_keypoints = _builtin.crops.crop_keypoints
center_crop, center_crop_image, center_crop_video = _kernels(_builtin.crops.center_crop)
center_crop_mask = _builtin.crops.center_crop_mask
center_crop_bounding_boxes = _builtin.crops.center_crop_bounding_boxes
center_crop_keypoints = _builtin.crops.center_crop_keypoints
five_crop, five_crop_image, five_crop_video = _kernels(_builtin.crops.five_crop)
ten_crop, ten_crop_image, ten_crop_video = _kernels(_builtin.crops.ten_crop)

resize, resize_image, resize_video = _kernels(_builtin.resizes.resize)
resize_mask = _builtin.resizes.resize_mask
resize_bounding_boxes = _builtin.resizes.resize_bounding_boxes
resize_keypoints = _builtin.resizes.resize_keypoints
resized_crop, resized_crop_image, resized_crop_video = _kernels(_builtin.resizes.resized_crop)
resized_crop_mask = _builtin.resizes.resized_crop_mask
resized_crop_bounding_boxes = _builtin.resizes.resized_crop_bounding_boxes
resized_crop_keypoints = _builtin.resizes.resized_crop_keypoints

rotate, rotate_image, rotate_video = _kernels(_builtin.warps.rotate)
rotate_mask = _builtin.warps.rotate_mask
rotate_bounding_boxes = _builtin.warps.rotate_bounding_boxes
rotate_keypoints = _builtin.warps.rotate_keypoints
affine, affine_image, affine_video = _kernels(_builtin.warps.affine)
affine_mask = _builtin.warps.affine_mask
affine_bounding_boxes = _builtin.warps.affine_bounding_boxes
affine_keypoints = _builtin.warps.affine_keypoints

perspective, perspective_image, perspective_video = _kernels(_builtin.distortions.perspective)
perspective_mask = _builtin.distortions.perspective_mask
perspective_bounding_boxes = _builtin.distortions.perspective_bounding_boxes
perspective_keypoints = _builtin.distortions.perspective_keypoints
elastic, elastic_image, elastic_video = _kernels(_builtin.distortions.elastic)
elastic_transform = elastic
elastic_mask = _builtin.distortions.elastic_mask
elastic_bounding_boxes = _builtin.distortions.elastic_bounding_boxes
elastic_keypoints = _builtin.distortions.elastic_keypoints

adjust_brightness, adjust_brightness_image, adjust_brightness_video = _kernels(
    _builtin.color.adjust_brightness
)
adjust_contrast, adjust_contrast_image, adjust_contrast_video = _kernels(_builtin.color.adjust_contrast)
adjust_saturation, adjust_saturation_image, adjust_saturation_video = _kernels(
    _builtin.color.adjust_saturation
)
adjust_hue, adjust_hue_image, adjust_hue_video = _kernels(_builtin.color.adjust_hue)
rgb_to_grayscale = _core.dispatch.dispatcher(_builtin.color.rgb_to_grayscale)
rgb_to_grayscale_image = _core.dispatch.kernel_of(rgb_to_grayscale, "image")
to_grayscale = rgb_to_grayscale
grayscale_to_rgb = _core.dispatch.dispatcher(_builtin.color.grayscale_to_rgb)
grayscale_to_rgb_image = _core.dispatch.kernel_of(grayscale_to_rgb, "image")
permute_channels, permute_channels_image, permute_channels_video = _kernels(_builtin.color.permute_channels)

adjust_gamma, adjust_gamma_image, adjust_gamma_video = _kernels(_builtin.tone.adjust_gamma)
invert, invert_image, invert_video = _kernels(_builtin.tone.invert)
autocontrast, autocontrast_image, autocontrast_video = _kernels(_builtin.tone.autocontrast)
equalize, equalize_image, equalize_video = _kernels(_builtin.tone.equalize)
posterize, posterize_image, posterize_video = _kernels(_builtin.tone.posterize)
solarize, solarize_image, solarize_video = _kernels(_builtin.tone.solarize)

gaussian_blur, gaussian_blur_image, gaussian_blur_video = _kernels(_builtin.filters.gaussian_blur)
adjust_sharpness, adjust_sharpness_image, adjust_sharpness_video = _kernels(_builtin.filters.adjust_sharpness)
gaussian_noise, gaussian_noise_image, gaussian_noise_video = _kernels(_builtin.filters.gaussian_noise)
jpeg, jpeg_image, jpeg_video = _kernels(_builtin.filters.jpeg)

erase, erase_image, erase_video = _kernels(_builtin.pixels.erase, unwrap=False)

convert_bounding_box_format = _builtin.annotations.convert_bounding_box_format
clamp_bounding_boxes = _builtin.annotations.clamp_bounding_boxes
clamp_keypoints = _builtin.annotations.clamp_keypoints
sanitize_bounding_boxes = _builtin.annotations.sanitize_bounding_boxes
sanitize_keypoints = _builtin.annotations.sanitize_keypoints

get_num_frames = _core.dispatch.dispatcher(_builtin.videos.get_num_frames)
get_num_frames_video = _core.dispatch.kernel_of(get_num_frames, "video")
uniform_temporal_subsample = _core.dispatch.dispatcher(_builtin.videos.uniform_temporal_subsample)
uniform_temporal_subsample_video = _core.dispatch.kernel_of(uniform_temporal_subsample, "video")

_core.exports.publish(__name__)
