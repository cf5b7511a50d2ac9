"""Finding out, without JAX, whether operators accept a kind of sample whatever they draw."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from native._core.fields import expose
from native._core.keys import Draws, Key
from native._core.modes import ONE
from native._core.operator import Operator
from native.kernels import Scalar

_MOST_OPTIONS = 25
"""A draw among at most this many integers may pick an operation, as AutoAugment's among its policies does."""


class _Trial:
    """One run of a step. In the first no chance comes up, and in each later one the next option does."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.needed = 1

    def option(self, count: int) -> int:
        self.needed = max(self.needed, count + 1 if count <= _MOST_OPTIONS else 0)
        return max(self.number - 1, 0) % count


class _ProbeKey(Key):
    """A key whose draws a `_Trial` decides."""

    __slots__ = ("trial",)

    def __init__(self, trial: _Trial) -> None:
        super().__init__(0, 0)
        self.trial = trial

    def child(self, index: Any) -> Key:
        return self

    def draws(self) -> Draws:
        return _ProbeDraws(self)


class _ProbeDraws(Draws):
    """The draws of a `_ProbeKey`."""

    __slots__ = ("_trial",)

    def __init__(self, key: _ProbeKey) -> None:
        super().__init__(key)
        self._trial = key.trial

    def chance(self, p: float) -> Scalar:
        self._trial.option(1)
        return p >= 1 or (p > 0 and self._trial.number > 0)

    def integer(self, stop: Scalar) -> Scalar:
        return self._trial.option(int(stop))

    def choice(self, weights: Sequence[float]) -> Scalar:
        possible = np.flatnonzero(weights)
        return possible[self._trial.option(len(possible))]


def probe(steps: Sequence[Operator], sample: Any) -> Any:
    """Run each step on the host once for each way that its draws can go, and return the last result.

    It raises what any of those runs raises, and a `ValueError` if they differ in shape or dtype, since then
    the steps can't be compiled. It stops and returns None at a step of the user's, which may need JAX.
    """
    for step in steps:
        if not step._is_built_in():
            return None
        number, needed, forms = 0, 1, set()
        while number < needed:
            result = step._run(sample, _ProbeKey(trial := _Trial(number)), ONE)
            forms.add(tuple((np.shape(leaf), leaf.dtype) for leaf in jax.tree.leaves(expose(result))))
            number, needed = number + 1, max(needed, trial.needed)
        if len(forms) > 1:
            raise ValueError(f"{step._label()} gives images whose shape or dtype depends on its draws")
        sample = result
    return sample
