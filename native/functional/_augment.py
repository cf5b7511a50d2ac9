"""The operations that the AutoAugment family chooses among, and their magnitudes."""

import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from native import kernels
from native.functional import _color, _tone
from native.functional._planes import Picture, Planes, Size, size_of
from native.functional._recording import Form, described, step_for
from native.functional._warp import rotate, warp_affine
from native.kernels import Array, Scalar, namespace

__all__ = ["augment", "augment_magnitudes"]

WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_BLENDS = ("Brightness", "Color", "Contrast", "Sharpness")
_TONES = ("Posterize", "Solarize", "AutoContrast", "Equalize")
_SPACES = {
    "AutoAugment": (*WARPS, *_BLENDS, *_TONES, "Invert"),
    "RandAugment": ("Identity", *WARPS, *_BLENDS, *_TONES),
    "TrivialAugmentWide": ("Identity", *WARPS, *_BLENDS, *_TONES),
    "AugMix": (*WARPS, *_TONES, *_BLENDS),
}


def _whole(value: Scalar) -> Scalar:
    return int(value) if namespace(value) is np else value.astype(np.int32)


def _solarize(image: Picture, level: Scalar) -> Picture:
    white = kernels.max_level(image.dtype) if isinstance(image, Planes) else 255
    return _tone.solarize(image, level if white == 255 else level / 255 * white)


RECOLOURINGS: dict[str, Callable[[Picture, Scalar], Picture]] = {
    "Identity": lambda image, _: image,
    "Brightness": lambda image, change: _color.adjust_brightness(image, 1 + change),
    "Color": lambda image, change: _color.adjust_saturation(image, 1 + change),
    "Contrast": lambda image, change: _color.adjust_contrast(image, 1 + change),
    "Sharpness": lambda image, change: _color.adjust_sharpness(image, 1 + change),
    "Posterize": lambda image, bits: _tone.posterize(image, _whole(bits)),
    "Solarize": _solarize,
    "AutoContrast": lambda image, _: _tone.autocontrast(image),
    "Equalize": lambda image, _: _tone.equalize(image),
    "Invert": lambda image, _: _tone.invert(image),
}

_BLEND_FUNCTIONS = {
    "Brightness": _color.adjust_brightness,
    "Color": _color.adjust_saturation,
    "Contrast": _color.adjust_contrast,
    "Sharpness": _color.adjust_sharpness,
}
_PLAIN_FUNCTIONS = {"AutoContrast": _tone.autocontrast, "Equalize": _tone.equalize, "Invert": _tone.invert}


def _augment_step(function: Any, form: Form, name: str, magnitude: Any, interpolation: str, fill: Any) -> Any:
    if name in _BLEND_FUNCTIONS:
        return step_for(_BLEND_FUNCTIONS[name], form, 1 + magnitude)
    if name in WARPS:
        return step_for(
            warp_affine, form, augment_matrix(name, magnitude, form.shape[:2]), interpolation, fill
        )
    if name == "Posterize":
        return step_for(_tone.posterize, form, _whole(magnitude))
    if name == "Solarize":
        return step_for(_tone.solarize, form, magnitude if form.dtype == np.uint8 else magnitude / 255)
    return step_for(_PLAIN_FUNCTIONS[name], form) if name in _PLAIN_FUNCTIONS else None


@described(_augment_step)
def augment(
    image: Picture, name: str, magnitude: Scalar = 0.0, interpolation: str = "nearest", fill: Any = None
) -> Picture:
    """One step of the AutoAugment family. `magnitude` may be traced where the image is an array.

    | name | magnitude |
    |---|---|
    | ShearX, ShearY | the slope, about the top left corner |
    | TranslateX, TranslateY | pixels, truncated |
    | Rotate | degrees, anticlockwise |
    | Brightness, Color, Contrast, Sharpness | the factor, less 1 |
    | Posterize | the bits to keep |
    | Solarize | the threshold, from 0 to 255 whatever the image's dtype |
    | AutoContrast, Equalize, Invert, Identity | has no effect |
    """
    if name in RECOLOURINGS:
        return RECOLOURINGS[name](image, magnitude)
    if name == "Rotate":
        return rotate(image, magnitude, interpolation, fill=fill)
    return warp_affine(image, augment_matrix(name, magnitude, size_of(image)), interpolation, fill)


