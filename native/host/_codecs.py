"""The formats that the kernels decode. Whatever a codec does not take is left to Pillow.

A codec is a module with the members of `Codec`, and a row in `CODECS`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from native.host import _jpeg, _png
from native.host._jpeg_index import JpegIndex
from native.host._windows import Outputs, Windows, check_outputs, one_window


class Codec(Protocol):
    """A decoder that gives Pillow's pixels, and takes no file for which Pillow raises an error or warns."""

    @property
    def IMAGE_CLASS(self) -> Any:
        """Pillow's class for such a file."""

    @property
    def FACTORY(self) -> Callable[..., Any]:
        """What Pillow registers to open one."""

    @property
    def LOADS_FASTER(self) -> bool:
        """Whether to use it even to give a PIL image all of its pixels."""

    @property
    def LEAST_BYTES(self) -> int:
        """Pillow decodes a lone file that is shorter in less time than calling the codec takes."""

    def sizes(self, buffers: Sequence[Any]) -> list[tuple[int, int] | None]:
        """Each (height, width), or None for a buffer whose header it doesn't take."""

    def hold(self, image: Any, data: bytes, index: JpegIndex) -> tuple[Any, int, JpegIndex | None] | None:
        """Checks a newly opened image's file and, only if it is sound, reads all but its pixels.

        Returns what `decode` and `whole` then need of the file, how many bytes that has, and its index.
        """

    def decode(
        self, files: Sequence[Any], windows: Windows, out: Outputs, index: JpegIndex | None
    ) -> list[int]:
        """Writes each buffer's or held file's window. Returns the rows left, whose output is arbitrary.

        An output with 3 channels gets RGB. Any other has the channels of the file's own mode.
        """

    def whole(self, file: Any, channels: int) -> np.ndarray:
        """All the pixels of a held file, for a window that `decode` has left."""


CODECS: tuple[Codec, ...] = (_jpeg, _png)


def sizes_by_codecs(buffers: Sequence[Any]) -> list[tuple[int, int] | None]:
    """Each (height, width), or None where no codec takes the header."""
    sizes = CODECS[0].sizes(buffers)
    for codec in CODECS[1:]:
        if left := [row for row, size in enumerate(sizes) if size is None]:
            for row, size in zip(left, codec.sizes([buffers[row] for row in left]), strict=True):
                sizes[row] = size
    return sizes


def decode_by_codecs(
    buffers: Sequence[Any], windows: Windows, out: Outputs, index: JpegIndex | None
) -> list[int]:
    """`Codec.decode` as RGB, for any formats. Each codec gets the rows that those before it have left."""
    check_outputs(out, [3] * len(buffers))
    rows = list(range(len(buffers)))
    for codec in CODECS:
        if not rows or not (left := codec.decode(buffers, windows, out, index)):
            return []
        if len(left) < len(rows):
            rows, buffers = [rows[at] for at in left], [buffers[at] for at in left]
            out = [out[at] for at in left]
            windows = Windows(windows.crop[left], windows.resized[left], windows.offset[left], *windows[3:])
    return rows


def fast_pixels(data: Any, channels: int = 3) -> np.ndarray | None:
    """A whole file's `(H, W, C)` pixels, as `Codec.decode` gives them, or None where it is left to Pillow."""
    for codec in CODECS:
        if len(data) >= codec.LEAST_BYTES and (size := codec.sizes([data])[0]) is not None:
            pixels = np.empty((*size, channels), np.uint8)
            # The index is of no use to a decode of the whole image.
            return None if codec.decode([data], one_window((0, 0, *size)), [pixels], None) else pixels
    return None
