"""Operators for Grain's `random_map`. This module needs Grain."""

from typing import Any

import grain
import numpy as np

from native._core.keys import Key
from native._core.operator import Operator
from native.integrations import _samples

__all__ = ["MapOperator", "key_from"]


def key_from(rng: np.random.Generator) -> Key:
    """A sample's key, from the generator that Grain gives that sample."""
    if not isinstance(rng, np.random.Generator):
        raise TypeError(f"random_map needs a generator from Grain, but got {rng!r}. Give the sampler a seed.")
    return Key(*rng.integers(2**32, size=2).tolist())


class MapOperator(grain.transforms.RandomMap):
    """An operator for one sample, a dict whose images are `(H, W, C)`. It runs on the host, on any thread.

    >>> from native import RandomResizedCrop
    >>> samples = grain.MapDataset.source([{"image": np.zeros((8, 8, 3), np.uint8)}])
    >>> samples.random_map(MapOperator(RandomResizedCrop(4)), seed=0)[0]["image"].shape
    (4, 4, 3)
    """

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._split = _samples.split(operator)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._operator,)

    def random_map(self, element: Any, rng: np.random.Generator) -> Any:
        key = key_from(rng)
        return _samples.finish(self._split, self._split.start(element, key), key)
