"""Affine, perspective and elastic warps of images. Points are (x, y) in pixels, and angles are degrees.

`fill` is the colour outside the image: None for black, a number, or one for each channel.
"""

import math
from typing import Any

import jax
import numpy as np
from PIL import Image

from datarax_compat.transforms._ops.convert import get_size
from datarax_compat.transforms._ops.interpolation import Interpolation, InterpolationMode, interpolation_name
from datarax_compat.transforms._ops.values import Fill, Value, array_of, on_pixels, plain
from native import functional, kernels
from native.kernels import Array


def checked_angle(angle: Any) -> Any:
    if not isinstance(angle, (int, float, jax.Array)):
        raise TypeError(
            f"angle must be an int or a float, but got {type(angle).__name__}. Pass float(angle)."
        )
    return plain(angle)


def checked_pair(pair: Any, name: str) -> Any:
    if not isinstance(pair, (list, tuple, jax.Array)):
        raise TypeError(f"{name} must be a list or tuple of x and y, but got {pair!r}.")
    if len(pair) != 2:
        raise ValueError(f"{name} must be two numbers, for x and y, but got {pair!r}.")
    return plain(pair)


def checked_center(center: Any) -> Any:
    return None if center is None else checked_pair(center, "center")


def affine_arguments(angle: Any, translate: Any, scale: Any, shear: Any) -> tuple[Any, Any, Any, Any]:
    """A lone number shears along x, and a list of one shears along both axes."""
    angle, translate = checked_angle(angle), checked_pair(translate, "translate")
    if isinstance(shear, (int, float, np.number)) or (isinstance(shear, jax.Array) and not shear.ndim):
        shear = [shear, 0.0]
    elif isinstance(shear, (list, tuple)) and len(shear) == 1:
        shear = [shear[0], shear[0]]
    return angle, translate, plain(scale), checked_pair(shear, "shear")


def _checked_fill(fill: Any) -> Any:
    fill = plain(fill)
    if not (fill is None or isinstance(fill, (int, float, list, jax.Array))):
        raise ValueError(f"fill must be None, a number or one for each channel, but got {fill!r}.")
    return fill


def affine(
    inpt: Value,
    angle: float,
    translate: list[float],
    scale: float,
    shear: list[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: list[float] | None = None,
) -> Value:
    """Shear, scale and turn clockwise about `center`, by default the middle, and then move by `translate`."""
    name, motion = interpolation_name(interpolation), affine_arguments(angle, translate, scale, shear)
    return on_pixels(functional.affine, inpt, *motion, name, _checked_fill(fill), checked_center(center))


def rotate(
    inpt: Value,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: list[float] | None = None,
    fill: Fill = None,
) -> Value:
    """Turn anticlockwise about `center`, by default the middle. With `expand` the result holds it all."""
    name, angle = interpolation_name(interpolation), plain(angle)
    if center is None and not isinstance(inpt, Image.Image) and not isinstance(angle, jax.Array):
        height, width = get_size(inpt)
        if angle % (90 if expand or height == width else 180) == 0:
            # Pixels land on pixels, so every interpolation is accepted and gives the same.
            return on_pixels(functional.rotate, inpt, angle, "nearest", expand)
    return turn(inpt, angle, name, expand, plain(center), fill)


def turn(inpt: Value, angle: Any, interpolation: str, expand: bool, center: Any, fill: Fill) -> Value:
    if expand and isinstance(angle, int | float) and angle % 180 == 90 and not isinstance(inpt, Image.Image):
        # torch's cosine of a right angle is not quite zero, so the canvas may gain a row and a column.
        angle = math.nextafter(angle, math.inf)
    return on_pixels(functional.rotate, inpt, angle, interpolation, expand, center, _checked_fill(fill))


def perspective_coefficients(startpoints: Any, endpoints: Any, coefficients: Any) -> Any:
    has_points = startpoints is not None and endpoints is not None
    if has_points == (coefficients is not None):
        raise ValueError("Give either startpoints and endpoints, or coefficients, and None for the other.")
    if has_points:
        return kernels.perspective_coefficients(plain(startpoints), plain(endpoints))
    if len(coefficients) != 8:
        raise ValueError(f"A perspective has 8 coefficients, but got {len(coefficients)}.")
    return plain(coefficients)


def perspective(
    inpt: Value,
    startpoints: list[list[int]] | None,
    endpoints: list[list[int]] | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
    coefficients: list[float] | None = None,
) -> Value:
    """Take four `startpoints` to four `endpoints`, or with None for those, warp by 8 `coefficients`."""
    numbers, name = (
        perspective_coefficients(startpoints, endpoints, coefficients),
        interpolation_name(interpolation),
    )
    return on_pixels(functional.perspective, inpt, numbers, name, _checked_fill(fill))


def checked_displacement(displacement: Value, size: Any, inpt: Value) -> Array:
    """The field as an array, which is on the host unless `inpt` is a `jax.Array`."""
    field = array_of(displacement, "displacement")
    if field.shape != (1, *size, 2):
        raise ValueError(f"displacement must have the shape {(1, *size, 2)}, but got {field.shape}.")
    return field if isinstance(inpt, jax.Array) else np.asarray(field)


def elastic(
    inpt: Value,
    displacement: Value,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Value:
    """Show at each pixel the input at an offset: a tensor `(1, H, W, 2)`, in halves of width and height."""
    field, name = checked_displacement(displacement, get_size(inpt), inpt), interpolation_name(interpolation)
    if isinstance(inpt, Image.Image) and inpt.mode in ("1", "P"):
        # As in Pillow's own warps: a blend of two indices would be a third, unrelated colour.
        name = "nearest"
    return on_pixels(functional.elastic, inpt, field, name, _checked_fill(fill))
