"""Crops."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat.transforms._builtin.padding import pad, pad_v1
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.dispatch import dispatched, kernel_for, mask_kernel_of
from datarax_compat.transforms._core.samples import has_any, query_size
from datarax_compat.transforms._core.shapes import get_dimensions
from datarax_compat.transforms._core.transform import Transform, warn_if_annotation
from datarax_compat.transforms._core.v1_functions import v1_function
from datarax_compat.transforms._core.values import (
    Value,
    on_boxes,
    on_pixels,
    on_positions,
    to_python,
)
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, Mask
from native import coordinates, functional, kernels
from native.functional import Size

Window: TypeAlias = tuple[int, int, int, int]
"""(top, left, height, width)"""


def draw_position(rows: int, columns: int, height: int, width: int) -> Window:
    draws = stream()
    return draws.randint(0, rows - height + 1), draws.randint(0, columns - width + 1), height, width


def window_of(params: dict[str, Any]) -> dict[str, int]:
    return {name: params[name] for name in ("top", "left", "height", "width")}


@dispatched()
def crop(inpt: Value, top: int, left: int, height: int, width: int) -> Value:
    """A window, which is zero outside the image. One that lies inside a Tensor is a view of it."""
    return on_pixels(functional.crop, inpt, *to_python((top, left, height, width)), share=True)


crop_v1 = v1_function(crop)
crop_mask = mask_kernel_of(crop)


@kernel_for(crop, BoundingBoxes)
def crop_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    top: int,
    left: int,
    height: int,
    width: int,
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    corner, size = to_python((top, left)), (to_python(height), to_python(width))
    return on_boxes(coordinates.crop_boxes, bounding_boxes, format, *corner, size, clamping_mode), size


@kernel_for(crop, KeyPoints)
def crop_keypoints(keypoints: Value, top: int, left: int, height: int, width: int) -> tuple[Value, Size]:
    moved = on_positions(coordinates.shift_points, keypoints, -to_python(left), -to_python(top))
    return moved, (to_python(height), to_python(width))


def check_crop_fits(size: Sequence[int], rows: int, columns: int) -> None:
    if size[0] > rows or size[1] > columns:
        raise ValueError(
            f"A crop of {tuple(size)} doesn't fit in an image of {(rows, columns)}. "
            "Resize it first, or set pad_if_needed=True."
        )


class _RandomCrop(BuiltinTransform):
    """Pad as `Pad` does, and keep `size` pixels at a random place.

    With `pad_if_needed`, a side that is still too short gets the whole shortfall at both of its ends. v2's
    attribute `padding` is in torchvision's order: (left, right, top, bottom).
    """

    _reads_boxes = True

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
    ) -> None:
        self.size = checks.size(size) if self._is_v2 else tuple(checks.size(size))
        self.padding: Any = None if padding is None else arguments.checked_padding(self, padding)
        if self._is_v2:
            left, top, right, bottom = functional.padding_sides(self.padding or 0)
            self.padding = [left, right, top, bottom] if padding else None
        self.pad_if_needed = pad_if_needed
        self.fill = arguments.checked_fill(self, fill)
        if pad_if_needed or padding is not None:
            checks.one_of("padding_mode", padding_mode, kernels.PAD_MODES)
        self.padding_mode = padding_mode

    @staticmethod
    def get_params(img: Any, output_size: Sequence[int]) -> Window:
        """Draw (top, left, height, width). Nothing is drawn for an image that has that size already."""
        _, rows, columns = get_dimensions(img)
        height, width = output_size
        check_crop_fits(output_size, rows, columns)
        if (height, width) == (rows, columns):
            return 0, 0, rows, columns
        return draw_position(rows, columns, height, width)


_DRAW_CROP = _RandomCrop.get_params


class RandomCropV1(_RandomCrop):
    _repr_format = "size={size}, padding={padding}"

    def forward(self, img: Any) -> Any:
        if type(img) is PIL.Image.Image and (window := self._window_in_black(img)) is not None:
            return functional.crop(img, *window)
        if self.padding is not None:
            img = pad_v1(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, rows, columns = get_dimensions(img)
            shortfall = [max(self.size[1] - columns, 0), max(self.size[0] - rows, 0)]
            if any(shortfall):
                img = pad_v1(img, shortfall, self.fill, self.padding_mode)
        return crop_v1(img, *self.get_params(img, self.size))

    def _window_in_black(self, image: PIL.Image.Image) -> Window | None:
        """Where a black border is all that padding adds, the window of the image itself that is kept.

        A crop is black outside the image anyway, and on a small image the pad would take half of the time.
        """
        border, (columns, rows), (height, width) = self.padding, image.size, self.size
        is_black = (
            type(border) is type(self.fill) is int and not self.fill and self.padding_mode == "constant"
        )
        if not is_black or image.mode not in ("RGB", "L") or image.info or self.get_params is not _DRAW_CROP:
            return None
        rows, columns = rows + 2 * border, columns + 2 * border
        if border <= 0 or rows <= height or columns <= width:
            return None
        top, left, _, _ = draw_position(rows, columns, height, width)
        return top - border, left - border, height, width

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomCrop(self.size, self.padding, self.pad_if_needed, **arguments.border(self, kind))


class RandomCropV2(_RandomCrop, Transform):
    def _sides(self) -> list[int]:
        left, right, top, bottom = self.padding or (0, 0, 0, 0)
        return [left, top, right, bottom]

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        (rows, columns), (height, width), padding = query_size(flat_inputs), self.size, self._sides()
        rows, columns = rows + padding[1] + padding[3], columns + padding[0] + padding[2]
        if self.pad_if_needed:
            down, across = max(height - rows, 0), max(width - columns, 0)
            padding = [side + more for side, more in zip(padding, (across, down) * 2, strict=True)]
            rows, columns = rows + 2 * down, columns + 2 * across
        check_crop_fits(self.size, rows, columns)
        top, left = (
            stream().randint(0, room + 1) if room else 0 for room in (rows - height, columns - width)
        )
        window = {"top": top, "left": left, "height": height, "width": width}
        needs_crop = rows > height or columns > width
        return {"needs_crop": needs_crop, **window, "needs_pad": any(padding), "padding": padding}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if params["needs_pad"]:
            border = {"fill": self._fill_for_leaf(inpt), "padding_mode": self.padding_mode}
            inpt = self._call_kernel(pad, inpt, padding=params["padding"], **border)
        if not params["needs_crop"]:
            return inpt
        return self._call_kernel(crop, inpt, **window_of(params))

    def _operator(self, kind: Kind) -> native.Operator:
        sides = self._sides()
        # The native operator pads twice in that case, as v1 does, where v2 pads once.
        mirrors = any(sides) and self.padding_mode in ("reflect", "symmetric")
        if self.pad_if_needed and (mirrors or min(sides) < 0):
            raise Untraceable("it adds pad_if_needed to mirrored or negative padding")
        return native.RandomCrop(self.size, sides, self.pad_if_needed, **arguments.border(self, kind))


def crop_size(size: Any) -> Size:
    """One length or two, as (height, width)."""
    lengths = to_python(size)
    if isinstance(lengths, (int, float)):
        return int(lengths), int(lengths)
    if len(lengths) not in (1, 2):
        raise ValueError(f"A crop's size must be one length or (height, width), but got {size}.")
    return lengths[0], lengths[-1]


def _size_of(image: Value) -> Size:
    _, rows, columns = get_dimensions(image)
    return rows, columns


@dispatched()
def center_crop(inpt: Value, output_size: list[int]) -> Value:
    """The middle of the image, padded with zeros where `output_size` is larger."""
    window = crop_size(output_size)
    top, left = functional.center_offsets(_size_of(inpt), window)
    return on_pixels(functional.crop, inpt, top, left, *window, share=True)


center_crop_v1 = v1_function(center_crop)
center_crop_mask = mask_kernel_of(center_crop)


def _center_window(size: Size, output_size: Any) -> tuple[int, int, int, int]:
    """A centred window. Unlike an image's, one that overhangs rounds its halves to even too."""
    height, width = crop_size(output_size)
    return round((size[0] - height) / 2), round((size[1] - width) / 2), height, width


