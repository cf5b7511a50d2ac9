"""Joins a run of crops and one resize into a single window of each source image."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from native._core.image_operator import ImageOperator, Role
from native._core.keys import Key
from native._core.windows import Filter, ReadsWindow, whole
from native._operators.convert import (
    ChannelsFirst,
    ConvertImageDtype,
    Identity,
    Normalize,
    PILToTensor,
    ToDtype,
    ToTensor,
)
from native._operators.views import FiveCrop, TenCrop
from native.functional import Planes, Size, resize
from native.functional._geometry import resizes_levels
from native.functional._recording import Form, step_for
from native.host._pending.image import UINT8, Crop, PendingImage, Step, write_pixels
from native.host._pending.joining import with_step
from native.host._pending.sources import Cutting
from native.host._pending.steps import Lookup, Resize, unchanged_levels
from native.host._windows import CutOut, Windows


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
    """The longest start of `steps` that is crops around at most one resize, and conversions of the levels.

    The decoder crops, and resizes uint8. With a conversion to floats, or a resize that the decoder can't do,
    each row becomes a pending image, and so only its window is converted.

    Attributes:
        count: how many of the steps that is.
        pillow: whether their result follows Pillow, given that their input does or doesn't.
        dtype: of their result.
    """

    def __init__(self, steps: Sequence[Any], pillow: bool = True) -> None:
        self._steps: list[tuple[int, ReadsWindow]] = []
        self._by_decoder: tuple[str, bool] | None = None
        self._lookup: Lookup | None = None
        self._late_resize: Filter | None = None
        self.count, self.pillow, self.dtype = 0, pillow, UINT8
        for step in steps:
            if not changes_only_the_image(step) or not self._absorb(step):
                break
            self.count += 1

    def _absorb(self, step: Any) -> bool:
        if type(step) in (Identity, PILToTensor):
            self.pillow = self.pillow and type(step) is Identity
            return True
        if type(step) in (ToTensor, ToDtype, ConvertImageDtype, Normalize):
            return self._late_resize is None and self._absorb_conversion(step)
        if not isinstance(step, ReadsWindow) or not step._has_window():
            return False
        if (how := step._filter()) is not None:
            if self._by_decoder or self._late_resize:
                return False
            if self.pillow or (self._lookup is None and resizes_levels(*how)):
                self._by_decoder = how.interpolation, self.pillow
            elif self._resize_step(how, (1, 1), (2, 2)) is None:
                return False
            else:
                self._late_resize = how
        self._steps.append((self.count, step))
        return True

    def _absorb_conversion(self, step: Any) -> bool:
        def convert(levels: np.ndarray) -> np.ndarray:
            return step._image(Planes(levels), {}).data

        lookup = (self._lookup or unchanged_levels(3)).mapped("", None, convert)
        if lookup is None or lookup.table.dtype != np.float32:
            return False
        self._lookup, self.pillow, self.dtype = lookup, False, lookup.table.dtype
        return True

    def _resize_step(self, how: Filter, size: Size, resized: Size) -> Step | None:
        form = Form((*size, 3), self.dtype, False)
        return step_for(resize, form, resized, how.interpolation, how.antialias, eight_bit=how.eight_bit)

    def write(self, cut_out: CutOut, images: Sequence[Any], windows: Windows, out: Any) -> list[int]:
        """Write each image's result to `out`. Returns the rows that `cut_out` leaves."""
        if self._lookup is None and self._late_resize is None:
            return cut_out(images, windows, out) or []
        rows = np.concatenate(windows[:3], axis=1).tolist()
        sources = [Cutting(cut_out, image, row[:2]) for image, row in zip(images, rows, strict=True)]
        write_pixels(list(map(self._pending, sources, rows, out)), out)
        return [at for at, source in enumerate(sources) if source.has_failed]

    def _pending(self, source: Cutting, row: list[int], out: np.ndarray) -> PendingImage:
        _, _, height, width, rows, columns, down, across = row
        steps = [
            self._by_decoder and Resize((rows, columns), *self._by_decoder),
            self._lookup,
            self._late_resize and self._resize_step(self._late_resize, (height, width), (rows, columns)),
            Crop((down, across, out.shape[0], out.shape[1])),
        ]
        return functools.reduce(with_step, filter(None, steps), PendingImage(source, (height, width, 3)))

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
        windows = Windows(crop, resized, offset, *(self._by_decoder or ("bilinear", True)))
        return Drawn(windows, sizes, inside & sizes.all(axis=1))


def changes_only_the_image(step: Any) -> bool:
    """Whether it turns one `(H, W, C)` image into another, and leaves a label alone."""
    if not isinstance(step, ImageOperator) or isinstance(step, ChannelsFirst | FiveCrop | TenCrop):
        return False
    # A subclass from elsewhere may do anything.
    is_ours = type(step).__module__.partition(".")[0] == __name__.partition(".")[0]
    return is_ours and step.field == "image" and dict(step.roles).get("label", Role.OTHER) is Role.OTHER
