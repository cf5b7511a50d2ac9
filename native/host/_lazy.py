"""The PIL face of a pending image, and the files that open as one in users' own `Image.open`.

The face is an instance of a stand-in for Pillow's class. Its `convert("RGB")`, `crop`, `resize` and flips
only record a step. Whatever first needs pixels computes them, and the image then takes the plain class.
"""

import abc
import contextlib
import copyreg
import functools
import io
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from PIL import Image

from native.host import _compiled
from native.host._codecs import CODECS, Codec
from native.host._pending.deferral import DECODING, NO_CLOCK, Clock, Deferral, current, deferring, timed
from native.host._pending.image import MIRROR, PendingImage, Step
from native.host._pending.joining import with_step
from native.host._pending.sources import EncodedFile, current_index
from native.host._pending.steps import UPSIDE_DOWN, Resize, framed
from native.host._pillow import RESAMPLING, most_pixels

_LEAST_AREA = 128 * 128
"""Pillow decodes a smaller image in less time than the bookkeeping here takes."""
_INTERPOLATIONS = {resample: name for name, resample in RESAMPLING.items()}
_FLIPS = {Image.Transpose.FLIP_LEFT_RIGHT: MIRROR, Image.Transpose.FLIP_TOP_BOTTOM: UPSIDE_DOWN}
_MODES = {1: "L", 3: "RGB"}
_set_class = vars(object)["__class__"].__set__


@contextlib.contextmanager
def lazy_images(clock: Clock = NO_CLOCK, planar: bool = True) -> Iterator[Deferral | None]:
    """A `Deferral`, in which `Image.open` also gives pending images for the files of `CODECS`."""
    with deferring(clock, planar) as deferral:
        for kind in _OPEN_FILES if deferral is not None else ():
            factory, accepts = Image.OPEN[kind.format]
            # A plugin of the user's own that has replaced Pillow's is left alone.
            if factory is kind._codec.FACTORY:
                Image.register_open(kind.format, functools.partial(_open, kind), accepts)
        yield deferral


def _is_worthwhile(area: int) -> bool:
    return current() is not None and area >= _LEAST_AREA and _compiled.kernels_ready()


def _open(kind: Any, *arguments: Any) -> Any:
    image = kind._codec.FACTORY(*arguments)
    if type(image) is kind._codec.IMAGE_CLASS and _is_worthwhile(image.width * image.height):
        _set_class(image, kind)
    return image


def defer(image: Any) -> bool:
    """Makes a newly opened image pending, and says whether it now is. Its file is then no longer needed."""
    return type(type(image)) is _StandInClass and hasattr(type(image), "_codec") and image._defer()


def opened_as_rgb(image: Image.Image) -> Image.Image | None:
    """The `convert("RGB")` of a newly opened image, usually pending, or None if Pillow has to decode it."""
    return image.convert("RGB") if defer(image) else None


def image_of(pixels: np.ndarray) -> Image.Image:
    """`Image.fromarray` of `(H, W, 3)` uint8 pixels that never change. It may be pending."""
    if not _is_worthwhile(pixels.shape[0] * pixels.shape[1]):
        return Image.fromarray(pixels)
    return face_of(PendingImage(np.asarray(pixels)), {})


def face_of(pending: PendingImage, info: dict[Any, Any]) -> Image.Image:
    """A PIL image of a pending one, which is uint8 with 1 or 3 channels."""
    image = Image.Image()
    height, width, channels = pending.shape
    image._mode, image._size, image.info = _MODES[channels], (width, height), info.copy()
    _make_face(image, _Face, pending)
    if pending.root_size > height * width * channels and (deferral := current()) is not None:
        deferral.at_end(image, _let_go)
    return image


def _let_go(image: Image.Image) -> None:
    if (pending := _pending_in(image)) is not None:
        pending.let_go()


def _make_face(image: Image.Image, kind: type[Image.Image], pending: PendingImage) -> None:
    vars(image).pop("_im", None)
    vars(image)["_pending"] = pending
    _set_class(image, kind)


def _pending_in(image: Image.Image) -> PendingImage | None:
    state = vars(image)
    return None if "_im" in state else state.get("_pending")


