"""Crops, pads, flips and resizes of PIL images and arrays."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import jax
import numpy as np
from PIL import Image

from native import host, kernels
from native.functional._planes import Picture, Planes, Size, host_pixels, planes_of, size_of
from native.functional._recording import Form, are_integers, described, on_pillow, plain_fill
from native.functional._steps import Resample
from native.host._lazy import face_of
from native.host._pending.deferral import current
from native.host._pending.image import MIRROR, UINT8, Step
from native.host._pending.steps import UPSIDE_DOWN, Gather, Resize, framed
from native.host._plain_images import cropped, flipped, padded_with_black
from native.kernels import Array, Scalar, namespace
from native.kernels._resize import method_for
from native.kernels._taps import NEAREST, taps

__all__ = [
    "center_offsets",
    "crop",
    "flip_horizontal",
    "flip_vertical",
    "pad",
    "padding_sides",
    "resize",
    "resized_crop",
    "resized_size",
]

Padding = tuple[int, int, int, int]
Window = tuple[Scalar, Scalar, Scalar, Scalar]
_LEFT_RIGHT, _TOP_BOTTOM = Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM


@described(lambda function, form: MIRROR)
def flip_horizontal(image: Picture) -> Picture:
    if isinstance(image, Planes):
        return image.replace(kernels.flip_horizontal(image.data))
    return flipped(image, _LEFT_RIGHT) or image.transpose(_LEFT_RIGHT)


@described(lambda function, form: UPSIDE_DOWN)
def flip_vertical(image: Picture) -> Picture:
    if isinstance(image, Planes):
        return image.replace(kernels.flip_vertical(image.data))
    return flipped(image, _TOP_BOTTOM) or image.transpose(_TOP_BOTTOM)


def _crop_step(function: Any, form: Form, top: Any, left: Any, height: Any, width: Any) -> Step | None:
    is_window = are_integers(top, left, height, width) and height > 0 and width > 0
    return framed((top, left, height, width), form.shape) if is_window else None


@described(_crop_step)
def crop(image: Picture, top: Scalar, left: Scalar, height: int, width: int) -> Picture:
    """A window of the image. What lies outside the image is zero."""
    if isinstance(image, Planes):
        return image.replace(kernels.crop(image.data, top, left, height, width))
    return cropped(image, top, left, height, width) or image.crop((left, top, left + width, top + height))


def center_offsets(size: Size, window: Size) -> tuple[int, int]:
    """The top and left of a centred window. Halves round to even. Any odd overhang is at the end.

    >>> center_offsets((10, 4), (5, 7))
    (2, -1)
    """
    return _centred(size[0] - window[0]), _centred(size[1] - window[1])


def _centred(spare: int) -> int:
    return round(spare / 2) if spare >= 0 else -(-spare // 2)


def padding_sides(padding: int | Sequence[int]) -> Padding:
    """One amount, (left and right, top and bottom) or four amounts, as (left, top, right, bottom).

    >>> padding_sides((1, 2))
    (1, 2, 1, 2)
    """
    if type(padding) is int:
        return padding, padding, padding, padding
    amounts: Any = list(padding) if isinstance(padding, list | tuple) else [padding]
    if len(amounts) not in (1, 2, 4):
        raise ValueError(f"padding must be an integer, or 1, 2 or 4 of them, but got {padding!r}.")
    if not all(isinstance(amount, (int, Integral)) for amount in amounts):
        raise TypeError(f"padding must be an integer, or 1, 2 or 4 of them, but got {padding!r}.")
    left, top, right, bottom = (int(amount) for amount in amounts * (4 // len(amounts)))
    return left, top, right, bottom


def _pad_step(
    function: Any, form: Form, padding: Padding, fill: Any = 0, mode: str = "constant"
) -> Step | None:
    colour = plain_fill(fill, form)
    if colour is None or not are_integers(*padding) or mode not in kernels.PAD_MODES:
        return None
    left, top, right, bottom = padding
    kept = form.shape[0] + min(top, 0) + min(bottom, 0), form.shape[1] + min(left, 0) + min(right, 0)
    if min(kept) <= 0 or (mode != "constant" and min(padding) < 0):
        return None
    if mode != "constant":
        sides = (form.shape[0], (top, bottom)), (form.shape[1], (left, right))
        return Gather(*(np.pad(np.arange(size), widths, mode) for size, widths in sides))  # type: ignore[call-overload]
    window = -top, -left, top + form.shape[0] + bottom, left + form.shape[1] + right
    return framed(window, form.shape, colour)


def check_fill(fill: Any, dtype: np.dtype) -> None:
    """torch refuses one number that a tensor can't hold, where Pillow clips it."""
    value = fill[0] if isinstance(fill, list | tuple) and len(fill) == 1 else fill
    if not isinstance(value, int | float) or 0 <= value <= 127 or dtype.kind not in "iuf":
        return
    if dtype.kind == "f":
        fits = not float(np.finfo(dtype).max) < abs(value) < np.inf
    else:
        fits = np.iinfo(dtype).min <= value < np.iinfo(dtype).max + 1
    if not fits:
        raise RuntimeError(f"The fill {value} does not fit in {dtype}. Use another fill, or a wider dtype.")


