"""timm's random erasing."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import native
from datarax_compat._chains import TENSORS, Kind
from datarax_compat._random import python_random
from datarax_compat._random.functions import randn
from datarax_compat._random.tracing import refuse_host_draw
from datarax_compat._tensor import as_numpy, pending_of
from datarax_compat.timm.data._base import TimmTransform
from datarax_compat.transforms._core.values import refuse_channels_last
from datarax_compat.transforms.functional import erase

__all__ = ["RandomErasing"]


def _fill(image: np.ndarray, top: int, left: int, height: int, width: int, value: Any) -> None:
    image[:, top : top + height, left : left + width] = value


class RandomErasing(TimmTransform):
    """With `probability`, overwrite random blocks of a normalised `(C, H, W)` image, or of each in a batch.

    A tensor is changed in place. A `jax.Array` is copied to the host and back, so it is quicker to make this
    the last step of the loader's chain.

    Args:
        min_area, max_area: the range of a block's share of the image, which is divided by the blocks' number.
        min_aspect, max_aspect: the range of its height over its width. The second defaults to the first's
            inverse.
        mode: "const" for zeros, "rand" for one normal colour in each block, or "pixel" for normal noise.
        min_count, max_count: the range of the number of blocks. The second defaults to the first.
        num_splits: above 1, the first of this many parts of a batch is left alone.
        device: only the CPU.
    """

    _takes = TENSORS
    _shown = ("probability", "mode", "min_count", "max_count")
    _draws_from = ("python", "torch")

    def __init__(
        self,
        probability: float = 0.5,
        min_area: float = 0.02,
        max_area: float = 1 / 3,
        min_aspect: float = 0.3,
        max_aspect: float | None = None,
        mode: str = "const",
        min_count: int = 1,
        max_count: int | None = None,
        num_splits: int = 0,
        device: Any = "cpu",
    ) -> None:
        if str(device) != "cpu":
            raise ValueError(f"RandomErasing draws on the CPU, but got device={device!r}. Leave it out.")
        self.mode = mode.lower() or "const"
        if self.mode not in ("const", "rand", "pixel"):
            raise ValueError(f"mode must be 'const', 'rand' or 'pixel', but got {mode!r}.")
        if min_aspect <= 0 or (max_aspect or 1) < 0:
            raise ValueError(f"An aspect must be above 0, but got {min_aspect=} and {max_aspect=}.")
        if (max_count or min_count) < min_count:
            raise ValueError(f"max_count must be at least min_count, but got {max_count=} and {min_count=}.")
        self.probability = probability
        self.min_area, self.max_area = min_area, max_area
        self.log_aspect_ratio = math.log(min_aspect), math.log(max_aspect or 1 / min_aspect)
        self.min_count, self.max_count = min_count, max_count or min_count
        self.num_splits = num_splits

    def forward(self, input: Any) -> Any:
        if getattr(input, "ndim", None) not in (3, 4):
            raise TypeError(
                "RandomErasing takes a (C, H, W) or (N, C, H, W) tensor, but got "
                f"{getattr(input, 'shape', type(input).__name__)}. Put it after ToTensor."
            )
        if input.ndim == 4:
            refuse_channels_last(tuple(input.shape))
        if isinstance(input, jax.Array):
            refuse_host_draw()
            return jax.device_put(self.forward(np.array(input)), input.sharding)
        if str(input.device) != "cpu":
            raise ValueError(
                f"RandomErasing works on the CPU, but got a tensor on {input.device}. Call .cpu()."
            )
        if input.ndim == 3 and pending_of(input) is not None:
            self._erase(input, functools.partial(erase, input, inplace=True))
            return input
        images = as_numpy(input)
        kept = len(images) // self.num_splits if self.num_splits > 1 else 0
        for image in [images] if images.ndim == 3 else images[kept:]:
            self._erase(image, functools.partial(_fill, image))
        return input

    def _erase(self, image: Any, fill: Callable[..., Any]) -> None:
        channels = image.shape[0]
        for top, left, height, width in self._draw_blocks(*image.shape[1:]):
            shape = (channels, height, width) if self.mode == "pixel" else (channels, 1, 1)
            value = 0 if self.mode == "const" else randn(shape, dtype=image.dtype).numpy()
            fill(top, left, height, width, value)

    def _draw_blocks(self, rows: int, columns: int) -> Iterator[tuple[int, int, int, int]]:
        draws = python_random()
        if draws.random() > self.probability:
            return
        fixed = self.min_count == self.max_count
        count = self.min_count if fixed else draws.randint(self.min_count, self.max_count)
        for _ in range(count):
            for _ in range(10):
                area = draws.uniform(self.min_area, self.max_area) * (rows * columns) / count
                aspect = math.exp(draws.uniform(*self.log_aspect_ratio))
                height, width = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
                if height < rows and width < columns:
                    yield draws.randint(0, rows - height), draws.randint(0, columns - width), height, width
                    break

    def _operator(self, kind: Kind) -> native.Operator:
        return native.BlockErasing(
            self.probability,
            (self.min_area, self.max_area),
            sorted(map(math.exp, self.log_aspect_ratio)),
            self.mode,
            (self.min_count, self.max_count),
        )
