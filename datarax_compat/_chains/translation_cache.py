"""The chains that transforms translate to, kept for as long as their attributes stay the same."""

import os
import threading
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache

from datarax_compat._chains.chain import Chain, Words, as_input
from datarax_compat._chains.kinds import TENSORS, Kind, Untraceable
from datarax_compat._chains.translation import is_torchvisions, own_code, translate
from datarax_compat._chains.watch import Watch

_MOST_CHAINS = 128

_chains: LRUCache[Hashable, Chain | str] = LRUCache(_MOST_CHAINS)
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Steps:
    """A transform's steps as they were at one moment, and the chain that they translate to."""

    def __init__(self, transform: Any) -> None:
        self.transform = transform
        self.watch = Watch(transform)
        sequence = None if own_code(transform) else transform._sequential_steps()
        self._is_chain = sequence is not None
        self.steps = [transform] if sequence is None else list(sequence)
        self.ends_in_torchvision = self.watch.has_torchvision and _ends_in_torchvision(transform)
        self._found: dict[Kind, Chain | str] = {}

    def chain(self, kind: Kind = Kind.PIL) -> Chain | str:
        """The chain for an input of `kind`, or why there is none."""
        found = self._found.get(kind)
        if found is None:
            key = self.watch.key, kind
            with _lock:
                found = self._found[kind] = _chains[key] = _chains.get(key) or self._translate(kind)
        return found

    def _translate(self, kind: Kind) -> Chain | str:
        if self.watch.subclass:
            return f"{self.watch.subclass} is a subclass of the user's"
        operators = []
        try:
            for index, step in enumerate(self.steps):
                operator, kind = translate(step, kind, index if self._is_chain else None)
                operators.append(operator)
        except Untraceable as error:
            return str(error)
        return Chain(operators, kind) if kind in TENSORS else f"the chain ends in {kind.value}"

    def keyed(self, value: Any, words: Words) -> Any:
        """The transform's result for one image with the draws of a key, or None if it has no chain for it."""
        given = as_input(value)
        if given is None or not isinstance(chain := self.chain(given[1]), Chain):
            return None
        try:
            return chain(given[0], words)
        except Exception:
            # The transform's own error is the one to raise, if it has one.
            return None


def _ends_in_torchvision(step: Any) -> bool:
    """Whether a call may return what one of torchvision's objects has made."""
    if is_torchvisions(step) or own_code(step):
        return is_torchvisions(step)
    sequence = step._sequential_steps()
    last = getattr(step, "transforms", ()) if sequence is None else list(sequence)[-1:]
    return any(map(_ends_in_torchvision, last))


class TranslationCache:
    """The transforms that a loader has translated, by identity."""

    def __init__(self) -> None:
        self._steps: LRUCache[int, Steps] = LRUCache(_MOST_CHAINS)

    def steps_of(self, transform: Any) -> Steps:
        with _lock:
            steps = self._steps.get(id(transform))
            if steps is None or not steps.watch.snapshot.is_current():
                steps = self._steps[id(transform)] = Steps(transform)
        return steps
