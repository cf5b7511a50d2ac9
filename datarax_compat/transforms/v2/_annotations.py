"""Transforms of boxes and keypoints."""

from typing import Any

import native
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._tensor import as_numpy
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.base import unchanged
from datarax_compat.transforms._ops.values import array_of, is_tensor, tensor_like, unwrapped
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._transform import Transform
from datarax_compat.transforms.v2._tree import leaves_of, sample_of
from datarax_compat.transforms.v2._utils import (
    LabelsGetter,
    checked_labels_getter,
    find_labels,
    get_bounding_boxes,
    get_keypoints,
)
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, Mask, TVTensor
from datarax_compat.tv_tensors._coordinates import box_format

_CLAMPING_MODES = ("soft", "hard", None)


class _OnBoxes(Transform):
    _transformed_types = (BoundingBoxes,)
    _beyond_one_image = "it takes boxes"
    _reads_boxes = True


class ConvertBoundingBoxFormat(_OnBoxes):
    """Convert boxes to `format`. Its native operator takes them as XYXY."""

    def __init__(self, format: str | BoundingBoxFormat) -> None:
        box_format(format)
        self.format = format

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return F.convert_bounding_box_format(inpt, new_format=box_format(self.format))

    def _keeps_boxes_readable(self) -> bool:
        return box_format(self.format) is BoundingBoxFormat.XYXY

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ConvertBoundingBoxFormat(box_format(self.format).name)


class ClampBoundingBoxes(_OnBoxes):
    """Cut boxes at the edge of their canvas. "auto" follows each one's own `clamping_mode`."""

    def __init__(self, clamping_mode: str | None = "auto") -> None:
        self.clamping_mode = checks.one_of("clamping_mode", clamping_mode, (*_CLAMPING_MODES, "auto"))

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return F.clamp_bounding_boxes(inpt, clamping_mode=self.clamping_mode)

    def _operator(self, kind: Kind) -> native.Operator:
        return unchanged() if self.clamping_mode is None else native.ClampBoundingBoxes()


class SetClampingMode(_OnBoxes):
    """Give boxes a new `clamping_mode`: "soft", "hard" or None."""

    def __init__(self, clamping_mode: str | None) -> None:
        self.clamping_mode = checks.one_of("clamping_mode", clamping_mode, _CLAMPING_MODES)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        boxes = inpt.clone()
        boxes.clamping_mode = self.clamping_mode
        return boxes

    def _operator(self, kind: Kind) -> native.Operator:
        if self.clamping_mode is None:
            raise Untraceable("native operators always clamp boxes")
        # The two modes differ only for rotated boxes.
        return unchanged()


class ClampKeyPoints(Transform):
    """Hold each keypoint to the pixels of its canvas."""

    _transformed_types = (KeyPoints,)
    _beyond_one_image = "it takes keypoints"

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return F.clamp_keypoints(inpt)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ClampKeyPoints()


class _Sanitizing(Transform):
    _filtered: tuple[type[TVTensor], ...]
    labels_getter: LabelsGetter

    def _valid(self, leaves: list[Any]) -> Any:
        """A bool for each row: whether to keep it."""
        raise NotImplementedError

    def forward(self, *inputs: Any) -> Any:
        sample = sample_of(inputs)
        found = find_labels(sample, self.labels_getter)
        labels = found if found is None or isinstance(found, tuple | list) else (found,)
        if strange := [type(label).__name__ for label in labels or () if not is_tensor(label)]:
            raise ValueError(
                f"The labels must be a tensor, a sequence of tensors or None, but got {strange[0]}."
            )
        leaves = leaves_of(sample)
        valid = self._valid(leaves)
        if shapes := [tuple(label.shape) for label in labels or () if len(label) != len(valid)]:
            raise ValueError(
                f"The labels must have one row for each of {len(valid)} objects, but are {shapes[0]}."
            )
        return self._transform_leaves(
            sample, leaves, [True] * len(leaves), {"valid": valid, "labels": labels}
        )

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        valid = as_numpy(params["valid"])
        if any(inpt is label for label in params["labels"] or ()):
            inpt = unwrapped(inpt)
        elif not isinstance(inpt, self._filtered) or inpt.shape[:1] != valid.shape:
            # A mask of the whole image has no row for each box.
            return inpt
        return tensor_like(array_of(inpt)[valid], inpt)


class SanitizeBoundingBoxes(_Sanitizing):
    """Drop the boxes that are too small or leave their canvas, with their labels and masks.

    Its native operator keeps every row, and marks the good ones in `boxes_valid`.

    Args:
        labels_getter: a function from the sample to one or more tensors with a row for each box; None for no
            labels; or "default", which takes a pair's second item, or a dict's entry whose key holds "label".
    """

    _filtered = (BoundingBoxes, Mask)
    _beyond_one_image = "it takes boxes"
    _reads_boxes = True

    def __init__(
        self, min_size: float = 1.0, min_area: float = 1.0, labels_getter: LabelsGetter = "default"
    ) -> None:
        self.min_size = checks.within("min_size", min_size, 1)
        self.min_area = checks.within("min_area", min_area, 1)
        self.labels_getter = checked_labels_getter(labels_getter)

    def _valid(self, leaves: list[Any]) -> Any:
        boxes = get_bounding_boxes(leaves)
        return F.sanitize_bounding_boxes(boxes, min_size=self.min_size, min_area=self.min_area)[1]

    def _operator(self, kind: Kind) -> native.Operator:
        return native.SanitizeBoundingBoxes(self.min_size, self.min_area)


class SanitizeKeyPoints(_Sanitizing):
    """Drop each row of keypoints that has a point outside the canvas, with its labels.

    `labels_getter` is as for `SanitizeBoundingBoxes`. Its native operator keeps every row, and marks the good
    ones in `keypoints_valid`.
    """

    _filtered = (KeyPoints,)
    _beyond_one_image = "it takes keypoints"

    def __init__(self, labels_getter: LabelsGetter = None) -> None:
        self.labels_getter = checked_labels_getter(labels_getter)

    def _valid(self, leaves: list[Any]) -> Any:
        return F.sanitize_keypoints(get_keypoints(leaves))[1]

    def _operator(self, kind: Kind) -> native.Operator:
        return native.SanitizeKeyPoints()
