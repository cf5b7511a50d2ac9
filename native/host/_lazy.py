"""PIL images that decode only the part of a JPEG that is used, for users' own `Image.open`.

Inside `lazy_images()`, a JPEG opens as a subclass of Pillow's own class. Its `convert("RGB")`, `crop` and
`resize` only note a window. Whatever first needs pixels gets that window from the kernels, and the image then
turns into the plain class that Pillow would have made.
"""

import contextlib
import functools
import operator
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from native.host import _compiled, _views
from native.host._jpeg import indexed_if_sound, most_pixels
from native.host._pillow import RESAMPLING, to_pixels
from native.host._views import Photo, Timer, View

_SWITCH = "DATARAX_COMPAT_LAZY_IMAGES"
_LEAST_AREA = 128 * 128
"""Pillow decodes a smaller image in less time than the bookkeeping here takes."""
_INTERPOLATIONS = {resample: name for name, resample in RESAMPLING.items()}


@contextlib.contextmanager
def lazy_images(timer: Timer = operator.call) -> Iterator[None]:
    """Have `Image.open` give lazy JPEGs on this thread, unless `DATARAX_COMPAT_LAZY_IMAGES` is 0.

    Their decoding, which happens inside whatever first needs pixels, goes through `timer`.
    """
    is_on = os.environ.get(_SWITCH) != "0"
    factory, accepts = Image.OPEN["JPEG"]
    # A plugin of the user's own that has replaced Pillow's is left alone.
    if is_on and factory is JpegImagePlugin.jpeg_factory:
        Image.register_open("JPEG", _open, accepts)
    token = _views.timer.set(timer if is_on else None)
    try:
        yield
    finally:
        _views.timer.reset(token)


def _is_worthwhile(area: int) -> bool:
    return _views.timer.get() is not None and area >= _LEAST_AREA and _compiled.kernels_ready()


def _open(*arguments: Any) -> Any:
    image = JpegImagePlugin.jpeg_factory(*arguments)
    if type(image) is JpegImagePlugin.JpegImageFile and _is_worthwhile(image.width * image.height):
        image.__class__ = _OpenJpeg
    return image


def opened_as_rgb(image: Image.Image) -> Image.Image | None:
    """The lazy `convert("RGB")` of a newly opened image, or None if Pillow has to decode it."""
    return image.convert("RGB") if isinstance(image, _OpenJpeg) and image._defer() else None


def image_of(pixels: np.ndarray) -> Image.Image:
    """`Image.fromarray` of `(H, W, 3)` uint8 pixels that never change. It is lazy inside `lazy_images`."""
    if not _is_worthwhile(pixels.shape[0] * pixels.shape[1]):
        return Image.fromarray(pixels)
    return _new_image(View.of_pixels(pixels), {})


def pixels_of(image: Image.Image) -> np.ndarray:
    """`to_pixels`, which for a lazy image is its own memory, and is only to be read."""
    view = rgb_view(image)
    if view is None:
        return to_pixels(image)
    pixels = view.pixels()
    if "_view" in vars(image):
        vars(image)["_view"] = View.of_pixels(pixels)
    return pixels


def _new_image(view: View, info: dict[Any, Any]) -> Image.Image:
    image = Image.Image()
    image._mode, image._size, image.info = "RGB", (view.kept[3], view.kept[2]), info.copy()
    _make_lazy(image, _Lazy, view)
    return image


def _make_lazy(image: Image.Image, kind: type[Image.Image], view: View) -> None:
    vars(image).pop("_im", None)
    vars(image)["_view"] = view
    image.__class__ = kind


def _view_of(image: Image.Image) -> View | None:
    """An image's view, until it has pixels of its own."""
    return None if "_im" in vars(image) else vars(image).get("_view")


def rgb_view(image: Image.Image) -> View | None:
    """The view of a lazy RGB image, and None for any other."""
    return _view_of(image) if isinstance(image, _Lazy) and image.mode == "RGB" else None


def _are_integers(values: Any, count: int) -> bool:
    is_sequence = isinstance(values, tuple | list) and len(values) == count
    return is_sequence and all(isinstance(value, (int, np.integer)) for value in values)


def _settle(image: Image.Image) -> None:
    """Gives an image its pixels, if it has a view, and the class that Pillow would have given it."""
    if (view := _view_of(image)) is not None:
        made = Image.new("RGB", image.size, None)
        made.frombytes(np.ascontiguousarray(view.pixels()).data)
        # Two threads may get here at once. The first one's pixels are kept, as it may already draw on them.
        vars(image).setdefault("_im", (made if image.mode == "RGB" else made.getchannel(0)).im)
    if isinstance(image, _StandIn):
        is_file = isinstance(image, JpegImagePlugin.JpegImageFile)
        image.__class__ = JpegImagePlugin.JpegImageFile if is_file else Image.Image  # type: ignore[assignment]
    vars(image).pop("_view", None)


