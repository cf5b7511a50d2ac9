"""The steps of timm's augmentation policies: how a magnitude becomes an argument, and what it does."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from native import functional as F
from native import host, kernels
from native._core import checks
from native._operators import arguments
from native._operators.shifts import shift_lines
from native.functional import Picture, Size
from native.functional._planes import either
from native.kernels import Array, Scalar, namespace


class Ramp(NamedTuple):
    """An argument that goes from `start` at magnitude 0 to `start + reach` at 10, within `low` and `high`."""

    start: float = 0.0
    reach: float = 0.0
    low: float = -math.inf
    high: float = math.inf
    signed: bool = False
    """Whether it goes the other way half of the time."""
    whole: bool = False
    """Whether it moves in whole numbers."""


def along(ramp: Sequence[Scalar] | Array, magnitude: Scalar, coin: Scalar) -> Scalar:
    """The argument at `magnitude` on a `Ramp`, whose fields may be traced."""
    start, reach, low, high, signed, whole = ramp
    xp = namespace(reach, magnitude, coin)
    change = magnitude / 10 * reach
    # In float32, a product that should be whole can fall just short.
    change = xp.where(whole, xp.trunc(change if xp is np else change * (1 + 1e-6)), change)
    return xp.minimum(xp.maximum(start + xp.where((signed > 0) & (coin > 0.5), -change, change), low), high)


_BLENDS = ("Brightness", "Color", "Contrast", "Sharpness")
_STEPS: dict[str, tuple[str, Ramp]] = {
    **{name: (name, Ramp()) for name in ("AutoContrast", "Equalize", "Invert")},
    **{name: (name, Ramp(0.1, 1.8)) for name in _BLENDS},
    **{f"{name}Increasing": (name, Ramp(1.0, 0.9, low=0.1, signed=True)) for name in _BLENDS},
    "Desaturate": ("Desaturate", Ramp(0.5, 0.5, high=1.0)),
    "GaussianBlur": ("GaussianBlur", Ramp(0.1, 2.0 - 0.1, high=2.0)),
    "GaussianBlurRand": ("GaussianBlur", Ramp(0.0, 2.0, high=2.0)),
    "Posterize": ("Posterize", Ramp(0, 4, high=8, whole=True)),
    "PosterizeIncreasing": ("Posterize", Ramp(4, -4, low=0, whole=True)),
    "PosterizeOriginal": ("Posterize", Ramp(4, 4, high=8, whole=True)),
    "Solarize": ("Solarize", Ramp(0, 256, high=256, whole=True)),
    "SolarizeIncreasing": ("Solarize", Ramp(256, -256, low=0, whole=True)),
    "SolarizeAdd": ("SolarizeAdd", Ramp(0, 110, high=128, whole=True)),
    "Rotate": ("Rotate", Ramp(0, 30.0, signed=True)),
    **{name: (name, Ramp(0, 0.3, signed=True)) for name in ("ShearX", "ShearY")},
    **{
        name: (name, Ramp(signed=True))
        for name in ("TranslateX", "TranslateY", "TranslateXRel", "TranslateYRel")
    },
}
"""For each name of a step, its operation and the ramp of that operation's argument."""

ACROSS = ("ShearX", "TranslateX", "TranslateXRel")
DOWN = ("ShearY", "TranslateY", "TranslateYRel")
WARPS = ("Rotate", *ACROSS, *DOWN)


