"""Changes of an image's kind, dtype and range, and what its shape is."""

import functools
import sys
import warnings
from typing import Any

import jax
import numpy as np
from PIL import Image

from datarax_compat._tensor import Tensor, dtypes, numpy_dtype
from datarax_compat.transforms._ops.values import (
    Value,
    array_of,
    is_tensor,
    overwritten,
    plain,
    tensor_like,
    to_picture,
    unwrapped,
)
from datarax_compat.tv_tensors._pixels import planes_of
from native import functional, host, kernels
from native.functional import Planes

_SIXTEEN_BITS = "I;16" if sys.byteorder == "little" else "I;16B"
# For each number of channels and dtype, the modes that can hold it. The first is the default.
_MODES = {
    (1, "uint8"): ("L",),
    (1, "int16"): (_SIXTEEN_BITS,),
    (1, "int32"): ("I",),
    (1, "float32"): ("F",),
    (2, "uint8"): ("LA",),
    (3, "uint8"): ("RGB", "YCbCr", "HSV"),
    (4, "uint8"): ("RGBA", "CMYK", "RGBX"),
}


def get_dimensions(inpt: Value) -> list[int]:
    """[channels, height, width]."""
    if isinstance(inpt, Image.Image):
        return [len(inpt.getbands()), inpt.height, inpt.width]
    # Reading the shape alone leaves a deferred tensor uncomputed.
    if is_tensor(inpt) and inpt.ndim > 2:
        return list(inpt.shape[-3:])
    return [1, *functional.size_of(to_picture(inpt))]


def get_num_channels(inpt: Value) -> int:
    """The number of channels, which is 1 for `(H, W)`."""
    return get_dimensions(inpt)[0]


def get_size(inpt: Value) -> list[int]:
    """[height, width]."""
    return get_dimensions(inpt)[1:]


def to_tensor(pic: Image.Image | np.ndarray) -> Tensor:
    """A PIL image, or an array `(H, W, C)` or `(H, W)`, as a Tensor `(C, H, W)`.

    uint8 becomes float32 in [0, 1]. Other dtypes keep their values; a 16-bit PIL image gives int32.

    >>> to_tensor(np.array([[0, 255]], np.uint8))
    tensor([[[0., 1.]]])
    """
    picture: functional.Picture
    if isinstance(pic, Image.Image):
        picture = pic
    elif not isinstance(pic, np.ndarray):
        hint = " It is a tensor already, so leave this step out." if is_tensor(pic) else ""
        raise TypeError(f"pic must be a PIL image or a NumPy array, but got {type(pic).__name__}.{hint}")
    elif pic.ndim not in (2, 3):
        raise ValueError(f"pic must have the shape (H, W, C) or (H, W), but got {pic.shape}.")
    else:
        picture = Planes.of(pic)
    return contiguous_tensor(functional.to_tensor(picture).data)


def contiguous_tensor(data: np.ndarray) -> Tensor:
    """A writable, C-contiguous Tensor, which shares `data`'s memory where it can."""
    if not (data.flags.c_contiguous and data.flags.writeable):
        data = data.copy()
    dtypes.dtype_of(data.dtype)  # Refuses a dtype that a Tensor can't have.
    return Tensor._wrap(data)


def pil_to_tensor(pic: Image.Image) -> Tensor:
    """A copy of a PIL image as `(C, H, W)`, with its values and dtype unchanged."""
    if not isinstance(pic, Image.Image):
        raise TypeError(f"pic must be a PIL image, but got {type(pic).__name__}.")
    return Tensor._wrap(planes_of(pic))


