"""Changes that map each level to another. An argument may be traced where the image is an array."""

import math
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from native import kernels
from native.functional._planes import Picture, Planes, either
from native.functional._recording import Form, are_integers, are_numbers, call_of, recorded
from native.functional._steps import Call, HostCall
from native.kernels import Scalar, namespace

__all__ = ["adjust_gamma", "autocontrast", "equalize", "invert", "posterize", "solarize"]


@recorded(lambda function, form: call_of("invert", function, form, "pixel"), keeps_info=True)
def invert(image: Picture) -> Picture:
    """The negative: white minus each level."""
    return image.replace(kernels.invert(image.data)) if isinstance(image, Planes) else ImageOps.invert(image)


def _posterize(image: Picture, bits: Scalar) -> Picture:
    return posterize(image, namespace(bits).asarray(bits).astype(np.int32))


def _posterize_step(function: Any, form: Form, bits: Any) -> Call | None:
    fits = are_integers(bits) and 1 <= bits <= 8
    return call_of("posterize", _posterize, form, "pixel", (), (bits,)) if fits else None


@recorded(_posterize_step, keeps_info=True)
def posterize(image: Picture, bits: Scalar) -> Picture:
    """Keep the highest `bits` bits of each level, from 0 to 8."""
    if isinstance(image, Planes):
        return image.replace(kernels.posterize(image.data, bits))
    return ImageOps.posterize(image, bits.item() if hasattr(bits, "item") else bits)


def _solarize_step(function: Any, form: Form, threshold: Any) -> Call | None:
    if not are_numbers(threshold, most=256 if form.pillow else kernels.max_level(form.dtype)):
        return None
    # Pillow compares in float64, and a whole level means the same in float32.
    level = math.ceil(threshold) if form.pillow else threshold
    return call_of("solarize", function, form, "pixel", (), (level,))


@recorded(_solarize_step, keeps_info=True)
def solarize(image: Picture, threshold: Scalar) -> Picture:
    """Invert the levels at or above `threshold`, which is on the image's scale."""
    return either(
        image,
        lambda pil: ImageOps.solarize(pil, threshold),
        lambda data, pillow: kernels.solarize(data, threshold, pillow=pillow),
        threshold,
    )


def _autocontrast_step(function: Any, form: Form) -> Call:
    return call_of("autocontrast", function, form, "histogram")


@recorded(_autocontrast_step, keeps_info=True)
def autocontrast(image: Picture) -> Picture:
    """Stretch each channel to span black to white."""
    return either(
        image, ImageOps.autocontrast, lambda data, pillow: kernels.autocontrast(data, pillow=pillow)
    )


@recorded(lambda function, form: call_of("equalize", function, form, "histogram"), keeps_info=True)
def equalize(image: Picture) -> Picture:
    """Flatten the histogram of each channel."""
    return either(image, ImageOps.equalize, lambda data, _: kernels.equalize(data))


def _gamma_step(
    function: Any, form: Form, gamma: Any, gain: Any = 1.0, clamps: bool = True
) -> HostCall | None:
    fits = are_numbers(gamma, gain, least=0, most=1e3)
    return HostCall(function, form.pillow, (gamma, gain, clamps), is_pointwise=True) if fits else None


@recorded(_gamma_step, keeps_info=True)
def adjust_gamma(image: Picture, gamma: Scalar, gain: Scalar = 1.0, clamps: bool = True) -> Picture:
    """`gain * level**gamma` on the scale [0, 1]. A gamma above 1 darkens.

    Without `clamps`, a float image may leave that range.
    """

    def on_pillow(pil: Image.Image) -> Image.Image:
        if gamma < 0:
            raise ValueError(
                f"gamma must be 0 or more, but got {gamma}. A value of 1 keeps the image as it is."
            )
        table = [int(255.999 * float(gain) * (level / 255) ** float(gamma)) for level in range(256)]
        return pil.convert("RGB").point(table * 3).convert(pil.mode)

    return either(
        image, on_pillow, lambda data, _: kernels.adjust_gamma(data, gamma, gain, clamps), gamma, gain
    )