@dataclasses.dataclass(frozen=True)
class PolicyStep:
    """One step of a `PolicyAugment`, with timm's name for it and timm's scale of magnitudes.

    >>> PolicyStep("Rotate").argument(5, coin=0.9)
    -15.0

    Attributes:
        name: such as "Rotate" or "ColorIncreasing". The error for a wrong one lists them all.
        p: the probability that it acts, once it is chosen.
        magnitude: its strength, usually from 0 to 10.
        magnitude_std: the deviation of normal noise on the magnitude. Infinity draws it evenly from 0 up.
        magnitude_max: the limit of the drawn magnitude.
        translate_const: the pixels that "TranslateX" and "TranslateY" move at magnitude 10.
        translate_pct: likewise, the share of the image's side for "TranslateXRel" and "TranslateYRel".
    """

    name: str
    p: float = 0.5
    magnitude: float = 10
    magnitude_std: float = 0
    magnitude_max: float = 10
    translate_const: float = 250
    translate_pct: float = 0.45

    def __post_init__(self) -> None:
        checks.one_of("A step's name", self.name, _STEPS)
        arguments.number("p", self.p, 0, 1)
        for field in dataclasses.fields(self)[2:]:
            value = getattr(self, field.name)
            # Nearly every value is a plain number, and a step is made for each eager call.
            if not (type(value) in (int, float) and value >= 0):
                arguments.number(field.name, value, least=0)

    @property
    def is_warp(self) -> bool:
        """Whether it moves pixels, and so has a use for an interpolation and a fill."""
        return self._operation in WARPS

    @property
    def needs_coin(self) -> bool:
        """Whether `argument` depends on `coin`."""
        return self._ramp.signed or self.name == "GaussianBlurRand"

    def argument(self, magnitude: float, coin: float = 0.0) -> float:
        """What `apply` takes for a drawn magnitude, such as degrees, a factor or a number of bits.

        `coin` is a uniform draw from [0, 1). It gives the sign, or the share of a blur's range.
        """
        value = float(along(self._ramp, max(0.0, min(magnitude, self.magnitude_max)), coin))
        return 0.1 + (value - 0.1) * coin if self.name == "GaussianBlurRand" else value

    def apply(
        self, image: Picture, argument: Scalar, interpolation: str = "bicubic", fill: Any = 128
    ) -> Picture:
        """The changed image. `argument` may be traced where the image is an array."""
        if not self.is_warp:
            return RECOLOURINGS[self._operation](image, argument)
        if self._operation == "Rotate":
            return F.rotate(image, argument, interpolation, fill=fill)
        slope, shift = (factor * argument for factor in self._line_factors(F.size_of(image)))
        return shift_image(image, self._operation in DOWN, slope, shift, interpolation, fill)

    @property
    def _operation(self) -> str:
        return _STEPS[self.name][0]

    @property
    def _ramp(self) -> Ramp:
        ramp = _STEPS[self.name][1]
        if self.name.startswith("Translate"):
            return ramp._replace(reach=self.translate_pct if "Rel" in self.name else self.translate_const)
        return ramp

    def _line_factors(self, size: Size) -> tuple[int, int]:
        """The slope and the shift in pixels of a shear or a translation, for an argument of 1."""
        if self.name.startswith("Shear"):
            return 1, 0
        return 0, {"TranslateXRel": size[1], "TranslateYRel": size[0]}.get(self.name, 1)


def shift_image(
    image: Picture, down: bool, slope: Scalar, shift: Scalar, interpolation: str, fill: Any
) -> Picture:
    """Show each row, or with `down` each column, from `shift + slope * its position` pixels further on."""

    def on_pillow(pil: Image.Image) -> Image.Image:
        rows = (1, 0, 0, slope, 1, shift) if down else (1, slope, shift, 0, 1, 0)
        return pil.transform(
            pil.size,
            Image.Transform.AFFINE,
            list(map(float, rows)),
            host.RESAMPLING[interpolation],
            fillcolor=host.fill_colour(fill, pil),
        )

    def on_planes(data: Array, pillow: bool) -> Array:
        if interpolation != "nearest" and namespace(data, slope, shift) is not np:
            return shift_lines(data, down, slope, shift, interpolation, fill)
        middle = shift + slope * data.shape[-1 if down else -2] / 2
        matrix = (1, 0, 0, slope, 1, middle) if down else (1, slope, middle, 0, 1, 0)
        return kernels.warp_affine(data, matrix, interpolation=interpolation, fill=fill, pillow=True)

    return either(image, on_pillow, on_planes, slope, shift)


def _map_levels(image: Picture, change: Callable[[Array, Array], Array], argument: Scalar) -> Picture:
    """Apply `change(int32 levels, whole argument)` to every level."""
    whole = namespace(argument).asarray(argument).astype(np.int32)
    return either(
        image,
        lambda pil: pil.point(change(np.arange(256), whole).tolist() * len(pil.getbands())),
        lambda data, _: change(data.astype(np.int32), whole).astype(np.uint8),
        argument,
    )


def _keep_bits(levels: Array, bits: Array) -> Array:
    # Unlike Pillow's own posterize, this can keep no bits.
    return levels & (0xFF00 >> bits)


def _lift_shadows(levels: Array, amount: Array) -> Array:
    return levels + (levels < 128) * amount


def _solarize_add(image: Picture, amount: Scalar) -> Picture:
    if isinstance(image, Image.Image) and image.mode not in ("L", "RGB"):
        return image
    return _map_levels(image, _lift_shadows, amount)


def _blur(image: Picture, radius: Scalar) -> Picture:
    def on_planes(data: Array, pillow: bool) -> Array:
        raise TypeError(
            "The step GaussianBlur is Pillow's own, and runs only on the host, on one grey or RGB image at a "
            "time. Run it in a loader or a Pipeline, or leave that step out."
        )

    return either(image, lambda pil: pil.filter(ImageFilter.GaussianBlur(float(radius))), on_planes, radius)


RECOLOURINGS: dict[str, Callable[[Picture, Scalar], Picture]] = {
    "AutoContrast": lambda image, _: F.autocontrast(image),
    "Equalize": lambda image, _: F.equalize(image),
    "Invert": lambda image, _: F.invert(image),
    "Brightness": F.adjust_brightness,
    "Color": F.adjust_saturation,
    "Contrast": F.adjust_contrast,
    "Sharpness": F.adjust_sharpness,
    "Desaturate": lambda image, share: F.adjust_saturation(image, 1.0 - share),
    "GaussianBlur": _blur,
    "Posterize": lambda image, bits: _map_levels(image, _keep_bits, bits),
    "Solarize": F.solarize,
    "SolarizeAdd": _solarize_add,
}
