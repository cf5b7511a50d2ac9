"""The PNG codec: Pillow reads the header, zlib-ng inflates, and a kernel undoes the filters.

zlib-ng refuses just the streams that Pillow does. libdeflate and ISA-L are faster, but accept some that a
single flipped bit has damaged.
"""

import io
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, PngImagePlugin
from zlib_ng import zlib_ng

from native.host import _compiled
from native.host._calls import Kernels, Table, addresses, set_windows
from native.host._jpeg_index import JpegIndex
from native.host._kernels import jobs
from native.host._pillow import opened
from native.host._windows import Outputs, Windows, one_window

IMAGE_CLASS = FACTORY = PngImagePlugin.PngImageFile
LOADS_FASTER, LEAST_BYTES = True, 4096

_LAYOUTS = {
    ("1", "1"): (1, 1),
    **{("L", raw): (depth, 1) for raw, depth in (("L;2", 2), ("L;4", 4), ("L", 8))},
    **{("P", raw): (depth, 1) for raw, depth in (("P;1", 1), ("P;2", 2), ("P;4", 4), ("P", 8))},
    **{(mode, mode): (8, len(mode)) for mode in ("LA", "RGB", "RGBA")},
    **{(mode, f"{mode};16B"): (16, len(mode)) for mode in ("RGB", "RGBA")},
}
"""The bits in a sample and the samples in a pixel, for Pillow's mode and its name for the file's layout."""
_CHUNK = struct.Struct(">I4s")
"""A chunk's length and kind. Its body follows, and then 4 bytes of checksum."""
_SHAPE = struct.Struct("<qq")
"""The number of rows and their length. A stream is sound only for those, so they are part of its key."""
_LAST_FILTER = 4
_LEVELS = bytes(range(256))


