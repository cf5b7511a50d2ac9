"""The chains that transforms translate to, kept for as long as their attributes stay the same."""

import collections
import os
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

import native
from datarax_compat._chains.chain import Chain
from datarax_compat._chains.kinds import TENSORS, Kind, Untraceable
from datarax_compat._chains.step_clock import label_of
from datarax_compat._chains.translation import is_torchvisions, own_code, translate
from datarax_compat._chains.watch import Watch
from datarax_compat._tensor import with_torch_inputs
from native._pipeline.engine import is_random

_MOST_CHAINS = 128
_NEW_CHAIN_COST, _CHURNING = 4, 24
"""A new chain adds the first to a score, and a known one takes 1 off. Past the second, chains churn."""


class Refusal(NamedTuple):
    """Why some steps can't be compiled."""

    reason: str


_chains: collections.OrderedDict[Hashable, Chain | Refusal] = collections.OrderedDict()
_operators: dict[Hashable, tuple[native.Operator, Kind]] = {}
"""For steps with no draws, which chains that differ in another step can share."""
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Steps:
    """A transform's steps as they were at one moment, and the chains that their ends translate to."""

    def __init__(self, transform: Any) -> None:
        self.transform = transform
        self.watch = Watch(transform)
        sequence = None if own_code(transform) else transform._sequential_steps()
        self.is_chain = sequence is not None
        self.steps = [transform] if sequence is None else list(sequence)
        self.ends_in_torchvision = self.watch.has_torchvision and _ends_in_torchvision(transform)
        self._found: dict[tuple[int, Kind], Chain | Refusal] = {}
        self._calls: dict[int, tuple[str, Any]] = {}
        self._in_place: dict[int, bool] = {}

    def call_of(self, index: int) -> tuple[str, Any]:
        """The name to time a step under, and what runs it at once."""
        if index not in self._calls:
            step = self.steps[index]
            # A value that the next step needs gains nothing from being deferred.
            is_last = index == len(self.steps) - 1
            is_called = self.is_chain and (is_last or own_code(step) is not None)
            self._calls[index] = label_of(step, index), with_torch_inputs(step) if is_called else step.forward
        return self._calls[index]

    def in_place(self, index: int) -> bool:
        """Whether a step may change its input."""
        if self.watch.in_place and index not in self._in_place:
            self._in_place[index] = Watch(self.steps[index]).in_place
        return self._in_place.get(index, False)

    def chain(self, start: int, kind: Kind) -> Chain | Refusal:
        """The steps from `start` on, for an input of `kind`."""
        found = self._found.get((start, kind))
        if found is None:
            key = self.watch.key, start, kind
            with _lock:
                found = _chains.pop(key, None) or self._translate(start, kind)
                self._found[start, kind] = _chains[key] = found
                if len(_chains) > _MOST_CHAINS:
                    _chains.popitem(last=False)
        return found

    def _translate(self, start: int, kind: Kind) -> Chain | Refusal:
        operators, kinds = [], []
        try:
            for index in range(start, len(self.steps)):
                operator, kind = self._operator(index, kind)
                operators.append(operator)
                kinds.append(kind)
        except Untraceable as error:
            return Refusal(str(error))
        if kind not in TENSORS:
            return Refusal(f"the chain ends in {kind.value}")
        return Chain(start, operators, kinds or [kind])

    def _operator(self, index: int, kind: Kind) -> tuple[native.Operator, Kind]:
        step = self.steps[index]
        key = self.watch.key_of(step), kind
        found = _operators.get(key) or translate(step, kind, index if self.is_chain else None)
        if key[0] is not None and not is_random(found[0]) and not self.watch.has_operators:
            if len(_operators) >= _MOST_CHAINS:
                _operators.clear()
            _operators[key] = found
        return found


def _ends_in_torchvision(step: Any) -> bool:
    """Whether a call may return what one of torchvision's objects has made."""
    if is_torchvisions(step) or own_code(step):
        return is_torchvisions(step)
    sequence = step._sequential_steps()
    last = getattr(step, "transforms", ()) if sequence is None else list(sequence)[-1:]
    return any(map(_ends_in_torchvision, last))


class TranslationCache:
    """The transforms that a loader's samples have called, by identity."""

    def __init__(self) -> None:
        self._steps: dict[int, Steps] = {}
        self._score = 0

    def steps_of(self, transform: Any) -> Steps:
        steps = self._steps.get(id(transform))
        if steps is None or not steps.watch.holds():
            if len(self._steps) >= _MOST_CHAINS:
                # Code that makes its transforms anew for each sample.
                self._steps.clear()
            steps = self._steps[id(transform)] = Steps(transform)
        return steps

    def is_one_off(self, chain: Chain) -> bool:
        """Whether `chain` is new, like most of those before it, as when each sample draws an argument."""
        if chain.used:
            self._score -= self._score > 0
            return False
        chain.used = True
        self._score = min(self._score + _NEW_CHAIN_COST, 2 * _CHURNING)
        return self._score > _CHURNING
