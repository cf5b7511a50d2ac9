"""What a built-in transform does when a loader's sample calls it."""

from typing import Any

import numpy as np
from PIL import Image

import native
from datarax_compat import tv_tensors
from datarax_compat._chains.chain import Chain, Words
from datarax_compat._chains.deferred import Deferred, Pending
from datarax_compat._chains.kinds import Kind
from datarax_compat._chains.step_clock import BUILT_IN_STEPS, StepClock
from datarax_compat._chains.steps import blame
from datarax_compat._chains.translation import as_ours, name_of
from datarax_compat._chains.translation_cache import Refusal, Steps, TranslationCache
from datarax_compat._random import SampleScope
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from native._pipeline.engine import is_random
from native.functional import Planes, Size, as_picture, as_tensor

_MOST_NOTES = 128
_LATER_CALLS = 1 << 28
"""Where the keys of a sample's further calls begin, clear of those of the first call's stages."""
_DTYPES = (np.dtype(np.uint8), np.dtype(np.float32))
_PINNED = Refusal("the sample seeds the generator itself")
_UNUSUAL = Refusal("the chain's input is not one image of 1 or 3 channels, in uint8 or float32")
_GIVES_TORCH = Refusal("the chain ends in a step of torchvision's, so its caller must get torch's own tensor")
_ONE_OFF = "each sample makes a chain with new arguments"
_MAY_BE_VIEW = "the chain's result may be a view of its input, so it can't wait"


class FallbackLog:
    """The steps that ran at once, and why, each noted a single time.

    Attributes:
        deferred: whether any call has given a pending tensor.
        translated_torchvision: whether such a call had steps of torchvision's.
        clock: has the time in each step.
    """

    def __init__(self) -> None:
        self.deferred = self.translated_torchvision = False
        self.clock = StepClock()
        self._known: set[str] = set()
        self._steps: list[str] = []
        self._reasons: list[str] = []

    def add(self, step: Any, reason: str | None) -> None:
        self._note(self._steps, name_of(step))
        self.add_reason(reason)

    def add_reason(self, reason: str | None) -> None:
        self._note(self._reasons, reason)

    def _note(self, new: list[str], item: str | None) -> None:
        if item and item not in self._known and len(self._known) < _MOST_NOTES:
            self._known.add(item)
            new.append(item)

    def drain(self) -> tuple[list[str], list[str]]:
        """The steps and reasons added since the last call."""
        new, self._steps, self._reasons = (self._steps, self._reasons), [], []
        return new


