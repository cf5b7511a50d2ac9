"""Changes of an image's kind, dtype and range."""

from typing import Any

import numpy as np
from PIL import Image

from native import host, kernels
from native.functional._planes import Picture, Planes
from native.host._transfer import contiguous

__all__ = ["as_pillow", "as_tensor", "convert_dtype", "normalize", "to_tensor"]


def as_tensor(image: Picture) -> Planes:
    """The same values, following torchvision's tensor functions from here on."""
    planes = image if isinstance(image, Planes) else Planes.of(host.to_pixels(image))
    return Planes(planes.data, False, "HWC" if planes.layout == "HW" else planes.layout)


def to_tensor(image: Picture) -> Planes:
    """As `as_tensor`, with uint8 scaled to float32 in [0, 1]. Other dtypes keep their values."""
    if isinstance(image, Image.Image):
        if image.mode == "1":
            image = image.convert("L")
        elif image.mode.startswith("I;16"):
            # int16 would wrap the upper half of the range to negative numbers.
            image = Planes.of(host.to_pixels(image).astype(np.int32))
    planes = as_tensor(image)
    if planes.dtype != np.uint8:
        return planes
    data = contiguous(planes.data) if isinstance(planes.data, np.ndarray) else planes.data
    return planes.replace(kernels.convert_dtype(data, np.float32))


def as_pillow(image: Planes) -> Planes:
    """The image as uint8, following Pillow from here on. Floats are scaled by 255 and truncated."""
    data = image.data
    if np.issubdtype(data.dtype, np.floating):
        data = (data * 255).astype(np.uint8)
    if data.dtype != np.uint8:
        raise TypeError(f"Only uint8 and float images can follow Pillow, but got {data.dtype}.")
    return Planes(data, True, image.layout)


def convert_dtype(image: Planes, dtype: Any, v2: bool = False) -> Planes:
    """Change the dtype and scale the values with it: floats span [0, 1], and integers 0 to their maximum.

    With `v2`, floats get the last bit that torchvision's v2 gives them.
    """
    return image.replace(kernels.convert_dtype(image.data, dtype, v2))


def normalize(image: Planes, mean: Any, std: Any) -> Planes:
    """`(image - mean) / std` for a float image, with one value or one for each channel."""
    return image.replace(kernels.normalize(image.data, mean, std))
