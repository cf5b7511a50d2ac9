"""Changes of colour and tone, and filters. Tensors are `(..., C, H, W)`, as uint8 or as floats in [0, 1]."""

from typing import Any

from datarax_compat.transforms._ops.convert import note_eight_bit_conversion
from datarax_compat.transforms._ops.values import Value, on_pixels, plain
from native import functional


def adjust_brightness(inpt: Value, brightness_factor: float) -> Value:
    """Black at a factor of 0, unchanged at 1, and twice as bright at 2."""
    return on_pixels(functional.adjust_brightness, inpt, plain(brightness_factor))


def adjust_contrast(inpt: Value, contrast_factor: float) -> Value:
    """The image's mean grey at a factor of 0, and unchanged at 1."""
    return on_pixels(functional.adjust_contrast, inpt, plain(contrast_factor))


def adjust_saturation(inpt: Value, saturation_factor: float) -> Value:
    """Greyscale at a factor of 0, and unchanged at 1."""
    return on_pixels(functional.adjust_saturation, inpt, plain(saturation_factor), share=True)


def adjust_hue(inpt: Value, hue_factor: float) -> Value:
    """Turn the hue by a share of the colour wheel, from -0.5 to 0.5."""
    return on_pixels(functional.adjust_hue, inpt, plain(hue_factor), share=True)


def rgb_to_grayscale(inpt: Value, num_output_channels: int = 1) -> Value:
    """The image's luma, in 1 channel or repeated in 3."""
    note_eight_bit_conversion(inpt)
    return on_pixels(functional.to_grayscale, inpt, num_output_channels)


def gaussian_blur(inpt: Value, kernel_size: list[int], sigma: list[float] | None = None) -> Value:
    """Blur with a kernel of odd (width, height) and a deviation of (x, y) pixels. One number serves for both.

    By default `sigma` is `0.15 * kernel_size + 0.35`. The image is mirrored at its edges.
    """
    sides: Any = plain(kernel_size)
    sides = [sides, sides] if isinstance(sides, int) else sides
    if not isinstance(sides, list):
        raise TypeError(f"kernel_size must be an integer or two, but got {kernel_size!r}.")
    if len(sides) != 2 or any(side < 1 or side % 2 == 0 for side in sides):
        raise ValueError(f"kernel_size must be one or two odd, positive integers, but got {kernel_size}.")
    spreads = [side * 0.15 + 0.35 for side in sides] if sigma is None else plain(sigma)
    if isinstance(spreads, str):
        raise TypeError(f"sigma must be a number or two, but got {sigma!r}.")
    spreads = spreads if isinstance(spreads, list) else [spreads]
    if len(spreads) not in (1, 2):
        raise ValueError(f"sigma must be a number or two, but got {sigma!r}.")
    return on_pixels(functional.gaussian_blur, inpt, (sides[1], sides[0]), (spreads[-1], spreads[0]))