class LoaderScope(SampleScope):
    """One sample of a loader. Its first deferred call draws what a `Pipeline` would for that sample."""

    __slots__ = ("calls", "collating", "log", "translations", "words")

    def __init__(self, words: Words, translations: TranslationCache, log: FallbackLog) -> None:
        super().__init__(words[0] << 32 | words[1])
        self.words = words
        self.translations = translations
        self.log = log
        self.calls = 0
        self.collating = False

    def _next_words(self) -> Words:
        self.calls += 1
        return (
            self.words if self.calls == 1 else native.Key(*self.words).child(_LATER_CALLS + self.calls).words
        )

    def call(self, transform: Any, value: Any) -> Any:
        """`transform(value)`: at once through the user's last step, and if it can be, deferred from there."""
        steps = self.translations.steps_of(transform)
        return self.log.clock.run(BUILT_IN_STEPS, self._run_from, steps, 0, value)

    def _run_from(self, steps: Steps, start: int, value: Any) -> Any:
        for index in range(start, len(steps.steps)):
            result = _PINNED if self.pinned else self._by_key(steps, index, value)
            if type(result) is not Refusal:
                return result
            is_cause = steps.is_chain and not index and not self.collating
            self.log.add(steps.steps[index], result.reason if is_cause else None)
            value = _blaming(steps, index, self.log.clock.run, *steps.call_of(index), value)
        return value

    def _by_key(self, steps: Steps, index: int, value: Any) -> Any:
        """The result of the steps from `index` on, drawn from the sample's key; or else a `Refusal`."""
        if (kind := _kind_of(value)) is None:
            return _UNUSUAL
        if steps.ends_in_torchvision:
            return _GIVES_TORCH
        if kind is not Kind.PIL and steps.in_place(index):
            return Refusal(f"step {index} changes its input in place")
        chain = steps.chain(index, kind)
        if not isinstance(chain, Chain):
            return chain
        words = self._next_words()
        image, size, pillow = _unpack(value, kind)
        if kind is Kind.PIL or (not steps.watch.in_place and chain.surely_copies(image, pillow)):
            return self._defer(steps, chain, image, size, pillow, words)
        return self._run_while_shared(steps, chain, value, kind, words)

    def _defer(self, steps: Steps, chain: Chain, image: Any, size: Size, pillow: bool, words: Words) -> Any:
        if self.translations.is_one_off(chain):
            image = image if isinstance(image, Image.Image) else Planes.of(image, "HWC", pillow)
            for offset in range(len(chain.operators)):
                self.log.add(steps.steps[chain.first + offset], _ONE_OFF)
                image = _blaming(steps, chain.first + offset, chain.run_step, offset, image, words)
            return _wrapped(np.array(as_tensor(as_picture(image)).data, order="C"), chain.kinds[-1])
        tail, pixels = chain.start(image, size, pillow, words)
        if isinstance(error := tail.probe(), Exception):
            # The eager call raises it here, inside the user's `try`, and only if the draws lead to it.
            return Refusal(f"a step may refuse the image ({str(error).splitlines()[0]})")
        self.log.deferred = True
        self.log.translated_torchvision |= steps.watch.has_torchvision
        return Pending(tail, pixels, words).tensor()

    def _run_while_shared(self, steps: Steps, chain: Chain, value: Any, kind: Kind, words: Words) -> Any:
        """Run steps at once for as long as their result is a view of the caller's array."""
        given = _unpack(value, kind)[0]
        for offset, operator in enumerate(chain.operators):
            index = chain.first + offset
            image, size, pillow = _unpack(value, kind)
            if kind is Kind.PIL or not np.may_share_memory(image, given):
                rest = steps.chain(index, kind)
                result = self._defer(steps, rest, image, size, pillow, words) if type(rest) is Chain else rest
                return self._run_from(steps, index, value) if type(result) is Refusal else result
            if steps.in_place(index):
                return self._run_from(steps, index, value)
            self.log.add(steps.steps[index], _MAY_BE_VIEW)
            if is_random(operator) and chain.kinds[offset] is not Kind.PIL:
                planes = Planes.of(image, "HWC", pillow)
                data = as_tensor(
                    as_picture(_blaming(steps, index, chain.run_step, offset, planes, words))
                ).data
                # NumPy's flips are views, where torch's are copies.
                is_view = min(data.strides) >= 0 and np.may_share_memory(data, image)
                value = _wrapped(data if is_view else np.array(data, order="C"), chain.kinds[offset])
            else:
                value = _blaming(steps, index, as_ours(steps.steps[index]).forward, value)
            kind = chain.kinds[offset]
        return value


def _blaming(steps: Steps, index: int, call: Any, *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except Exception as error:
        if steps.is_chain:
            blame(error, index, steps.steps[index])
        raise


def _wrapped(array: np.ndarray, kind: Kind) -> Tensor:
    return (tv_tensors.Image if kind is Kind.IMAGE else Tensor)._wrap(array)


def _kind_of(value: Any) -> Kind | None:
    """None for anything but one image with 1 or 3 channels of the usual dtypes."""
    if isinstance(value, Image.Image):
        return Kind.PIL if value.mode in ("RGB", "L") else None
    if type(value) is np.ndarray:
        fits = value.ndim == 2 or (value.ndim == 3 and value.shape[2] in (1, 3))
        return Kind.NDARRAY if fits and value.dtype in _DTYPES else None
    if isinstance(value, tv_tensors.Image):
        kind = Kind.IMAGE
    elif type(value) in (Tensor, Deferred) or (is_torch_tensor(value) and type(value).__name__ == "Tensor"):
        kind = Kind.TENSOR
    else:
        return None
    if value.ndim != 3:
        # A pending batch stays pending.
        return None
    array = as_numpy(value)
    return kind if len(array) in (1, 3) and array.dtype in _DTYPES else None


def _unpack(value: Any, kind: Kind) -> tuple[Any, Size, bool]:
    """The image as `Chain.start` takes it."""
    if kind is Kind.PIL:
        return value, value.size[::-1], True
    if kind is Kind.NDARRAY:
        return value.reshape(*value.shape[:2], -1), value.shape[:2], value.dtype == np.uint8
    array = as_numpy(value)
    return array.transpose(1, 2, 0), array.shape[1:], False
