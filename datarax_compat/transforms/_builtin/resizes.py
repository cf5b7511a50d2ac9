"""Resizes to a given size."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind
from datarax_compat._random import stream
from datarax_compat._tensor import pending_of
from datarax_compat.transforms._builtin.crops import (
    Window,
    crop,
    crop_bounding_boxes,
    crop_keypoints,
    crop_v1,
    draw_position,
)
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.dispatch import dispatched, kernel_for, mask_kernel_of
from datarax_compat.transforms._core.interpolation import (
    Interpolation,
    InterpolationMode,
    interpolation_name,
    v1_interpolation_name,
)
from datarax_compat.transforms._core.samples import query_size
from datarax_compat.transforms._core.shapes import get_dimensions, get_size
from datarax_compat.transforms._core.transform import Transform
from datarax_compat.transforms._core.values import (
    Value,
    array_of,
    check_axes,
    on_boxes,
    on_pixels,
    on_positions,
    tensor_like,
    to_python,
    unwrapped,
)
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, Mask
from native import coordinates, functional
from native.functional import Size


def resized_size(current: Any, size: Any, max_size: int | None) -> Size:
    """The (height, width) that `resize` gives an image of size `current`."""
    size = to_python(size)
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


def _resize_to(inpt: Value, size: Size, interpolation: str, antialias: bool | None, **options: bool) -> Value:
    if isinstance(inpt, PIL.Image.Image):
        if antialias is False:
            warnings.warn("A PIL image is always antialiased, so antialias=False is ignored.", stacklevel=3)
        return functional.resize(inpt, size, interpolation)
    if pending_of(inpt) is not None and inpt.shape[-2:] == size:
        return inpt
    return on_pixels(functional.resize, inpt, size, interpolation, bool(antialias), share=True, **options)


@dispatched(ValueError)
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
    return _resize_to(inpt, resized_size(get_size(inpt), size, max_size), name, antialias, eight_bit=True)


def resize_v1(
    img: Value,
    size: list[int],
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Value:
    """Resize to (height, width), or give the shorter side one length and hold the longer to `max_size`.

    A PIL image is always antialiased. An image that has the size already is returned as it is.
    """
    name = v1_interpolation_name(interpolation)
    current = get_size(img)
    if size is None:
        raise ValueError("size can't be None. v2's resize takes max_size alone.")
    wanted = resized_size(current, size, max_size)
    if list(wanted) == current:
        return img if isinstance(img, PIL.Image.Image) else _resize_to(img, wanted, name, antialias)
    if name == "lanczos" and not isinstance(img, PIL.Image.Image):
        raise ValueError("Lanczos interpolation needs a PIL image, or v2's resize.")
    return _resize_to(check_axes(img, ValueError, ValueError), wanted, name, antialias)


@kernel_for(resize, Mask)
def resize_mask(
    mask: Value,
    size: list[int] | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
) -> Value:
    """`resize` for a mask `(..., H, W)`. Any interpolation but NEAREST_EXACT stands for NEAREST."""
    exact = interpolation_name(interpolation) == "nearest-exact"
    return resize(unwrapped(mask), size, "nearest-exact" if exact else "nearest", max_size)


def _same_size(size: Size, other: Size) -> bool:
    """False for a size that is traced."""
    return not any(isinstance(side, jax.Array) for side in size) and tuple(size) == other


@kernel_for(resize, BoundingBoxes)
def resize_bounding_boxes(
    bounding_boxes: Value,
    canvas_size: Size,
    size: list[int] | None,
    max_size: int | None = None,
    format: BoundingBoxFormat = BoundingBoxFormat.XYXY,
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    sizes = canvas_size, resized_size(canvas_size, size, max_size)
    if _same_size(*sizes):
        return tensor_like(array_of(bounding_boxes), unwrapped(bounding_boxes), share=True), canvas_size
    return on_boxes(coordinates.resize_boxes, bounding_boxes, format, *sizes, clamping_mode), sizes[1]


@kernel_for(resize, KeyPoints)
def resize_keypoints(
    keypoints: Value, size: list[int] | None, canvas_size: Size, max_size: int | None = None
) -> tuple[Value, Size]:
    new_size = resized_size(canvas_size, size, max_size)
    if _same_size(canvas_size, new_size):
        return tensor_like(array_of(keypoints), unwrapped(keypoints), share=True), canvas_size
    return on_positions(coordinates.resize_points, keypoints, canvas_size, new_size), new_size


class _Resize(BuiltinTransform):
    """Resize to (height, width), or so that the shorter side is `size` and the longer at most `max_size`.

    In v2, `size=None` makes the longer side `max_size`. PIL images are always antialiased.
    """

    _reads_boxes = True

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        sides = [size] if isinstance(size, int) else size
        if not self._is_v2:
            checks.sequence("size, unless it is an integer,", sides, 1, 2)
        elif size is None and not isinstance(max_size, int):
            raise ValueError(f"With size=None, max_size must be an integer, but got {max_size!r}.")
        elif sides is not None and not (isinstance(sides, Sequence) and len(sides) in (1, 2)):
            raise ValueError(f"size must be an integer, a sequence of one or two, or None, but got {size!r}.")
        if any(checks.number("size", side) <= 0 for side in sides or ()):
            raise ValueError(f"size must be positive, but got {size!r}.")
        if max_size is not None and sides and (len(sides) == 2 or max_size <= sides[0]):
            raise ValueError(
                f"max_size goes with one size that is below it, but got {size=} and {max_size=}."
            )
        self.size: Any = list(sides) if sides and self._is_v2 else size
        self.interpolation = arguments.checked_interpolation(self, interpolation)
        self.max_size = max_size
        self.antialias = antialias

    def _operator(self, kind: Kind) -> native.Operator:
        return native.Resize(self.size, max_size=self.max_size, **arguments.resampling(self, kind))


class ResizeV1(_Resize):
    _repr_format = (
        "size={size}, interpolation={interpolation.value}, max_size={max_size}, antialias={antialias}"
    )

    def forward(self, img: Any) -> Any:
        return resize_v1(img, self.size, self.interpolation, self.max_size, self.antialias)


class ResizeV2(_Resize, Transform):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        options = {"interpolation": self.interpolation, "antialias": self.antialias}
        return self._call_kernel(resize, inpt, self.size, max_size=self.max_size, **options)


@dispatched(ValueError)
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


def resized_crop_v1(
    img: Value,
    top: int,
    left: int,
    height: int,
    width: int,
    size: list[int],
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Value:
    """`crop`, and then `resize`."""
    return resize_v1(crop_v1(img, top, left, height, width), size, interpolation, None, antialias)


resized_crop_mask = mask_kernel_of(resized_crop, interpolation="nearest", antialias=None)


@kernel_for(resized_crop, BoundingBoxes)
def resized_crop_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat,
    top: int,
    left: int,
    height: int,
    width: int,
    size: list[int],
    clamping_mode: str | None = "soft",
) -> tuple[Value, Size]:
    boxes, window = crop_bounding_boxes(bounding_boxes, format, top, left, height, width, clamping_mode)
    return resize_bounding_boxes(boxes, window, size, None, format, clamping_mode)


@kernel_for(resized_crop, KeyPoints)
def resized_crop_keypoints(
    keypoints: Value, top: int, left: int, height: int, width: int, size: list[int]
) -> tuple[Value, Size]:
    keypoints, window = crop_keypoints(keypoints, top, left, height, width)
    return resize_keypoints(keypoints, size, window)


def draw_sides(area: int, scale: Sequence[float], ratio: Sequence[float]) -> Iterator[tuple[int, int]]:
    """Up to ten tries at a window's two sides, of which the first over the second is in `ratio`."""
    draws, single = stream(), np.float32
    low, high = math.log(single(ratio[0])), math.log(single(ratio[1]))
    for _ in range(10):
        share = area * draws.uniform(scale[0], scale[1])
        aspect = float(single(math.exp(draws.uniform(low, high))))
        yield round(math.sqrt(share * aspect)), round(math.sqrt(share / aspect))


