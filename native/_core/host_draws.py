"""Refusing a draw from `random` or NumPy in code that JAX traces, which would repeat for every sample."""

import random
import types
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")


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


def without_host_draws(generators: Mapping[str, Any], trace: Callable[[], T]) -> T:
    """`trace()`. It mustn't draw from `generators`, which are by the path that reaches each.

    Another thread may have drawn, such as one that runs a `sample_fn`. So a generator that has moved is
    watched again while `trace` is traced anew, and only one that moves every time counts.
    """
    before = _states(generators)
    result = trace()
    moved = _moved(generators, before)
    # JAX keeps what it traced of a jitted helper, and would skip its draw, unless such a setting differs.
    for precision in ("highest", "high", "default"):
        if not moved:
            return result
        before = _states(moved)
        with jax.default_matmul_precision(precision):
            jax.eval_shape(lambda: (trace(), None)[1])
        moved = _moved(moved, before)
    if moved:
        raise RuntimeError(
            f"{next(iter(moved)).partition(':')[2]} drew while JAX traced the function, so every sample of "
            "every batch would get that same value. Write native.ElementOperator(lambda sample, key: ...) "
            "and draw with jax.random.uniform(key), or draw on the host in a Pipeline's sample_fn. If a "
            "constant is meant, make it outside the function."
        )
    return result


def _states(generators: Mapping[str, Any]) -> dict[str, Any]:
    return {path: _state(generator) for path, generator in generators.items()}


def _moved(generators: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    return {path: each for path, each in generators.items() if _state(each) != before[path]}
