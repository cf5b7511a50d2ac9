"""v1's warps. Points are (x, y) in pixels, and angles are degrees.

`fill` is the colour outside the image: None for black, a number, or one for each channel. Tensors take
NEAREST and BILINEAR, and PIL images BICUBIC too.
"""

import warnings

from datarax_compat.transforms._ops import warps
from datarax_compat.transforms._ops.interpolation import InterpolationMode, v1_interpolation_name
from datarax_compat.transforms._ops.values import Fill, Value, planar


def _warpable(img: Value) -> Value:
    return planar(img, RuntimeError, RuntimeError)


def affine(
    img: Value,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    interpolation: InterpolationMode = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: list[float] | None = None,
) -> Value:
    """Shear, scale and turn clockwise about `center`, by default the middle, and then move by `translate`."""
    name = v1_interpolation_name(interpolation)
    return warps.affine(_warpable(img), angle, translate, scale, shear, name, fill, center)


def rotate(
    img: Value,
    angle: float,
    interpolation: InterpolationMode = InterpolationMode.NEAREST,
    expand: bool = False,
    center: list[float] | None = None,
    fill: Fill = None,
) -> Value:
    """Turn anticlockwise about `center`, by default the middle. With `expand` the result holds it all."""
    name, angle = v1_interpolation_name(interpolation), warps.checked_angle(angle)
    return warps.turn(_warpable(img), angle, name, expand, warps.checked_center(center), fill)


def perspective(
    img: Value,
    startpoints: list[list[int]],
    endpoints: list[list[int]],
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Value:
    """Take four `startpoints` to four `endpoints`, keeping the size."""
    if startpoints is None or endpoints is None:
        raise TypeError("startpoints and endpoints must each be four corners. v2 also takes coefficients.")
    return warps.perspective(
        _warpable(img), startpoints, endpoints, v1_interpolation_name(interpolation), fill
    )


def elastic_transform(
    img: Value,
    displacement: Value,
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Value:
    """Show at each pixel the input at an offset: a tensor `(1, H, W, 2)`, in halves of width and height."""
    if isinstance(interpolation, int):
        warnings.warn("Give interpolation as an InterpolationMode, not as a Pillow constant.", stacklevel=2)
    return warps.elastic(_warpable(img), displacement, v1_interpolation_name(interpolation), fill)
