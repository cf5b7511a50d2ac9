"""Kernels that mix each pixel with its neighbours."""

import functools

import numpy as np

from native.host import _tensors
from native.kernels._checks import check_grey_or_rgb, check_image, check_not_negative, is_float, on_host
from native.kernels._fusion import unfused
from native.kernels._levels import blend, working_dtype
from native.kernels._namespace import Array, Scalar, namespace

__all__ = ["adjust_sharpness", "gaussian_blur"]


def gaussian_blur(image: Array, kernel_size: tuple[int, int], sigma: tuple[Scalar, Scalar]) -> Array:
    """Blur `(..., C, H, W)` of any dtype, reflecting it at the edges. Integers are rounded to nearest.

    `kernel_size` is (rows, columns), both odd, and `sigma` is (vertical, horizontal), in pixels.
    torchvision blurs PIL images and tensors alike.

    >>> gaussian_blur(np.array([[[0, 0, 90, 0, 0]]], np.uint8), (1, 3), (1.0, 1.0))
    array([[[ 0, 25, 41, 25,  0]]], dtype=uint8)
    """
    check_image(image, "gaussian_blur")
    if len(kernel_size) != 2 or any(size < 1 or size % 2 == 0 for size in kernel_size):
        raise ValueError(f"kernel_size must be two odd, positive integers, but got {kernel_size}.")
    if len(sigma) != 2 or (on_host(*sigma) and min(sigma) <= 0):
        raise ValueError(f"sigma must be two positive numbers, but got {sigma}.")
    if any(size // 2 >= side for size, side in zip(kernel_size, image.shape[-2:], strict=True)):
        raise RuntimeError(
            f"An image of size {image.shape[-2:]} is too small to reflect under a kernel of {kernel_size}. "
            "Keep each side of the kernel below twice the image's."
        )
    xp = namespace(image, *sigma)
    dtype = working_dtype(image.dtype)
    weights = []
    for size, deviation in zip(kernel_size, sigma, strict=True):
        bell = xp.exp(
            -0.5 * xp.square((np.arange(size, dtype=dtype) - size // 2) / xp.asarray(deviation, dtype))
        )
        weights.append(bell / bell.sum())
    if xp is np and _tensors.takes(image):
        return _tensors.blur(image, *weights)
    reflect = functools.partial(_reflect, rows=kernel_size[0] // 2, columns=kernel_size[1] // 2)
    levels = unfused(reflect, xp.asarray(image)).astype(dtype)
    for axis in (-2, -1):
        levels = unfused(functools.partial(_convolve, axis=axis), levels, weights[axis])
    return (levels if is_float(image.dtype) else xp.round(levels)).astype(image.dtype)


def adjust_sharpness(image: Array, factor: Scalar, *, pillow: bool = False) -> Array:
    """Scale the distance from a smoothed copy by `factor`: 0 blurs, 1 gives the image, and 2 sharpens.

    Takes `(..., C, H, W)` with 1 or 3 channels, and keeps the dtype. The outermost pixels aren't smoothed.
    """
    check_grey_or_rgb(image, "adjust_sharpness", pillow=pillow)
    if not pillow:  # Pillow extrapolates to negative factors.
        check_not_negative(factor, "The sharpness factor")
    height, width = image.shape[-2:]
    if height < 3 or width < 3:
        return image
    xp = namespace(image, factor)
    # On one flat line each neighbour is a fixed offset away, and only the border sees the wrong ones.
    line = xp.asarray(image).reshape(*image.shape[:-3], image.shape[-3] * height * width)
    margin = xp.zeros((*line.shape[:-1], width + 1), line.dtype)
    line = xp.concatenate([margin, line, margin], axis=-1)
    return unfused(functools.partial(_sharpen, shape=image.shape[-3:], pillow=pillow), line, factor)


def _sharpen(line: Array, factor: Scalar, shape: tuple[int, int, int], pillow: bool) -> Array:
    xp = namespace(line)
    channels, height, width = shape

    def neighbour(row: int, column: int) -> Array:
        start = row * width + column
        return line[..., start : start + channels * height * width].reshape(*line.shape[:-1], *shape)

    image = neighbour(1, 1)
    dtype = working_dtype(image.dtype)
    exact = np.dtype(np.int16) if image.dtype == np.uint8 else dtype
    total = sum(neighbour(row, column).astype(exact, copy=False) for row in range(3) for column in range(3))
    smooth = (total + 4 * image.astype(exact, copy=False)).astype(dtype, copy=False) * (1 / 13)
    if not is_float(image.dtype):
        smooth = xp.round(smooth)
    rows, columns = xp.arange(height)[:, None], xp.arange(width)
    inner = (rows > 0) & (rows < height - 1) & (columns > 0) & (columns < width - 1)
    return blend(image, xp.where(inner, smooth, image.astype(dtype, copy=False)), factor, pillow=pillow)


def _reflect(image: Array, rows: int, columns: int) -> Array:
    xp = namespace(image)
    left, right = image[..., 1 : columns + 1], image[..., -columns - 1 : -1]
    image = xp.concatenate([xp.flip(left, -1), image, xp.flip(right, -1)], axis=-1)
    top, bottom = image[..., 1 : rows + 1, :], image[..., -rows - 1 : -1, :]
    return xp.concatenate([xp.flip(top, -2), image, xp.flip(bottom, -2)], axis=-2)


def _convolve(levels: Array, weights: Array, axis: int) -> Array:
    """Apply symmetric `weights` along an axis, wherever they fit whole."""
    radius = len(weights) // 2

    def shifted(start: int) -> Array:
        window = slice(start, start + levels.shape[axis] - 2 * radius)
        return levels[..., window] if axis == -1 else levels[..., window, :]

    total = weights[radius] * shifted(radius)
    for tap in range(radius):
        total = total + weights[tap] * (shifted(tap) + shifted(2 * radius - tap))
    return total
