"""A translated chain, ready to start on one image and to finish on many."""

import functools
import pickle
from typing import Any

import cloudpickle
import jax
import numpy as np
from PIL import Image

import native
from datarax_compat._chains.kinds import Kind
from datarax_compat._chains.output import TORCH, Output
from native import host
from native.functional import Planes, Size

_MOST_TAILS = 1024
_SMALL_SIDE = 64
"""Up to this side a compiled resize beats a call for each image. Above it, the host's SIMD resize wins."""


class Chain:
    """`operator` with the kind of tensor that it gives."""

    def __init__(self, operator: native.Operator, gives: Kind) -> None:
        self.operator = operator
        self.gives = gives
        self._small: Size | None = None
        self._varies = False
        self._splits: dict[tuple[Size | None, Output], native.SplitOperator] = {}
        self._tails: dict[Any, Tail] = {}

    def split(self, size: Size | None, output: Output = TORCH) -> native.SplitOperator:
        if (size, output) not in self._splits:
            self._splits[size, output] = native.SplitOperator(
                self.operator, size, then=output.stages(), sharding=output.sharding
            )
        return self._splits[size, output]

    def start(
        self, image: Any, size: Size, pillow: bool, words: tuple[int, int]
    ) -> tuple["Tail", np.ndarray]:
        """Run the host part on a PIL image or `(H, W, C)` pixels. The pixels that it returns are private."""
        planned = size if size == self._small else self._plan_for(size)
        split, given = self.split(planned), image
        if split.has_host_part:
            image = image if isinstance(image, Image.Image) else Planes.of(image, "HWC", pillow)
            image = split.start({"image": image}, native.Key(*words))["image"]
            if isinstance(image, Planes):
                image, pillow = image.data.transpose(1, 2, 0), image.pillow
        if isinstance(image, Image.Image):
            image = host.to_pixels(image)
        elif isinstance(given, np.ndarray) and given.flags.writeable and np.may_share_memory(image, given):
            image = image.copy("K")
        return self.tail(planned, image.shape, image.dtype, pillow), image

    def _plan_for(self, size: Size) -> Size | None:
        """Small images are taken to share a size until two differ."""
        self._varies = self._varies or self._small is not None or max(size) > _SMALL_SIDE
        self._small = None if self._varies else size
        return self._small

    def tail(self, *form: Any) -> "Tail":
        tail = self._tails.get(form)
        if tail is None:
            if len(self._tails) >= _MOST_TAILS:
                self._tails.clear()
            tail = self._tails[form] = Tail(self, *form)
        return tail

    @functools.cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps((self.operator, self.gives))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._pickled,)


@functools.lru_cache(maxsize=64)
def _unpickled(data: bytes) -> Chain:
    """Every batch from a worker names its chain, which must stay one object to keep its compiled program."""
    return Chain(*pickle.loads(data))


class Tail:
    """What is left of a chain for pixels of one shape and dtype. Values with the same `Tail` run together."""

    def __init__(
        self, chain: Chain, planned: Size | None, shape: tuple[int, ...], dtype: np.dtype, pillow: bool
    ) -> None:
        self.chain = chain
        self.planned = planned
        self.shape = shape
        self.dtype = dtype
        self.pillow = pillow

    def __reduce__(self) -> tuple[Any, ...]:
        return self.chain.tail, (self.planned, self.shape, self.dtype, self.pillow)

    def split(self, output: Output = TORCH) -> native.SplitOperator:
        return self.chain.split(self.planned, output)

    def _sample(self, pixels: np.ndarray) -> dict[str, Any]:
        # A bare array says the same where it can, and goes to the device without being made planar first.
        bare = self.pillow or pixels.dtype != np.uint8
        return {"image": pixels if bare else Planes.of(pixels, "HWC", pillow=False)}

    def finish(self, pixels: np.ndarray, words: Any) -> np.ndarray:
        """One image, on the host, as a new `(C, H, W)` array."""
        result = self.split().finish(self._sample(pixels), native.Key(*words))["image"]
        return np.array(result, order="C")

    def finish_batch(self, pixels: np.ndarray, words: np.ndarray, output: Output) -> jax.Array:
        """`words` are `(N, 2)`."""
        return self.split(output).finish_batch(self._sample(pixels), native.Key(*words.T))["image"]

    @functools.cached_property
    def result(self) -> jax.ShapeDtypeStruct:
        """The shape and dtype of one finished image, which no draw in a tail can change."""
        blank = self.finish(np.zeros(self.shape, self.dtype), (0, 0))
        return jax.ShapeDtypeStruct(blank.shape, blank.dtype)
