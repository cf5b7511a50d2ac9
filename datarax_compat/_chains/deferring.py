"""What a stock transform does when a loader's sample calls it."""

import collections
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
from PIL import Image

import native
from datarax_compat import tv_tensors
from datarax_compat._chains.chain import Chain
from datarax_compat._chains.deferred import Deferred, pending
from datarax_compat._chains.kinds import TENSORS, Kind, Untraceable
from datarax_compat._chains.steps import blame
from datarax_compat._chains.translation import name_of, own_code, translate
from datarax_compat._chains.watch import Watch
from datarax_compat._random import SampleScope
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from native.functional import Size

_MOST_CHAINS = 128
_LATER_CALLS = 1 << 28
"""Where the keys of a sample's further calls begin, clear of those of the first call's stages."""
_PINNED = "the sample seeds the generator itself, or its image is of an unusual kind"
_DTYPES = (np.dtype(np.uint8), np.dtype(np.float32))

_chains: collections.OrderedDict[Hashable, Chain | str] = collections.OrderedDict()
_chains_lock = threading.Lock()


class Steps:
    """A transform's steps as they were at one moment, and the chains that their ends translate to."""

    def __init__(self, transform: Any) -> None:
        self.transform = transform
        self.watch = Watch(transform)
        in_turn = None if own_code(transform) else transform._sequential_steps()
        self.is_chain = in_turn is not None
        self.steps = [transform] if in_turn is None else list(in_turn)
        # A value that the next step needs at once gains nothing from being deferred.
        self.calls = [step if own_code(step) else step.forward for step in self.steps[:-1]] + self.steps[-1:]
        self._found: dict[tuple[int, Kind], Chain | str] = {}

    def chain(self, start: int, kind: Kind) -> Chain | str:
        """The steps from `start` on, for an input of `kind`; or else why they can't be deferred."""
        found = self._found.get((start, kind))
        if found is None:
            key = self.watch.key, start, kind
            with _chains_lock:
                found = _chains.pop(key, None) or self._translate(start, kind)
                self._found[start, kind] = _chains[key] = found
                if len(_chains) > _MOST_CHAINS:
                    _chains.popitem(last=False)
        return found

    def _translate(self, start: int, kind: Kind) -> Chain | str:
        if kind is not Kind.PIL and getattr(self.steps[start], "inplace", False):
            return f"step {start} changes its input in place"
        # Empty chains stand for the steps that have run, so that errors give each step its true place.
        operators: list[native.Operator] = [native.dynamic_sequential() for _ in range(start)]
        try:
            for place in range(start, len(self.steps)):
                operator, kind = translate(self.steps[place], kind, place if self.is_chain else None)
                operators.append(operator)
        except Untraceable as error:
            return str(error)
        return (
            Chain(native.sequential(operators), kind)
            if kind in TENSORS
            else f"the chain ends in {kind.value}"
        )


class Seen(dict[int, Steps]):
    """The transforms that a loader's samples have called, by identity, and what became of their steps."""

    def __init__(self) -> None:
        super().__init__()
        self._told: set[str] = set()
        self._at_once: list[str] = []
        self._reasons: list[str] = []

    def note(self, step: Any, reason: str | None) -> None:
        """That `step` ran at once, and why the chain that it begins wasn't deferred."""
        for news, item in ((self._at_once, name_of(step)), (self._reasons, reason)):
            if item and item not in self._told and len(self._told) < _MOST_CHAINS:
                self._told.add(item)
                news.append(item)

    def news(self) -> tuple[list[str], list[str]]:
        """The steps and reasons noted since the last call."""
        news, self._at_once, self._reasons = (self._at_once, self._reasons), [], []
        return news

    def steps_of(self, transform: Any) -> Steps:
        steps = self.get(id(transform))
        if steps is None or not steps.watch.holds():
            if len(self) >= _MOST_CHAINS:
                # Code that makes its transforms anew for each sample.
                self.clear()
            steps = self[id(transform)] = Steps(transform)
        return steps


class LoaderScope(SampleScope):
    """One sample of a loader. Its first deferred call draws what a `Pipeline` would for that sample."""

    __slots__ = ("calls", "collating", "seen", "words")

    def __init__(self, words: tuple[int, int], seen: Seen) -> None:
        super().__init__(words[0] << 32 | words[1])
        self.words = words
        self.seen = seen
        self.calls = 0
        self.collating = False

    def next_words(self) -> tuple[int, int]:
        self.calls += 1
        return (
            self.words if self.calls == 1 else native.Key(*self.words).child(_LATER_CALLS + self.calls).words
        )

    def call(self, transform: Any, value: Any) -> Any:
        """`transform(value)`: at once through the user's last step, and if it can be, deferred from there."""
        steps = self.seen.steps_of(transform)
        for place, call in enumerate(steps.calls):
            kind = None if self.pinned else _kind_of(value)
            chain = _PINNED if kind is None else steps.chain(place, kind)
            if isinstance(chain, Chain):
                assert kind is not None
                words = self.next_words()
                return pending(*chain.start(*_unpack(value, kind), words), words)
            self.seen.note(steps.steps[place], None if place or not steps.is_chain else chain)
            if not steps.is_chain:
                return transform.forward(value)
            try:
                value = call(value)
            except Exception as error:
                blame(error, place, steps.steps[place])
                raise
        return value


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
    array = as_numpy(value)
    return kind if array.ndim == 3 and len(array) in (1, 3) and array.dtype in _DTYPES else None


def _unpack(value: Any, kind: Kind) -> tuple[Any, Size, bool]:
    """The image as `Chain.start` takes it."""
    if kind is Kind.PIL:
        return value, value.size[::-1], True
    if kind is Kind.NDARRAY:
        return value.reshape(*value.shape[:2], -1), value.shape[:2], value.dtype == np.uint8
    array = as_numpy(value)
    return array.transpose(1, 2, 0), array.shape[1:], False