def to_pil_image(pic: Value, mode: str | None = None) -> Image.Image:
    """A tensor `(C, H, W)`, a NumPy array `(H, W, C)`, or either as `(H, W)`, as a PIL image.

    Floats in [0, 1] become uint8, unless `mode` is "F". By default the mode follows the channels and dtype.
    """
    if not (isinstance(pic, np.ndarray) or is_tensor(pic)):
        raise TypeError(f"pic must be a tensor or a NumPy array, but got {type(pic).__name__}.")
    if pic.ndim not in (2, 3):
        raise ValueError(f"pic must be one image, with 2 or 3 dimensions, but got {tuple(pic.shape)}.")
    if isinstance(pic, np.ndarray):
        planes = Planes.of(pic)
    else:
        planes = Planes.of(np.asarray(array_of(pic)), "CHW" if pic.ndim == 3 else "HW")
    channels = len(planes.data)
    if channels > 4:
        raise ValueError(
            f"A PIL image has at most 4 channels, but {tuple(pic.shape)} has {channels}. "
            "A tensor is read as (C, H, W), and a NumPy array as (H, W, C)."
        )
    if planes.dtype.kind == "f" and mode != "F":
        planes = functional.as_pillow(planes)
    modes = _MODES.get((channels, planes.dtype.name), ())
    if mode is not None and mode not in modes:
        raise ValueError(f"{channels} channels of {planes.dtype} fit the modes {modes}, but not {mode!r}.")
    if not modes:
        raise TypeError(f"No PIL mode holds {channels} channels of {planes.dtype}. Convert to uint8 first.")
    return host.from_pixels(planes.data.transpose(1, 2, 0), mode or modes[0])


def to_dtype(inpt: Value, dtype: Any = dtypes.float32, scale: bool = False) -> Value:
    """Cast a tensor. With `scale`, white stays white: 1 for floats, and an integer dtype's maximum."""
    data, wanted = array_of(inpt), numpy_dtype(dtype)
    if scale:
        if data.dtype == bool and wanted.kind in "iu":
            raise TypeError(f"Booleans can't be scaled to {wanted}. Pass scale=False, and then multiply.")
        return tensor_like(kernels.convert_dtype(data, wanted), inpt, share=True)
    if data.dtype == np.uint16 and wanted.kind == "i" and wanted.itemsize <= 2:
        # A cast would wrap bright pixels to negative numbers.
        limit = np.iinfo(wanted).max
        if not isinstance(data, jax.core.Tracer) and (data > limit).any():
            warn_of_clipping(str(wanted), "Pass scale=True, or convert to int32.")
        data = data.clip(max=limit)
    return tensor_like(data if data.dtype == wanted else data.astype(wanted), inpt, share=True)


def convert_image_dtype(image: Value, dtype: Any = dtypes.float32) -> Value:
    """Cast a tensor and scale its values: floats span [0, 1], and integers 0 to their dtype's maximum."""
    data, wanted = array_of(image), numpy_dtype(dtype)
    # A tv_tensor survives a plain cast, and no arithmetic.
    original = image if data.dtype == wanted or data.dtype.kind == wanted.kind == "f" else unwrapped(image)
    return tensor_like(kernels.convert_dtype(data, wanted), original, share=True)


def normalize(inpt: Value, mean: list[float], std: list[float], inplace: bool = False) -> Value:
    """`(inpt - mean) / std` for a float tensor `(..., C, H, W)`, with one value or one for each channel."""
    result = tensor_like(kernels.normalize(array_of(inpt), plain(mean), plain(std)), inpt)
    return overwritten(inpt, result) if inplace else result


def note_eight_bit_conversion(image: Value) -> None:
    """Call before Pillow converts `image` to an 8-bit mode, which clips wider pixels."""
    if isinstance(image, Image.Image) and image.mode[0] in "IF" and np.asarray(image).max(initial=0) > 255:
        warn_of_clipping("8 bits", "Convert it to a tensor first, and scale that.")


@functools.cache
def warn_of_clipping(target: str, fix: str) -> None:
    """The cache makes it warn once."""
    warnings.warn(f"Converting an image to {target} clipped its brightest pixels. {fix}", stacklevel=4)
