"""Noticing a draw from `random` or NumPy in code that JAX traces, which would repeat for every sample."""

import contextlib
import random
import types
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def generator_of(value: Any) -> Any:
    """The host's generator that `value` is, or is a method of, or is the module of. Otherwise None."""
    if value is random or value is np.random:
        value = value.random
    owner = value.__self__ if isinstance(value, types.MethodType | types.BuiltinMethodType) else value
    is_generator = isinstance(owner, random.Random | np.random.RandomState | np.random.Generator)
    return owner if is_generator and not isinstance(owner, random.SystemRandom) else None


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    is_legacy = isinstance(generator, np.random.RandomState)
    return repr(generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state)


@contextlib.contextmanager
def warning_of_draws(generators: Mapping[str, Any]) -> Iterator[None]:
    """Warn if one of `generators`, which are by the path that reaches each, moves inside the block.

    It is no error, since the draw may be meant as a constant, or may have been another thread's.
    """
    before = {path: _state(generator) for path, generator in generators.items()}
    yield
    if moved := [path for path, generator in generators.items() if _state(generator) != before[path]]:
        warnings.warn(
            f"{moved[0].partition(':')[2]} drew while JAX traced the function, so every sample of every "
            "batch gets that same value. Draw from the key with jax.random, or on the host in a Pipeline's "
            "sample_fn. If a constant is meant, make it outside the function.",
            stacklevel=3,
        )
