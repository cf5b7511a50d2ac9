"""Resizes, pads and crops to a random size, as detection uses them.

`RandomZoomOut` and `RandomIoUCrop` are from Liu et al., "SSD: Single Shot MultiBox Detector" (2016).
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import PIL.Image

import native
from datarax_compat._chains import Kind
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.transforms._builtin.annotations import convert_bounding_box_format
from datarax_compat.transforms._builtin.crops import crop, window_of
from datarax_compat.transforms._builtin.padding import pad
from datarax_compat.transforms._builtin.resizes import resize
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.interpolation import Interpolation
from datarax_compat.transforms._core.samples import get_bounding_boxes, has_any, query_size
from datarax_compat.transforms._core.transform import RandomApplyBaseV2, Transform
from datarax_compat.transforms._core.values import is_pure_tensor
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, Image
from native import kernels
from native._operators import zooms

Corners = tuple[int, int, int, int]
"""(left, top, right, bottom)"""
_SIZE_VARIES = "the size of its result depends on the draw"
_MAX_ROUNDS = 2500
"""Without an option of 1, a sample that no window suits would be tried for ever."""


def draw_float32(low: float, high: float) -> np.float32:
    """A factor for a size. It is float32, as in torch, since the product is truncated."""
    return float(low) + np.float32(stream().rand()) * float(high - low)


class _RandomSize(Transform):
    """The base of transforms that draw a size, and resize to it."""

    _batch_op_reason = _SIZE_VARIES
    _reads_boxes = True

    def __init__(self, interpolation: Interpolation, antialias: bool | None) -> None:
        self.interpolation = arguments.checked_interpolation(self, interpolation)
        self.antialias = antialias

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        options = {"interpolation": self.interpolation, "antialias": self.antialias}
        return self._call_kernel(resize, inpt, size=params["size"], **options)


class ScaleJitter(_RandomSize):
    """Scale to fit within `target_size`, and then by a factor drawn from `scale_range`.

    As in torchvision, the first number of `target_size` bounds the width, and the second the height.
    """

    def __init__(
        self,
        target_size: tuple[int, int],
        scale_range: tuple[float, float] = (0.1, 2.0),
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        self.target_size = checks.two_numbers("target_size", target_size)
        self.scale_range = checks.two_numbers("scale_range", scale_range)
        super().__init__(interpolation, antialias)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        rows, columns = query_size(flat_inputs)
        fit = float(min(self.target_size[1] / rows, self.target_size[0] / columns))
        factor = fit * draw_float32(*self.scale_range)
        return {"size": (int(rows * factor), int(columns * factor))}

    def _operator(self, kind: Kind) -> native.Operator:
        return zooms.ScaleJitter(self.target_size, self.scale_range, **arguments.resampling(self, kind))


class RandomShortestSize(_RandomSize):
    """Resize so that the shorter side is one of `min_size`, and the longer at most `max_size`."""

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        self.min_size = [min_size] if isinstance(min_size, int) else list(min_size)
        if not self.min_size:
            raise RuntimeError("min_size is empty, so there is no size to draw.")
        self.max_size = max_size
        super().__init__(interpolation, antialias)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        size = query_size(flat_inputs)
        factor = self.min_size[stream().randint(0, len(self.min_size))] / min(size)
        if self.max_size is not None:
            factor = min(factor, self.max_size / max(size))
        return {"size": tuple(int(side * factor) for side in size)}

    def _operator(self, kind: Kind) -> native.Operator:
        return zooms.RandomShortestSize(self.min_size, self.max_size, **arguments.resampling(self, kind))


class RandomResize(_RandomSize):
    """Resize so that the shorter side is drawn from `min_size` up to, but not including, `max_size`."""

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        if not min_size < max_size:
            raise RuntimeError(f"min_size must be below max_size, but got {min_size} and {max_size}.")
        self.min_size = min_size
        self.max_size = max_size
        super().__init__(interpolation, antialias)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"size": [stream().randint(self.min_size, self.max_size)]}

    def _operator(self, kind: Kind) -> native.Operator:
        return zooms.RandomResize(self.min_size, self.max_size, **arguments.resampling(self, kind))


def _draw_offset(room: int) -> int:
    return int(draw_float32(0, room))


class RandomZoomOut(RandomApplyBaseV2):
    """With probability `p`, put the image at a random place on a canvas `side_range` times as wide."""

    _batch_op_reason = _SIZE_VARIES
    _reads_boxes = True

    def __init__(self, fill: Any = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5) -> None:
        super().__init__(p)
        self.fill = arguments.checked_fill(self, fill)
        self.side_range = checks.sequence("side_range", side_range, 2)
        if not 1 <= side_range[0] <= side_range[1]:
            raise ValueError(f"side_range must be (low, high), from 1 up, but got {side_range!r}.")

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        rows, columns = query_size(flat_inputs)
        factor = draw_float32(*self.side_range)
        across, down = int(columns * factor) - columns, int(rows * factor) - rows
        left, top = _draw_offset(across), _draw_offset(down)
        return {"padding": [left, top, across - left, down - top]}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(pad, inpt, **params, fill=self._fill_for_leaf(inpt))

    def _operator(self, kind: Kind) -> native.Operator:
        return zooms.RandomZoomOut(self.side_range, self.p, **arguments.fills(self, kind))


def _overlaps_enough(boxes: np.ndarray, window: Corners, least: float) -> bool:
    """As in torchvision, the NaN that an inverted box can give is enough."""
    return bool(len(boxes)) and not kernels.box_iou(boxes, np.array([window], boxes.dtype)).max() < least


class _Screen:
    """Judges a window in a tenth of the time that NumPy takes, unless torch's rounding might decide."""

    ERROR = 1e-3

    def __init__(self, boxes: np.ndarray, centres: np.ndarray) -> None:
        self._largest_first, self._is_sound = [], boxes.itemsize >= 4
        for centre, box in zip(centres.tolist(), boxes.tolist(), strict=True):
            width, height = box[2] - box[0], box[3] - box[1]
            self._is_sound &= 0 <= width < 2**15 and 0 <= height < 2**15
            self._largest_first.append((width * height, centre, box))
        self._largest_first.sort(reverse=True)

    def suits(self, window: Corners, least: float) -> bool | None:
        """Whether a box with its centre inside has an IoU of `least` or more. None if that is unclear."""
        if not self._is_sound:
            return None
        left, top, right, bottom = window
        own, low, found = (right - left) * (bottom - top), least - self.ERROR, False
        for area, (x, y), (x1, y1, x2, y2) in self._largest_first:
            if area < low * own:
                break
            if left < x < right and top < y < bottom:
                shared = (min(x2, right) - max(x1, left)) * (min(y2, bottom) - max(y1, top))
                if shared >= (least + self.ERROR) * (area + own - shared):
                    return True
                found = found or shared >= low * (area + own - shared)
        return None if found else False


