"""The tensors that hold positions on an image."""

from __future__ import annotations

from enum import Enum
from typing import Any, Self

from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.tv_tensors._base import TVTensor


class BoundingBoxFormat(Enum):
    """The meaning of a box's numbers: corners (X, Y), a centre (CX, CY), a size (W, H) and an angle (R).

    The angle is in degrees, anticlockwise on the image. XYXYXYXY lists four corners clockwise.
    """

    XYXY = "XYXY"
    XYWH = "XYWH"
    CXCYWH = "CXCYWH"
    XYWHR = "XYWHR"
    CXCYWHR = "CXCYWHR"
    XYXYXYXY = "XYXYXYXY"


def box_format(format: Any) -> BoundingBoxFormat:
    """Our format for one of ours, one of torchvision's, or a name in any case."""
    if isinstance(format, BoundingBoxFormat):
        return format
    name = format.name if isinstance(format, Enum) else format
    if not isinstance(name, str):
        raise ValueError(f"format must be a BoundingBoxFormat or its name, but got {format!r}.")
    if name.upper() not in BoundingBoxFormat.__members__:
        raise KeyError(f"There is no box format {name!r}. Use one of {list(BoundingBoxFormat.__members__)}.")
    return BoundingBoxFormat[name.upper()]


def is_rotated_bounding_format(format: BoundingBoxFormat | str) -> bool:
    """Whether boxes in this format may stand at an angle."""
    name = format.upper() if isinstance(format, str) else box_format(format).name
    return name in ("XYWHR", "CXCYWHR", "XYXYXYXY")


class BoundingBoxes(TVTensor):
    """Boxes `(N, 4)`, or `(N, 5)` or `(N, 8)` floats when rotated, in pixels. One box gains a first axis.

    Attributes:
        format: how to read each row.
        canvas_size: the (height, width) of their image.
        clamping_mode: what a transform does to a box that leaves the image. None keeps it. "soft" and
            "hard" both cut an upright box at the edge. A rotated box under "hard" ends up wholly inside;
            under "soft" it still covers all that was visible of it.
    """

    format: BoundingBoxFormat
    canvas_size: tuple[int, int]
    clamping_mode: str | None
    _described_by = ("format", "canvas_size", "clamping_mode")

    def __new__(
        cls,
        data: Any,
        *,
        format: BoundingBoxFormat | str,
        canvas_size: tuple[int, int],
        clamping_mode: str | None = "soft",
        dtype: Any = None,
        device: Any = None,
        requires_grad: bool | None = None,
    ) -> Self:
        tensor = cls._to_tensor(data, dtype, device, requires_grad)
        if is_rotated_bounding_format(format) and not tensor.dtype.is_floating_point:
            raise ValueError(f"Rotated boxes must be floats, but got {tensor.dtype}. Pass dtype=float32.")
        return cls._checked(tensor, format, canvas_size, clamping_mode)

    @classmethod
    def wrap(cls, tensor: Tensor, like: TVTensor, **kwargs: Any) -> Self:
        return cls._checked(tensor, *(kwargs.get(name, getattr(like, name)) for name in cls._described_by))

    @classmethod
    def _checked(cls, tensor: Tensor, format: Any, canvas_size: Any, clamping_mode: str | None) -> Self:
        array = as_numpy(tensor)
        if array.ndim not in (1, 2):
            raise ValueError(f"BoundingBoxes holds one box or a row for each, but got {array.shape}.")
        if clamping_mode not in (None, "soft", "hard"):
            raise ValueError(f"clamping_mode must be 'soft', 'hard' or None, but got {clamping_mode!r}.")
        boxes = cls._wrap(array[None] if array.ndim == 1 else array)
        boxes.format, boxes.canvas_size, boxes.clamping_mode = box_format(format), canvas_size, clamping_mode
        return boxes


class KeyPoints(TVTensor):
    """Points `(..., 2)`, as x and y in pixels. One point gains a first axis.

    Attributes:
        canvas_size: the (height, width) of their image.
    """

    canvas_size: tuple[int, int]
    _described_by = ("canvas_size",)

    def __new__(
        cls,
        data: Any,
        *,
        canvas_size: tuple[int, int],
        dtype: Any = None,
        device: Any = None,
        requires_grad: bool | None = None,
    ) -> Self:
        return cls._checked(cls._to_tensor(data, dtype, device, requires_grad), canvas_size)

    @classmethod
    def wrap(cls, tensor: Tensor, like: TVTensor, **kwargs: Any) -> Self:
        return cls._checked(tensor, kwargs.get("canvas_size", like.canvas_size))

    @classmethod
    def _checked(cls, tensor: Tensor, canvas_size: Any) -> Self:
        array = as_numpy(tensor)
        if array.ndim != 1 and array.shape[-1:] != (2,):
            raise ValueError(f"KeyPoints has the shape (..., 2), an x and a y each, but got {array.shape}.")
        points = cls._wrap(array[None] if array.ndim == 1 else array)
        points.canvas_size = canvas_size
        return points