def pending_behind(image: Image.Image, modes: Container[str] = ("L", "RGB")) -> PendingImage | None:
    """The pending image of which this is the face, if it is one, and has one of these modes.

    Only a file's own face can have another mode than those two. Its values for "P" are the indices.
    """
    if type(type(image)) is not _StandInClass or image.mode not in modes:
        return None
    defer(image)
    return _pending_in(image)


def _are_integers(values: Any, count: int) -> bool:
    is_sequence = isinstance(values, tuple | list) and len(values) == count
    return is_sequence and all(isinstance(value, (int, np.integer)) for value in values)


def fits_pillow(height: int, width: int) -> bool:
    """Whether Pillow makes an image of this size without an error or a warning."""
    return height > 0 and width > 0 and height * width <= min(most_pixels(), 1 << 28)


def _settle(image: Image.Image) -> None:
    """Gives an image its pixels, if they are pending, and the class that Pillow would have given it."""
    if (pending := _pending_in(image)) is not None:
        made = Image.new(image.mode, image.size, None)
        made.frombytes(np.ascontiguousarray(pending.pixels()).data)
        if colours := vars(image).get("_colours"):
            made.putpalette(colours)
            made.load()
        # Two threads may get here at once. The first one's pixels are kept, as it may already draw on them.
        vars(image).setdefault("_im", made.im)
    _set_class(image, image.__class__)
    vars(image).pop("_pending", None)
    vars(image).pop("_colours", None)


def _plain(cls: Any) -> Any:
    return vars(cls)["__class__"] if type(cls) is _StandInClass else cls


class _StandInClass(abc.ABCMeta):
    """Makes a stand-in compare, hash and pickle as the class in its `__class__`, and bear that one's name.

    Code that looks a setting up by `type(image)`, as torchvision does for `fill`, so finds Pillow's entry.
    """

    def __init__(cls, *arguments: Any) -> None:
        super().__init__(*arguments)
        for name in ("__name__", "__qualname__", "__module__"):
            setattr(cls, name, getattr(_plain(cls), name))

    def __eq__(cls, other: object) -> bool:
        return vars(cls)["__class__"] is _plain(other)

    def __hash__(cls) -> int:
        return hash(vars(cls)["__class__"])

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _plain(cls))

    # An abstract base asks its subclasses in turn, so asking the plain class here would never end.
    __subclasscheck__: Any = type.__subclasscheck__


copyreg.pickle(_StandInClass, lambda cls: (_plain, (_plain(cls),)))


class _StandIn(Image.Image, metaclass=_StandInClass):
    """An image that takes its plain class before it is pickled."""

    __class__: Any = Image.Image

    def __reduce_ex__(self, protocol: Any) -> Any:
        _settle(self)
        return self.__reduce_ex__(protocol)


