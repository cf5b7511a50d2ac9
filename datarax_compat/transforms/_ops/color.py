"""Changes of colour and tone, and filters. Tensors are `(..., C, H, W)`, as uint8 or as floats in [0, 1]."""

import warnings
from typing import Any

import jax
import numpy as np
from PIL import Image

from datarax_compat._random.functions import randn_like
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.transforms._ops.convert import get_num_channels, note_eight_bit_conversion
from datarax_compat.transforms._ops.values import Value, array_of, is_tensor, on_pixels, overwritten, plain
from native import functional


def _with_levels(image: Value) -> Value:
    if isinstance(image, Image.Image) and image.mode in ("1", "P", "PA"):
        raise ValueError(f"The pixels of mode {image.mode} are not levels. Call image.convert('RGB') first.")
    return image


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
    if isinstance(inpt, Image.Image):
        note_eight_bit_conversion(inpt)
    elif get_num_channels(inpt) not in (1, 3):
        raise ValueError(f"The image must be (..., 1, H, W) or (..., 3, H, W), but got {tuple(inpt.shape)}.")
    return on_pixels(functional.to_grayscale, inpt, num_output_channels)


def grayscale_to_rgb(inpt: Value) -> Value:
    """A grey image repeated in 3 channels. A tensor with 3 or more stays as it is."""
    note_eight_bit_conversion(inpt)
    return on_pixels(functional.to_rgb, inpt, share=get_num_channels(inpt) > 1)


def permute_channels(inpt: Value, permutation: list[int]) -> Value:
    """Output channel `i` is input channel `permutation[i]`."""
    return on_pixels(functional.permute_channels, inpt, plain(permutation))


def adjust_gamma(inpt: Value, gamma: float, gain: float = 1) -> Value:
    """`gain * level**gamma` on the scale [0, 1]. A gamma above 1 darkens."""
    note_eight_bit_conversion(inpt)
    return on_pixels(functional.adjust_gamma, inpt, plain(gamma), plain(gain))


def adjust_sharpness(inpt: Value, sharpness_factor: float) -> Value:
    """Smoothed at a factor of 0, unchanged at 1, and sharper above."""
    return on_pixels(functional.adjust_sharpness, inpt, plain(sharpness_factor), share=True)


def invert(inpt: Value) -> Value:
    """The negative: white minus each level."""
    return on_pixels(functional.invert, inpt)


def posterize(inpt: Value, bits: int) -> Value:
    """Keep the highest `bits` bits of each level, from 0 to 8."""
    return on_pixels(functional.posterize, inpt, plain(bits))


def solarize(inpt: Value, threshold: float) -> Value:
    """Invert the levels at or above `threshold`, which is on the image's scale."""
    return on_pixels(functional.solarize, inpt, plain(threshold))


def autocontrast(inpt: Value) -> Value:
    """Stretch each channel to span black to white."""
    return on_pixels(functional.autocontrast, inpt)


def equalize(inpt: Value) -> Value:
    """Flatten the histogram of each channel."""
    return on_pixels(functional.equalize, inpt)


def erase(inpt: Value, i: int, j: int, h: int, w: int, v: Value, inplace: bool = False) -> Value:
    """Fill `h` rows and `w` columns from row `i` and column `j` with `v`, which broadcasts to them."""
    value = array_of(v) if is_tensor(v) else v
    if isinstance(value, jax.Array) and not isinstance(inpt, jax.Array):
        value = np.asarray(value)
    result = on_pixels(functional.erase, _with_levels(inpt), *plain((i, j, h, w)), value)
    return overwritten(inpt, result) if inplace else result


def jpeg(image: Value, quality: int) -> Value:
    """Compress at a quality from 1 to 100, and decompress. A tensor must be uint8, and not traced."""
    return on_pixels(functional.jpeg, image, plain(quality))


def gaussian_noise(inpt: Value, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> Value:
    """Add normal noise to a float or uint8 tensor. For both, `mean` and `sigma` are on the scale [0, 1].

    The noise comes from the generator that `manual_seed` sets. Without `clip`, uint8 wraps around.
    """
    if isinstance(inpt, Image.Image):
        raise ValueError("gaussian_noise takes no PIL image. Convert it first, with ToImage.")
    data, mean, sigma = array_of(inpt), plain(mean), plain(sigma)
    if not isinstance(sigma, jax.Array) and sigma < 0:
        raise ValueError(f"sigma must be 0 or more, but got {sigma}.")
    if isinstance(data, jax.core.Tracer):
        warnings.warn(
            "gaussian_noise draws when it is traced, so each compiled call adds the same noise. "
            "Use v2.GaussianNoise().to_native(), which takes a key.",
            stacklevel=3,
        )
    # torch's draws depend on the order of the tensor's memory, which this template passes on.
    layout = np.empty(data.shape, np.uint8) if isinstance(data, jax.Array) else data
    dtype = data.dtype if data.dtype.kind == "f" else np.float32
    noise = as_numpy(randn_like(Tensor._wrap(layout), dtype=dtype)) * sigma + mean
    return on_pixels(functional.add_noise, inpt, noise, clip)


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
    return on_pixels(
        functional.gaussian_blur, _with_levels(inpt), (sides[1], sides[0]), (spreads[-1], spreads[0])
    )
