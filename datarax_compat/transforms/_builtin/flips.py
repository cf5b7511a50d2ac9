"""Mirror images."""

from typing import Any

import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind
from datarax_compat.transforms._core import arguments
from datarax_compat.transforms._core.base import RandomApplyBaseV1
from datarax_compat.transforms._core.dispatch import dispatched, kernel_for, mask_kernel_of
from datarax_compat.transforms._core.transform import RandomApplyBaseV2
from datarax_compat.transforms._core.v1_functions import v1_function
from datarax_compat.transforms._core.values import Value, on_boxes, on_pixels, on_positions
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints
from native import coordinates, functional
from native.functional import Size


@dispatched()
def horizontal_flip(inpt: Value) -> Value:
    """Mirror left to right."""
    return on_pixels(functional.flip_horizontal, inpt)


hflip_v1 = v1_function(horizontal_flip, name="hflip")
horizontal_flip_mask = mask_kernel_of(horizontal_flip)


@kernel_for(horizontal_flip, BoundingBoxes)
def horizontal_flip_bounding_boxes(
    bounding_boxes: Value, format: BoundingBoxFormat, canvas_size: Size
) -> Value:
    return on_boxes(coordinates.flip_boxes, bounding_boxes, format, canvas_size)


@kernel_for(horizontal_flip, KeyPoints)
def horizontal_flip_keypoints(keypoints: Value, canvas_size: Size) -> Value:
    return on_positions(coordinates.flip_points, keypoints, canvas_size)


class _RandomHorizontalFlip(BuiltinTransform):
    """Mirror left to right, with probability `p`."""

    _reads_boxes = True

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomHorizontalFlip(arguments.probability(self))


class RandomHorizontalFlipV1(_RandomHorizontalFlip, RandomApplyBaseV1):
    def forward(self, img: Any) -> Any:
        if not self._applies():
            return img
        return functional.flip_horizontal(img) if isinstance(img, PIL.Image.Image) else hflip_v1(img)


class RandomHorizontalFlipV2(_RandomHorizontalFlip, RandomApplyBaseV2):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(horizontal_flip, inpt)


@dispatched()
def vertical_flip(inpt: Value) -> Value:
    """Mirror top to bottom."""
    return on_pixels(functional.flip_vertical, inpt)


vflip_v1 = v1_function(vertical_flip, name="vflip")
vertical_flip_mask = mask_kernel_of(vertical_flip)


@kernel_for(vertical_flip, BoundingBoxes)
def vertical_flip_bounding_boxes(
    bounding_boxes: Value, format: BoundingBoxFormat, canvas_size: Size
) -> Value:
    return on_boxes(coordinates.flip_boxes, bounding_boxes, format, canvas_size, vertical=True)


@kernel_for(vertical_flip, KeyPoints)
def vertical_flip_keypoints(keypoints: Value, canvas_size: Size) -> Value:
    return on_positions(coordinates.flip_points, keypoints, canvas_size, vertical=True)


class _RandomVerticalFlip(BuiltinTransform):
    """Mirror top to bottom, with probability `p`."""

    _reads_boxes = True

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomVerticalFlip(arguments.probability(self))


class RandomVerticalFlipV1(_RandomVerticalFlip, RandomApplyBaseV1):
    def forward(self, img: Any) -> Any:
        return vflip_v1(img) if self._applies() else img


class RandomVerticalFlipV2(_RandomVerticalFlip, RandomApplyBaseV2):
    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(vertical_flip, inpt)
