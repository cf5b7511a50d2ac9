"""Image files to RGB pixels, exactly as Pillow decodes them."""

import contextlib
import io
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from native.host import _cache, _lazy
from native.host._jpeg import decode_jpegs, jpeg_sizes
from native.host._jpeg_index import default_index
from native.host._windows import one_window

Rows = Callable[[tuple[int, int]], int]
_WIDE_MODES = frozenset({"I", "F", "I;16", "I;16L", "I;16B", "I;16N"})
# Taken by the first thread that sees a clipped image, and never released.
_clip_warning = threading.Lock()


def read_rgb(path: str | os.PathLike[str]) -> np.ndarray:
    """The pixels of `Image.open(path).convert("RGB")`, as a new `(H, W, 3)` uint8 array.

    The format comes from the content, and EXIF orientation is not applied. The GIL is released while
    decoding. A damaged file raises an `OSError` that names it. Pillow's `Image.MAX_IMAGE_PIXELS` and
    `ImageFile.LOAD_TRUNCATED_IMAGES` apply.
    """
    return start_rgb(path)()


def start_rgb(path: str | os.PathLike[str], rows: Rows | None = None) -> Callable[..., np.ndarray]:
    """`read_rgb` in two halves: this reads the file, and its result decodes it.

    `rows((height, width))` may be asked how many rows are wanted. The values below those are then arbitrary.
    The result takes a flat uint8 `scratch`, and with `rows` may decode into that if it is large enough.
    """
    with open(path, "rb", buffering=0) as file:
        data = file.readall()
    size = jpeg_sizes([data])[0] if rows else None
    wanted = min(max(rows(size), 1), size[0]) if rows and size else 0

    def decode(scratch: np.ndarray | None = None) -> np.ndarray:
        if size and (pixels := _decode_top(data, size, wanted, scratch)) is not None:
            return pixels
        return decode_rgb(data, path)

    return decode


def decode_rgb(buffer: Any, name: object) -> np.ndarray:
    """`read_rgb` of a file's bytes. Errors and warnings call the file `name`."""
    if (pixels := fast_rgb(buffer)) is not None:
        return pixels
    with naming(name):
        image = Image.open(io.BytesIO(buffer))
        image.load()
    return np.array(_to_rgb(image, name))


def open_rgb(path: str | os.PathLike[str]) -> Image.Image:
    """`Image.open(path).convert("RGB")`, with `read_rgb`'s errors. See also `ImageCache.serving`."""
    return open_rgb_from(lambda: open(path, "rb"), path, lambda: (path, ""))


def open_rgb_from(opener: Callable[[], Any], name: object, cache_id: Callable[[], Any]) -> Image.Image:
    """`open_rgb` of the file object that `opener` gives. `cache_id` is as an `EncodedSource`'s."""
    decoded: list[Image.Image] = []

    def load(may_defer: bool) -> Image.Image:
        with opener() as file, naming(name):
            image = Image.open(file)
            if may_defer and (lazy := _lazy.opened_as_rgb(image)) is not None:
                return lazy
            image.load()
        return _to_rgb(image, name)

    def decode() -> tuple[np.ndarray, bool]:
        decoded.append(image := load(may_defer=False))
        # A cache holds no metadata, and a transform may read the orientation. An empty array isn't kept.
        upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return np.asarray(image) if upright else np.empty((0, 0, 3), np.uint8), True

    if (cache := _cache.current.get()) is not None:
        path, text = cache_id()
        if (found := cache._load_if_room(path, text + "open_rgb", decode)) is not None:
            return decoded[0] if decoded else _lazy.image_of(found[0])
    return load(may_defer=True)


def open_image(path: str | os.PathLike[str]) -> Image.Image:
    """`Image.open(path)` in the file's own mode: loaded, with the file closed and `read_rgb`'s errors."""
    with open(path, "rb") as file, naming(path):
        image = Image.open(file)
        image.load()
    image.filename = os.fspath(path)
    return image


def fast_rgb(data: Any) -> np.ndarray | None:
    """A JPEG's `(H, W, 3)` pixels by the kernels, or None where it is left to Pillow."""
    size = jpeg_sizes([data])[0]
    return _decode_top(data, size, size[0], None) if size else None


def _decode_top(data: Any, size: tuple[int, int], rows: int, scratch: np.ndarray | None) -> np.ndarray | None:
    length = size[0] * size[1] * 3
    flat = np.empty(length, np.uint8) if scratch is None or len(scratch) < length else scratch[:length]
    pixels = flat.reshape(*size, 3)
    # Marks are of no use to a decode of the whole image.
    index = default_index() if rows < size[0] else None
    return None if decode_jpegs([data], one_window((0, 0, rows, size[1])), [pixels[:rows]], index) else pixels


def _to_rgb(image: Image.Image, path: object) -> Image.Image:
    if image.mode in _WIDE_MODES and not _clip_warning.locked():
        peak = np.asarray(image).max()
        if peak > 255 and _clip_warning.acquire(blocking=False):
            warnings.warn(
                f"{path} has values up to {peak}, and conversion to RGB clips them at 255. To keep them, "
                "give the dataset a loader that does not convert, such as loader=PIL.Image.open. "
                "Other such files will not be reported.",
                stacklevel=3,
            )
    return image.convert("RGB")


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Adds the source and the fix to Pillow's errors, which give neither."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise Image.DecompressionBombError(
            f"Cannot decode {source}: {error} The limit is twice PIL.Image.MAX_IMAGE_PIXELS, now "
            f"{Image.MAX_IMAGE_PIXELS}. If you trust the file, raise that setting or set it to None."
        ) from None
    except UnidentifiedImageError:
        raise UnidentifiedImageError(
            f"Cannot decode {source}: it is empty, or in no image format that Pillow knows. "
            "Replace or remove it."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        fix = "Replace or remove it"
        if "truncated" in str(error).lower():
            fix += ", or set PIL.ImageFile.LOAD_TRUNCATED_IMAGES = True to use the part that is there"
        kind = type(error) if isinstance(error, OSError) else OSError
        raise kind(f"Cannot decode {source}: {error}. {fix}.") from error
