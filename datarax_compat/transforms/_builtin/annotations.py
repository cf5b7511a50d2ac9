"""Formats, clamping and filtering of boxes and keypoints."""

from abc import abstractmethod
from typing import Any

import native
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._tensor import as_numpy, pending_of
from datarax_compat.transforms._core import checks
from datarax_compat.transforms._core.base import identity_operator
from datarax_compat.transforms._core.samples import (
    LabelsGetter,
    checked_labels_getter,
    find_labels,
    flatten,
    get_bounding_boxes,
    get_keypoints,
    sample_of,
)
from datarax_compat.transforms._core.transform import Transform
from datarax_compat.transforms._core.values import (
    Value,
    array_of,
    format_name,
    is_pure_tensor,
    is_tensor,
    on_array,
    tensor_like,
    unwrapped,
    write_in_place,
)
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, Mask, TVTensor, wrap
from datarax_compat.tv_tensors._coordinates import box_format
from datarax_compat.tv_tensors._foreign import adopt
from native import coordinates
from native.functional import Size
from native.kernels import Array

_CLAMPING_MODES = ("soft", "hard", None)


def _attributes(
    inpt: Value, cls: type[TVTensor], refusal: type[Exception], **given: Any
) -> tuple[Value, list[Any]]:
    """The input and its attributes, which are a tv_tensor's own and are given for a plain tensor."""
    inpt, names = adopt(inpt), " and ".join(given)
    if is_pure_tensor(inpt):
        if any(value is None for value in given.values()):
            raise ValueError(f"A plain tensor needs {names}. Pass them, or a tv_tensors.{cls.__name__}.")
        return inpt, list(given.values())
    if not isinstance(inpt, cls):
        raise refusal(f"The input must be a plain tensor or {cls.__name__}, but got {type(inpt).__name__}.")
    if any(value is not None for value in given.values()):
        raise ValueError(f"{cls.__name__} has its own {names}. Leave that out, or pass a plain tensor.")
    return inpt, [getattr(inpt, name.removeprefix("old_")) for name in given]


def keep_rows(inpt: Value, valid: Array) -> tuple[Value, Value]:
    """The rows that are valid, and the flags as a tensor."""
    return tensor_like(array_of(inpt)[valid], inpt), tensor_like(valid, unwrapped(inpt))


class _OnBoxes(Transform):
    """The base of transforms that change only boxes."""

    _transformed_types = (BoundingBoxes,)
    _batch_op_reason = "it takes boxes"
    _reads_boxes = True


def convert_bounding_box_format(
    inpt: Value,
    old_format: BoundingBoxFormat | None = None,
    new_format: BoundingBoxFormat | None = None,
    inplace: bool = False,
) -> Value:
    """Boxes in `new_format`, with their dtype. Only a plain tensor takes `old_format`.

    `inplace` overwrites the input where the two formats have as many numbers.
    """
    if new_format is None:
        raise TypeError("convert_bounding_box_format needs new_format.")
    inpt, (old,) = _attributes(inpt, BoundingBoxes, TypeError, old_format=old_format)
    boxes = unwrapped(inpt)
    result = on_array(coordinates.reformat_boxes, boxes, format_name(old), format_name(new_format))
    if boxes.shape == (5,) and result.shape == (8,):
        # torchvision gives the corners of one lone box as a row.
        result = result[None]
    result = tensor_like(result, boxes, share=True)
    if inplace and result.shape == boxes.shape:
        result = write_in_place(boxes, result)
    return wrap(result, like=inpt, format=new_format) if isinstance(inpt, BoundingBoxes) else result


class ConvertBoundingBoxFormat(_OnBoxes):
    """Convert boxes to `format`. Its native operator takes them as XYXY."""

    def __init__(self, format: str | BoundingBoxFormat) -> None:
        box_format(format)
        self.format = format

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return convert_bounding_box_format(inpt, new_format=box_format(self.format))

    def _keeps_boxes_xyxy(self) -> bool:
        return box_format(self.format) is BoundingBoxFormat.XYXY

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ConvertBoundingBoxFormat(box_format(self.format).name)


def clamp_bounding_boxes(
    inpt: Value,
    format: BoundingBoxFormat | None = None,
    canvas_size: Size | None = None,
    clamping_mode: str | None = "auto",
) -> Value:
    """Cut boxes at the image's edges. A plain tensor needs every argument; "auto" is a tv_tensor's mode."""
    if clamping_mode not in (None, "soft", "hard", "auto"):
        raise ValueError(f"clamping_mode must be 'soft', 'hard', 'auto' or None, but got {clamping_mode!r}.")
    inpt, (layout, size) = _attributes(inpt, BoundingBoxes, TypeError, format=format, canvas_size=canvas_size)
    if clamping_mode == "auto":
        if not isinstance(inpt, BoundingBoxes):
            raise ValueError("A plain tensor needs a clamping_mode of 'soft', 'hard' or None.")
        clamping_mode = inpt.clamping_mode
    clamped = on_array(coordinates.clamp_boxes, inpt, format_name(layout), size, clamping_mode)
    return tensor_like(clamped, inpt)


