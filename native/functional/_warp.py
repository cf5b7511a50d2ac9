"""Warps of PIL images and arrays. Angles, offsets and coefficients may be traced where the image is an array.

Points are (x, y) in pixels, and angles are in degrees. `fill` is the colour outside the image: None for
black, a number, or one for each channel. `interpolation` is "nearest" or "bilinear", or for images that
follow Pillow also "bicubic".
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image

from native import host, kernels
from native.functional._fixed_warps import fixed_warp_step, rotation_rows, suits
from native.functional._planes import Picture, either, on_array, size_of
from native.functional._recording import Form, are_numbers, call_of, described, plain_fill, recorded
from native.functional._steps import Call, HostCall, PlainWarp
from native.host._pending.image import Step
from native.kernels import Array, Scalar

__all__ = ["affine", "elastic", "perspective", "rotate"]

Pair = Sequence[Scalar] | Array


def _warp_step(
    label: str, function: Any, form: Form, numbers: Any, interpolation: str, fill: Any
) -> Step | None:
    numbers, colour = tuple(np.ravel(numbers).tolist()), plain_fill(fill, form)
    if colour is None or not _takes(form, interpolation) or not are_numbers(*numbers):
        return None
    is_plain = len(set(colour)) == 1
    settings = interpolation, None if fill is None else colour[:1] if is_plain else colour
    if form.pillow:
        # In float32, a compiled warp would move a few of Pillow's pixels.
        return HostCall(function, True, (*settings, *numbers))
    return call_of(label, function, form, "any", settings, numbers, PlainWarp if is_plain else Call, True)


def _takes(form: Form, interpolation: str) -> bool:
    return interpolation in ("nearest", "bilinear") or (form.pillow and interpolation == "bicubic")


def _from_corner(matrix: Array, size: Sequence[int]) -> tuple[float, ...]:
    """The matrix as Pillow takes it, which measures from the corner."""
    a, b, c, d, e, f = matrix.tolist()
    x, y = size[1] / 2, size[0] / 2
    return a, b, a * -x + b * -y + x + c, d, e, d * -x + e * -y + y + f


def _by_matrix(image: Picture, interpolation: str, fill: Any, *matrix: Scalar) -> Picture:
    return warp_affine(image, kernels.namespace(*matrix).asarray(matrix), interpolation, fill)


def _by_coefficients(image: Picture, interpolation: str, fill: Any, *coefficients: Scalar) -> Picture:
    return perspective(image, kernels.namespace(*coefficients).asarray(coefficients), interpolation, fill)


def _matrix_step(function: Any, form: Form, matrix: Array, interpolation: str, fill: Any) -> Step | None:
    if form.pillow and suits(form, interpolation):
        return fixed_warp_step(form, _from_corner(matrix, form.shape[:2]), fill)
    return _warp_step("affine", _by_matrix, form, matrix, interpolation, fill)


def _affine_step(
    function: Any,
    form: Form,
    angle: Any,
    translate: Any,
    scale: Any,
    shear: Any,
    interpolation: str,
    fill: Any,
    center: Any,
) -> Step | None:
    matrix = kernels.affine_matrix(form.shape[:2], angle, translate, scale, shear, center)
    return _matrix_step(function, form, matrix, interpolation, fill)


def _rotate_step(
    function: Any,
    form: Form,
    angle: Any,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
) -> Step | None:
    if not are_numbers(angle, *(() if center is None else center)):
        return None
    size = None
    if not form.pillow:
        matrix = kernels.rotation_matrix(form.shape[:2], angle, center)
        if not expand:
            return _matrix_step(function, form, matrix, interpolation, fill)
        size = kernels.expanded_size(form.shape[:2], matrix)
    elif expand:
        # Only Pillow knows to the pixel how far it expands.
        return None
    elif center is None and angle % 90 and suits(form, interpolation):
        return fixed_warp_step(form, rotation_rows(form, float(angle)), fill)
    if (colour := plain_fill(fill, form)) is None or not _takes(form, interpolation):
        return None
    arguments = angle, interpolation, expand, center and tuple(center), None if fill is None else colour
    return HostCall(function, form.pillow, arguments, size=size)


def _perspective_step(
    function: Any, form: Form, coefficients: Any, interpolation: str = "bilinear", fill: Any = None
) -> Step | None:
    if len(coefficients) != 8:
        return None
    return _warp_step("perspective", _by_coefficients, form, coefficients, interpolation, fill)


@described(_affine_step)
def affine(
    image: Picture,
    angle: Scalar = 0.0,
    translate: Pair = (0, 0),
    scale: Scalar = 1.0,
    shear: Pair = (0.0, 0.0),
    interpolation: str = "nearest",
    fill: Any = None,
    center: Pair | None = None,
) -> Picture:
    """Shear, scale and turn clockwise about `center`, by default the middle, and then move by `translate`."""
    matrix = kernels.affine_matrix(size_of(image), angle, translate, scale, shear, center)
    return warp_affine(image, matrix, interpolation, fill)


@recorded(_matrix_step, keeps_info=True)
def warp_affine(image: Picture, matrix: Array, interpolation: str, fill: Any) -> Picture:
    def on_pillow(pil: Image.Image) -> Image.Image:
        return _transform(
            pil, Image.Transform.AFFINE, _from_corner(matrix, size_of(pil)), interpolation, fill
        )

    return either(
        image,
        on_pillow,
        lambda data, pillow: kernels.warp_affine(
            data, matrix, interpolation=interpolation, fill=fill, pillow=pillow
        ),
        *jax.tree.leaves((matrix, fill)),
    )


@recorded(_rotate_step, keeps_info=True)
def rotate(
    image: Picture,
    angle: Scalar,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Pair | None = None,
    fill: Any = None,
) -> Picture:
    """Turn anticlockwise about `center`. With `expand` the result holds it all, and nothing may be traced."""

    def on_pillow(pil: Image.Image) -> Image.Image:
        pivot = None if center is None else (float(center[0]), float(center[1]))
        colour = host.fill_colour(fill, pil)
        return pil.rotate(float(angle), host.RESAMPLING[interpolation], expand, pivot, fillcolor=colour)

    def on_planes(data: Array, pillow: bool) -> Array:
        size = size_of(image)
        matrix = kernels.rotation_matrix(size, angle, center)
        size = kernels.expanded_size(size, matrix, pillow=pillow) if expand else size
        return kernels.warp_affine(data, matrix, size, interpolation=interpolation, fill=fill, pillow=pillow)

    return either(image, on_pillow, on_planes, *jax.tree.leaves((angle, center, fill)))


@recorded(_perspective_step, keeps_info=True)
def perspective(
    image: Picture, coefficients: Sequence[Scalar] | Array, interpolation: str = "bilinear", fill: Any = None
) -> Picture:
    """Warp by the eight numbers of `kernels.perspective_coefficients`."""
    return either(
        image,
        lambda pil: _transform(
            pil, Image.Transform.PERSPECTIVE, np.asarray(coefficients).tolist(), interpolation, fill
        ),
        lambda data, pillow: kernels.warp_perspective(
            data, coefficients, interpolation=interpolation, fill=fill, pillow=pillow
        ),
        *jax.tree.leaves((coefficients, fill)),
    )


def elastic(
    image: Picture, displacement: Array, interpolation: str = "bilinear", fill: Any = None
) -> Picture:
    """Show at each pixel the input at an offset from it. Every kind of image takes "bicubic".

    `displacement` is `(H, W, 2)` or `(1, H, W, 2)`: x and y, in halves of the width and the height.
    """
    return on_array(
        image, lambda data: kernels.warp_elastic(data, displacement, interpolation=interpolation, fill=fill)
    )


def _transform(
    image: Image.Image, method: Image.Transform, numbers: Sequence[float], interpolation: str, fill: Any
) -> Image.Image:
    colour = host.fill_colour(fill, image)
    return image.transform(image.size, method, numbers, host.RESAMPLING[interpolation], fillcolor=colour)