@described(_pad_step)
def pad(image: Picture, padding: Padding, fill: Any = 0, mode: str = "constant") -> Picture:
    """Add (left, top, right, bottom) pixels. A negative amount crops."""
    if isinstance(image, Planes):
        if mode == "constant" and not image.pillow:
            check_fill(fill, image.dtype)
        return image.replace(kernels.pad(image.data, padding, fill, mode))
    left, top, right, bottom = padding
    if mode == "constant":
        is_black = fill is None or (type(fill) in (int, float) and not fill)
        if is_black and (padded := padded_with_black(image, left, top, right, bottom)) is not None:
            return padded
    if current() is not None and (later := on_pillow(pad, image, padding, fill, mode)) is not None:
        return face_of(later, {})
    if mode == "constant":
        size = (left + image.width + right, top + image.height + bottom)
        padded = Image.new(image.mode, size, host.fill_colour(fill, image))
        padded.paste(image, (left, top))
    else:
        # Moving whole pixels, as one item each, is three times faster than moving their planes.
        pixels = np.ascontiguousarray(host.to_pixels(image))
        whole = pixels.view(f"V{pixels.shape[2] * pixels.itemsize}")[..., 0]
        pixels = kernels.pad(whole, padding, mode=mode)[..., None].view(pixels.dtype)
        padded = host.from_pixels(pixels, image.mode if len(image.getbands()) > 1 else None)
    if image.mode in ("P", "PA") and (palette := image.getpalette()):
        padded.putpalette(palette)
    return padded


def resized_size(size: Size, target: int | Sequence[int] | None, max_size: int | None = None) -> Size:
    """The size after a resize to `target`: (height, width), or the length of the shorter side.

    The longer side keeps the proportions, truncated, and is held to `max_size`.

    >>> resized_size((375, 500), 224)
    (224, 298)
    """
    if isinstance(target, Sequence):
        if len(target) == 2:
            return target[0], target[1]
        (target,) = target
    short, long = sorted(size)
    if target is not None:
        short, long = target, int(target * long / short)
    if max_size is not None and (target is None or long > max_size):
        short, long = int(max_size * short / long), max_size
    return (long, short) if size[1] <= size[0] else (short, long)


def _resize_step(
    function: Any,
    form: Form,
    size: Size,
    interpolation: str = "bilinear",
    antialias: bool = True,
    *,
    eight_bit: bool = False,
) -> Step | None:
    if not (are_integers(*size) and min(size) > 0 and size != form.shape[:2]):
        return None
    if form.dtype == UINT8 and resizes_levels(interpolation, antialias, eight_bit):
        return Resize(size, interpolation, False)
    method = method_for(form.dtype, interpolation, antialias, False, eight_bit)
    if interpolation in NEAREST:
        return Gather(*(taps(form.shape[axis], size[axis], method).index[0] for axis in (0, 1)))
    return Resample(size, method) if interpolation in ("bilinear", "bicubic") else None


def resizes_levels(interpolation: str, antialias: bool, eight_bit: bool) -> bool:
    """Whether torch rounds a uint8 tensor after each axis, as Pillow and the host's kernel do."""
    return eight_bit and antialias and interpolation in ("bilinear", "bicubic", "lanczos")


@described(_resize_step)
def resize(
    image: Picture,
    size: Size,
    interpolation: str = "bilinear",
    antialias: bool = True,
    *,
    eight_bit: bool = False,
) -> Picture:
    """Resize to (height, width). An image that follows Pillow is always antialiased.

    Other uint8 images go through floats, as in torchvision's v1. With `eight_bit` they are rounded after each
    axis, as in v2, which is many times faster on the host.
    """
    if size_of(image) == size:
        return image
    if not isinstance(image, Planes):
        return host.resize_image(image, size, interpolation)
    if (pixels := host_pixels(image)) is not None:
        return image.replace(host.resize_pixels(pixels, size, interpolation).transpose(2, 0, 1))
    data = image.data
    simd = not image.pillow and resizes_levels(interpolation, antialias, eight_bit)
    if simd and isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.size and min(size) > 0:
        return image.replace(host.resize_planes(data, size, interpolation))
    return _resize_window(image, (0, 0, *size_of(image)), size, interpolation, antialias, eight_bit)


def resized_crop(
    image: Picture,
    window: Window,
    size: Size,
    interpolation: str = "bilinear",
    antialias: bool = True,
    *,
    eight_bit: bool = False,
) -> Picture:
    """Crop (top, left, height, width), which may be traced, and resize that to `size`."""
    if namespace(*window) is np:
        return resize(crop(image, *window), size, interpolation, antialias, eight_bit=eight_bit)
    return _resize_window(planes_of(image), window, size, interpolation, antialias, eight_bit)


def _resize_window(
    image: Planes, window: Window, size: Size, interpolation: str, antialias: bool, eight_bit: bool
) -> Planes:
    options: dict[str, Any] = {"antialias": antialias, "pillow": image.pillow, "eight_bit": eight_bit}
    top, left, height, width = window

    def width_first(data: Array) -> Array:
        return kernels.resize(data, size, interpolation, window=window, **options)

    def height_first(data: Array) -> Array:
        turned = left, top, width, height
        data = kernels.resize(data.swapaxes(-1, -2), size[::-1], interpolation, window=turned, **options)
        return data.swapaxes(-1, -2)

    swapped = image.pillow and host.resizes_height_first((height, width), size)
    if namespace(swapped) is np:
        return image.replace((height_first if swapped else width_first)(image.data))
    # Unless the filter overshoots, the order is a matter of rounding, and isn't worth a second branch.
    if interpolation not in ("bicubic", "lanczos") or size_of(image)[0] <= size[0]:
        return image.replace(width_first(image.data))
    return image.replace(jax.lax.cond(swapped, height_first, width_first, image.data))
