"""Questions about shape, conversions, and the choice of a video's frames."""

import warnings
from typing import Any

import jax
import numpy as np
import PIL.Image

from datarax_compat._tensor import Tensor, as_numpy, dtypes
from datarax_compat._tensor.creation import linspace
from datarax_compat.transforms._ops import convert
from datarax_compat.transforms._ops.convert import convert_image_dtype, pil_to_tensor, to_pil_image
from datarax_compat.transforms._ops.values import Value, array_of, is_tensor, tensor_like, unwrapped
from datarax_compat.transforms.v2.functional._pixels import to_dtype
from datarax_compat.transforms.v2.functional._utils import also, dispatcher, family, kernel_of
from datarax_compat.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, Video

__all__ = [
    "convert_image_dtype", "get_dimensions", "get_dimensions_image", "get_dimensions_video",
    "get_image_num_channels", "get_image_size", "get_num_channels", "get_num_channels_image",
    "get_num_channels_video", "get_num_frames", "get_num_frames_video", "get_size", "get_size_bounding_boxes",
    "get_size_image", "get_size_keypoints", "get_size_mask", "get_size_video", "pil_to_tensor", "to_image",
    "to_pil_image", "to_tensor", "uniform_temporal_subsample", "uniform_temporal_subsample_video",
]  # fmt: skip

get_dimensions, get_dimensions_image, get_dimensions_video = family(convert.get_dimensions)
get_num_channels, get_num_channels_image, get_num_channels_video = family(convert.get_num_channels)
get_size, get_size_image, get_size_video = family(convert.get_size)
get_size_mask = kernel_of(get_size, "mask")
get_image_num_channels = get_num_channels


def get_size_bounding_boxes(bounding_box: BoundingBoxes) -> list[int]:
    """The [height, width] of the boxes' image."""
    return list(bounding_box.canvas_size)


def get_size_keypoints(keypoints: KeyPoints) -> list[int]:
    """The [height, width] of the points' image."""
    return list(keypoints.canvas_size)


def _cast_labels(inpt: Value, dtype: Any = dtypes.float32, scale: bool = False) -> Value:
    """Labels and positions are never scaled."""
    return convert.to_dtype(inpt, dtype)


also(get_size, convert.get_size, Mask)
also(get_size, get_size_bounding_boxes, BoundingBoxes)
also(get_size, get_size_keypoints, KeyPoints)
also(to_dtype, _cast_labels, Mask, BoundingBoxes, KeyPoints)


def _of_videos(body: Any) -> Any:
    return dispatcher(body, (Tensor, Video))


@_of_videos
def get_num_frames(inpt: Value) -> int:
    """The T of a video `(..., T, C, H, W)`."""
    if inpt.ndim < 4:
        raise IndexError(f"A video has the shape (..., T, C, H, W), but got {tuple(inpt.shape)}.")
    return inpt.shape[-4]


@_of_videos
def uniform_temporal_subsample(inpt: Value, num_samples: int) -> Value:
    """Evenly spaced frames of a video `(..., T, C, H, W)`, from the first to the last. Some may repeat."""
    frames = as_numpy(linspace(0, get_num_frames(inpt) - 1, num_samples)).astype(np.int32)
    return tensor_like(array_of(inpt).take(frames, axis=-4), inpt)


get_num_frames_video = kernel_of(get_num_frames, "video")
uniform_temporal_subsample_video = kernel_of(uniform_temporal_subsample, "video")


def to_image(inpt: Value) -> Value:
    """A PIL image, a NumPy array `(H, W, C)` or a tensor as a `tv_tensors.Image`, with its values unchanged.

    A `jax.Array` stays one, since it counts as an image already.
    """
    if isinstance(inpt, jax.Array):
        if inpt.ndim < 2:
            raise ValueError(f"An image has the shape (..., C, H, W) or (H, W), but got {inpt.shape}.")
        return inpt[None] if inpt.ndim == 2 else inpt
    if isinstance(inpt, np.ndarray):
        if inpt.ndim > 3:
            raise RuntimeError(f"A NumPy image has the shape (H, W, C) or (H, W), but got {inpt.shape}.")
        return Image(convert.contiguous_tensor(np.atleast_3d(inpt).transpose(2, 0, 1)))
    if not (isinstance(inpt, PIL.Image.Image) or is_tensor(inpt)):
        raise TypeError(
            f"inpt must be a PIL image, a NumPy array or a tensor, but got {type(inpt).__name__}."
        )
    return Image(unwrapped(inpt))


def to_tensor(inpt: Any) -> Tensor:
    """v1's `to_tensor`, which torchvision deprecates here."""
    warnings.warn("to_tensor is deprecated in v2. Use to_image, then to_dtype with scale=True.", stacklevel=2)
    return convert.to_tensor(inpt)


def get_image_size(inpt: Value) -> list[int]:
    """[width, height], which torchvision deprecates here."""
    warnings.warn("get_image_size is deprecated in v2. get_size gives [height, width].", stacklevel=2)
    return convert.get_size(inpt)[::-1]