@kernel_for(center_crop, BoundingBoxes)
def center_crop_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    canvas_size: Size,
    output_size: list[int],
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    return crop_bounding_boxes(
        bounding_boxes, format, *_center_window(canvas_size, output_size), clamping_mode
    )


@kernel_for(center_crop, KeyPoints)
def center_crop_keypoints(inpt: Value, canvas_size: Size, output_size: list[int]) -> tuple[Value, Size]:
    return crop_keypoints(inpt, *_center_window(canvas_size, output_size))


class _CenterCrop(BuiltinTransform):
    """Keep the middle `size` pixels: one side, or (height, width). A smaller image is padded with zeros."""

    _reads_boxes = True
    _repr_format = "size={size}"

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = checks.size(size)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.CenterCrop(self.size)


class CenterCropV1(_CenterCrop):
    def forward(self, img: Any) -> Any:
        return center_crop_v1(img, self.size)


class CenterCropV2(_CenterCrop, Transform):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(center_crop, inpt, output_size=self.size)


@dispatched()
def five_crop(inpt: Value, size: list[int]) -> tuple[Value, ...]:
    """Crops of the top left, top right, bottom left and bottom right corners, and of the middle."""
    height, width = crop_size(size)
    rows, columns = _size_of(inpt)
    if height > rows or width > columns:
        raise ValueError(f"A crop of {(height, width)} doesn't fit in an image of {(rows, columns)}.")
    down, across = rows - height, columns - width
    corners = (0, 0), (0, across), (down, 0), (down, across), (round(down / 2), round(across / 2))
    return tuple(on_pixels(functional.crop, inpt, *corner, height, width, share=True) for corner in corners)


