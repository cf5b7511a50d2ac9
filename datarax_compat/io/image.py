"""Images to and from files and bytes. As in torchvision, a bad or missing file raises `RuntimeError`."""

import contextlib
import enum
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.utils._arrays import is_tensor, unwrap
from native import host
from native._pipeline import pending

__all__ = [
    "ImageReadMode",
    "decode_gif",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "decode_webp",
    "encode_jpeg",
    "encode_png",
    "read_file",
    "read_image",
    "write_file",
    "write_jpeg",
    "write_png",
]


class ImageReadMode(enum.Enum):
    """The channels to decode to. A function that takes a mode also takes its name, in any case."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = RGB_ALPHA


def read_file(path: str | Path) -> Tensor:
    """The file's bytes, as a 1-D uint8 Tensor."""
    with _opened(path) as file:
        return _as_tensor(file.read())


def write_file(filename: str | Path, data: Any) -> Tensor:
    """Writes a 1-D uint8 tensor's bytes to a file, and returns them."""
    content = _as_bytes(data, "data")
    try:
        Path(filename).write_bytes(content)
    except OSError as error:
        raise RuntimeError(f"Cannot write {filename}: {error.strerror}. Check its folder.") from error
    return _as_tensor(content)


def decode_image(
    input: Any, mode: ImageReadMode | str = ImageReadMode.UNCHANGED, apply_exif_orientation: bool = False
) -> Tensor:
    """Decodes a JPEG, PNG, GIF or WebP to `(C, H, W)`: uint16 for a 16-bit PNG, and otherwise uint8.

    An animated GIF gives `(N, C, H, W)`.

    Args:
        input: a path, or the file's bytes as a 1-D uint8 tensor.
        mode: the channels to give. `UNCHANGED` gives the indices of a PNG with a palette.
        apply_exif_orientation: whether to turn the image upright.
    """
    if isinstance(input, str | os.PathLike):
        return read_image(os.fspath(input), mode, apply_exif_orientation)
    return _decode(_as_bytes(input, "input"), "input", mode, apply_exif_orientation)


def read_image(
    path: str | Path,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """`decode_image` of a file."""
    with _opened(path) as file:
        if file.seekable():
            # The index of JPEGs takes a file on disk at once, and bytes in memory only when they come again.
            if (later := pending.decoded(file, _channels(mode), apply_exif_orientation)) is not None:
                return Tensor._wrap(later)
            file.seek(0)
        start = file.peek()
        # A file that starts as no image gives only that start, which decoding then refuses.
        content = start if len(start) >= 12 and not host.image_format(start) else file.read()
    return _decode_now(content, str(path), mode, apply_exif_orientation)


def decode_png(
    input: Any, mode: ImageReadMode | str = ImageReadMode.UNCHANGED, apply_exif_orientation: bool = False
) -> Tensor:
    """`decode_image` of bytes that must be a PNG."""
    return _decode(_bytes_of("PNG", input, "input"), "input", mode, apply_exif_orientation)


def decode_gif(input: Any) -> Tensor:
    """`decode_image` of bytes that must be a GIF: `(3, H, W)`, or `(N, 3, H, W)` for an animation."""
    return _decode(_bytes_of("GIF", input, "input"), "input", ImageReadMode.UNCHANGED, False)


def decode_webp(input: Any, mode: ImageReadMode | str = ImageReadMode.UNCHANGED) -> Tensor:
    """`decode_image` of bytes that must be a WebP."""
    return _decode(_bytes_of("WEBP", input, "input"), "input", mode, False)


def decode_jpeg(
    input: Any,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    device: Any = "cpu",
    apply_exif_orientation: bool = False,
) -> Any:
    """`decode_image` of bytes that must be a JPEG, or of each in a list. `device` must be the CPU."""
    if str(device).partition(":")[0] != "cpu":
        raise ValueError(
            f"JPEGs are decoded on the CPU, but device is {device!r}. Leave it out, and move the result "
            "with jax.device_put."
        )
    images = [
        _decode(_bytes_of("JPEG", data, name), name, mode, apply_exif_orientation)
        for name, data in _named(input)
    ]
    return images if isinstance(input, list) else images[0]


def encode_jpeg(input: Any, quality: int = 75) -> Any:
    """A `(1 or 3, H, W)` uint8 image as a JPEG's bytes, or each in a list. `quality` is from 1 to 100."""
    files = [
        _as_tensor(host.encode_jpeg(np.asarray(unwrap(image, name)), quality))
        for name, image in _named(input)
    ]
    return files if isinstance(input, list) else files[0]


def encode_png(input: Any, compression_level: int = 6) -> Tensor:
    """A `(1 or 3, H, W)` uint8 image as a PNG's bytes. `compression_level` is from 0 to 9."""
    return _as_tensor(host.encode_png(np.asarray(unwrap(input, "input")), compression_level))


def write_jpeg(input: Any, filename: str | Path, quality: int = 75) -> Tensor:
    """`encode_jpeg`, then `write_file`."""
    return write_file(filename, encode_jpeg(input, quality))


def write_png(input: Any, filename: str | Path, compression_level: int = 6) -> Tensor:
    """`encode_png`, then `write_file`."""
    return write_file(filename, encode_png(input, compression_level))


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader]:
    try:
        with open(path, "rb") as file:
            if not file.peek():
                raise RuntimeError(f"Cannot read {path}: it is empty. Replace or remove it.")
            yield file
    except OSError as error:
        raise RuntimeError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _as_tensor(content: bytes) -> Tensor:
    return Tensor._wrap(np.frombuffer(bytearray(content), np.uint8))


