"""Operators that give each sample a leading axis of views, or pick along its axis of frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from typing_extensions import Unpack

from native import functional as F
from native._core import checks, layouts
from native._core.image_operator import GeometricOperator, ImageOperator, Options, Params, Role
from native.functional import Picture, Size
from native.functional._augment import linspace
from native.functional._planes import planes_of
from native.kernels import Array, namespace


class _Crops(GeometricOperator):
    """The base of `FiveCrop` and `TenCrop`."""

    _random = False
    _cheap = True

    def __init__(self, size: int | Sequence[int], flips: tuple[str, ...], options: Options) -> None:
        super().__init__(**options)
        self.size = checks.size("size", size)
        self._flips = flips

    def output_size(self, size: Size | None) -> Size:
        return self.size

    def _corners(self, size: Size) -> list[tuple[int, int]]:
        bottom, right = size[0] - self.size[0], size[1] - self.size[1]
        if min(bottom, right) < 0:
            raise ValueError(f"A crop of {self.size} doesn't fit in an image of {size}. Resize it first.")
        return [(0, 0), (0, right), (bottom, 0), (bottom, right), F.center_offsets(size, self.size)]

    def _image(self, image: Picture, params: Params) -> Picture:
        planes = planes_of(image)
        mirrored = {"none": lambda same: same, "horizontal": F.flip_horizontal, "vertical": F.flip_vertical}
        views = [
            planes_of(F.crop(mirrored[flip](planes), *corner, *self.size)).data
            for flip in self._flips
            for corner in self._corners(F.size_of(image))
        ]
        return planes.replace(namespace(planes.data).stack(views))

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return self._in_views(x, y, size, 0)

    def _keypoints(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        # A keypoint names a pixel, where a box's corner names the edge between two.
        return self._in_views(x, y, size, 1)

    def _in_views(self, x: Array, y: Array, size: Size, inset: int) -> tuple[Array, Array]:
        mirrored = {
            "none": (x, y),
            "horizontal": (size[1] - inset - x, y),
            "vertical": (x, size[0] - inset - y),
        }
        views = [(*mirrored[flip], *corner) for flip in self._flips for corner in self._corners(size)]
        stack = namespace(x, y).stack
        return stack([x - left for x, _, _, left in views]), stack([y - top for _, y, top, _ in views])


class FiveCrop(_Crops):
    """Crop the top left, top right, bottom left, bottom right and middle. A batch becomes `(N, 5, H, W, C)`.

    Masks, boxes and keypoints gain the same axis.
    """

    def __init__(self, size: int | Sequence[int], **options: Unpack[Options]) -> None:
        super().__init__(size, ("none",), options)


class TenCrop(_Crops):
    """The views of `FiveCrop`, and then those of the mirrored image. A batch becomes `(N, 10, H, W, C)`."""

    def __init__(
        self, size: int | Sequence[int], vertical_flip: bool = False, **options: Unpack[Options]
    ) -> None:
        super().__init__(size, ("none", "vertical" if vertical_flip else "horizontal"), options)


class UniformTemporalSubsample(ImageOperator):
    """Keep `num_samples` evenly spaced frames of a video `(T, H, W, C)`, the first and the last among them.

    Masks `(T, H, W, ...)`, boxes `(T, K, 4)` and keypoints `(T, K, 2)` keep the same frames. Those with no
    axis of frames stay as they are.
    """

    _keeps_levels = True
    _random = False
    _cheap = True

    def __init__(self, num_samples: int, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.num_samples = checks.count("num_samples", num_samples)

    def _frames(self, video: Picture) -> tuple[int, ...]:
        """The video's axes up to T."""
        planes = planes_of(video)
        if planes.data.ndim < 4:
            raise IndexError(
                f"UniformTemporalSubsample needs each sample to be (T, H, W, C), but got {planes.shape}."
            )
        return planes.data.shape[:-3]

    def _take(self, values: Array, frames: tuple[int, ...]) -> Array:
        kept = np.array(linspace(0, frames[-1] - 1, self.num_samples)).astype(np.int32)
        return values.take(kept, axis=len(frames) - 1)

    def _image(self, image: Picture, params: Params) -> Picture:
        planes = planes_of(image)
        return planes.replace(self._take(planes.data, self._frames(planes)))

    def _other(self, name: str, role: Role, sample: Mapping[str, Any], params: Params) -> Any:
        value, video = sample[name], self._picture(sample)
        frames = self._frames(video)
        if role is Role.MASK:
            mask = planes_of(layouts.read_mask(self._label(), name, value, video, any_scale=True))
            return self._image(mask, params) if mask.data.ndim > 3 else value
        if np.shape(value)[:-1] == frames:
            raise ValueError(
                f"UniformTemporalSubsample can't tell whether {name!r}, of shape {np.shape(value)}, has a "
                f"row for each frame. If so, make it (T, 1, ...). If not, pass roles={{{name!r}: 'other'}}."
            )
        return self._take(value, frames) if np.shape(value)[:-1][: len(frames)] == frames else value

    def _writes(self) -> frozenset[Any]:
        return frozenset(name for name, role in self.roles if role in (Role.IMAGE, Role.MASK))
