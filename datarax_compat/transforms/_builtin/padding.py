"""Padding."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.dispatch import dispatched, kernel_for
from datarax_compat.transforms._core.shapes import get_dimensions
from datarax_compat.transforms._core.transform import Transform
from datarax_compat.transforms._core.values import (
    Fill,
    Value,
    on_boxes,
    on_pixels,
    on_positions,
    to_python,
    unwrapped,
)
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, Mask
from native import coordinates, functional, kernels
from native.functional import Size


@dispatched(ValueError)
def pad(inpt: Value, padding: list[int], fill: Fill = None, padding_mode: str = "constant") -> Value:
    """Pad by one amount, (left and right, top and bottom) or (left, top, right, bottom). Less than 0 crops.

    `padding_mode` is "constant", which uses `fill`, or "edge", "reflect" or "symmetric".
    """
    sides, fill = functional.padding_sides(to_python(padding)), to_python(fill)
    if not (fill is None or isinstance(fill, (int, float, list, Number))):
        raise TypeError(f"fill must be a number or one for each channel, but got {fill!r}.")
    if padding_mode not in kernels.PAD_MODES:
        is_pil = isinstance(inpt, PIL.Image.Image)
        error = TypeError if is_pil and not isinstance(padding_mode, str) else ValueError
        raise error(f"padding_mode must be one of {kernels.PAD_MODES}, but got {padding_mode!r}.")
    if not isinstance(inpt, PIL.Image.Image):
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


def pad_v1(img: Value, padding: list[int], fill: Fill = 0, padding_mode: str = "constant") -> Value:
    """Pad by one amount, (left and right, top and bottom) or (left, top, right, bottom). Less than 0 crops.

    `padding_mode` is "constant", "edge", "reflect" or "symmetric". Only a PIL image takes a colour as `fill`.
    """
    if not isinstance(padding_mode, str):
        raise TypeError(f"padding_mode must be a string, but got {padding_mode!r}.")
    if isinstance(fill, (list, tuple)) and not isinstance(img, PIL.Image.Image):
        raise TypeError(f"A tensor's fill must be one number, but got {fill}. v2's pad takes a colour.")
    return pad(unwrapped(img), padding, fill, padding_mode)


@kernel_for(pad, Mask)
def pad_mask(mask: Value, padding: list[int], fill: Fill = None, padding_mode: str = "constant") -> Value:
    """`pad` for a mask `(..., H, W)`."""
    if isinstance(fill, list | tuple):
        raise ValueError(f"A mask's fill must be one number, but got {fill}. Give masks a fill of their own.")
    return pad(unwrapped(mask), padding, fill, padding_mode)


def _padded_canvas(size: Size, padding: Any, mode: str) -> tuple[int, int, Size]:
    """The left and top of a padding, and the size that it gives."""
    if mode != "constant":
        raise ValueError(f"Boxes and keypoints take only padding_mode='constant', but got {mode!r}.")
    left, top, right, bottom = functional.padding_sides(to_python(padding))
    return left, top, (top + size[0] + bottom, left + size[1] + right)


@kernel_for(pad, BoundingBoxes)
def pad_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    padding: list[int],
    padding_mode: str = "constant",
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    left, top, size = _padded_canvas(canvas_size, padding, padding_mode)
    moved = on_boxes(coordinates.shift_boxes, bounding_boxes, format, left, top)
    return on_boxes(coordinates.clamp_boxes, moved, format, size, clamping_mode), size


@kernel_for(pad, KeyPoints)
def pad_keypoints(
    keypoints: Value, canvas_size: Size, padding: list[int], padding_mode: str = "constant"
) -> tuple[Value, Size]:
    left, top, size = _padded_canvas(canvas_size, padding, padding_mode)
    return on_positions(coordinates.shift_points, keypoints, left, top), size


class _Pad(BuiltinTransform):
    """Add pixels around the image. A negative amount crops.

    Args:
        padding: one amount, (left and right, top and bottom), or (left, top, right, bottom).
        fill: a value, or one for each channel, which in v1 needs a PIL image. v2 also takes a dict of those
            by type, with "others" for the rest.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    _reads_boxes = True

    def __init__(self, padding: int | Sequence[int], fill: Any = 0, padding_mode: str = "constant") -> None:
        self.padding = arguments.checked_padding(self, padding)
        self.fill = arguments.checked_fill(self, fill) if self._is_v2 else checks.given_fill(fill)
        self.padding_mode = checks.one_of("padding_mode", padding_mode, kernels.PAD_MODES)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.Pad(self.padding, **arguments.border(self, kind))


class PadV1(_Pad):
    _repr_format = "padding={padding}, fill={fill}, padding_mode={padding_mode}"

    def forward(self, img: Any) -> Any:
        return pad_v1(img, self.padding, self.fill, self.padding_mode)


class PadV2(_Pad, Transform):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        fill = self._fill_for_leaf(inpt)
        return self._call_kernel(pad, inpt, padding=self.padding, fill=fill, padding_mode=self.padding_mode)
