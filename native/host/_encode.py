"""Planar pixels to encoded images."""

import io
import os
from typing import IO, Any

import numpy as np
from PIL import Image


def encode_jpeg(image: np.ndarray, quality: int = 75) -> bytes:
    """A `(1 or 3, H, W)` uint8 image as a JPEG with 4:2:0 chroma. `quality` is from 1 to 100."""
    if not 1 <= quality <= 100:
        raise ValueError(f"quality must be from 1 to 100, but is {quality}.")
    return _encode(image, "JPEG", quality=quality)


def encode_png(image: np.ndarray, compression_level: int = 6) -> bytes:
    """A `(1 or 3, H, W)` uint8 image as a PNG. `compression_level` is from 0 to 9."""
    if not 0 <= compression_level <= 9:
        raise RuntimeError(f"compression_level must be from 0 to 9, but is {compression_level}.")
    return _encode(image, "PNG", compress_level=compression_level)


def save_float_image(
    image: np.ndarray, file: str | os.PathLike[str] | IO[bytes], format: str | None = None
) -> None:
    """Saves a `(C, H, W)` float image, clipped to [0, 1]. By default the file's name gives the format."""
    if image.dtype.kind in "biu":
        raise RuntimeError(
            f"Saving needs floats in [0, 1], but the image is {image.dtype}. Divide it by 255 first."
        )
    if image.ndim != 3 or not 1 <= len(image) <= 4:
        raise TypeError(f"Saving needs the shape (C, H, W) with 1 to 4 channels, but got {image.shape}.")
    levels = np.nan_to_num(np.clip(image * 255 + 0.5, 0, 255))
    _to_pil(levels.astype(np.uint8)).save(file, format)


def _encode(image: np.ndarray, format: str, **options: Any) -> bytes:
    if image.dtype != np.uint8 or image.ndim != 3 or len(image) not in (1, 3) or not image.size:
        raise RuntimeError(
            f"Encoding a {format} needs a uint8 image of shape (1, H, W) or (3, H, W), but got "
            f"{image.dtype} of shape {image.shape}."
        )
    file = io.BytesIO()
    _to_pil(image).save(file, format, **options)
    return file.getvalue()


def _to_pil(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
