"""The parameters of affine and perspective warps.

Points are (x, y) in pixels, with (0, 0) at the image's top left corner, and sizes are (height, width). From
numbers or NumPy values the results are NumPy float64; if any value is a JAX array, they are JAX float32.

An affine matrix `(a, b, c, d, e, f)` is an inverse map between centres: the output at offset (x, y) from its
centre shows the input at offset `(a x + b y + c, d x + e y + f)` from its own. So one matrix serves every
output size, and Pillow's sampling as well as torch's.
"""

import math
import types
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from native.kernels._checks import on_host
from native.kernels._namespace import Array, Scalar, namespace

__all__ = ["affine_matrix", "expanded_size", "perspective_coefficients", "rotation_matrix"]

Pair = Sequence[Scalar] | Array


_Numbers: Any = types.SimpleNamespace(
    **{name: getattr(math, name) for name in ("cos", "sin", "tan", "radians")},
    round=round,
    stack=np.array,
    where=lambda chosen, yes, no: yes if chosen else no,
)


def as_floats(values: Any) -> Array:
    """A number, an array or nested sequences of them, as one array: float32 in JAX, and else float64."""
    xp = namespace(*jax.tree.leaves(values))
    return xp.asarray(values, np.float64 if xp is np else np.float32)


def affine_matrix(
    size: tuple[int, int],
    angle: Scalar = 0.0,
    translate: Pair = (0.0, 0.0),
    scale: Scalar = 1.0,
    shear: Pair = (0.0, 0.0),
    center: Pair | None = None,
) -> Array:
    """The matrix `(6,)` of torchvision's `affine` for an image of `size`.

    The image is sheared by (x, y) degrees, scaled and turned clockwise by `angle` degrees about `center`,
    which defaults to its middle, and then moved by (x, y) pixels.

    >>> affine_matrix((4, 4), translate=(3, 1), scale=2) + 0
    array([ 0.5,  0. , -1.5,  0. ,  0.5, -0.5])
    """
    if on_host(scale) and scale <= 0:
        raise ValueError(f"scale must be positive, but got {scale}. A scale of 1 keeps the size.")
    if center is None:
        center = (size[1] / 2, size[0] / 2)
    for name, pair in (("translate", translate), ("shear", shear), ("center", center)):
        if len(pair) != 2:
            raise ValueError(f"{name} must be two numbers, for x and y, but got {len(pair)}.")
    values: Any = [angle, scale, *translate, *shear, *center]
    # NumPy takes ten times as long over single numbers, which an eager call would notice.
    plain = all(type(value) in (int, float) for value in values)
    values = values if plain else as_floats(values)
    angle, scale, move_x, move_y, shear_x, shear_y, pivot_x, pivot_y = values
    pivot_x, pivot_y = pivot_x - size[1] / 2, pivot_y - size[0] / 2
    xp = _Numbers if plain else namespace(values)
    cos, sin = _cos_sin(angle, xp)
    slant_x, slant_y = xp.tan(xp.radians(shear_x)), xp.tan(xp.radians(shear_y))
    # Undo the turn, then the vertical shear, then the horizontal one.
    d, e = slant_y * cos - sin, slant_y * sin + cos
    a, b = cos + slant_x * d, sin + slant_x * e
    a, b, d, e = a / scale, b / scale, d / scale, e / scale
    x, y = pivot_x + move_x, pivot_y + move_y
    return xp.stack([a, b, pivot_x - a * x - b * y, d, e, pivot_y - d * x - e * y])


def rotation_matrix(size: tuple[int, int], angle: Scalar, center: Pair | None = None) -> Array:
    """The matrix `(6,)` of torchvision's `rotate`: anticlockwise by `angle` degrees about `center`."""
    return affine_matrix(size, -angle, center=center)


def affine_points(x: Array, y: Array, matrix: Array, size: tuple[int, int]) -> tuple[Array, Array]:
    """Where the warp by an affine `matrix` takes points of an image of `size`."""
    a, b, c, d, e, f = matrix
    x, y = x - (size[1] / 2 + c), y - (size[0] / 2 + f)
    area = a * e - b * d
    return (e * x - b * y) / area + size[1] / 2, (a * y - d * x) / area + size[0] / 2


