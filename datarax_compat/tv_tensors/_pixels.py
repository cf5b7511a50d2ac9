"""The tensors that hold pixels."""

from typing import Any, Self

import numpy as np
import PIL.Image

from datarax_compat._tensor import Tensor, data_of
from datarax_compat.tv_tensors._base import TVTensor
from native import host
from native._pipeline import pending

# From this many pixels on, Pillow packs three bands in turn faster than NumPy transposes them.
_LARGE = 128 * 128


def planes_of(image: PIL.Image.Image) -> np.ndarray:
    """A PIL image's own values as `(C, H, W)`, in new memory. Mode "1" gives bool."""
    if image.mode == "RGB" and image.width * image.height >= _LARGE:
        bands = bytearray().join([image.tobytes("raw", band) for band in "RGB"])
        return np.ndarray((3, image.height, image.width), np.uint8, bands)
    pixels = host.to_pixels(image).transpose(2, 0, 1)
    # Pillow stores True as 255, which only a comparison turns into a proper bool.
    return pixels.view(np.uint8) != 0 if pixels.dtype == bool else pixels.copy()


def _values(data: Any, *options: Any) -> Any:
    """An array, or values that are pending."""
    if isinstance(data, PIL.Image.Image):
        data = Tensor._wrap(pending.from_pillow(data) or planes_of(data))
    return data_of(TVTensor._to_tensor(data, *options))


class Image(TVTensor):
    """`(..., C, H, W)`, from a PIL image or whatever `as_tensor` takes. `(H, W)` gains a channel axis."""

    def __new__(
        cls, data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool | None = None
    ) -> Self:
        array = _values(data, dtype, device, requires_grad)
        if len(array.shape) < 2:
            raise ValueError(f"An Image has the shape (..., C, H, W) or (H, W), but got {array.shape}.")
        return cls._wrap(data_of(Tensor._wrap(array)[None]) if len(array.shape) == 2 else array)


class Video(TVTensor):
    """`(..., T, C, H, W)`. Every frame gets the same transform."""

    def __new__(
        cls, data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool | None = None
    ) -> Self:
        array = _values(data, dtype, device, requires_grad)
        if len(array.shape) < 4:
            raise ValueError(f"A Video has the shape (..., T, C, H, W), but got {array.shape}.")
        return cls._wrap(array)


class Mask(TVTensor):
    """Labels for pixels, `(..., H, W)`. They move with the image and are never blended or recoloured.

    A PIL image gives `(C, H, W)`, and a palette image its indices.
    """

    def __new__(
        cls, data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool | None = None
    ) -> Self:
        return cls._wrap(_values(data, dtype, device, requires_grad))
