"""Affine, perspective and elastic warps of `(..., C, H, W)`, with any number of channels. The dtype is kept.

`fill` is the colour outside the image, on the image's scale: None, a number, or a number for each channel.
None is black, but without `pillow` an interpolated edge is darker under a fill of 0, as in torchvision.
`pillow=True` gives torchvision's result for a PIL image, and needs uint8.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

from native.kernels._checks import check_image
from native.kernels._fusion import unfused
from native.kernels._levels import working_dtype
from native.kernels._lowering import divide
from native.kernels._matrices import as_floats
from native.kernels._namespace import Array, Scalar, namespace
from native.kernels._sampling import Fill, sample_like_pillow, sample_like_torch

__all__ = ["warp_affine", "warp_elastic", "warp_perspective"]

_FIXED_ONE = 2**16
_FIXED_LIMIT = 2**15


def warp_affine(
    image: Array,
    matrix: Any,
    size: tuple[int, int] | None = None,
    *,
    interpolation: str = "nearest",
    fill: Fill = None,
    pillow: bool = False,
) -> Array:
    """Warp by the six numbers of `affine_matrix` or `rotation_matrix`.

    `size` is the output's (height, width), by default the image's. `interpolation` is "nearest" or
    "bilinear", or with `pillow=True` also "bicubic".

    >>> warp_affine(np.array([[[1, 2, 3]]], np.uint8), [1, 0, -1, 0, 1, 0], fill=9)
    array([[[9, 1, 2]]], dtype=uint8)
    """
    check_image(image, "warp_affine", pillow=pillow)
    interpolation = _checked(interpolation, pillow=pillow, bicubic=pillow)
    rows = _parameters(matrix, 6, "An affine matrix").reshape(2, 3)
    height, width = image.shape[-2:] if size is None else size
    if not pillow:
        x, y = _torch_grid(rows, image, (height, width), origin=(height / 2, width / 2))
        return sample_like_torch(image, x, y, interpolation, fill)
    rows = _from_corners(rows, image.shape[-2:], (height, width))
    x, y = (_pixels_like_pillow if interpolation == "nearest" else _project)(rows, (height, width))
    return sample_like_pillow(image, x, y, interpolation, fill)


def warp_among(
    image: Array, matrices: np.ndarray, index: Scalar, *, interpolation: str, fill: Fill, pillow: bool
) -> Array:
    """`warp_affine` by `matrices[index]`, where only `index` is traced and no matrix scales the image.

    Pillow's nearest warp is then prepared in float64, so that it is exact, and is quick to compile and run.
    """
    size = image.shape[-2:]
    if not pillow or interpolation != "nearest" or sum(size) >= _FIXED_LIMIT / 2:
        matrix = jnp.asarray(matrices, np.float32)[index]
        return warp_affine(image, matrix, interpolation=interpolation, fill=fill, pillow=pillow)
    steps = np.stack([_fixed_steps(_from_corners(matrix.reshape(2, 3), size, size)) for matrix in matrices])
    x, y = _fixed_pixels(jnp.asarray(steps)[index], size)
    return sample_like_pillow(image, x, y, interpolation, fill)


def warp_perspective(
    image: Array,
    coefficients: Any,
    *,
    interpolation: str = "bilinear",
    fill: Fill = None,
    pillow: bool = False,
) -> Array:
    """Warp by the eight numbers of `perspective_coefficients`, keeping the size.

    `interpolation` is "nearest" or "bilinear", or with `pillow=True` also "bicubic".
    """
    check_image(image, "warp_perspective", pillow=pillow)
    interpolation = _checked(interpolation, pillow=pillow, bicubic=pillow)
    coefficients = _parameters(coefficients, 8, "A perspective")
    xp = namespace(coefficients)
    rows = xp.concatenate([coefficients, xp.ones(1, coefficients.dtype)]).reshape(3, 3)
    size = image.shape[-2:]
    # Points on the horizon have no position, and the samplers count them as outside.
    with np.errstate(divide="ignore", invalid="ignore"):
        if pillow:
            x, y, depth = _project(rows, size)
            x, y = x / depth, y / depth
            if rows.dtype == np.float32:
                x, y = _settle_ties(x, rows[0], rows[2], depth), _settle_ties(y, rows[1], rows[2], depth)
            return sample_like_pillow(image, x, y, interpolation, fill)
        x, y, depth = _torch_grid(rows, image, size, origin=(0, 0))
        return sample_like_torch(image, x / depth - 1, y / depth - 1, interpolation, fill)


def warp_elastic(
    image: Array, displacement: Array, *, interpolation: str = "bilinear", fill: Fill = None
) -> Array:
    """Show at each pixel the input at an offset from it. torchvision warps PIL images and tensors alike.

    `displacement` is `(H, W, 2)` or `(1, H, W, 2)`: x and y, in halves of the width and the height.
    `interpolation` is "nearest", "bilinear" or "bicubic". Integers that bicubic overshoots are saturated.
    """
    check_image(image, "warp_elastic")
    interpolation = _checked(interpolation, pillow=False, bicubic=True)
    height, width = image.shape[-2:]
    if displacement.shape not in ((height, width, 2), (1, height, width, 2)):
        raise ValueError(
            f"displacement must have shape (1, {height}, {width}, 2), an (x, y) for each pixel, "
            f"but got {displacement.shape}."
        )
    dtype = working_dtype(image.dtype)
    offsets = displacement.reshape(height, width, 2).astype(dtype)
    x = offsets[..., 0] + (_centres(width) * 2 / width - 1).astype(dtype)
    y = offsets[..., 1] + (_centres(height) * 2 / height - 1).astype(dtype)[:, None]
    return sample_like_torch(image, x, y, interpolation, fill)


def _checked(interpolation: str, *, pillow: bool, bicubic: bool) -> str:
    if pillow and interpolation == "nearest-exact":
        return "nearest"
    allowed = ("nearest", "bilinear", "bicubic") if bicubic else ("nearest", "bilinear")
    if interpolation not in allowed:
        hint = " Bicubic needs a PIL image, or pillow=True." if interpolation == "bicubic" else ""
        raise ValueError(
            f"This warp's interpolation must be one of {allowed}, but got {interpolation!r}.{hint}"
        )
    return interpolation


def _parameters(values: Any, count: int, name: str) -> Array:
    values = as_floats(values)
    if values.shape != (count,):
        raise ValueError(f"{name} has {count} numbers, but got shape {values.shape}. Use vmap for a batch.")
    return values


def _from_corners(rows: Array, before: tuple[int, int], after: tuple[int, int]) -> Array:
    """The rows of a matrix between centres as Pillow's, which measures from the top left corners."""
    halves = np.array([before[1] / 2, before[0] / 2], rows.dtype)
    offsets = rows[:, 0] * (-after[1] / 2) + rows[:, 1] * (-after[0] / 2) + halves + rows[:, 2]
    return namespace(rows).concatenate([rows[:, :2], offsets[:, None]], axis=1)