class _StandIn(Image.Image):
    """An image that becomes its plain class before anything that depends on the class."""

    def __eq__(self, other: object) -> bool:
        _settle(self)
        return self == other

    def __repr__(self) -> str:
        _settle(self)
        return repr(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        _settle(self)
        return self.__reduce_ex__(protocol)


class _Lazy(_StandIn):
    """An image that counts as loaded, and whose pixels are a `View`."""

    # Each of Pillow's methods reaches the pixels through this attribute.
    @property
    def _im(self) -> Any:
        _settle(self)
        return vars(self)["_im"]

    @_im.setter
    def _im(self, core: Any) -> None:
        vars(self)["_im"] = core
        _settle(self)

    def convert(self, mode: str | None = None, *more: Any, **options: Any) -> Image.Image:
        view = _view_of(self)
        if view is None or mode != "RGB" or more or options or "transparency" in self.info:
            return Image.Image.convert(self, mode, *more, **options)
        return _new_image(view, self.info)

    def copy(self) -> Image.Image:
        view = rgb_view(self)
        return Image.Image.copy(self) if view is None else _new_image(view, self.info)

    def crop(self, box: Any = None) -> Image.Image:
        if (view := rgb_view(self)) is not None and _are_integers(box, 4):
            left, top, right, bottom = map(int, box)
            if 0 <= left < right <= self.width and 0 <= top < bottom <= self.height:
                return _new_image(view.cropped(top, left, bottom - top, right - left), self.info)
        return Image.Image.crop(self, box)

    def resize(
        self, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
    ) -> Image.Image:
        chosen = Image.Resampling.BICUBIC if resample is None else resample
        is_simple = (
            box is None and reducing_gap is None and isinstance(chosen, int) and chosen in _INTERPOLATIONS
        )
        if (view := rgb_view(self)) is not None and is_simple and _are_integers(size, 2):
            width, height = map(int, size)
            if min(width, height) > 0 and width * height <= min(most_pixels(), 1 << 28):
                return _new_image(view.resized_to((height, width), _INTERPOLATIONS[chosen]), self.info)
        return Image.Image.resize(self, size, resample, box, reducing_gap)

    def tobytes(self, *arguments: Any, **options: Any) -> bytes:
        if rgb_view(self) is None or arguments or options:
            return Image.Image.tobytes(self, *arguments, **options)
        # NumPy reads an image this way, which then never needs Pillow's own copy of the pixels.
        return pixels_of(self).tobytes()


class _LazyJpeg(_Lazy, JpegImagePlugin.JpegImageFile):
    """An opened JPEG whose file has been read, and found sound."""


def _deferring(method: Any) -> Any:
    @functools.wraps(method)
    def defer_first(self: "_OpenJpeg", *arguments: Any, **options: Any) -> Any:
        # A caller may have kept this method from before the class changed.
        if type(self) is _OpenJpeg:
            self._defer()
        return getattr(self, method.__name__)(*arguments, **options)

    return defer_first


class _OpenJpeg(_StandIn, JpegImagePlugin.JpegImageFile):
    """A JPEG of which only the header has been read."""

    def _defer(self) -> bool:
        """Reads the file in place of loading it, if it is sound. Any other must fail now, as in Pillow."""
        _settle(self)
        is_as_opened = (
            self.tile == [("jpeg", (0, 0, *self.size), 0, (self.mode, ""))] and not self.decoderconfig
        )
        if not is_as_opened or self.fp is None:
            return False
        try:
            self.fp.seek(0)
            data = self.fp.read()
        except (OSError, ValueError):
            return False
        if (index := _views.timed(indexed_if_sound, data, self.fp, _views.current_index())) is None:
            return False
        # This is the state that Pillow's `load` leaves.
        if self._exclusive_fp:
            self.fp.close()
        self.fp, self.tile, self.map, self.readonly = None, [], None, 0
        _make_lazy(self, _LazyJpeg, View.whole(Photo((self.height, self.width), data, index=index)))
        return True

    def load(self) -> Any:
        _settle(self)
        return self.load()

    convert = _deferring(Image.Image.convert)
    copy = _deferring(Image.Image.copy)
    crop = _deferring(Image.Image.crop)
    resize = _deferring(Image.Image.resize)
