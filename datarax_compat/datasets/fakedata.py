"""Random images, for trying a pipeline without data."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from datarax_compat._contents import ArrayContents, Contents
from datarax_compat._random import Stream
from datarax_compat._tensor import Tensor
from datarax_compat.datasets._builtin import builtin, is_builtin
from datarax_compat.datasets.vision import VisionDataset

__all__ = ["FakeData"]

# Scripts fake all of ImageNet with this class, so only a small one is drawn ahead and kept.
_CACHED_BYTES = 1 << 25


@builtin
class FakeData(VisionDataset):
    """torchvision's noise images and labels. A sample is `(PIL image, class index)`, and never changes.

    Args:
        size: the number of samples.
        image_size: `(C, H, W)`, with 1 to 4 channels.
        num_classes: the number of classes.
        transform: applied to the image.
        target_transform: applied to the label, which it gets as a Tensor with no dimensions.
        random_offset: added to each index to make the sample's seed.

    >>> image, label = FakeData(image_size=(3, 8, 6))[0]
    >>> image.size
    (6, 8)
    """

    _cached: tuple[object, Contents] | None = None

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size = size
        self.image_size = image_size
        self.num_classes = num_classes
        self.random_offset = random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= len(self):
            raise IndexError(f"Index {index} is out of range for {len(self)} samples.")
        pixels, label = self._draw_sample(operator.index(index))
        image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        image, target = self._transformed(image, Tensor._wrap(np.array(label, np.int64)))
        return image, np.asarray(target).item()

    def __len__(self) -> int:
        return self.size

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cached"}

    def _draw_sample(self, index: int) -> tuple[np.ndarray, int]:
        shape = (1, *self.image_size) if len(self.image_size) == 2 else tuple(self.image_size)
        if len(shape) != 3 or not 1 <= shape[0] <= 4:
            raise ValueError(f"image_size must be (C, H, W) with 1 to 4 channels, but is {self.image_size}.")
        stream = Stream(int(index + self.random_offset) % 2**64)
        # The values wrap around. By way of int32, they do so on every processor.
        pixels = (stream.normal(shape) * 255).astype(np.int32).astype(np.uint8)
        return pixels.transpose(1, 2, 0), stream.randint(0, self.num_classes)

    def _contents(self) -> Contents | None:
        shape = tuple(self.image_size)
        if not is_builtin(self) or self.target_transform is not None or shape[:-2] not in ((), (1,), (3,)):
            return None
        if not 0 < self.size * math.prod(shape) <= _CACHED_BYTES:
            return None
        settings = (self.size, shape, self.num_classes, self.random_offset)
        if self._cached is None or self._cached[0] != settings:
            images, labels = zip(*map(self._draw_sample, range(self.size)), strict=True)
            self._cached = settings, ArrayContents(np.ascontiguousarray(np.stack(images)), labels)
        return self._cached[1]
