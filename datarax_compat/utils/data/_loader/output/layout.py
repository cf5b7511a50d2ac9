"""Which of a batch's tensors `channels_last` and `dtype` change."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from datarax_compat import tv_tensors
from datarax_compat._chains import Output
from datarax_compat._tensor import Tensor, data_of, is_torch_tensor
from datarax_compat.tv_tensors._channels import Channels, find_channels
from datarax_compat.tv_tensors._roles import role_of

_ANNOTATIONS = (tv_tensors.Mask, tv_tensors.BoundingBoxes, tv_tensors.KeyPoints)


def _is_float(tensor: Any) -> bool:
    return jnp.issubdtype(data_of(tensor).dtype, jnp.floating)


def channels_of(tensor: Any) -> Channels:
    """Where its channels are: by its role, and failing that by its shape."""
    if not (isinstance(tensor, Tensor) or is_torch_tensor(tensor)) or tensor.ndim < 3:
        return Channels.NONE
    role, shape = role_of(tensor), tuple(tensor.shape)
    if issubclass(role, _ANNOTATIONS):
        return Channels.NONE
    if issubclass(role, tv_tensors.Image | tv_tensors.Video):
        return Channels.LAST if shape[-3] > 4 and shape[-1] in (1, 3) else Channels.FIRST
    return find_channels(shape, _is_float(tensor))


def output_for(
    tensor: Any, name: str, output: Output, has_planar_images: Callable[[], bool]
) -> Output | None:
    """The options that apply to the tensor `name`, or None if it holds no images.

    `has_planar_images` tells whether the batch has any whose channels are first.
    """
    channels = channels_of(tensor)
    if channels is Channels.FIRST:
        return output
    if channels is Channels.LAST:
        # Beside images that are channels first, it is more likely points with a score, which need their bits.
        return None if has_planar_images() else output._replace(channels_last=False)
    if channels is Channels.NONE or not (output.channels_last or _is_float(tensor)):
        return None
    if not output.channels_last and tensor.shape[-1] > 4:
        # It can't be coordinates, and a cast doesn't depend on which axis has the channels.
        return output
    option = "channels_last=True" if output.channels_last else f"dtype={output.dtype}"
    raise ValueError(
        f"{option} changes images, but the shape {tuple(tensor.shape)} doesn't tell whether {name} holds "
        "images with their channels first. In the dataset, wrap it in tv_tensors.Image or Video if it "
        "does, and in Mask or KeyPoints to leave it as it is."
    )