def perspective_points(x: Array, y: Array, coefficients: Array) -> tuple[Array, Array]:
    """Where the warp by `perspective_coefficients` takes points."""
    a, b, c, d, e, f, g, h = coefficients
    # For a known input point, the warp's two equations are linear in the output point.
    a, b, c, d, e, f = a - g * x, b - h * x, x - c, d - g * y, e - h * y, y - f
    area = a * e - b * d
    return (c * e - b * f) / area, (a * f - c * d) / area


def expanded_size(size: tuple[int, int], matrix: Array, *, pillow: bool = False) -> tuple[int, int]:
    """The output size of `rotate(expand=True)` for a `rotation_matrix` that isn't traced.

    >>> expanded_size((20, 30), rotation_matrix((20, 30), 90))
    (30, 20)
    """
    if any(isinstance(value, jax.core.Tracer) for value in jax.tree.leaves(matrix)):
        raise TypeError(
            "The expanded size of a rotation depends on its angle, so that can't be traced. "
            "Use a fixed angle, or rotate outside jit."
        )
    rows = np.asarray(matrix, np.float64).reshape(2, 3)
    height, width = size
    if not rows[:, 2].any() and not rows.diagonal().any():
        return width, height
    corners = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) * [[width / 2], [height / 2]]
    points = rows[:, :2] @ corners + rows[:, 2:] + [[width / 2], [height / 2]]
    if not pillow:  # torch drops digits, so that a rounding error can't add a row.
        points = np.trunc(points * 1e4) / 1e4
    new_width, new_height = (math.ceil(axis.max()) - math.floor(axis.min()) for axis in points)
    return new_height, new_width


def perspective_coefficients(startpoints: Any, endpoints: Any) -> Array:
    """The coefficients `(8,)` of the warp that takes four `startpoints` `(4, 2)` to four `endpoints`.

    With coefficients `(a, ..., h)`, the output at (x, y) shows the input at
    `(a x + b y + c, d x + e y + f) / (g x + h y + 1)`. They have float32's precision, as torchvision's do.
    """
    if len(startpoints) != 4 or len(endpoints) != 4:
        raise ValueError(
            f"A perspective needs four corners, but got {len(startpoints)} startpoints "
            f"and {len(endpoints)} endpoints."
        )
    points = as_floats([startpoints, endpoints])
    if points.shape != (2, 4, 2):
        raise ValueError(f"Each corner must be (x, y), but the points have shape {points.shape[1:]}.")
    matrix = homography(points)
    if on_host(matrix) and matrix[8] == 0:
        raise RuntimeError(
            f"No perspective takes {startpoints} to {endpoints}. Give corners of which no three are in line."
        )
    return (matrix[:8] / matrix[8]).astype(np.float32).astype(matrix.dtype)


def homography(points: Array) -> Array:
    """The nine entries, at any scale, of the map from the float corners `points[1]` back to `points[0]`."""
    xp = namespace(points)
    # A closed form, because the usual 8x8 system is too ill-conditioned to solve in float32. Three corners
    # are a basis of the projective plane, and the fourth gives each of them its weight.
    points = xp.concatenate([points, xp.ones_like(points[..., :1])], axis=-1)
    sides = xp.cross(xp.roll(points[:, :3], -1, axis=1), xp.roll(points[:, :3], -2, axis=1))
    start_areas, end_areas = (sides * points[:, 3:]).sum(axis=-1) * 2.0**-16
    weights = start_areas * xp.roll(end_areas, 1) * xp.roll(end_areas, 2)
    return (weights[:, None, None] * points[0, :3, :, None] * sides[1, :, None, :]).sum(axis=0).ravel()


def _cos_sin(degrees: Array, xp: Any) -> tuple[Array, Array]:
    """Exact at right angles, and as precise at large angles as at small ones."""
    quarters = xp.round(degrees / 90)
    rest = xp.radians(degrees - 90 * quarters)
    cos, sin = xp.cos(rest), xp.sin(rest)
    odd, sign = quarters % 2 == 1, xp.where(quarters % 4 < 2, 1, -1)
    return sign * xp.where(odd, -sin, cos), sign * xp.where(odd, cos, sin)
