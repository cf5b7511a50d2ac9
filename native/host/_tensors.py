"""The compiled forms of `native.kernels`' colour changes, resize, blur and warps, for uint8 and float32.

Each gives the bits that NumPy gives there, and releases the GIL. Its arguments have been checked, and `takes`
holds for its image, which is `(..., H, W)`.
"""

import struct
from typing import Any

import numpy as np

from native.host import _compiled
from native.host._calls import address
from native.host._kernels import jobs
from native.host._transfer import contiguous, transfer

FRACTION_BITS = 22
"""Pillow holds the weights of an 8-bit resize as integers with this many bits after the point."""
_UINT8, _FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)
_LEAST_VALUES = 1024
"""NumPy is done with fewer before a kernel is called."""


def takes(image: Any) -> bool:
    is_plain = type(image) is np.ndarray and image.dtype in (_UINT8, _FLOAT32) and image.size >= _LEAST_VALUES
    return is_plain and _compiled.kernels_ready()


def _run(name: str, *arguments: Any, floats: int) -> None:
    """An array is passed as its address. The kernel gets memory for so many `floats` as its last argument."""
    kernels, memory = _compiled.current(), np.empty(floats, np.float32)
    assert kernels is not None
    kernels.functions[name](
        *[address(each) if type(each) is np.ndarray else each for each in (*arguments, memory)]
    )


def _form(values: np.ndarray, rounding: int) -> int:
    return rounding if values.dtype == _UINT8 else jobs.FLOATS


def _bits(number: Any) -> int:
    return struct.unpack("i", np.float32(number).tobytes())[0]


def _as_rgb(image: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    area = image.shape[-2] * image.shape[-1]
    return contiguous(image), _form(image, jobs.TRUNCATED), image.size // (3 * area), area


def mirror(image: np.ndarray) -> np.ndarray:
    """A contiguous image, flipped from left to right."""
    out, width = np.empty(image.shape, image.dtype), image.shape[-1]
    _run("mirror", image, _form(image, jobs.TRUNCATED), image.size // width, width, out, floats=0)
    return out


def pick(image: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """These rows and columns of any array, as for a nearest resize. A place outside reads the edge."""
    if not takes(image):
        return contiguous(image).take(columns, -1, mode="clip").take(rows, -2, mode="clip")
    *lead, height, width = image.shape
    out = np.empty((*lead, len(rows), len(columns)), image.dtype)
    planes = contiguous(image), _form(image, jobs.TRUNCATED), image.size // (height * width), height, width
    down = np.minimum(np.maximum(rows, 0), height - 1).astype(np.int32)
    across = np.minimum(np.maximum(columns, 0), width - 1).astype(np.int32)
    _run("pick", *planes, out, down, len(down), across, len(across), floats=0)
    return out


def luma(image: np.ndarray) -> np.ndarray:
    """Float `(..., 1, H, W)`, of an RGB image."""
    grey = np.empty((*image.shape[:-3], 1, *image.shape[-2:]), np.float32)
    _run("luma", *_as_rgb(image), grey, floats=6 * jobs.RUN)
    return grey


def blend(image: np.ndarray, base: Any, factor: Any) -> np.ndarray:
    """For an RGB image, and a base for each image. None stands for each pixel's luma."""
    out = np.empty(image.shape, image.dtype)
    bases = 0 if base is None else np.full((*image.shape[:-3], 1, 1, 1), base, np.float32)
    _run("blend", *_as_rgb(image), out, bases, _bits(factor), _bits(1 - factor), floats=6 * jobs.RUN)
    return out


def turn_hue(image: np.ndarray, factor: Any) -> np.ndarray:
    out = np.empty(image.shape, image.dtype)
    _run("turn_hue", *_as_rgb(image), out, _bits(factor), floats=6 * jobs.RUN)
    return out


def weigh(
    image: np.ndarray,
    down: Any,
    across: Any,
    eight_bit: bool,
    table: np.ndarray | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """A resize by an (index, weight) for each axis, of the image or of its entries in a `(C, 256)` table.

    With `eight_bit`, the weights are in fixed point, and each pass is rounded half up.
    """
    *lead, height, width = image.shape
    rounding, count = jobs.HALF_UP if eight_bit else jobs.NEAREST_EVEN, image.size // (height * width)

    def taps(index: np.ndarray, weight: np.ndarray) -> tuple[Any, ...]:
        shares = np.ascontiguousarray(weight * 2.0**-FRACTION_BITS if eight_bit else weight, np.float32)
        return *index.shape[::-1], np.ascontiguousarray(index, np.int32), shares

    rows, columns = down[0].shape[1], across[0].shape[1]
    between = np.empty((count, height, columns), _UINT8 if eight_bit else _FLOAT32)
    dtype = image.dtype if table is None else table.dtype
    result = out if out is not None and out.flags.c_contiguous else np.empty((*lead, rows, columns), dtype)
    source = contiguous(image), _form(image, rounding), 0 if table is None else table, count, height, width
    middle = between, _form(between, rounding)
    _run("weigh_across", *source, *middle, *taps(*across), floats=16 * (width + columns + 8))
    target = result, _form(result, rounding)
    _run("weigh_down", *middle, *between.shape, *target, *taps(*down), floats=2 * columns)
    if out is not None and result is not out:
        transfer(result.transpose(1, 2, 0), out.transpose(1, 2, 0))
    return result


def blur(image: np.ndarray, vertical: np.ndarray, horizontal: np.ndarray) -> np.ndarray:
    """By symmetric float32 weights, reflecting the image at its edges."""
    out, (height, width) = np.empty(image.shape, image.dtype), image.shape[-2:]
    planes = contiguous(image), _form(image, jobs.NEAREST_EVEN), image.size // (height * width), height, width
    weights = vertical, len(vertical) // 2, horizontal, len(horizontal) // 2
    _run("blur", *planes, out, *weights, floats=3 * width + len(horizontal))
    return out


def sample(
    image: np.ndarray, x: np.ndarray, y: np.ndarray, is_linear: bool, colour: np.ndarray, fades: bool
) -> np.ndarray:
    """At float32 positions. `colour` broadcasts to the image, whose dtype holds it."""
    (height, width), (x, y) = image.shape[-2:], map(np.ascontiguousarray, np.broadcast_arrays(x, y))
    out, colours = (
        np.empty((*image.shape[:-2], *x.shape), image.dtype),
        np.full((*image.shape[:-2], 1, 1), colour, np.float32),
    )
    planes = contiguous(image), _form(image, jobs.NEAREST_EVEN), colours.size, height, width
    _run("sample", *planes, out, x.size, x, y, is_linear, colours, fades, floats=14 * jobs.RUN)
    return out
