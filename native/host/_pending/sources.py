"""Where a pending image's pixels come from, if not from an array."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from native.host import _cache
from native.host._codecs import Codec
from native.host._jpeg_index import JpegIndex
from native.host._pending.deferral import DECODING, timed
from native.host._pending.image import PendingImage, Read, Source, Step, cut
from native.host._pending.steps import Resize
from native.host._pillow import to_pixels
from native.host._plain_images import core_of, image_of
from native.host._resize import resize_windows
from native.host._windows import CutOut, Windows, check_outputs, windows_of

MOST_SMALL_AREA = 64 * 64
"""Up to this area, the Python in a call of Pillow takes longer than the work on the pixels."""


def current_index() -> JpegIndex:
    return _cache.index_of(_cache.current.get())


class EncodedFile(Source):
    """A sound file, as its codec's `hold` gave it. It is read as RGB, or with the channels of its own mode.

    Decoding empties the processor's caches, and so halves the speed of any Python between two photos. A
    batch's photos are therefore decoded in one call.
    """

    __slots__ = ("channels", "codec", "file", "index", "nbytes", "writes_planes")

    def __init__(self, codec: Codec, channels: int, file: Any, nbytes: int, index: JpegIndex | None) -> None:
        self.codec, self.channels, self.file, self.nbytes, self.index = codec, channels, file, nbytes, index
        self.writes_planes = channels == 3

    def as_rgb(self) -> "EncodedFile":
        return EncodedFile(self.codec, 3, self.file, self.nbytes, self.index)

    def fuses(self, step: Step) -> bool:
        return type(step) is Resize

    def group(self, read: Read) -> Hashable:
        return *_resampling(read), id(self.codec), self.channels, id(self.index)

    @staticmethod
    def read(reads: Sequence[Read], out: Any) -> None:
        timed(DECODING, _decode, reads, out)


def _resampling(read: Read) -> tuple[str, bool]:
    resize: Any = read.fused and read.fused.step
    return (resize.interpolation, resize.pillow) if resize else ("nearest", True)


def _windows(reads: Sequence[Read]) -> Windows:
    rows = [
        (*window, *fused.step.size, *fused.window[:2]) if fused else (*window, *window[2:], 0, 0)  # type: ignore[attr-defined]
        for _, window, fused in reads
    ]
    return windows_of(rows, *_resampling(reads[0]))


def _decode(reads: Sequence[Read], out: Any) -> None:
    source, files = reads[0].source, [read.source.file for read in reads]
    check_outputs(out, [source.channels] * len(files))
    for row in source.codec.decode(files, _windows(reads), out, source.index):
        pixels = source.codec.whole(files[row], source.channels)
        resize_windows([pixels], _windows([reads[row]]), [out[row]])


class Cutting(Source):
    """The part of one image of a whole batch from a corner on, which `cut_out` reads as RGB.

    Attributes:
        has_failed: whether `cut_out` has left it. What was read then means nothing.
    """

    __slots__ = ("corner", "cut_out", "has_failed", "image")
    nbytes, writes_planes = 0, True

    def __init__(self, cut_out: CutOut, image: Any, corner: Sequence[int]) -> None:
        self.cut_out, self.image, self.corner, self.has_failed = cut_out, image, corner, False

    def fuses(self, step: Step) -> bool:
        return type(step) is Resize

    def group(self, read: Read) -> Hashable:
        return _resampling(read)

    @staticmethod
    def read(reads: Sequence[Read], out: Any) -> None:
        sources, windows = [read.source for read in reads], _windows(reads)
        windows.crop[:, :2] += [source.corner for source in sources]
        for row in sources[0].cut_out([source.image for source in sources], windows, out) or ():
            sources[row].has_failed = True


class _SmallCopy(Source):
    """A small image's copy, in Pillow's own memory. Many are pasted in a column, and read as one."""

    __slots__ = ("core", "nbytes")
    is_small = True

    def __init__(self, core: Any, nbytes: int) -> None:
        self.core, self.nbytes = core, nbytes

    def group(self, read: Read) -> Hashable:
        return self.core.size, self.core.mode

    @staticmethod
    def read(reads: Sequence[Read], out: Any) -> None:
        for read, target in zip(reads, out, strict=True):
            target[...] = cut(to_pixels(image_of(read.source.core)), read.window)

    @staticmethod
    def read_whole(sources: Sequence[Any], out: np.ndarray) -> None:
        width, height = sources[0].core.size
        column = Image.new(sources[0].core.mode, (width, len(sources) * height), None)
        paste = column.im.paste
        for top, source in zip(range(0, column.height, height), sources, strict=True):
            paste(source.core, (0, top, width, top + height))
        out[...] = to_pixels(column).reshape(out.shape)


def copy_of(image: Image.Image) -> PendingImage | None:
    """The pixels that a PIL image has now, if it is RGB or grey and isn't empty."""
    if (core := core_of(image)) is not None:
        (width, height), channels = core.size, core.bands
        if 0 < width * height <= MOST_SMALL_AREA:
            return PendingImage(_SmallCopy(core.copy(), width * height * channels), (height, width, channels))
    return PendingImage(to_pixels(image)) if image.mode in ("RGB", "L") and 0 not in image.size else None
