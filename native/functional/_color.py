"""Colour changes and filters of PIL images and arrays. A factor may be traced where the image is an array."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from PIL import Image, ImageEnhance

from native import kernels
from native.functional._planes import Picture, Planes, Size, either, on_array, planes_of
from native.functional._recording import Form, are_integers, are_numbers, call_of, described, recorded
from native.functional._steps import Call, Colour, HostCall
from native.host._adjust import adjust_colour
from native.kernels import Array, Scalar

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "gaussian_blur",
    "jitter",
    "to_grayscale",
    "to_rgb",
]


def _enhance(image: Picture, factor: Scalar, quality: str, kernel: Callable[..., Array]) -> Picture:
    return either(
        image,
        lambda pil: adjust_colour(pil, quality, float(factor)),
        lambda data, pillow: kernel(data, factor, pillow=pillow),
        factor,
    )


def _colour_step(quality: str, function: Any, form: Form, factor: Any) -> Call | None:
    least, most = (-0.5, 0.5) if quality == "hue" else (0, 1e3)
    is_rgb = form.shape[2] == 3
    # A grey image has no saturation or hue, and is given back as it is.
    if not (
        are_numbers(factor, least=least, most=most) and (is_rgb or quality in ("brightness", "contrast"))
    ):
        return None
    if quality == "hue" and form.pillow:
        # Pillow turns by whole steps. The middle of one gives that step in float32 too.
        factor = (int(factor * 255) + math.copysign(0.5, factor)) / 255
    reach = "histogram" if quality == "contrast" else "pixel"
    kind = Colour if is_rgb and form.pillow else Call
    return call_of(quality, function, form, reach, (), (factor,), kind, has_kernel=is_rgb)


@recorded(functools.partial(_colour_step, "brightness"))
def adjust_brightness(image: Picture, factor: Scalar) -> Picture:
    """Black at 0, and unchanged at 1."""
    return _enhance(image, factor, "brightness", kernels.adjust_brightness)


@recorded(functools.partial(_colour_step, "contrast"))
def adjust_contrast(image: Picture, factor: Scalar) -> Picture:
    """The mean grey at 0, and unchanged at 1."""
    return _enhance(image, factor, "contrast", kernels.adjust_contrast)


@recorded(functools.partial(_colour_step, "saturation"), keeps_info=True)
def adjust_saturation(image: Picture, factor: Scalar) -> Picture:
    """Greyscale at 0, and unchanged at 1."""
    return _enhance(image, factor, "saturation", kernels.adjust_saturation)


@recorded(functools.partial(_colour_step, "hue"), keeps_info=True)
def adjust_hue(image: Picture, factor: Scalar) -> Picture:
    """Turn the hue by a share of the colour wheel, from -0.5 to 0.5."""

    def on_pillow(pil: Image.Image) -> Image.Image:
        if not -0.5 <= factor <= 0.5:
            raise ValueError(f"hue_factor must be from -0.5 to 0.5, but got {factor}.")
        return pil if pil.mode in ("1", "L", "I", "F") else adjust_colour(pil, "hue", float(factor))

    return either(
        image, on_pillow, lambda data, pillow: kernels.adjust_hue(data, factor, pillow=pillow), factor
    )


def _grey_step(function: Any, form: Form, channels: int = 1) -> Call | HostCall | None:
    if form.shape[2] != 3 or channels not in (1, 3):
        return None
    if channels == 1:
        return HostCall(function, form.pillow, (), is_pointwise=True, channels=1)
    return call_of("grey", function, form, "pixel", (3,), has_kernel=True)


@recorded(_grey_step, keeps_info=True)
def to_grayscale(image: Picture, channels: int = 1) -> Picture:
    """The image's luma, in 1 channel or repeated in 3."""
    if channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, but got {channels!r}.")
    return either(
        image,
        lambda pil: pil.convert("L") if channels == 1 else pil.convert("L").convert("RGB"),
        lambda data, pillow: kernels.to_grayscale(data, channels, pillow=pillow),
    )


def _blur(image: Picture, kernel_size: Size, vertical: Scalar, horizontal: Scalar) -> Picture:
    return gaussian_blur(image, kernel_size, (vertical, horizontal))


def _blur_step(function: Any, form: Form, kernel_size: Size, sigma: tuple[Any, Any]) -> Call | None:
    sides = zip(kernel_size, form.shape[:2], strict=True)
    fits = are_integers(*kernel_size) and all(0 < size < 2 * side and size % 2 for size, side in sides)
    if not (fits and len(sigma) == 2 and are_numbers(*sigma, least=1e-6)):
        return None
    return call_of(
        "blur", _blur, form, max(kernel_size) // 2, (tuple(kernel_size),), tuple(sigma), has_kernel=True
    )


@recorded(_blur_step)
def gaussian_blur(image: Picture, kernel_size: Size, sigma: tuple[Scalar, Scalar]) -> Picture:
    """Blur with a kernel of (rows, columns), and a (vertical, horizontal) standard deviation."""
    return on_array(image, lambda data: kernels.gaussian_blur(data, kernel_size, sigma))


def _sharpness_step(function: Any, form: Form, factor: Any) -> Call | None:
    fits = min(form.shape[:2]) >= 3 and are_numbers(factor, least=0, most=1e3)
    return call_of("sharpness", function, form, 2, (), (factor,)) if fits else None


@recorded(_sharpness_step, keeps_info=True)
def adjust_sharpness(image: Picture, factor: Scalar) -> Picture:
    """Smoothed at 0, unchanged at 1, and sharper above."""
    return either(
        image,
        lambda pil: ImageEnhance.Sharpness(pil).enhance(float(factor)),
        lambda data, pillow: kernels.adjust_sharpness(data, factor, pillow=pillow),
        factor,
    )


def _rgb_step(function: Any, form: Form) -> HostCall | None:
    return HostCall(function, False, (), is_pointwise=True, channels=3) if form.shape[2] == 1 else None


@described(_rgb_step)
def to_rgb(image: Picture) -> Picture:
    """A grey image repeated in 3 channels. An array with 3 or more stays as it is."""
    if not isinstance(image, Planes):
        return image.convert("RGB")
    return image if image.data.shape[-3] >= 3 else image.replace(kernels.to_grayscale(image.data, 3))


def _adjust(image: Picture, index: int, factor: Scalar) -> Picture:
    return (adjust_brightness, adjust_contrast, adjust_saturation, adjust_hue)[index](image, factor)


def jitter(
    image: Any, order: Any, factors: Sequence[Any], adjust: Callable[[Any, int, Any], Any] = _adjust
) -> Any:
    """Change brightness, contrast, saturation and hue by their `factors`, of which None means no change.

    `order` numbers those four from 0, and may be traced. `adjust(image, number, factor)` makes one change.
    """
    if not isinstance(order, list) and isinstance(order, jax.Array):
        steps = [functools.partial(jitter, order=[at], factors=factors, adjust=adjust) for at in range(4)]
        return jax.lax.scan(
            lambda planes, at: (jax.lax.switch(at, steps, planes), None), planes_of(image), order
        )[0]
    for index in order:
        if factors[index] is not None:
            image = adjust(image, index, factors[index])
    return image
