"""The part of each image that a batch keeps, and Pillow's way to it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from native.host._pillow import RESAMPLING

Outputs = np.ndarray | Sequence[np.ndarray]
"""One `(N, H, W, C)` uint8 array, or an `(H, W, C)` one for each image. Each is contiguous or planar."""


class Windows(NamedTuple):
    """A crop, a resize and a second crop, with one row for each image."""

    crop: np.ndarray
    """`(N, 4)` int64 top, left, height and width, inside the image."""
    resized: np.ndarray
    """`(N, 2)` int64 height and width that the crop is resized to."""
    offset: np.ndarray
    """`(N, 2)` int64 top and left of the part of the resized crop that is kept. The output gives its size."""
    interpolation: str
    """A key of `RESAMPLING`."""
    pillow: bool
    """Whether the two passes take Pillow's order. Otherwise the width is first, as in torch."""


CutOut = Callable[[Sequence[Any], Windows, Outputs], list[int] | None]
"""Writes each image's window to an output, and returns the rows where it couldn't."""


def one_window(
    crop: Sequence[int],
    resized: Sequence[int] | None = None,
    offset: Sequence[int] = (0, 0),
    interpolation: str = "bilinear",
    pillow: bool = True,
) -> Windows:
    """The windows of a single image."""
    return windows_of([(*crop, *(resized or crop[2:]), *offset)], interpolation, pillow)


def windows_of(rows: Sequence[Sequence[int]], interpolation: str, pillow: bool = True) -> Windows:
    """Each row has an image's crop, its resized size and its offset."""
    table = np.array(rows, np.int64)
    return Windows(table[:, :4], table[:, 4:6], table[:, 6:], interpolation, pillow)


def is_planar(pixels: np.ndarray) -> bool:
    """Whether `(H, W, 3)` uint8 is a view of contiguous `(3, H, W)`, and is not contiguous itself."""
    height, width, channels = pixels.shape
    return channels == 3 and pixels.strides == (width, 1, height * width) and not pixels.flags.c_contiguous


def check_outputs(out: Outputs, channels: Sequence[int]) -> None:
    """Raises unless `out` has room for images with these channels. The kernels write to it unchecked."""
    if len(out) != len(channels):
        raise ValueError(f"There are {len(channels)} images but {len(out)} outputs.")
    alike = isinstance(out, np.ndarray) and len(set(channels)) == 1
    for array, count in [(out[0], channels[0])] if alike else zip(out, channels, strict=True):
        flags = array.flags
        if (
            array.shape[2:] != (count,)
            or array.dtype != np.uint8
            or not (flags.writeable and (flags.c_contiguous or is_planar(array)))
        ):
            raise ValueError(
                f"An output must be writable, contiguous (H, W, {count}) uint8, but one is {array.dtype} of "
                f"shape {array.shape} and strides {array.strides}."
            )


def check_window(size: Sequence[int], windows: Windows, row: int, out: np.ndarray) -> None:
    """Raises unless one row's window is inside an image of this (height, width)."""
    crop, resized, offset = (part[row].tolist() for part in windows[:3])
    for axis in (0, 1):
        inside_image = 0 <= crop[axis] < crop[axis] + crop[axis + 2] <= size[axis]
        if not (inside_image and 0 <= offset[axis] < offset[axis] + out.shape[axis] <= resized[axis]):
            raise ValueError(
                f"A window is empty or outside its image of {size[0]} x {size[1]}: the crop {crop} is "
                f"resized to {resized}, and {list(out.shape[:2])} at {offset} is kept."
            )


def window_by_pillow(image: Image.Image, windows: Windows, row: int, out: np.ndarray) -> None:
    """Write one row's window of `image` to the `(H, W, C)` array `out`."""
    check_window(image.size[::-1], windows, row, out)
    top, left, height, width = windows.crop[row].tolist()
    rows, columns = windows.resized[row].tolist()
    down, across = windows.offset[row].tolist()
    resample = RESAMPLING[windows.interpolation]
    if (width, height) != image.size:
        image = image.crop((left, top, left + width, top + height))
    if not windows.pillow:
        image = image.resize((columns, height), resample)
    image = image.resize((columns, rows), resample)
    out[...] = np.atleast_3d(np.asarray(image))[down : down + out.shape[0], across : across + out.shape[1]]
