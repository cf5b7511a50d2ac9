"""A translated chain, ready to start on one image and to finish on many."""

from typing import Any, NamedTuple

import jax
import numpy as np
from PIL import Image

import native
from datarax_compat._chains.kinds import Kind
from datarax_compat._chains.output import TORCH, Output
from native._pipeline.engine import GivenMix, Split, UnreadPixels, pixels_for_later, run_on_host
from native.functional import Planes, Size

Words = tuple[int, int]
Pixels = np.ndarray | UnreadPixels
_MOST_TAILS = 1024
_SMALL_SIDE = 64
"""Up to this side, a compiled crop or pad beats a call for each image."""


class Mix(NamedTuple):
    """The draw of a MixUp or a CutMix, as `GivenMix` takes it."""

    cuts: bool
    drawn: np.ndarray


class Chain:
    """The operators for a transform's steps from the one at `first` on, and the kind that each gives.

    Attributes:
        used: whether a loader's sample has called it.
    """

    def __init__(self, first: int, operators: list[native.Operator], kinds: list[Kind]) -> None:
        self.first = first
        self.operators = operators
        self.kinds = kinds
        self.used = False
        self._operator: native.Operator | None = None
        self._small: Size | None = None
        self._varies = False
        self._splits: dict[tuple[Size | None, Output, bool | None], Split] = {}
        self._tails: dict[Any, Tail] = {}
        self._copies: dict[np.dtype, bool] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self.first, self.operators, self.kinds)

    @property
    def operator(self) -> native.Operator:
        if self._operator is None:
            # Empty chains stand for the steps that have run, so that each step keeps its index and its key.
            done = [native.dynamic_sequential() for _ in range(self.first)]
            self._operator = native.sequential([*done, *self.operators])
        return self._operator

    def split(self, size: Size | None, output: Output = TORCH, cuts: bool | None = None) -> Split:
        """Unless `cuts` is None, the tail ends in a CutMix or else a MixUp."""
        if (key := (size, output, cuts)) not in self._splits:
            then = [*([] if cuts is None else [GivenMix(cuts)]), *output.stages()]
            self._splits[key] = Split(self.operator, size, then=then, sharding=output.sharding)
        return self._splits[key]

    def run_step(self, offset: int, image: Any, words: Words) -> Any:
        """One operator on the host, with the draws that it has in the whole chain."""
        key = native.Key(*words).child(0).child(self.first + offset)
        return run_on_host(self.operators[offset], {"image": image}, key)["image"]

    def start(self, image: Any, size: Size, pillow: bool, words: Words) -> tuple["Tail", Pixels]:
        """Run the host part on a PIL image or `(H, W, C)` pixels. Nothing changes the pixels it returns."""
        planned = size if size == self._small else self._plan_for(size)
        split, given = self.split(planned), image
        if split.has_host_part:
            image = image if isinstance(image, Image.Image) else Planes.of(image, "HWC", pillow)
            image = split.start({"image": image}, native.Key(*words))["image"]
            if isinstance(image, Planes):
                image, pillow = image.data.transpose(1, 2, 0), image.pillow
        if isinstance(image, Image.Image):
            image = pixels_for_later(image)
        elif isinstance(given, np.ndarray) and np.may_share_memory(image, given):
            image = image.copy("K")
        return self.tail(planned, image.shape, image.dtype, pillow), image

    def _plan_for(self, size: Size) -> Size | None:
        """Small images are taken to share a size until two differ, where that can't change a pixel."""
        if not self._varies:
            self._varies = self._small is not None or max(size) > _SMALL_SIDE
            self._varies = self._varies or not self.split(None).host_only_moves_pixels
        self._small = None if self._varies else size
        return self._small

    def surely_copies(self, pixels: np.ndarray, pillow: bool) -> bool:
        """Whether an eager call on `(H, W, C)` pixels gives new memory, whatever it draws."""
        if pixels.dtype not in self._copies:
            copies = Kind.PIL in self.kinds or native.Normalize in map(type, self.operators)
            if not copies:
                result = self.start(pixels, pixels.shape[:2], pillow, (0, 0))[0].probe()
                # The probe stops at an operator of the user's, whose result is a JAX array.
                copies = result is None or (
                    not isinstance(result, Exception) and result.dtype != pixels.dtype
                )
            self._copies[pixels.dtype] = copies
        return self._copies[pixels.dtype]

    def tail(self, *form: Any) -> "Tail":
        tail = self._tails.get(form)
        if tail is None:
            if len(self._tails) >= _MOST_TAILS:
                self._tails.clear()
            tail = self._tails[form] = Tail(self, *form)
        return tail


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
        self._probed: list[jax.ShapeDtypeStruct | Exception | None] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return self.chain.tail, (self.planned, self.shape, self.dtype, self.pillow)

    def split(self, output: Output = TORCH, mix: Mix | None = None) -> Split:
        return self.chain.split(self.planned, output, mix and mix.cuts)

    def _sample(self, pixels: np.ndarray) -> dict[str, Any]:
        # A bare array says the same where it can, and goes to the device without being made planar first.
        bare = (self.pillow or pixels.dtype != np.uint8) and pixels.shape[-1] <= 4
        return {"image": pixels if bare else Planes.of(pixels, "HWC", pillow=False)}

    def finish(self, pixels: np.ndarray, words: Any) -> np.ndarray:
        """One image, on the host, as a new `(C, H, W)` array."""
        result = self.split().finish(self._sample(pixels), native.Key(*words))["image"]
        return np.array(result, order="C")

    def finish_batch(
        self, pixels: np.ndarray, words: np.ndarray, output: Output, mix: Mix | None
    ) -> jax.Array:
        """`words` are `(N, 2)`."""
        batch = self._sample(pixels) | ({} if mix is None else {"mix": np.tile(mix.drawn, (len(pixels), 1))})
        return self.split(output, mix).finish_batch(batch, native.Key(*words.T))["image"]

    def probe(self) -> jax.ShapeDtypeStruct | Exception | None:
        """A finished image's shape and dtype, or the error that some draw would raise for such pixels.

        It is None if only running an operator of the user's would tell.
        """
        if not self._probed:
            try:
                result = self.split().probe_tail(self._sample(np.zeros(self.shape, self.dtype)))
                self._probed.append(result and _form_of(result["image"]))
            except Exception as error:
                self._probed.append(error.with_traceback(None))
        return self._probed[0]

    @property
    def result(self) -> jax.ShapeDtypeStruct:
        """The shape and dtype of one finished image, which no draw in a tail can change."""
        form = self.probe()
        if not isinstance(form, jax.ShapeDtypeStruct):
            form = self._probed[0] = _form_of(self.finish(np.zeros(self.shape, self.dtype), (0, 0)))
        return form


def _form_of(array: np.ndarray) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)
