"""Operations that overwrite, reorder or recombine an image's values."""

import io
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image

from native import host, kernels
from native.functional._convert import as_tensor
from native.functional._planes import Picture, Planes, on_array
from native.functional._recording import Form, are_integers, described, recorded
from native.functional._steps import Erase
from native.host._pending.steps import Permute
from native.kernels import Array, Scalar, namespace
from native.kernels._lowering import narrow

__all__ = ["add_noise", "erase", "jpeg", "linear_transform", "permute_channels"]


def _erase_step(
    function: Any, form: Form, top: Any, left: Any, height: Any, width: Any, value: Any
) -> Erase | None:
    rows, columns, channels = form.shape
    if not are_integers(top, left, height, width):
        return None
    if not (0 <= top < top + height <= rows and 0 <= left < left + width <= columns):
        return None
    values = narrow(np.asarray(value), form.dtype)
    is_flat = values.shape[-2:] in ((), (1,), (1, 1))
    shape = (channels, 1, 1) if is_flat else (channels, height, width)
    return Erase((top, left, height, width), np.broadcast_to(values, shape).copy())


@described(_erase_step)
def erase(image: Picture, top: Scalar, left: Scalar, height: Scalar, width: Scalar, value: Array) -> Picture:
    """A copy with `value` in a window: a number, `(C, 1, 1)` or `(C, height, width)`.

    The window may be traced. A `value` for each pixel is then `(C, H, W)`, and shows through the window.
    """
    return on_array(image, lambda data: kernels.erase(data, top, left, height, width, value))


def _permute_step(function: Any, form: Form, permutation: Any) -> Permute | None:
    fits = are_integers(*permutation) and sorted(permutation) == list(range(form.shape[2]))
    return Permute(list(permutation)) if fits else None


@recorded(_permute_step)
def permute_channels(image: Picture, permutation: Sequence[int] | Array) -> Picture:
    """Output channel `i` is input channel `permutation[i]`, which may be traced."""
    return on_array(image, lambda data: kernels.permute_channels(data, permutation))


def add_noise(image: Picture, noise: Array, clip: bool = True) -> Picture:
    """Add float `noise` `(..., C, H, W)` to a float or uint8 image. For both, 1 stands for white."""
    return on_array(image, lambda data: kernels.add_noise(data, noise, clip))


def linear_transform(image: Picture, matrix: Array, mean: Array) -> Planes:
    """`(x - mean) @ matrix`, where `x` is the image flattened in the order (C, H, W)."""
    planes = as_tensor(image)
    return planes.replace(kernels.linear_transform(planes.data, matrix, mean))


def jpeg(image: Picture, quality: int) -> Picture:
    """Compress at a quality from 1 to 100, and decompress. It runs on the host, and can't be traced.

    An array must be uint8, with 1 or 3 channels.
    """
    if not isinstance(image, Planes):
        file = io.BytesIO()
        image.save(file, "JPEG", quality=int(quality))
        return Image.open(file).copy()
    if isinstance(image.data, jax.core.Tracer):
        raise TypeError("JPEG compression runs on the host, and can't be traced. Apply it outside jit.")
    data = np.asarray(image.data)
    result = np.empty_like(data)
    for index in np.ndindex(data.shape[:-3]):
        file = io.BytesIO(host.encode_jpeg(data[index], int(quality)))
        result[index] = host.to_pixels(Image.open(file)).transpose(2, 0, 1)
    return image.replace(namespace(image.data).asarray(result))
