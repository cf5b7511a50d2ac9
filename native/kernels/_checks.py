"""Checks of a kernel's input, which raise the exception types that torchvision raises."""

import jax
import numpy as np

from native.kernels._namespace import Array, Scalar


def is_float(dtype: np.dtype) -> bool:
    """Whether `dtype` is a floating type, bfloat16 included."""
    return bool(jax.dtypes.issubdtype(dtype, np.floating))


def on_host(*values: Scalar) -> bool:
    """Whether the values can be read at once. A traced one can't be, and so goes unchecked."""
    return not any(isinstance(value, jax.Array) for value in values)


def check_image(image: Array, operation: str, *, pillow: bool = False) -> None:
    """Require `(..., C, H, W)`, and uint8 where Pillow is to be reproduced."""
    if image.ndim < 3:
        raise TypeError(
            f"{operation} needs an image of shape (..., C, H, W), but got {image.shape}. "
            "Give a grey image a channel axis with image[None]."
        )
    if pillow and image.dtype != np.uint8:
        raise TypeError(
            f"{operation} reproduces Pillow only for uint8 images, but got {image.dtype}. "
            "Pass pillow=False, or convert the image to uint8."
        )


def check_grey_or_rgb(image: Array, operation: str, *, pillow: bool = False) -> None:
    """As `check_image`, and require 1 or 3 channels."""
    check_image(image, operation, pillow=pillow)
    if image.shape[-3] not in (1, 3):
        raise TypeError(
            f"{operation} needs 1 or 3 channels, but an image of shape {image.shape} has {image.shape[-3]}. "
            "The layout is (..., C, H, W): move the channel axis there, or drop the alpha channel."
        )


def check_not_negative(value: Scalar, name: str) -> None:
    if on_host(value) and value < 0:
        raise ValueError(f"{name} must be 0 or more, but got {value}. A value of 1 keeps the image as it is.")