def _as_bytes(data: Any, name: str) -> bytes:
    array = as_numpy(data) if is_tensor(data) else None
    if array is None or array.dtype != np.uint8 or array.ndim != 1:
        found = f"of type {type(data).__name__}" if array is None else f"{array.dtype} of shape {array.shape}"
        raise RuntimeError(f"{name} must be a 1-D uint8 tensor, such as read_file returns, but is {found}.")
    return array.tobytes()


def _bytes_of(kind: str, data: Any, name: str) -> bytes:
    content = _as_bytes(data, name)
    if host.image_format(content) != kind:
        raise RuntimeError(
            f"{name} is not a {kind}: it starts with {content[:8]!r}. decode_image finds the format itself."
        )
    return content


def _named(input: Any) -> list[tuple[str, Any]]:
    if not isinstance(input, list):
        return [("input", input)]
    if not input or not all(map(is_tensor, input)):
        kinds = [type(item).__name__ for item in input]
        raise ValueError(f"input must list one tensor or more, and nothing else, but it holds {kinds}.")
    return [(f"input[{index}]", item) for index, item in enumerate(input)]


def _channels(mode: ImageReadMode | str) -> int | None:
    # By name, so that torchvision's own enum works in half-ported code.
    name = mode.upper() if isinstance(mode, str) else getattr(mode, "name", "")
    if name not in ImageReadMode.__members__:
        raise KeyError(f"mode must be one of {', '.join(ImageReadMode.__members__)}, but is {mode!r}.")
    return ImageReadMode[name].value or None


def _decode(content: bytes, source: str, mode: ImageReadMode | str, upright: bool) -> Tensor:
    later = pending.decoded(io.BufferedReader(io.BytesIO(content)), _channels(mode), upright)
    return _decode_now(content, source, mode, upright) if later is None else Tensor._wrap(later)


def _decode_now(content: bytes, source: str, mode: ImageReadMode | str, upright: bool) -> Tensor:
    try:
        planes = host.decode_planes(content, _channels(mode), upright=upright, source=source)
    except (OSError, Image.DecompressionBombError) as error:
        raise RuntimeError(str(error)) from error
    return Tensor._wrap(planes)
