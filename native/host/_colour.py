"""`ColorJitter`'s four changes of an RGB image: by Pillow, and by the kernel that gives the same pixels."""

import functools
import struct

import numpy as np
from PIL import Image, ImageEnhance

from native.host._calls import Kernels, address
from native.host._kernels import jobs

_ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
}


def _hue_steps(factor: float) -> int:
    return int(factor * 255) % 256


def colour_by_pillow(image: Image.Image, quality: str, factor: float) -> Image.Image:
    """`quality` is one of `jobs.QUALITIES`."""
    if quality != "hue":
        return _ENHANCERS[quality](image).enhance(factor)
    steps, same = _hue_steps(factor), list(range(256))
    return image.convert("HSV").point(same[steps:] + same[:steps] + same + same).convert(image.mode)


def colour_by_kernel(kernels: Kernels, pixels: np.ndarray, quality: str, factor: float) -> np.ndarray:
    """For `(H, W, 3)` uint8 pixels that aren't empty, and a factor that float32 holds."""
    source = np.ascontiguousarray(pixels)
    target = np.empty_like(source)
    amount = _hue_steps(factor) if quality == "hue" else struct.unpack("i", struct.pack("f", factor))[0]
    kind, ties = jobs.QUALITIES.index(quality), _short_hues()
    kernels.functions["colour"](kind, address(source), address(target), source.size, amount, address(ties))
    return target


def colour_wheel() -> np.ndarray:
    """`(1, 255, 3)` pure colours, whose hues are exactly 0 to 254 255ths of a turn."""
    distance = np.abs((6 * np.arange(255)[:, None] - [0, 510, 1020] + 765) % 1530 - 765)
    return np.clip(510 - distance, 0, 255).astype(np.uint8)[None]


@functools.cache
def _short_hues() -> np.ndarray:
    """256 bits, set for each exact hue that Pillow's rounding puts a step too low."""
    hues = np.asarray(Image.fromarray(colour_wheel()).convert("HSV"))[0, :, 0]
    return np.packbits(hues < np.arange(255), bitorder="little").view("<i8")
