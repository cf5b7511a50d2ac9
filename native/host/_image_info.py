"""A PIL image's `info`, such as its colour profile and EXIF data, in the form that a cache keeps."""

import fractions
import io
import pickle
from typing import Any

import numpy as np
import PIL
from PIL import PngImagePlugin, TiffImagePlugin

VERSION = 1
RECIPE = f"info {VERSION} by Pillow {PIL.__version__}"
"""Another release of Pillow may find other entries in the same file."""
_CLASSES = {
    (cls.__module__, cls.__qualname__): cls
    for cls in (fractions.Fraction, PngImagePlugin.iTXt, TiffImagePlugin.IFDRational)
}


class _Unpickler(pickle.Unpickler):
    """A cache's directory may be shared, so what it holds can name no code but Pillow's own values."""

    def find_class(self, module: str, name: str) -> Any:
        return _CLASSES[module, name]


def pack(info: dict[Any, Any]) -> np.ndarray:
    """`(N, 1, 1)` int8. It is empty, and so isn't kept, if a value is of a class that `unpack` refuses."""
    try:
        packed = np.frombuffer(pickle.dumps(info, 5), np.int8)
    except (pickle.PicklingError, TypeError, AttributeError):
        packed = np.empty(0, np.int8)
    return (packed[:0] if unpack(packed) is None else packed).reshape(-1, 1, 1)


def unpack(packed: np.ndarray) -> dict[Any, Any] | None:
    try:
        return _Unpickler(io.BytesIO(packed.data)).load()
    except Exception:
        # Pickle's errors are of many kinds. The image's file is read instead.
        return None
