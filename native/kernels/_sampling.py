"""Reading an image at arbitrary positions, with Pillow's edges and rounding or with torch's.

A position is an `x` and a `y` array that broadcast to the output's (height, width).
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from native.host import _tensors
from native.kernels._checks import is_float
from native.kernels._fusion import unfused
from native.kernels._levels import clamp, saturate, working_dtype
from native.kernels._lowering import narrow, pack_rgb, take, unpack_rgb
from native.kernels._namespace import Array, Scalar, namespace

Fill = Scalar | Sequence[Scalar] | None


def sample_like_pillow(image: Array, x: Array, y: Array, interpolation: str, fill: Fill) -> Array:
    """Sample uint8 `(..., C, H, W)`, where pixel `i` covers [i, i + 1). Edges are hard; levels truncate."""
    xp = namespace(image, x, y, *jax.tree.leaves(fill))
    height, width = image.shape[-2:]
    colour = saturate(_colour(image, fill, xp), image.dtype)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x, y = (namespace(x, y).where(inside, position, 0) for position in (x, y))
    if interpolation == "nearest":
        return _pick(image, x.astype(np.int32), y.astype(np.int32), inside, colour)
    columns, across = _taps(x - 0.5, interpolation, np.float32)
    rows, down = _taps(y - 0.5, interpolation, np.float32)
    mix = _mix_linear if interpolation == "bilinear" else _mix_cubic
    levels = mix([mix(line, across) for line in _neighbourhood(image, columns, rows, np.float32)], down)
    return xp.where(inside, saturate(levels, image.dtype), colour)


def sample_like_torch(image: Array, x: Array, y: Array, interpolation: str, fill: Fill) -> Array:
    """Sample `(..., C, H, W)`, which spans [-1, 1] and has black all round it. Integers are rounded."""
    xp = namespace(image, x, y, *jax.tree.leaves(fill))
    height, width = image.shape[-2:]
    dtype = working_dtype(image.dtype)
    colour = _colour(image, fill, xp)
    suits = xp is np and interpolation != "bicubic" and _tensors.takes(image) and x.dtype == y.dtype == dtype
    suits = suits and max(height, width) < 2**15
    if suits and (is_float(image.dtype) or 0 <= colour.min() <= colour.max() <= 255):
        return _tensors.sample(image, x, y, interpolation == "bilinear", colour, fill is not None)
    x, y = _to_pixels(x, width), _to_pixels(y, height)
    if interpolation == "nearest":
        column, row = (namespace(x, y).round(position).astype(np.int32) for position in (x, y))
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        return _pick(image, column * inside, row * inside, inside, _rounded(colour, image.dtype))
    columns, across = _taps(x, interpolation, dtype)
    rows, down = _taps(y, interpolation, dtype)
    across, down = _weights(columns, across, width), _weights(rows, down, height)
    levels = _dot([_dot(line, across) for line in _neighbourhood(image, columns, rows, dtype)], down)
    if fill is not None:
        # torchvision fades an edge to black, and then fades that to the fill, so None and 0 differ.
        levels = (levels - colour) * (sum(across) * sum(down)) + colour
    if interpolation == "bicubic" and np.issubdtype(image.dtype, np.integer):
        levels = clamp(levels, float(np.iinfo(image.dtype).min), float(np.iinfo(image.dtype).max))
    return _rounded(levels, image.dtype)


def _colour(image: Array, fill: Fill, xp: Any) -> Array:
    """The fill as floats `(1 or C, 1, 1)`."""
    colour = xp.asarray(0 if fill is None else fill, working_dtype(image.dtype))
    if colour.ndim > 1 or colour.size not in (1, image.shape[-3]):
        raise ValueError(
            f"fill has {colour.size} values, but the image has {image.shape[-3]} channels. "
            "Give one number, or one for each channel."
        )
    return colour.reshape(-1, 1, 1)


def _rounded(levels: Array, dtype: np.dtype) -> Array:
    return narrow(levels if is_float(dtype) else namespace(levels).round(levels), dtype)


def _to_pixels(position: Array, size: int) -> Array:
    """From [-1, 1] to units where pixel `i` is centred on `i`, no further outside than a tap can reach."""
    xp = namespace(position)
    # Ties must fall as in torch. The clamp keeps XLA from merging this sum with an earlier one, and the
    # float64 gives NumPy the single rounding of a fused product and sum.
    shifted = (clamp(position, -1e6, 1e6) + 1).astype(np.float64 if xp is np else position.dtype)
    pixels = (shifted * (size / 2) - 0.5).astype(position.dtype)
    return xp.where((pixels > -3) & (pixels < size + 2), pixels, -3)


def _taps(position: Array, interpolation: str, dtype: Any) -> tuple[list[Array], Array]:
    """The indices to mix along one axis, and how far the position lies past the lower of the middle two."""
    whole = namespace(position).floor(position)
    offsets = (0, 1) if interpolation == "bilinear" else (-1, 0, 1, 2)
    return [whole.astype(np.int32) + offset for offset in offsets], (position - whole).astype(dtype)


def _pick(image: Array, column: Array, row: Array, inside: Array, colour: Array) -> Array:
    (pixels,) = _gather(image, [row * image.shape[-1] + column])
    return namespace(pixels, colour).where(inside, pixels, colour)


def _neighbourhood(image: Array, columns: list[Array], rows: list[Array], dtype: Any) -> list[list[Array]]:
    """The pixels at each row and column, where an index outside the image reads the edge."""
    height, width = image.shape[-2:]
    columns = [clamp(column, 0, width - 1) for column in columns]
    indices = [clamp(row, 0, height - 1) * width + column for row in rows for column in columns]
    pixels = [tap.astype(dtype) for tap in _gather(image, indices)]
    return [pixels[start : start + len(columns)] for start in range(0, len(pixels), len(columns))]


def _gather(image: Array, indices: list[Array]) -> list[Array]:
    """`(..., C, height, width)` for each array of flat pixel indices."""
    # A gather costs the same for a word as for a byte, so three channels travel as one.
    packed = image.dtype == np.uint8 and image.shape[-3] == 3 and namespace(image, *indices) is not np
    planes = pack_rgb(image) if packed else image
    line = planes.reshape(*planes.shape[:-2], planes.shape[-2] * planes.shape[-1])
    taps = unfused(lambda line, *indices: [take(line, index) for index in indices], line, *indices)
    return [unpack_rgb(tap) for tap in taps] if packed else taps


def _mix_linear(levels: list[Array], part: Array) -> Array:
    return levels[0] + (levels[1] - levels[0]) * part


def _mix_cubic(levels: list[Array], part: Array) -> Array:
    """Keys' cubic with a = -1, from differences, so that truncation can't darken a flat region."""
    rise, start_slope, end_slope = levels[2] - levels[1], levels[2] - levels[0], levels[3] - levels[1]
    bend = start_slope + end_slope - 2 * rise
    return levels[1] + part * (start_slope + part * (rise - start_slope - bend + part * bend))


def _weights(taps: list[Array], part: Array, size: int) -> list[Array]:
    """Linear weights for two taps, or Keys' cubic with a = -0.75 for four. A tap outside weighs nothing."""
    rest = 1 - part
    weights = [rest, part]
    if len(taps) == 4:
        before, after = ((1.25 * distance - 2.25) * distance * distance + 1 for distance in (part, rest))
        weights = [-0.75 * part * rest * rest, before, after, -0.75 * part * part * rest]
    xp = namespace(part)
    return [xp.where((tap >= 0) & (tap < size), weight, 0) for tap, weight in zip(taps, weights, strict=True)]


def _dot(levels: list[Array], weights: list[Array]) -> Array:
    return sum(level * weight for level, weight in zip(levels, weights, strict=True))
