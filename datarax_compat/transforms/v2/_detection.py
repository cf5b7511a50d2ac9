"""The zooms of Liu et al., "SSD: Single Shot MultiBox Detector" (2016)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image

import native
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.transforms._families import checks
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._crops import window_of
from datarax_compat.transforms.v2._resizes import SIZE_VARIES, draw_single
from datarax_compat.transforms.v2._transform import Transform, _RandomApplyTransform
from datarax_compat.transforms.v2._utils import get_bounding_boxes, has_any, is_pure_tensor, query_size
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, Image
from native.kernels import box_iou

_MOST_ROUNDS = 2500
"""Without an option of 1, a sample that no window suits would be tried for ever."""


def _draw_offset(room: int) -> int:
    return int(draw_single(0, room))


class RandomZoomOut(_RandomApplyTransform):
    """With probability `p`, put the image at a random place on a canvas `side_range` times as wide."""

    def __init__(self, fill: Any = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5) -> None:
        super().__init__(p)
        self.fill = self._checked_fill(fill)
        self.side_range = checks.sequence("side_range", side_range, 2)
        if not 1 <= side_range[0] <= side_range[1]:
            raise ValueError(f"side_range must be (low, high), from 1 up, but got {side_range!r}.")

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        rows, columns = query_size(flat_inputs)
        factor = draw_single(*self.side_range)
        across, down = int(columns * factor) - columns, int(rows * factor) - rows
        left, top = _draw_offset(across), _draw_offset(down)
        return {"padding": [left, top, across - left, down - top]}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.pad, inpt, **params, fill=self._fill_of(inpt))

    def _operator(self, kind: Kind) -> native.Operator:
        raise Untraceable(SIZE_VARIES)


class RandomIoUCrop(Transform):
    """Crop a window that overlaps some box by at least an IoU drawn from `sampler_options`.

    An option of 1 or more leaves the sample as it is. A box whose centre is outside the window becomes zeros,
    so follow this with `SanitizeBoundingBoxes`.

    Args:
        min_scale, max_scale: the range of each side, as a share of the image's.
        trials: the windows to try before drawing another option.
    """

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: list[float] | None = None,
        trials: int = 40,
    ) -> None:
        self.min_scale = min_scale
        self.max_scale = max_scale
        self.min_aspect_ratio = min_aspect_ratio
        self.max_aspect_ratio = max_aspect_ratio
        self.options = [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0] if sampler_options is None else sampler_options
        self.trials = trials

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        has_image = has_any(flat_inputs, PIL.Image.Image, Image, is_pure_tensor)
        if not (has_image and has_any(flat_inputs, BoundingBoxes)):
            raise TypeError(
                f"{type(self).__name__} needs a sample with an image and tv_tensors.BoundingBoxes."
            )

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        size = query_size(flat_inputs)
        given = get_bounding_boxes(flat_inputs)
        boxes = as_numpy(F.convert_bounding_box_format(given, new_format=BoundingBoxFormat.XYXY))
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        can_give_up, rounds = any(option >= 1 for option in self.options), 0
        while (least := self.options[stream().randint(0, len(self.options))]) < 1:
            for _ in range(self.trials):
                window = self._draw_window(*size)
                if window is None:
                    continue
                inside = ((centres > window[:2]) & (centres < window[2:])).all(1)
                if inside.any() and box_iou(boxes[inside], np.array([window], boxes.dtype)).max() >= least:
                    left, top, right, bottom = window
                    place = {"top": top, "left": left, "height": bottom - top, "width": right - left}
                    return {**place, "is_within_crop_area": Tensor._wrap(inside)}
            rounds += 1
            if rounds == _MOST_ROUNDS and not can_give_up:
                raise RuntimeError(
                    f"RandomIoUCrop finds no window for these {len(boxes)} boxes. Add 1.0 to "
                    "sampler_options, which leaves such a sample as it is."
                )
        return {}

    def _draw_window(self, rows: int, columns: int) -> tuple[int, int, int, int] | None:
        width, height = (int(side * draw_single(self.min_scale, self.max_scale)) for side in (columns, rows))
        if not (height and self.min_aspect_ratio <= width / height <= self.max_aspect_ratio):
            return None
        left, top = _draw_offset(columns - width), _draw_offset(rows - height)
        return left, top, left + width, top + height

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if not params:
            return inpt
        result = self._call_kernel(F.crop, inpt, **window_of(params))
        if isinstance(result, BoundingBoxes):
            result[~params["is_within_crop_area"]] = 0
        return result

    def _operator(self, kind: Kind) -> native.Operator:
        raise Untraceable(SIZE_VARIES)
