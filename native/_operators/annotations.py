"""Operators on boxes and keypoints. Shapes stay fixed, so nothing is dropped: a row is marked instead."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Unpack

from native import kernels
from native._core import checks
from native._core.image_operator import ImageOperator, Options, Params, Role, coordinates_of
from native._operators import arguments
from native.functional import Size
from native.kernels import Array, namespace

_FORMATS = ("xyxy", "xywh", "cxcywh", "xywhr", "cxcywhr", "xyxyxyxy")


class OnCoordinates(ImageOperator):
    """The base of the operators that change the fields of one role. The image gives the canvas."""

    _random = False
    _cheap = True
    _keeps_levels = True
    _role: ClassVar[Role]

    def _change(self, name: str, sample: Mapping[str, Any], size: Size) -> dict[str, Array]:
        """The fields to write for the field `name`."""
        raise NotImplementedError

    def _fields(self) -> list[str]:
        return [name for name, role in self.roles if role is self._role]

    def _read(self, name: str, sample: Mapping[str, Any]) -> Array:
        return coordinates_of(self._label(), name, self._role, sample)

    def _apply(self, sample: Mapping[str, Any], params: Params) -> dict[str, Any]:
        return self.on_canvas(sample, self._size(sample))

    def on_canvas(self, sample: Mapping[str, Any], size: Size) -> dict[str, Any]:
        """The changed fields, for an image of `size`, which may be traced."""
        names = [name for name, role in self._roles_in(sample) if role is self._role and name in sample]
        if not names:
            raise KeyError(
                f"{self._label()} found no {self._role} among the fields {list(sample)}. "
                f"Name their field with roles={{name: '{self._role}'}}."
            )
        result = dict(sample)
        for name in names:
            result |= self._change(name, sample, size)
        return result

    def _writes(self) -> frozenset[Any]:
        return frozenset(self._fields())


class ClampBoundingBoxes(OnCoordinates):
    """Move each corner to the nearest point of the image."""

    _role = Role.BOXES

    def _change(self, name: str, sample: Mapping[str, Any], size: Size) -> dict[str, Array]:
        boxes = self._read(name, sample)
        return {name: kernels.clip_boxes_to_size(boxes, *size)}


class ClampKeyPoints(OnCoordinates):
    """Hold each point to the image's pixels: x to [0, width - 1], and y to [0, height - 1]."""

    _role = Role.KEYPOINTS

    def _change(self, name: str, sample: Mapping[str, Any], size: Size) -> dict[str, Array]:
        points, (rows, columns) = self._read(name, sample), size
        return {name: kernels.clip_boxes_to_size(points, rows - 1, columns - 1)}


class ConvertBoundingBoxFormat(OnCoordinates):
    """Convert boxes from `old_format` to `format`. The other operators take only "xyxy".

    Both are among "xyxy", "xywh" and "cxcywh", or both among "xywhr", "cxcywhr" and "xyxyxyxy". Integer boxes
    become float32 on the way to or from "cxcywh".
    """

    _role = Role.BOXES

    def __init__(self, format: str, *, old_format: str = "xyxy", **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.format = checks.one_of("format", str(format).lower(), _FORMATS)
        family = _FORMATS[:3] if self.format in _FORMATS[:3] else _FORMATS[3:]
        self.old_format = checks.one_of("old_format", str(old_format).lower(), family)

    def _change(self, name: str, sample: Mapping[str, Any], size: Size) -> dict[str, Array]:
        return {name: kernels.convert_boxes(sample[name], self.old_format, self.format)}


def _still_valid(name: str, sample: Mapping[str, Any], valid: Array) -> Array:
    earlier = sample.get(f"{name}_valid", valid)
    if np.shape(earlier) != valid.shape:
        raise ValueError(f"{name}_valid must have the shape {valid.shape}, but has {np.shape(earlier)}.")
    return valid & (earlier != 0)


class SanitizeBoundingBoxes(OnCoordinates):
    """Write `boxes_valid` `(K,)`: whether each box lies within the image, and has the least sides and area.

    A box that `boxes_valid` already rules out stays invalid. Invalid boxes become padding: rows of zeros.

    >>> sample = {"image": np.zeros((8, 8, 3)), "boxes": np.array([[1, 1, 4, 4], [2, 2, 2, 6]])}
    >>> SanitizeBoundingBoxes().apply(sample, {})["boxes_valid"].tolist()
    [True, False]
    """

    _role = Role.BOXES

    def __init__(self, min_size: float = 1.0, min_area: float = 1.0, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.min_size = arguments.number("min_size", min_size, least=1)
        self.min_area = arguments.number("min_area", min_area, least=1)

    def _change(self, name: str, sample: Mapping[str, Any], size: Size) -> dict[str, Array]:
        boxes = self._read(name, sample)
        inside = (kernels.clip_boxes_to_size(boxes, *size) == boxes).all(axis=-1)
        large = kernels.boxes_at_least(boxes, self.min_size) & (kernels.box_area(boxes) >= self.min_area)
        valid = _still_valid(name, sample, inside & large)
        return {name: namespace(valid).where(valid[..., None], boxes, 0), f"{name}_valid": valid}

    def _writes(self) -> frozenset[Any]:
        return super()._writes() | {f"{name}_valid" for name in self._fields()}


class SanitizeKeyPoints(OnCoordinates):
    """Write `keypoints_valid` `(K,)`: for `(K, ..., 2)`, whether all the points of each row lie in the image.

    A row that `keypoints_valid` already rules out stays invalid. The points stay as they are.
    """

    _role = Role.KEYPOINTS

    def _change(self, name: str, sample: Mapping[str, Any], size: Size) -> dict[str, Array]:
        points = self._read(name, sample)
        inside = ((points >= 0) & (points < namespace(*size).asarray(size[::-1]))).all(axis=-1)
        return {f"{name}_valid": _still_valid(name, sample, inside.all(axis=tuple(range(1, inside.ndim))))}

    def _writes(self) -> frozenset[Any]:
        return frozenset(f"{name}_valid" for name in self._fields())
