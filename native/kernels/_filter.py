"""Kernels that mix each pixel with its neighbours."""

import numpy as np

from native.kernels._checks import check_image, is_float, on_host
from native.kernels._levels import working_dtype
from native.kernels._namespace import Array, Scalar, namespace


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
    levels = xp.asarray(image).astype(working_dtype(image.dtype))
    for axis in (-2, -1):
        levels = _blur_axis(levels, kernel_size[axis] // 2, sigma[axis], axis)
    return (levels if is_float(image.dtype) else xp.round(levels)).astype(image.dtype)


def _blur_axis(levels: Array, radius: int, sigma: Scalar, axis: int) -> Array:
    xp = namespace(levels)
    offsets = np.arange(-radius, radius + 1, dtype=levels.dtype)
    weights = xp.exp(-0.5 * xp.square(offsets / xp.asarray(sigma, levels.dtype)))
    weights = weights / weights.sum()
    padding = [(0, 0)] * levels.ndim
    padding[axis] = (radius, radius)
    padded = xp.pad(levels, padding, mode="reflect")

    def shifted(start: int) -> Array:
        window = slice(start, start + levels.shape[axis])
        return padded[..., window] if axis == -1 else padded[..., window, :]

    total = weights[radius] * shifted(radius)
    for tap in range(radius):
        total = total + weights[tap] * (shifted(tap) + shifted(2 * radius - tap))
    return total