def augment_matrix(name: str, magnitude: Scalar, size: Size) -> Array:
    """The `kernels.affine_matrix` of one of the warps."""
    if name not in WARPS:
        raise ValueError(f"The operation must be one of {[*WARPS, *RECOLOURINGS]}, but got {name!r}.")
    if name == "Rotate":
        return kernels.rotation_matrix(size, magnitude)
    rows = {
        "ShearX": (1, magnitude, magnitude * size[0] / 2, 0, 1, 0),
        "ShearY": (1, 0, 0, magnitude, 1, magnitude * size[1] / 2),
        "TranslateX": (1, 0, -_whole(magnitude), 0, 1, 0),
        "TranslateY": (1, 0, 0, 0, 1, -_whole(magnitude)),
    }
    return namespace(magnitude).asarray(rows[name], float)


class Magnitudes(NamedTuple):
    """The strengths that one operation can be given."""

    values: tuple[float, ...] | None
    """One for each bin, or None for an operation that takes no magnitude."""
    signed: bool
    """Whether the magnitude is negated half of the time."""


@functools.lru_cache(maxsize=1024)
def augment_magnitudes(
    space: str, num_bins: int, size: Size, *, v2: bool = False
) -> Mapping[str, Magnitudes]:
    """Each operation's (magnitudes for `augment`, whether they are signed), in torchvision's order.

    Args:
        space: "AutoAugment", "RandAugment", "TrivialAugmentWide" or "AugMix". Without `all_ops`, AugMix has
            only the first 9 of its operations.
        size: the image's (height, width).
        v2: round as torchvision's v2 does, which moves some thresholds across a level.

    >>> augment_magnitudes("RandAugment", 3, (32, 32))["Rotate"]
    Magnitudes(values=(0.0, 15.0, 30.0), signed=True)
    """
    if space not in _SPACES:
        raise ValueError(f"space must be one of {list(_SPACES)}, but got {space!r}.")
    if num_bins < 2:
        raise ValueError(f"There must be at least 2 bins of magnitudes, but got {num_bins}.")
    wide = space == "TrivialAugmentWide"
    down, across = (32.0 if wide else side / 3 if space == "AugMix" else 150 / 331 * side for side in size)
    shear, angle, change = (0.99, 135.0, 0.99) if wide else (0.3, 30.0, 0.9)
    reaches = zip((*WARPS, *_BLENDS), (shear, shear, across, down, angle, *[change] * 4), strict=True)
    table = {name: Magnitudes(linspace(0, reach, num_bins), True) for name, reach in reaches}

    most = 4 if space == "AugMix" else 8
    lost = np.arange(num_bins, dtype=np.float32) / np.float32((num_bins - 1) / (6 if wide else 4))
    bits = np.round(most - lost) if v2 else most - np.round(lost)
    table["Posterize"] = Magnitudes(tuple(bits.tolist()), False)
    levels = tuple(255 * part for part in linspace(1, 0, num_bins)) if v2 else linspace(255, 0, num_bins)
    table["Solarize"] = Magnitudes(levels, False)
    return MappingProxyType({name: table.get(name, Magnitudes(None, False)) for name in _SPACES[space]})


@functools.lru_cache(maxsize=1024)
def linspace(start: float, end: float, count: int) -> tuple[float, ...]:
    """As torch rounds it: a float32 step, taken from the nearer end. Truncation makes the last bit matter."""
    if count == 1:
        return (float(start),)
    first, last = np.float32(start), np.float32(end)
    step, index = float((last - first) / np.float32(count - 1)), np.arange(count)
    values = np.where(index < count // 2, first + step * index, last - step * index[::-1])
    return tuple(values.astype(np.float32).tolist())
