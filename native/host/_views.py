"""Views: windows of a photo that have been noted but not decoded. Lazy images are made of them."""

import contextvars
import io
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import JpegImagePlugin

from native.host import _cache
from native.host._jpeg import decode_jpegs
from native.host._jpeg_index import JpegIndex
from native.host._resize import resize_windows
from native.host._windows import Outputs, Windows, one_window, windows_of

Timer = Callable[..., Any]
"""Calls its first argument on the others."""
timer: contextvars.ContextVar[Timer | None] = contextvars.ContextVar("lazy_images", default=None)
"""What decoding goes through, while images are lazy on this thread."""


def timed(call: Callable[..., Any], *arguments: Any) -> Any:
    return (timer.get() or operator.call)(call, *arguments)


def current_index() -> JpegIndex:
    return _cache.index_of(_cache.current.get())


class Photo:
    """A sound JPEG or its pixels, which all the views of it share."""

    def __init__(
        self,
        size: tuple[int, ...],
        data: bytes = b"",
        pixels: np.ndarray | None = None,
        index: JpegIndex | None = None,
    ) -> None:
        self.size, self.data, self.pixels, self.index = size, data, pixels, index
        self._decoded_area = 0

    def claim(self, crop: Sequence[int]) -> bool:
        """Whether a crop is to be decoded by itself. Once crops have cost as much as the photo, none is."""
        if self.pixels is not None or self._decoded_area >= self.size[0] * self.size[1]:
            return False
        self._decoded_area += crop[2] * crop[3]
        return True

    def decoded(self) -> np.ndarray:
        if self.pixels is None:
            whole = np.empty((1, *self.size, 3), np.uint8)
            if decode_jpegs([self.data], one_window((0, 0, *self.size)), whole, self.index):
                whole[0] = np.asarray(JpegImagePlugin.JpegImageFile(io.BytesIO(self.data)).convert("RGB"))
            self.pixels = whole[0]
        return self.pixels


class View(NamedTuple):
    """A crop of a photo, perhaps resized, and the part of that which is kept."""

    photo: Photo
    crop: tuple[int, ...]
    resized: tuple[int, ...]
    kept: tuple[int, ...]
    """Top, left, height and width, like the crop."""
    interpolation: str

    @classmethod
    def whole(cls, photo: Photo) -> "View":
        return cls(photo, (0, 0, *photo.size), photo.size, (0, 0, *photo.size), "nearest")

    @classmethod
    def of_pixels(cls, pixels: np.ndarray) -> "View":
        return cls.whole(Photo(pixels.shape[:2], pixels=pixels))

    def pixels(self) -> np.ndarray:
        """Only to be read."""
        if self.photo.pixels is not None and self[:4] == View.whole(self.photo)[:4]:
            return self.photo.pixels
        out = np.empty((*self.kept[2:], 3), np.uint8)
        timed(decode_views if self.photo.claim(self.crop) else _resize, [self], [out])
        return out

    def cropped(self, top: int, left: int, *size: int) -> "View":
        photo, crop, resized, kept, interpolation = self
        if resized != crop[2:]:
            return View(photo, crop, resized, (kept[0] + top, kept[1] + left, *size), interpolation)
        return View(photo, (crop[0] + top, crop[1] + left, *size), size, (0, 0, *size), interpolation)

    def resized_to(self, size: tuple[int, int], interpolation: str) -> "View":
        if size == self.kept[2:]:
            return self
        view = self if self.resized == self.crop[2:] else View.of_pixels(self.pixels())
        return View(view.photo, view.crop, size, (0, 0, *size), interpolation)


def _windows(views: Sequence[View]) -> Windows:
    return windows_of([(*view.crop, *view.resized, *view.kept[:2]) for view in views], views[0].interpolation)


def decode_views(views: Sequence[View], out: Outputs) -> None:
    """Write views that share their interpolation and their index, each decoded from its file."""
    for row in decode_jpegs([view.photo.data for view in views], _windows(views), out, views[0].photo.index):
        _resize([views[row]], [out[row]])


def _resize(views: Sequence[View], out: Sequence[np.ndarray]) -> None:
    resize_windows([view.photo.decoded() for view in views], _windows(views), out)
