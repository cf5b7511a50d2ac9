"""Flips, crops, pads and resizes of images."""

import warnings
from numbers import Number
from typing import Any

from PIL import Image

from datarax_compat.transforms._ops.convert import get_dimensions, get_size
from datarax_compat.transforms._ops.interpolation import Interpolation, InterpolationMode, interpolation_name
from datarax_compat.transforms._ops.values import Fill, Value, like, on_pixels, plain, to_picture
from native import functional, kernels
from native.functional import Size


def horizontal_flip(inpt: Value) -> Value:
    """Mirror left to right."""
    return on_pixels(functional.flip_horizontal, inpt)


def vertical_flip(inpt: Value) -> Value:
    """Mirror top to bottom."""
    return on_pixels(functional.flip_vertical, inpt)


def crop(inpt: Value, top: int, left: int, height: int, width: int) -> Value:
    """A window, which is zero outside the image. One that lies inside a Tensor is a view of it."""
    return on_pixels(functional.crop, inpt, plain(top), plain(left), plain(height), plain(width), share=True)


def crop_size(size: Any) -> Size:
    """One length or two, as (height, width)."""
    lengths = plain(size)
    if isinstance(lengths, (int, float)):
        return int(lengths), int(lengths)
    if len(lengths) not in (1, 2):
        raise ValueError(f"A crop's size must be one length or (height, width), but got {size}.")
    return lengths[0], lengths[-1]


def center_crop(inpt: Value, output_size: list[int]) -> Value:
    """The middle of the image, padded with zeros where `output_size` is larger."""
    window = crop_size(output_size)
    top, left = functional.center_offsets(functional.size_of(to_picture(inpt)), window)
    return on_pixels(functional.crop, inpt, top, left, *window, share=True)


def five_crop(inpt: Value, size: list[int]) -> tuple[Value, ...]:
    """Crops of the top left, top right, bottom left and bottom right corners, and of the middle."""
    height, width = crop_size(size)
    picture = to_picture(inpt)
    rows, columns = functional.size_of(picture)
    if height > rows or width > columns:
        raise ValueError(f"A crop of {(height, width)} doesn't fit in an image of {(rows, columns)}.")
    down, across = rows - height, columns - width
    places = (0, 0), (0, across), (down, 0), (down, across), (round(down / 2), round(across / 2))
    return tuple([like(functional.crop(picture, y, x, height, width), inpt, True) for y, x in places])


def ten_crop(inpt: Value, size: list[int], vertical_flip: bool = False) -> tuple[Value, ...]:
    """`five_crop` of the image, and then of its mirror image."""
    flip = functional.flip_vertical if vertical_flip else functional.flip_horizontal
    return five_crop(inpt, size) + five_crop(on_pixels(flip, inpt), size)


def pad(inpt: Value, padding: list[int], fill: Fill = None, padding_mode: str = "constant") -> Value:
    """Pad by one amount, (left and right, top and bottom) or (left, top, right, bottom). Less than 0 crops.

    `padding_mode` is "constant", which uses `fill`, or "edge", "reflect" or "symmetric".
    """
    sides, fill = functional.padding_sides(plain(padding)), plain(fill)
    if not (fill is None or isinstance(fill, (Number, list))):
        raise TypeError(f"fill must be a number or one for each channel, but got {fill!r}.")
    if padding_mode not in kernels.PAD_MODES:
        error = (
            TypeError if isinstance(inpt, Image.Image) and not isinstance(padding_mode, str) else ValueError
        )
        raise error(f"padding_mode must be one of {kernels.PAD_MODES}, but got {padding_mode!r}.")
    if not isinstance(inpt, Image.Image):
        _check_tensor_padding(get_dimensions(inpt), sides, fill, padding_mode)
    return on_pixels(functional.pad, inpt, sides, fill, padding_mode)


def _check_tensor_padding(shape: list[int], sides: tuple[int, ...], fill: Any, mode: str) -> None:
    channels, *size = shape
    if isinstance(fill, list) and len(fill) != 1:
        if mode != "constant":
            raise ValueError(f"A fill for each channel needs padding_mode='constant', not {mode!r}.")
        if len(fill) != channels:
            raise RuntimeError(f"fill must have 1 value, or one for each of {channels} channels: got {fill}.")
    excess = max(max(sides[1::2]) - size[0], max(sides[::2]) - size[1])
    if (mode == "reflect" and excess >= 0) or (mode == "symmetric" and excess > 0):
        raise (RuntimeError if mode == "reflect" else IndexError)(
            f"A tensor of size {tuple(size)} is too small to mirror into a padding of {sides}. "
            "Pad by less, or use padding_mode='edge'."
        )


def resized_size(current: Any, size: Any, max_size: int | None) -> Size:
    """The (height, width) that `resize` gives an image of size `current`."""
    size = plain(size)
    if isinstance(size, list) and len(size) == 1:
        size = size[0]
    if isinstance(size, list):
        if len(size) != 2:
            raise ValueError(f"size must be the shorter side's length or (height, width), but got {size}.")
        if max_size is not None:
            raise ValueError(f"max_size needs size to be the shorter side's length, but size is {size}.")
        if not (isinstance(size[0], int) and isinstance(size[1], int)):
            raise TypeError(f"size must be whole numbers, but got {size}.")
        return size[0], size[1]
    if size is None:
        if not isinstance(max_size, int):
            raise ValueError(f"Without a size, max_size must be an integer, but got {max_size!r}.")
    elif not isinstance(size, int):
        raise TypeError(f"size must be an integer or (height, width), but got {size!r}.")
    elif max_size is not None and max_size <= size:
        raise ValueError(f"max_size must be above the shorter side's length of {size}, but got {max_size}.")
    return functional.resized_size(current, size, max_size)


def resize_to(inpt: Value, size: Size, interpolation: str, antialias: bool | None, **options: bool) -> Value:
    if isinstance(inpt, Image.Image):
        if antialias is False:
            warnings.warn("A PIL image is always antialiased, so antialias=False is ignored.", stacklevel=3)
        return functional.resize(inpt, size, interpolation)
    picture = to_picture(inpt)
    return like(functional.resize(picture, size, interpolation, bool(antialias), **options), inpt, share=True)


def resize(
    inpt: Value,
    size: list[int] | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Value:
    """Resize to (height, width), or give the shorter side one length and hold the longer to `max_size`.

    With `size=None` the longer side becomes `max_size`. A PIL image is always antialiased.
    """
    name = interpolation_name(interpolation)
    return resize_to(inpt, resized_size(get_size(inpt), size, max_size), name, antialias, eight_bit=True)


def resized_crop(
    inpt: Value,
    top: int,
    left: int,
    height: int,
    width: int,
    size: list[int],
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Value:
    """`crop`, and then `resize`."""
    return resize(crop(inpt, top, left, height, width), size, interpolation, None, antialias)