class Png(NamedTuple):
    """What decoding needs of a file."""

    height: int
    width: int
    depth: int
    samples: int
    palette: bytes | None
    content: bytes
    """Its inflated rows. Or, if that is known to be sound, their `_SHAPE` and then their deflated stream."""
    is_inflated: bool

    @property
    def stride(self) -> int:
        return 1 + (self.width * self.samples * self.depth + 7) // 8

    def rows(self, count: int) -> bytes:
        """At least the first `count` inflated rows."""
        if self.is_inflated:
            return self.content
        return zlib_ng.decompressobj().decompress(
            memoryview(self.content)[_SHAPE.size :], count * self.stride
        )

    def colours(self, channels: int) -> bytes | None:
        """The pixel for each level of the first sample, or None where a pixel is just its first samples."""
        if self.samples > 2 or (self.depth == 8 and self.samples == channels):
            return None
        if self.palette is not None:
            return _LEVELS if channels == 1 else self.palette.ljust(768, b"\0")
        greys = np.arange(256, dtype=np.uint8) * (255 // ((1 << self.depth) - 1))
        return greys.repeat(channels).tobytes()


def sizes(buffers: Sequence[Any]) -> list[tuple[int, int] | None]:
    images = [opened(buffer, IMAGE_CLASS) for buffer in buffers]
    return [None if image is None else (image.height, image.width) for image in images]


def _bodies(data: Any, start: int) -> tuple[list[memoryview], int] | None:
    """The bodies of the IDAT chunks from the one at `start`, and where they end, if another chunk follows."""
    view, end = memoryview(data), start - 12
    bodies: list[memoryview] = []
    while end + 12 <= len(view):
        length, kind = _CHUNK.unpack_from(view, end + 4)
        if kind != b"IDAT":
            return bodies, end
        bodies.append(view[end + 12 : end + 12 + length])
        end += 12 + length
    return None


def _read_last_chunks(image: Any, end: int) -> None:
    """Has Pillow read what follows the pixels, as its `load` does. That may add to `info`, or raise."""
    image.fp.seek(end)
    image._PngImageFile__idat = 0
    image.load_end()


def _checked(
    kernels: Kernels, image: Any, data: Any, index: JpegIndex | None, file: Any = None
) -> tuple[Png, int] | None:
    """A newly opened file and the end of its pixels, if those are sound and the kernel takes them."""
    if len(image.tile) != 1 or image.info.get("interlace") or image.custom_mimetype or image.decoderconfig:
        return None
    decoder, extent, start, raw = image.tile[0]
    layout = _LAYOUTS.get((image.mode, raw)) if (decoder, extent) == ("zip", (0, 0, *image.size)) else None
    if layout is None or (found := _bodies(data, start)) is None:
        return None
    palette = None
    if image.mode == "P":
        order, palette = image.palette.getdata() if image.palette else (None, b"")
        if order != "RGB" or image.palette.mode != "RGB" or len(palette) not in range(3, 3 * 256 + 1, 3):
            return None
    png = Png(image.height, image.width, *layout, palette, b"", False)
    content = b"".join([_SHAPE.pack(png.height, png.stride), *found[0]])
    if index is not None and index.holds(kernels, content):
        return png._replace(content=content), found[1]
    size, inflater = png.height * png.stride, zlib_ng.decompressobj()
    try:
        rows = inflater.decompress(memoryview(content)[_SHAPE.size :], size + 1)
    except (zlib_ng.error, OverflowError):  # type: ignore[misc]
        return None
    if len(rows) != size or not inflater.eof or max(rows[:: png.stride]) > _LAST_FILTER:
        return None
    if index is not None:
        (index if file is None else index.for_file(kernels, content, file)).add_sound(kernels, content)
    return png._replace(content=rows, is_inflated=True), found[1]


def _ended(data: Any, end: int) -> Image.Image | None:
    """The file, opened afresh and read to its end but for the pixels, or None if Pillow fails on that."""
    try:
        _read_last_chunks(image := IMAGE_CLASS(io.BytesIO(data)), end)
    except Exception:
        return None
    return image


def _is_last(data: Any, end: int) -> bool:
    return _CHUNK.unpack_from(data, end + 4)[1] == b"IEND"


def hold(image: Any, data: bytes, index: JpegIndex | None) -> tuple[Png, int, JpegIndex | None] | None:
    kernels = _compiled.current()
    found = kernels and image.mode != "1" and _checked(kernels, image, data, index, image.fp)
    if not found or not (_is_last(data, found[1]) or _ended(data, found[1])):
        return None
    _read_last_chunks(image, found[1])
    return found[0], len(found[0].content), None


def _from_bytes(kernels: Kernels, data: Any, channels: int, index: JpegIndex | None) -> Png | None:
    image = opened(data, IMAGE_CLASS)
    if image is None or channels not in (3, len(image.getbands())) or (image.mode, channels) == ("1", 1):
        return None
    if (found := _checked(kernels, image, data, index)) is None:
        return None
    image = image if _is_last(data, found[1]) else _ended(data, found[1])
    # Pillow warns when it drops a palette's degrees of transparency.
    warns = image is None or (channels == 3 and isinstance(image.info.get("transparency"), bytes))
    return None if warns else found[0]


def decode(files: Sequence[Any], windows: Windows, out: Outputs, index: JpegIndex | None) -> list[int]:
    if (kernels := _compiled.current()) is None:
        return list(range(len(files)))
    set_windows(table := Table(len(files)), windows, out)
    # A file is unfiltered while its inflated rows are in the processor's cache.
    for row, (file, (top, _, height, _)) in enumerate(zip(files, windows.crop.tolist(), strict=True)):
        channels = out[row].shape[2]
        png = file if type(file) is Png else _from_bytes(kernels, file, channels, index)
        if png is not None and top + height > 0:
            rows, colours, stride = png.rows(top + height), png.colours(channels), png.stride
            source, pixels = addresses([rows, colours])
            table.set(row, jobs.SOURCE, source, len(rows), len(rows) // stride, png.width, channels, stride)
            table.set(row, jobs.DEPTH, png.depth, png.samples, pixels)
            kernels.unfilter(table, row, windows.interpolation)
    return [row for row, status in enumerate(table[jobs.STATUS]) if status != jobs.DONE]


def whole(file: Png, channels: int) -> np.ndarray:
    pixels = np.empty((file.height, file.width, channels), np.uint8)
    decode([file], one_window((0, 0, file.height, file.width)), [pixels], None)
    return pixels
