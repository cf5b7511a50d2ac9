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
from native.functional._planes import Picture, either, on_array, size_of
from native.kernels import Array, Scalar

__all__ = ["affine", "elastic", "perspective", "rotate"]

Pair = Sequence[Scalar] | Array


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


def warp_affine(image: Picture, matrix: Array, interpolation: str, fill: Any) -> Picture:
    def on_pillow(pil: Image.Image) -> Image.Image:
        # Pillow measures from the corner.
        a, b, c, d, e, f = matrix.tolist()
        x, y = pil.width / 2, pil.height / 2
        rows = a, b, a * -x + b * -y + x + c, d, e, d * -x + e * -y + y + f
        return _transform(pil, Image.Transform.AFFINE, rows, interpolation, fill)

    return either(
        image,
        on_pillow,
        lambda data, pillow: kernels.warp_affine(
            data, matrix, interpolation=interpolation, fill=fill, pillow=pillow
        ),
        *jax.tree.leaves((matrix, fill)),
    )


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