def draw_window(rows: int, columns: int, scale: Sequence[float], ratio: Sequence[float]) -> Window:
    for width, height in draw_sides(rows * columns, scale, ratio):
        if 0 < width <= columns and 0 < height <= rows:
            return draw_position(rows, columns, height, width)
    return centred_window(rows, columns, ratio)


def centred_window(rows: int, columns: int, ratio: Sequence[float]) -> Window:
    """The largest whose width over its height is in `ratio`, for when no try fits."""
    height = round(columns / min(ratio)) if columns / rows < min(ratio) else rows
    width = round(rows * max(ratio)) if columns / rows > max(ratio) else columns
    return (rows - height) // 2, (columns - width) // 2, height, width


class _RandomResizedCrop(BuiltinTransform):
    """Crop a random window and resize it to `size`.

    `scale` is the range of the window's share of the area, and `ratio` that of its width over its height.
    """

    _reads_boxes = True

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self.size = checks.size(size)
        checks.window_ranges(scale, ratio)
        if self._is_v2 and not len(scale) == len(ratio) == 2:
            raise TypeError(f"scale and ratio must be two numbers each, but got {scale!r} and {ratio!r}.")
        self.scale = scale
        self.ratio = ratio
        self.interpolation = arguments.checked_interpolation(self, interpolation)
        self.antialias = antialias

    @staticmethod
    def get_params(img: Any, scale: Sequence[float], ratio: Sequence[float]) -> Window:
        """Draw (top, left, height, width)."""
        _, rows, columns = get_dimensions(img)
        return draw_window(rows, columns, scale, ratio)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomResizedCrop(self.size, self.scale, self.ratio, **arguments.resampling(self, kind))


class RandomResizedCropV1(_RandomResizedCrop):
    def forward(self, img: Any) -> Any:
        window = self.get_params(img, self.scale, self.ratio)
        return resized_crop_v1(img, *window, self.size, self.interpolation, self.antialias)

    def extra_repr(self) -> str:
        scale, ratio = (tuple(round(end, 4) for end in ends) for ends in (self.scale, self.ratio))
        return (
            f"size={self.size}, scale={scale}, ratio={ratio}, interpolation={self.interpolation.value}, "
            f"antialias={self.antialias}"
        )


class RandomResizedCropV2(_RandomResizedCrop, Transform):
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        top, left, height, width = draw_window(*query_size(flat_inputs), self.scale, self.ratio)
        return {"top": top, "left": left, "height": height, "width": width}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        options = {"size": self.size, "interpolation": self.interpolation, "antialias": self.antialias}
        return self._call_kernel(resized_crop, inpt, **params, **options)
