"""Conditions and routers: how a composite asks one about a sample."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from flax import nnx

from native._core.fields import expose
from native._core.keys import Key
from native._core.live import Live
from native._core.modes import Mode
from native._core.operator import Operator
from native.kernels import Scalar, namespace

_NEEDS_A_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


@dataclasses.dataclass(frozen=True)
class RandomCondition:
    """A condition that holds with probability `p`."""

    p: float

    def __call__(self, sample: Any, key: Any) -> Scalar:
        return Key.of(key).draws().chance(self.p)


@dataclasses.dataclass(frozen=True)
class RandomRouter:
    """A router that picks each index in proportion to its weight."""

    weights: tuple[float, ...]

    def __call__(self, sample: Any, key: Any) -> Scalar:
        draws = Key.of(key).draws()
        if (xp := namespace(*self.weights)) is np:
            return draws.choice(self.weights)
        bounds = xp.cumsum(xp.stack(self.weights))
        return (draws.uniform() * bounds[-1] >= bounds[:-1]).sum()


class VariableChooser(nnx.Module):
    """A `RandomCondition` or a `RandomRouter` whose numbers are in a variable."""

    def __init__(self, kind: type[RandomCondition] | type[RandomRouter], numbers: Live) -> None:
        self.kind = kind
        self.numbers = numbers

    def __call__(self, sample: Any, key: Any) -> Scalar:
        return self.kind(self.numbers.read())(sample, key)


def is_fixed(chooser: Any) -> bool:
    return isinstance(chooser, RandomCondition | RandomRouter)


def is_built_in(chooser: Any) -> bool:
    return isinstance(chooser, RandomCondition | RandomRouter | VariableChooser)


def _takes_key(chooser: Callable[..., Any]) -> bool:
    """Whether it has a second parameter. One with a default is a bound value, unless it is called `key`."""
    try:
        parameters = list(inspect.signature(chooser).parameters.values())[1:2]
    except (TypeError, ValueError):
        return False
    return any(
        p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) and (p.default is p.empty or p.name == "key")
        for p in parameters
    )


def key_for_choice(params: Any, chooser: Any, operators: Iterable[Operator], mode: Mode) -> Any:
    """The keys that `chooser` draws from: the first sample's for all, if an operator mixes samples."""
    if (
        mode.batched
        and isinstance(params, Key)
        and is_built_in(chooser)
        and any(op._mixes_samples() for op in operators)
    ):
        return jax.tree.map(lambda words: jax.numpy.broadcast_to(words[0], words.shape), params)
    return params


def choose(name: str, chooser: Callable[..., Any], dtype: type, value: Any, params: Any, mode: Mode) -> Any:
    """What `chooser` says of each sample, as `dtype`. `params` is a key, or else the answer itself."""
    if not isinstance(params, Key):
        return params

    def ask(sample: Any, key: Key) -> Scalar:
        if is_built_in(chooser):
            answer = chooser(sample, key)
        else:
            try:
                answer = chooser(expose(sample), *([key.to_jax()] if _takes_key(chooser) else []))
            except _NEEDS_A_VALUE as error:
                raise TypeError(
                    f"{name} turns a traced value into a Python one, with `if`, `and`, `int()`, NumPy or the "
                    "like. It runs under jit: return the comparison itself, or use jnp.where or jax.lax.cond."
                ) from error
        answer = namespace(answer).asarray(answer)
        if answer.size != 1 or answer.dtype.kind not in "biu":
            raise TypeError(
                f"{name} sees one sample, and must give one bool or integer, but gave "
                f"{answer.dtype}{list(answer.shape)}."
            )
        return answer.reshape(()).astype(dtype)

    return mode.each(ask, value, params)


def index_or_default(index: Scalar, count: int, default: int) -> Scalar:
    return namespace(index).where((index >= 0) & (index < count), index, np.int32(default))
