"""Pixels that wait until their batch is stacked, because reading them all at once costs less."""

import abc
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from native.host._lazy import pixels_of, rgb_view
from native.host._pillow import to_pixels
from native.host._views import View, decode_views, timed

_MOST_SMALL_AREA = 64 * 64
"""Up to this area, the Python in Pillow's `tobytes` takes longer than a second copy of the pixels."""


class UnreadPixels(abc.ABC):
    """`(H, W, C)` uint8 pixels that never change. NumPy reads them, and they pickle as an array."""

    __slots__ = ("shape",)
    dtype = np.dtype(np.uint8)
    shape: tuple[int, ...]

    @abc.abstractmethod
    def group(self) -> Hashable:
        """Equal for those of one class that can be read together."""

    @staticmethod
    @abc.abstractmethod
    def read(images: Sequence[Any], out: np.ndarray) -> None:
        """Write those of one group to the rows of `out`."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        self.read([self], out := np.empty((1, *self.shape), np.uint8))
        return np.asarray(out[0], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)


class _Undecoded(UnreadPixels):
    """A view of a JPEG, which is decoded straight into its batch.

    Decoding empties the processor's caches, and so halves the speed of any Python between two photos.
    """

    __slots__ = ("_is_fresh", "_view")

    def __init__(self, view: View) -> None:
        self.shape, self._view, self._is_fresh = (*view.kept[2:], 3), view, True

    def group(self) -> Hashable:
        photo = self._view.photo
        return (
            (self._view.interpolation, id(photo.index)) if self._is_fresh and photo.pixels is None else None
        )

    @staticmethod
    def read(images: Sequence["_Undecoded"], out: np.ndarray) -> None:
        if images[0].group() is not None:
            timed(decode_views, [image._view for image in images], out)
        else:
            # What is read a second time, as from a dataset's own cache of tensors, is kept.
            for image, row in zip(images, out, strict=True):
                image._view = View.of_pixels(pixels := image._view.pixels())
                row[...] = pixels
        for image in images:
            image._is_fresh = False


class _SmallCopy(UnreadPixels):
    """A small image's copy, in Pillow's own memory."""

    __slots__ = ("_core",)

    def __init__(self, image: Image.Image) -> None:
        self._core = core = image.im.copy()
        self.shape = (*core.size[::-1], core.bands)

    def group(self) -> Hashable:
        return None

    @staticmethod
    def read(images: Sequence["_SmallCopy"], out: np.ndarray) -> None:
        count, height, width, _ = out.shape
        column = Image.new(images[0]._core.mode, (width, count * height), None)
        paste = column.im.paste
        for row, image in enumerate(images):
            paste(image._core, (0, row * height, width, (row + 1) * height))
        out[...] = to_pixels(column).reshape(out.shape)


def pixels_for_later(image: Image.Image) -> np.ndarray | UnreadPixels:
    """An image's `(H, W, C)` pixels as they are now, only to be read."""
    if type(image) is Image.Image:
        width, height = image.size
        is_small = 0 < width * height <= _MOST_SMALL_AREA and image.mode in ("RGB", "L")
        return _SmallCopy(image) if is_small else to_pixels(image)
    view = rgb_view(image)
    # Waiting holds the file, which must not take more memory than torch's float32 tensor would.
    if view and len(view.photo.data) <= 12 * view.kept[2] * view.kept[3] and view.photo.claim(view.crop):
        return _Undecoded(view)
    return pixels_of(image)


def stack_pixels(images: Sequence[np.ndarray | UnreadPixels], out: np.ndarray) -> None:
    """Write images of one shape and dtype to the rows of `out`."""
    groups: dict[Any, list[int]] = {}
    for row, image in enumerate(images):
        key = None if isinstance(image, np.ndarray) else (type(image), image.group())
        groups.setdefault(key, []).append(row)
    for key, rows in groups.items():
        part = out if len(groups) == 1 else np.empty_like(out[: len(rows)])
        members = [images[row] for row in rows]
        if key is None:
            np.concatenate(members, out=part.reshape(-1, *part.shape[2:]))
        else:
            key[0].read(members, part)
        if part is not out:
            out[rows] = part
