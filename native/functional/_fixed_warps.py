"""Pillow's nearest affine warp of a small image as a step, in Pillow's own fixed-point arithmetic.

The numbers have 16 bits after the point, and for a small image float32 holds them exactly. A tail therefore
picks the very pixels that Pillow picks, which it wouldn't from a matrix of floats.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from native.functional._planes import Planes
from native.functional._recording import Form, call_of, plain_fill
from native.functional._steps import Call
from native.host._pending.sources import MOST_SMALL_AREA
from native.kernels import Scalar, namespace
from native.kernels._lowering import take

_ONE = 1 << 16
_LONGEST_SIDE = 128


def _warp(image: Planes, fill: tuple[float, ...], *numbers: Scalar) -> Planes:
    xp = namespace(image.data, *numbers)
    channels, height, width = image.data.shape
    a, b, c, d, e, f = xp.asarray(numbers).astype(np.int32)
    down, across = xp.divmod(xp.arange(height * width, dtype=np.int32), width)
    x, y = (a * across + b * down + c) >> 16, (d * across + e * down + f) >> 16
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    values = take(image.data.reshape(channels, -1), xp.where(inside, y * width + x, 0))
    return image.replace(
        xp.where(inside, values, np.array(fill, np.uint8)[:, None]).reshape(image.data.shape)
    )


def _fixed(rows: Sequence[float]) -> tuple[int, ...] | None:
    """For `Image.transform`'s six numbers, or None where Pillow takes another way."""
    a, b, c, d, e, f = rows
    is_shift = a == e == 1 and c % 1 == f % 1 == 0
    if (b == d == 0 and not is_shift) or not max(map(abs, (a, b, d, e, c / 16, f / 16))) < 8:
        return None
    from_centres = a, b, c + a * 0.5 + b * 0.5, d, e, f + d * 0.5 + e * 0.5
    return tuple([math.floor(number * _ONE + 0.5) for number in from_centres])


def rotation_rows(form: Form, angle: float) -> tuple[float, ...]:
    """What `Image.rotate` gives to `Image.transform`, for an angle that isn't a multiple of 90."""
    turn, x, y = -math.radians(angle % 360), form.shape[1] / 2, form.shape[0] / 2
    cos, sin = round(math.cos(turn), 15), round(math.sin(turn), 15)
    return cos, sin, cos * -x + sin * -y + x, -sin, cos, -sin * -x + cos * -y + y


@functools.cache
def _follows_pillow() -> bool:
    """Pillow doesn't promise its arithmetic, so it is checked once, on warps that land on ties."""
    pixels = np.arange(1, 24 * 10 + 1, dtype=np.uint8).reshape(24, 10)
    image, form = Image.fromarray(pixels), Form((24, 10, 1), pixels.dtype, True)
    shears = [(1, 0.2, 0, 0, 1, 0), (1, 0, 0, -0.3, 1, 0.5), (1, 0, 3, 0, 1, -2)]
    cases: list[Any] = [(rows, image.transform(image.size, Image.Transform.AFFINE, rows)) for rows in shears]
    cases += [(rotation_rows(form, angle), image.rotate(angle)) for angle in (30, -45, 7.3)]
    return all(
        np.array_equal(_warp(Planes(pixels[None]), (0,), *_fixed(rows) or ()).data[0], np.asarray(warped))
        for rows, warped in cases
    )


def suits(form: Form, interpolation: str) -> bool:
    height, width, _ = form.shape
    is_small = height * width <= MOST_SMALL_AREA and max(height, width) <= _LONGEST_SIDE
    return is_small and interpolation == "nearest" and _follows_pillow()


def fixed_warp_step(form: Form, rows: Sequence[float], fill: Any) -> Call | None:
    numbers, colour = _fixed(rows), plain_fill(fill, form)
    if numbers is None or colour is None:
        return None
    return call_of("affine", _warp, form, "any", (colour,), numbers)