class ClampBoundingBoxes(_OnBoxes):
    """Cut boxes at the edge of their canvas. "auto" follows each one's own `clamping_mode`."""

    def __init__(self, clamping_mode: str | None = "auto") -> None:
        self.clamping_mode = checks.one_of("clamping_mode", clamping_mode, (*_CLAMPING_MODES, "auto"))

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return clamp_bounding_boxes(inpt, clamping_mode=self.clamping_mode)

    def _operator(self, kind: Kind) -> native.Operator:
        return identity_operator() if self.clamping_mode is None else native.ClampBoundingBoxes()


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
        return identity_operator()


def clamp_keypoints(inpt: Value, canvas_size: Size | None = None) -> Value:
    """Move each point outside the image to the nearest pixel. Only a plain tensor takes `canvas_size`."""
    inpt, (size,) = _attributes(inpt, KeyPoints, TypeError, canvas_size=canvas_size)
    return tensor_like(on_array(coordinates.clamp_points, inpt, size), inpt)


class ClampKeyPoints(Transform):
    """Hold each keypoint to the pixels of its canvas."""

    _transformed_types = (KeyPoints,)
    _batch_op_reason = "it takes keypoints"

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return clamp_keypoints(inpt)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.ClampKeyPoints()


class _Sanitizing(Transform):
    """The base of transforms that drop objects from a sample, with their labels."""

    _filtered: tuple[type[TVTensor], ...]
    labels_getter: LabelsGetter

    @abstractmethod
    def _valid(self, leaves: list[Any]) -> Any:
        """A bool for each row: whether to keep it."""

    def forward(self, *inputs: Any) -> Any:
        sample = sample_of(inputs)
        found = find_labels(sample, self.labels_getter)
        labels = found if found is None or isinstance(found, tuple | list) else (found,)
        if wrong := [type(label).__name__ for label in labels or () if not is_tensor(label)]:
            raise ValueError(
                f"The labels must be a tensor, a sequence of tensors or None, but got {wrong[0]}."
            )
        leaves = flatten(sample)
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
        if pending_of(inpt) is not None:
            return wrap(inpt[valid], like=inpt)
        return tensor_like(array_of(inpt)[valid], inpt)


def sanitize_bounding_boxes(
    bounding_boxes: Value,
    format: BoundingBoxFormat | None = None,
    canvas_size: Size | None = None,
    min_size: float = 1.0,
    min_area: float = 1.0,
) -> tuple[Value, Value]:
    """The boxes that lie in the image and are large enough, and a bool for each that says if it was kept."""
    boxes, (layout, size) = _attributes(
        bounding_boxes, BoundingBoxes, ValueError, format=format, canvas_size=canvas_size
    )
    valid = on_array(coordinates.valid_boxes, boxes, format_name(layout), size, min_size, min_area)
    return keep_rows(boxes, valid)


class SanitizeBoundingBoxes(_Sanitizing):
    """Drop the boxes that are too small or leave their canvas, with their labels and masks.

    Its native operator keeps every row, and marks the good ones in `boxes_valid`.

    Args:
        labels_getter: a function from the sample to one or more tensors with a row for each box; None for no
            labels; or "default", which takes a pair's second item, or a dict's entry whose key holds "label".
    """

    _filtered = (BoundingBoxes, Mask)
    _batch_op_reason = "it takes boxes"
    _reads_boxes = True

    def __init__(
        self, min_size: float = 1.0, min_area: float = 1.0, labels_getter: LabelsGetter = "default"
    ) -> None:
        self.min_size = checks.within("min_size", min_size, 1)
        self.min_area = checks.within("min_area", min_area, 1)
        self.labels_getter = checked_labels_getter(labels_getter)

    def _valid(self, leaves: list[Any]) -> Any:
        boxes = get_bounding_boxes(leaves)
        return sanitize_bounding_boxes(boxes, min_size=self.min_size, min_area=self.min_area)[1]

    def _operator(self, kind: Kind) -> native.Operator:
        return native.SanitizeBoundingBoxes(self.min_size, self.min_area)


def sanitize_keypoints(key_points: Value, canvas_size: Size | None = None) -> tuple[Value, Value]:
    """The rows whose points all lie in the image, and a bool for each row that says whether it was kept."""
    key_points, (size,) = _attributes(key_points, KeyPoints, ValueError, canvas_size=canvas_size)
    valid = on_array(coordinates.valid_points, key_points, size)
    return keep_rows(key_points, valid.all(axis=tuple(range(1, valid.ndim))))


class SanitizeKeyPoints(_Sanitizing):
    """Drop each row of keypoints that has a point outside the canvas, with its labels.

    `labels_getter` is as for `SanitizeBoundingBoxes`. Its native operator keeps every row, and marks the good
    ones in `keypoints_valid`.
    """

    _filtered = (KeyPoints,)
    _batch_op_reason = "it takes keypoints"

    def __init__(self, labels_getter: LabelsGetter = None) -> None:
        self.labels_getter = checked_labels_getter(labels_getter)

    def _valid(self, leaves: list[Any]) -> Any:
        return sanitize_keypoints(get_keypoints(leaves))[1]

    def _operator(self, kind: Kind) -> native.Operator:
        return native.SanitizeKeyPoints()
