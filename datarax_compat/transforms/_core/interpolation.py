"""The ways to name an interpolation."""

from enum import Enum
from typing import Any, TypeAlias

from native import host


class InterpolationMode(Enum):
    """How to compute a pixel that lies between others.

    On tensors, NEAREST picks other pixels than Pillow does, and NEAREST_EXACT picks the same. BOX and
    HAMMING are for PIL images only.
    """

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


Interpolation: TypeAlias = InterpolationMode | int | str
pil_modes_mapping = {mode: int(host.RESAMPLING[mode.value]) for mode in InterpolationMode}
_BY_PILLOW = {code: mode.value for mode, code in reversed(pil_modes_mapping.items())}


def interpolation_name(value: Any) -> str:
    """The name that `native` uses, for our mode or torchvision's, a Pillow constant, or such a name.

    >>> interpolation_name(InterpolationMode.BICUBIC), interpolation_name(0)
    ('bicubic', 'nearest')
    """
    if isinstance(value, int):
        if value not in _BY_PILLOW:
            raise KeyError(f"Pillow has no interpolation {value}. Use an InterpolationMode.")
        return _BY_PILLOW[value]
    name = value._value_ if isinstance(value, Enum) else value
    if not isinstance(name, str) or name not in host.RESAMPLING:
        raise ValueError(
            "interpolation must be an InterpolationMode, a Pillow constant or one of "
            f"{list(host.RESAMPLING)}, but got {value!r}."
        )
    return name


def v1_interpolation_name(value: Any) -> str:
    """As `interpolation_name`, but v1 takes no strings."""
    if not isinstance(value, Enum | int):
        raise TypeError(
            f"interpolation must be an InterpolationMode or a Pillow constant, but got {value!r}."
        )
    return interpolation_name(value)
