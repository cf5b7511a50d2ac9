"""Points, and the maps that move them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from native.kernels import Array, Scalar, namespace
from native.kernels._box_formats import as_float
from native.kernels._checks import on_host
from native.kernels._matrices import as_floats

Canvas: TypeAlias = Sequence[Scalar]
"""An image's (height, width)."""


def constant(values: Sequence[Scalar], dtype: Any) -> Array:
    """Numbers, of which some may be traced, as one array."""
    return namespace(*values).asarray(values).astype(dtype)


def flip_points(points: Array, size: Canvas, vertical: bool = False) -> Array:
    """Mirror points, which are taken for the indices of pixels.

    >>> flip_points(np.array([[0, 1]]), (4, 6)).tolist()
    [[5, 1]]
    """
    last = constant([size[1] - 1, size[0] - 1], points.dtype)
    return namespace(points, last).where(np.array([not vertical, vertical]), last - points, points)


def shift_points(points: Array, x: Scalar, y: Scalar) -> Array:
    """Move right by `x` and down by `y`, as a pad does. A crop moves by minus its left and top."""
    return points + constant([x, y], points.dtype)


def resize_points(points: Array, size: Canvas, new_size: Canvas) -> Array:
    ratios = constant([new_size[1] / size[1], new_size[0] / size[0]], np.float32)
    return (as_float(points) * ratios).astype(points.dtype)


def clamp_points(points: Array, size: Canvas) -> Array:
    """Move each point outside the image to the nearest pixel."""
    last = constant([size[1] - 1, size[0] - 1], as_float(points).dtype)
    return namespace(points, last).clip(as_float(points), 0, last).astype(points.dtype)


def valid_points(points: Array, size: Canvas) -> Array:
    """Whether each point lies in the image, as bool `(...)`."""
    x, y = points[..., 0], points[..., 1]
    return (x >= 0) & (x < size[1]) & (y >= 0) & (y < size[0])


def affine_map(matrix: Array, size: Canvas, expand: bool = False) -> Array:
    """The `(3, 3)` map for `warp_points` and `warp_boxes`, from a `kernels.affine_matrix`.

    With `expand`, the warped image is moved to touch the top and left edges.
    """
    a, b, c, d, e, f = as_floats(matrix)
    x, y = size[1] / 2, size[0] / 2
    forward = perspective_map([a, b, c + x - a * x - b * y, d, e, f + y - d * x - e * y, 0, 0])
    if not expand:
        return forward
    corners = as_floats([[0, 0], [size[1], 0], [size[1], size[0]], [0, size[0]]])
    left, top = warp_points(corners, forward).min(axis=0)
    return forward - as_floats([[0, 0, left], [0, 0, top], [0, 0, 0]])


def perspective_map(coefficients: Sequence[Scalar] | Array) -> Array:
    """The `(3, 3)` map for `warp_points` and `warp_boxes`, from `kernels.perspective_coefficients`."""
    # The coefficients lead from the output to the input. Any multiple of their inverse leads back.
    rows = as_floats([*coefficients, 1]).reshape(3, 3)
    xp = namespace(rows)
    adjugate = xp.cross(xp.roll(rows, -1, axis=0), xp.roll(rows, -2, axis=0)).T
    if on_host(adjugate) and adjugate[2, 2] == 0:
        raise RuntimeError(f"The perspective {list(coefficients)} has no inverse, so it can't move points.")
    return adjugate / adjugate[2, 2]


def warp_points(points: Array, forward: Array) -> Array:
    """Move points by an `affine_map` or a `perspective_map`.

    >>> from native import kernels
    >>> warp_points(np.array([[1, 0]]), affine_map(kernels.rotation_matrix((4, 4), 90), (4, 4))).tolist()
    [[0, 3]]
    """
    values = as_float(points)
    rows = forward.astype(values.dtype)
    # Not a matmul, which an accelerator would compute with 10 bits.
    moved = values[..., :1] * rows[:, 0] + values[..., 1:] * rows[:, 1] + rows[:, 2]
    return (moved[..., :2] / moved[..., 2:]).astype(points.dtype)


def displace_points(points: Array, displacement: Array) -> Array:
    """Follow `kernels.warp_elastic`. Each point goes to its pixel, and then against that pixel's offset.

    `displacement` is `(H, W, 2)` or `(1, H, W, 2)`. The result is exact only where the field is even.
    """
    xp, dtype = namespace(points, displacement), as_float(points).dtype
    height, width = displacement.shape[-3:-1]
    pixels = clamp_points(points, (height, width)).astype(np.int32)
    offsets = xp.asarray(displacement).reshape(height, width, 2)[pixels[..., 1], pixels[..., 0]]
    moved = pixels.astype(dtype) - offsets.astype(dtype) * constant([width / 2, height / 2], dtype)
    return moved.astype(points.dtype)