@dispatched()
def ten_crop(inpt: Value, size: list[int], vertical_flip: bool = False) -> tuple[Value, ...]:
    """`five_crop` of the image, and then of its mirror image."""
    flip = functional.flip_vertical if vertical_flip else functional.flip_horizontal
    return five_crop(inpt, size) + five_crop(on_pixels(flip, inpt), size)


five_crop_v1 = v1_function(five_crop)
ten_crop_v1 = v1_function(ten_crop)


def _refuse_boxes_and_masks(transform: Transform, leaves: list[Any]) -> None:
    if has_any(leaves, BoundingBoxes, Mask):
        raise TypeError(f"{type(transform).__name__} can't crop boxes or masks. Give it the image alone.")


class _FiveCrop(BuiltinTransform):
    """Turn an image into a tuple of five: top left, top right, bottom left, bottom right and centre."""

    _reads_boxes = True
    _batch_op_reason = "it gives several images"
    _repr_format = "size={size}"

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = checks.size(size)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.FiveCrop(self.size)


class FiveCropV1(_FiveCrop):
    def forward(self, img: Any) -> Any:
        return five_crop_v1(img, self.size)


class FiveCropV2(_FiveCrop, Transform):
    def check_inputs(self, flat_inputs: list[Any]) -> None:
        _refuse_boxes_and_masks(self, flat_inputs)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        warn_if_annotation(self, inpt)
        return self._call_kernel(five_crop, inpt, self.size)


class _TenCrop(BuiltinTransform):
    """Turn an image into `FiveCrop`'s crops of it, and then those of its mirror image."""

    _reads_boxes = True
    _repr_format = "size={size}, vertical_flip={vertical_flip}"
    _batch_op_reason = "it gives several images"

    def __init__(self, size: int | Sequence[int], vertical_flip: bool = False) -> None:
        self.size = checks.size(size)
        self.vertical_flip = vertical_flip

    def _operator(self, kind: Kind) -> native.Operator:
        return native.TenCrop(self.size, self.vertical_flip)


class TenCropV1(_TenCrop):
    def forward(self, img: Any) -> Any:
        return ten_crop_v1(img, self.size, self.vertical_flip)


class TenCropV2(_TenCrop, Transform):
    def check_inputs(self, flat_inputs: list[Any]) -> None:
        _refuse_boxes_and_masks(self, flat_inputs)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        warn_if_annotation(self, inpt)
        return self._call_kernel(ten_crop, inpt, self.size, vertical_flip=self.vertical_flip)
