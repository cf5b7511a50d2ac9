"""Reading the state of a random generator on the host."""

import random
from typing import Any

import numpy as np


def state_of(generator: Any) -> Any:
    """A value that `==` compares: Python's tuple, NumPy's dict with lists for arrays, or torch's bytes.

    `generator` may also be the module `random` or `np.random`.
    """
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate()
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return _listed(generator.get_state(legacy=False))
    if isinstance(generator, np.random.Generator):
        return _listed(generator.bit_generator.state)
    return generator.get_state().numpy().tobytes()


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _listed(item) for name, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
