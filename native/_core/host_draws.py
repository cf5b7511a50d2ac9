"""Refusing a draw on the host in code that JAX traces, which would repeat for every sample."""

import random
import types
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend import core

from native._core.generators import state_of

T = TypeVar("T")
MAKERS = {
    maker.__name__: maker
    for maker in (np.random.default_rng, np.random.RandomState, random.Random, random.SystemRandom)
}
"""What makes a generator. One that is made with no seed leaves no state to watch."""
_PRECISIONS = "highest", "high", "default"
"""JAX keeps what it traced of a jitted helper, and would skip its draw, unless such a setting differs."""


def generator_of(value: Any) -> Any:
    """The host's generator that `value` is, or is a method or the module of, or a maker. Otherwise None."""
    if isinstance(value, types.ModuleType) and value.__name__ == "torch":
        return value.default_generator
    if value is random or value is np.random:
        value = value.random
    owner = value.__self__ if isinstance(value, types.MethodType | types.BuiltinMethodType) else value
    if isinstance(owner, random.SystemRandom) or _is_maker(value):
        return random.SystemRandom
    return owner if isinstance(owner, random.Random | np.random.RandomState | np.random.Generator) else None


def _is_maker(value: Any) -> bool:
    return any(value is maker for maker in MAKERS.values())


def without_host_draws(generators: Mapping[str, Any], trace: Callable[[], T]) -> T:
    """`trace()`. It mustn't draw from `generators`, which are by the path that reaches each.

    Another thread may have drawn, such as one that runs a `sample_fn`. So a generator that has moved is
    watched again while `trace` is traced anew, and only one that moves every time counts. A generator that
    `trace` makes for itself counts if the traces differ.
    """
    before = _states(generators)
    result = trace()
    moved = _moved(generators, before)
    for precision in _PRECISIONS:
        if moved:
            before = _states(moved)
            _traced_anew(trace, precision)
            moved = _moved(moved, before)
    makers = {path: each for path, each in generators.items() if _is_maker(each)}
    if makers and not moved and len({_constants(_traced_anew(trace, each)) for each in _PRECISIONS}) > 1:
        moved = makers
    if moved:
        raise RuntimeError(
            f"{next(iter(moved)).partition(':')[2]} drew while JAX traced the function, so every sample of "
            "every batch would get that same value. Write native.ElementOperator(lambda sample, key: ...) "
            "and draw with jax.random.uniform(key), or draw on the host in a Pipeline's sample_fn. If a "
            "constant is meant, make it outside the function."
        )
    return result


def _traced_anew(trace: Callable[[], Any], precision: str) -> Any:
    with jax.default_matmul_precision(precision):
        return jax.make_jaxpr(lambda: (trace(), None)[1])()


def _constants(jaxpr: Any) -> tuple[Any, ...]:
    """The operations and the known values of a program, and of those within it."""
    found: list[Any] = []
    values = list(getattr(jaxpr, "consts", ()))
    for equation in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        values += [given.val for given in equation.invars if isinstance(given, core.Literal)]
        inner = [part for part in jax.tree.leaves(equation.params) if hasattr(part, "eqns")]
        found.append((equation.primitive.name, *map(_constants, inner)))
    known = [value for value in values if not isinstance(value, jax.core.Tracer)]
    return *found, *(np.asarray(value).tobytes() for value in known if not _is_key(value))


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def _states(generators: Mapping[str, Any]) -> dict[str, Any]:
    return {path: state_of(each) for path, each in generators.items() if not _is_maker(each)}


def _moved(generators: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    return {path: generators[path] for path, state in _states(generators).items() if state != before[path]}
