"""Image files to RGB pixels, exactly as Pillow decodes them."""

import contextlib
import io
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from native.host import _cache, _lazy
from native.host._codecs import fast_pixels

_WIDE_MODES = frozenset({"I", "F", "I;16", "I;16L", "I;16B", "I;16N"})
# Taken by the first thread that sees a clipped image, and never released.
_clip_warning = threading.Lock()


def decode_rgb(encoded: Any, name: object) -> np.ndarray:
    """Pillow's `convert("RGB")` of bytes, or of a file that it closes, as a new `(H, W, 3)` uint8 array.

    The format comes from the content, and EXIF orientation is not applied. The GIL is released while
    decoding. A damaged file raises an `OSError` that calls it `name`. Pillow's `Image.MAX_IMAGE_PIXELS` and
    `ImageFile.LOAD_TRUNCATED_IMAGES` apply.
    """
    is_file = isinstance(encoded, io.IOBase)
    if not is_file and (pixels := fast_pixels(encoded)) is not None:
        return pixels
    with encoded if is_file else io.BytesIO(encoded) as file, naming(name):
        image = Image.open(file)
        image.load()
    return np.array(_to_rgb(image, name))


def open_rgb(path: str | os.PathLike[str]) -> Image.Image:
    """`Image.open(path).convert("RGB")`, with errors that name the file. See also `ImageCache.serving`."""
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
        decoded.append(load(may_defer=False))
        return np.asarray(decoded[0]), True

    def read_info() -> dict[Any, Any]:
        if not decoded:
            with opener() as file, naming(name):
                # A JPEG's is all in its header. Other formats find some of theirs as they load.
                if (image := Image.open(file)).format == "JPEG":
                    return image.info
            decode()
        return decoded[0].info

    if (cache := _cache.current.get()) is not None:
        path, text = cache_id()
        if (found := cache._load_with_info(path, text + "open_rgb", decode, read_info)) is not None:
            if decoded:
                return decoded[0]
            image = _lazy.image_of(found[0])
            image.info = found[1]
            return image
    return load(may_defer=True)


def open_image(path: str | os.PathLike[str]) -> Image.Image:
    """`Image.open(path)` in its own mode, loaded or pending. The file is closed, and errors name it."""
    with open(path, "rb") as file, naming(path):
        if not _lazy.defer(image := Image.open(file)):
            image.load()
    image.filename = os.fspath(path)
    return image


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
