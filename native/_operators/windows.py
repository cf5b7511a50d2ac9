"""Joins a run of crops and one resize into a single window of each source image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from native._core.image_operator import ImageOperator, Role
from native._core.keys import Key
from native._core.windows import ReadsWindow, whole
from native._operators.convert import ChannelsFirst, Identity, PILToTensor
from native._operators.views import FiveCrop, TenCrop
from native.host._batch import Windows


class Drawn(NamedTuple):
    """The windows of N images."""

    windows: Windows
    sizes: np.ndarray
    """`(N, 2)` height and width of each result."""
    inside: np.ndarray
    """`(N,)` False where a step would pad the image or refuse it. Such a row's window means nothing."""

    def row(self, index: int) -> Windows:
        crop, resized, offset = (array[index : index + 1] for array in self.windows[:3])
        return self.windows._replace(crop=crop, resized=resized, offset=offset)


class WindowSteps:
    """The longest start of `steps` that is crops around at most one resize.

    Attributes:
        count: how many of the steps that is.
        pillow: whether their result follows Pillow, given that their input does or doesn't.
    """

    def __init__(self, steps: Sequence[Any], pillow: bool = True) -> None:
        self._steps: list[tuple[int, ReadsWindow]] = []
        self._resize: tuple[str, bool] | None = None
        self.count, self.pillow = 0, pillow
        for step in steps:
            if not changes_only_the_image(step) or not self._absorb(step):
                break
            self.count += 1

    def _absorb(self, step: Any) -> bool:
        if type(step) in (Identity, PILToTensor):
            self.pillow = self.pillow and type(step) is Identity
            return True
        if not isinstance(step, ReadsWindow) or not step._has_window(self.pillow):
            return False
        if (interpolation := step._filter()) is not None:
            if self._resize is not None:
                return False
            self._resize = interpolation, self.pillow
        self._steps.append((self.count, step))
        return True

    def draw(self, keys: Sequence[Key], sizes: np.ndarray) -> Drawn:
        """`keys` has the N keys of each step. A size of zero stands for an image that couldn't be read."""
        inside = np.asarray(sizes.all(axis=1))
        crop, offset = whole(sizes), np.zeros_like(sizes)
        resized: np.ndarray | None = None
        for index, step in self._steps:
            box, size = step._window(keys[index], np.maximum(sizes, 1))
            corner = box[:, :2]
            inside &= ((corner >= 0) & (corner + box[:, 2:] <= sizes)).all(axis=1)
            sizes = box[:, 2:]
            if resized is None:
                crop[:, :2] += corner
                crop[:, 2:] = sizes
            else:
                offset += corner
            if size is not None:
                resized = sizes = size
        resized = crop[:, 2:].copy() if resized is None else resized
        windows = Windows(crop, resized, offset, *(self._resize or ("bilinear", True)))
        return Drawn(windows, sizes, inside & sizes.all(axis=1))


def changes_only_the_image(step: Any) -> bool:
    """Whether it turns one `(H, W, C)` image into another, and leaves a label alone."""
    if not isinstance(step, ImageOperator) or isinstance(step, ChannelsFirst | FiveCrop | TenCrop):
        return False
    # A subclass from elsewhere may do anything.
    is_ours = type(step).__module__.partition(".")[0] == __name__.partition(".")[0]
    return is_ours and step.field == "image" and dict(step.roles).get("label", Role.OTHER) is Role.OTHER