class RandomIoUCrop(Transform):
    """Crop a window that overlaps some box by at least an IoU drawn from `sampler_options`.

    An option of 1 or more leaves the sample as it is. A box whose centre is outside the window becomes zeros,
    so follow this with `SanitizeBoundingBoxes`.

    Args:
        min_scale, max_scale: the range of each side, as a share of the image's.
        trials: the windows to try before drawing another option.
    """

    _batch_op_reason = _SIZE_VARIES
    _reads_boxes = True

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
        boxes = as_numpy(convert_bounding_box_format(given, new_format=BoundingBoxFormat.XYXY))
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        screen = _Screen(boxes, centres)
        can_give_up, rounds = any(option >= 1 for option in self.options), 0
        while (least := self.options[stream().randint(0, len(self.options))]) < 1:
            for window in self._draw_windows(*size):
                if (suits := screen.suits(window, least)) is False:
                    continue
                inside = ((centres > window[:2]) & (centres < window[2:])).all(1)
                if suits or _overlaps_enough(boxes[inside], window, least):
                    left, top, right, bottom = window
                    cut = {"top": top, "left": left, "height": bottom - top, "width": right - left}
                    return {**cut, "is_within_crop_area": Tensor._wrap(inside)}
            rounds += 1
            if rounds == _MAX_ROUNDS and not can_give_up:
                raise RuntimeError(
                    f"RandomIoUCrop finds no window for these {len(boxes)} boxes. Add 1.0 to "
                    "sampler_options, which leaves such a sample as it is."
                )
        return {}

    def _draw_windows(self, rows: int, columns: int) -> Iterator[Corners]:
        """Those of one round's trials that have an allowed shape. A sample may take hundreds."""
        rand, single = stream().rand, np.float32
        low, span = single(self.min_scale), single(self.max_scale - self.min_scale)
        for _ in range(self.trials):
            # With a float32 operand, NumPy rounds each step as torch does.
            width, height = int(columns * (low + span * rand())), int(rows * (low + span * rand()))
            if height and self.min_aspect_ratio <= width / height <= self.max_aspect_ratio:
                left, top = int(single((columns - width) * rand())), int(single((rows - height) * rand()))
                yield left, top, left + width, top + height

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if not params:
            return inpt
        result = self._call_kernel(crop, inpt, **window_of(params))
        if isinstance(result, BoundingBoxes):
            as_numpy(result)[~as_numpy(params["is_within_crop_area"])] = 0
        return result

    def _operator(self, kind: Kind) -> native.Operator:
        scale, ratio = (self.min_scale, self.max_scale), (self.min_aspect_ratio, self.max_aspect_ratio)
        return zooms.RandomIoUCrop(scale, ratio, self.options, self.trials)
