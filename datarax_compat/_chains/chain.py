"""A translated chain, which draws from keys, for whole batches and for samples that stand in for them."""

from typing import Any

import numpy as np
from PIL import Image

import native
from datarax_compat import tv_tensors
from datarax_compat._chains.kinds import Kind
from datarax_compat._tensor import Tensor, as_numpy
from native._pipeline import pending
from native._pipeline.split import Split
from native.functional import Picture, Planes, Size, as_picture, as_tensor

Words = tuple[int, int]
_DTYPES = (np.dtype(np.uint8), np.dtype(np.float32))


class Chain:
    """The operator for a transform's steps.

    Attributes:
        gives: the class of its result.
    """

    def __init__(self, operators: list[native.Operator], gives: Kind) -> None:
        self.operator = native.sequential(operators)
        self.gives: type[Tensor] = tv_tensors.Image if gives is Kind.IMAGE else Tensor
        self._splits: dict[Size | None, Split] = {}

    def split(self, size: Size | None) -> Split:
        """For images that all have `size`, or whose sizes vary."""
        if size not in self._splits:
            self._splits[size] = Split(self.operator, size)
        return self._splits[size]

    def __call__(self, image: Picture, words: Words) -> Tensor:
        """One image through the host part. The tail is left pending, unless some draw could fail in it."""
        split, key = self.split(None), native.Key(*words)
        started = as_picture(split.start({"image": image}, key)["image"])
        pillow = isinstance(started, Image.Image) or started.pillow
        pixels = as_tensor(started).data.transpose(1, 2, 0).copy("K")
        later = pending.after_host_part(pixels, pillow, split.keyed_tail(), words)
        if later is not None:
            return self.gives._wrap(later)
        finished = split.finish({"image": Planes.of(pixels, "HWC", pillow)}, key)["image"]
        return self.gives._wrap(np.array(finished.transpose(2, 0, 1), order="C"))


def as_input(value: Any) -> tuple[Picture, Kind] | None:
    """None for anything but one image with 1 or 3 channels of the usual dtypes. `Planes` stand for PIL's."""
    if isinstance(value, Image.Image):
        return (value, Kind.PIL) if value.mode in ("RGB", "L") else None
    if type(value) is Planes:
        planes, kind = value, Kind.PIL
    elif type(value) is np.ndarray and value.ndim in (2, 3):
        planes, kind = Planes.of(np.atleast_3d(value)), Kind.NDARRAY
    elif type(value) in (Tensor, tv_tensors.Image) and value.ndim == 3:
        planes = Planes(as_numpy(value), layout="HWC")
        kind = Kind.TENSOR if type(value) is Tensor else Kind.IMAGE
    else:
        return None
    return (planes, kind) if len(planes.data) in (1, 3) and planes.dtype in _DTYPES else None