class _Face(_StandIn):
    """An image that counts as loaded, and whose pixels are pending."""

    __class__: Any = Image.Image

    # Each of Pillow's methods reaches the pixels through this attribute.
    @property
    def _im(self) -> Any:
        _settle(self)
        return vars(self)["_im"]

    @_im.setter
    def _im(self, core: Any) -> None:
        vars(self)["_im"] = core
        _settle(self)

    def _waiting(self) -> PendingImage | None:
        """Its pending image, where a step may be added to that."""
        return None if current() is None else pending_behind(self)

    def _then(self, pending: PendingImage, step: Step) -> Image.Image:
        return face_of(with_step(pending, step), self.info)

    def convert(self, mode: str | None = None, *more: Any, **options: Any) -> Image.Image:
        pending = _pending_in(self)
        is_simple = not (more or options or "transparency" in self.info)
        if pending is not None and is_simple and self.mode != "P":
            if mode == self.mode and mode in _MODES.values():
                return face_of(pending, self.info)
            if mode == "RGB" and type(source := pending.work) is EncodedFile:
                return face_of(PendingImage(source.as_rgb(), (self.height, self.width, 3)), self.info)
        return Image.Image.convert(self, mode, *more, **options)

    def copy(self) -> Image.Image:
        pending = self._waiting()
        return Image.Image.copy(self) if pending is None else face_of(pending, self.info)

    def crop(self, box: Any = None) -> Image.Image:
        if (pending := self._waiting()) is not None and _are_integers(box, 4):
            left, top, right, bottom = map(int, box)
            if fits_pillow(bottom - top, right - left) and max(abs(left), abs(top)) < 1 << 30:
                return self._then(pending, framed((top, left, bottom - top, right - left), pending.shape))
        return Image.Image.crop(self, box)

    def resize(
        self, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
    ) -> Image.Image:
        chosen = Image.Resampling.BICUBIC if resample is None else resample
        is_simple = (
            box is None and reducing_gap is None and isinstance(chosen, int) and chosen in _INTERPOLATIONS
        )
        if (pending := self._waiting()) is not None and is_simple and _are_integers(size, 2):
            width, height = map(int, size)
            if (width, height) == self.size:
                return self.copy()
            if fits_pillow(height, width):
                return self._then(pending, Resize((height, width), _INTERPOLATIONS[chosen]))
        return Image.Image.resize(self, size, resample, box, reducing_gap)

    def transpose(self, method: Any) -> Image.Image:
        if (pending := self._waiting()) is not None and isinstance(method, int) and method in _FLIPS:
            return self._then(pending, _FLIPS[method])  # type: ignore[index]
        return Image.Image.transpose(self, method)

    def tobytes(self, *arguments: Any, **options: Any) -> bytes:
        if (pending := _pending_in(self)) is None or arguments or options:
            return Image.Image.tobytes(self, *arguments, **options)
        # NumPy reads an image this way, which then never needs Pillow's own copy of the pixels.
        return pending.pixels().tobytes()


def _deferring(method: Any) -> Any:
    @functools.wraps(method)
    def defer_first(self: Image.Image, *arguments: Any, **options: Any) -> Any:
        # A caller may have kept this method from before the class changed.
        defer(self)
        return getattr(self, method.__name__)(*arguments, **options)

    return defer_first


def _read_all(file: Any) -> bytes:
    file.seek(0)
    if isinstance(file, io.BufferedReader | io.BytesIO):
        return file.read()
    # All that Pillow asks of a file is a `read` that takes a size.
    return b"".join(iter(functools.partial(file.read, 1 << 18), b""))


class _OpenFile(_StandIn):
    """A file of which only the header has been read. Each codec has a subclass."""

    __class__: Any = Image.Image
    tile: list[Any]
    _codec: Codec
    _face: type[_Face]
    """Its class once the file has been read, and found sound."""

    def _defer(self: Any) -> bool:
        """Reads the file in place of loading it, if it is sound. Any other must fail now, as in Pillow."""
        codec, face = self._codec, self._face
        _settle(self)
        if self.fp is None:
            return False
        try:
            data = _read_all(self.fp)
        except (OSError, ValueError):
            return False
        if (held := timed(DECODING, codec.hold, self, data, current_index())) is None:
            return False
        # This is the state that Pillow's `load` leaves.
        if self._exclusive_fp:
            self.fp.close()
        self.fp, self.tile, self.map, self.readonly = None, [], None, 0
        if self.mode == "P":
            self._colours, self.palette.dirty, self.palette.rawmode = self.palette.getdata()[1], 0, None
        shape = self.height, self.width, Image.getmodebands(self.mode)
        _make_face(self, face, PendingImage(EncodedFile(codec, shape[2], *held), shape))
        return True

    def load(self) -> Any:
        if hasattr(self, "_codec") and self._codec.LOADS_FASTER:
            defer(self)
        _settle(self)
        return self.load()

    convert = _deferring(Image.Image.convert)
    copy = _deferring(Image.Image.copy)
    crop = _deferring(Image.Image.crop)
    resize = _deferring(Image.Image.resize)
    transpose = _deferring(Image.Image.transpose)


def _open_file_class(codec: Codec) -> Any:
    plain = {"__class__": codec.IMAGE_CLASS}
    face = _StandInClass("_FileFace", (_Face, codec.IMAGE_CLASS), plain)
    return _StandInClass("_Open", (_OpenFile, codec.IMAGE_CLASS), {**plain, "_codec": codec, "_face": face})


_OPEN_FILES = [_open_file_class(codec) for codec in CODECS]
