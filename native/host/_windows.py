"""The part of each image that a batch keeps, and Pillow's way to it."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from native.host._pillow import RESAMPLING


class Windows(NamedTuple):
    """A crop, a resize and a second crop, with one row for each image."""

    crop: np.ndarray
    """`(N, 4)` int64 top, left, height and width, inside the image."""
    resized: np.ndarray
    """`(N, 2)` int64 height and width that the crop is resized to."""
    offset: np.ndarray
    """`(N, 2)` int64 top and left of the part of the resized image that is kept. The output gives its size."""
    interpolation: str
    """A key of `RESAMPLING`."""
    pillow: bool
    """Whether the two passes take Pillow's order. Otherwise the width is first, as in torch."""


def window_by_pillow(image: Image.Image, windows: Windows, row: int, out: np.ndarray) -> None:
    """Write one row's window of `image` to the `(H, W, C)` array `out`."""
    top, left, height, width = windows.crop[row].tolist()
    rows, columns = windows.resized[row].tolist()
    down, across = windows.offset[row].tolist()
    resample = RESAMPLING[windows.interpolation]
    image = image.crop((left, top, left + width, top + height))
    if not windows.pillow:
        image = image.resize((columns, height), resample)
    image = image.resize((columns, rows), resample)
    out[...] = np.atleast_3d(np.asarray(image))[down : down + out.shape[0], across : across + out.shape[1]]