def _centres(count: int) -> np.ndarray:
    return np.arange(count) + 0.5


def _project(rows: Array, size: tuple[int, int], origin: tuple[float, float] = (0, 0)) -> list[Array]:
    """`a x + b y + c` for each row `(a, b, c)`, at every pixel's centre, measured from `origin` (y, x)."""
    y, x = ((_centres(count) - start).astype(rows.dtype) for count, start in zip(size, origin, strict=True))
    # XLA would round a product and a sum as one, and only in some of the places where it repeats them. Ties
    # would then fall differently from torch's, and a pixel's index could disagree with its weight.
    across, down = unfused(lambda rows: (rows[:, :1] * x, rows[:, 1:2] * y), rows)
    return [across[at] + down[at][:, None] + rows[at, 2] for at in range(len(rows))]


def _settle_ties(position: Array, above: Array, below: Array, depth: Array) -> Array:
    """Move a float32 `position` to the side of a pixel boundary on which its exact value lies.

    It is the quotient of the rows `above` and `below`. Whole-numbered corners put many pixel centres almost
    on a boundary, where Pillow's float64 decides between two pixels, or between a pixel and the fill.
    """
    xp = namespace(position)
    y, x = (2 * xp.arange(count, dtype=np.int32) + 1 for count in position.shape)

    def low_bits(row: Array) -> Array:
        # In units of 2**-40, modulo 2**32. What overflows cancels out wherever the remainder is small.
        scaled = row * 2**7
        a, b, c = xp.round((scaled - xp.floor(scaled + 0.5)) * 2.0**32).astype(np.int32)
        return a * x + (b * y[:, None] + 2 * c)

    boundary = xp.round(position)
    remainder = low_bits(above) - boundary.astype(np.int32) * low_bits(below)
    short = xp.where(depth > 0, remainder < 0, remainder > 0)
    settled = xp.where(short, boundary - (xp.abs(boundary) + 1) * 2**-22, boundary)
    close = xp.abs(position - boundary) * xp.maximum(xp.abs(depth), 1) < 2**-11
    return xp.where(close, settled, position)


def _torch_grid(rows: Array, image: Array, size: tuple[int, int], origin: tuple[float, float]) -> list[Array]:
    """`_project` with x and y in halves of the image, rounded where torch rounds, so that ties fall alike."""
    dtype = working_dtype(image.dtype)
    units = np.array([image.shape[-1] / 2, image.shape[-2] / 2, 1][: len(rows)], dtype)[:, None].repeat(3, 1)
    return _project(divide(rows.astype(dtype), units), size, origin)


def _pixels_like_pillow(rows: Array, size: tuple[int, int]) -> list[Array]:
    """The whole input x and y of each output pixel, as Pillow's nearest warp steps to them.

    It steps in 16.16 fixed point, which drifts enough to move many pixels of a large image. It uses floats
    only if the matrix neither turns nor shears, or if a corner would overflow.
    """
    xp = namespace(rows)
    height, width = size
    corners = rows[:, :1] * np.array([0, width, 0, width]) + rows[:, 1:2] * np.array([0, 0, height, height])
    upright = (rows[0, 1] == 0) & (rows[1, 0] == 0)
    fixed = ~upright & (xp.abs(corners + rows[:, 2:]) < _FIXED_LIMIT).all()
    if xp is np and upright:
        starts = _first_centre(rows)
        # The error of adding step after step decides the ties that scales such as 1.5 are full of.
        x, y = (
            np.cumsum([starts[i], *[rows[i, i]] * (count - 1)]) for i, count in enumerate((width, height))
        )
        return [np.floor(x), np.floor(y)[:, None]]
    stepped = _fixed_pixels(_fixed_steps(xp.where(fixed, rows, 0)), size)
    return [
        xp.where(fixed, pixel, xp.floor(xp.clip(position, -1, 2**30)).astype(np.int32))
        for pixel, position in zip(stepped, _project(rows, size), strict=True)
    ]


def _first_centre(rows: Array) -> Array:
    return rows[:, 2] + rows[:, 0] * 0.5 + rows[:, 1] * 0.5


def _fixed_steps(rows: Array) -> Array:
    """For x and for y, in fixed point: the step across, the step down, and the start."""
    xp = namespace(rows)
    steps = xp.concatenate([rows[:, :2], _first_centre(rows)[:, None]], axis=1) * _FIXED_ONE
    # floor(steps + 0.5) would round twice in float32.
    return xp.floor(steps).astype(np.int32) + (steps - xp.floor(steps) >= 0.5)


def _fixed_pixels(steps: Array, size: tuple[int, int]) -> list[Array]:
    y, x = (namespace(steps).arange(count, dtype=np.int32) for count in size)
    return [(a * x + (b * y[:, None] + c)) >> 16 for a, b, c in steps]
