"""Calling a stage: a module of whole batches, whose operators draw from the keys of the graph around it."""

import collections
import contextlib
import contextvars
import itertools
import re
from collections.abc import Sequence
from typing import Any

import jax
from flax import nnx
from jax.extend import core

from native._core.fields import expose
from native._core.keys import Key
from native._core.modes import Mode
from native._core.tracing import Traced
from native.kernels._promotion import users_promotion

_REPEATING = frozenset({"scan", "while", "shard_map"})
_MARK = re.compile(r"keyless_call_\d+")
_marks = itertools.count()


class StageCall:
    """One call of a stage, which hands out keys to the operators that the stage calls."""

    def __init__(self, keys: Key, mode: Mode) -> None:
        self.mode = mode
        self.transformed: set[str] = set()
        """The random operators that it called from inside a JAX transformation of its own."""
        self._keys = keys
        self._calls = itertools.count()
        self._trace = core.get_opaque_trace_state()

    def next_keys(self, label: str, is_random: bool) -> Key:
        """Each sample's key for the next operator that is called without one."""
        scope: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        if is_random and core.get_opaque_trace_state() != self._trace:
            self.transformed.add(label)
            scope = jax.named_scope(f"keyless_call_{next(_marks)}")
        with scope:
            return self._keys.child(next(self._calls))


running: contextvars.ContextVar[StageCall | None] = contextvars.ContextVar("stage", default=None)


def call_stage(module: Any, inputs: Sequence[Any], keys: Key, mode: Mode) -> Any:
    """`module(*inputs)`. It is an error for one traced call of a random operator to run more than once."""
    result, stage = _call(module, inputs, keys, mode)
    if stage.transformed and _repeats_draws(module, inputs, keys, mode):
        raise ValueError(
            f"A stage calls {' and '.join(sorted(stage.transformed))} without a key inside vmap, a loop or a "
            "jitted function that it uses twice, so every pass would get the same draws. Give each call its "
            "own key=..., or call the operator from a Python loop."
        )
    return result


def _call(module: Any, inputs: Sequence[Any], keys: Key, mode: Mode) -> tuple[Any, StageCall]:
    stage = StageCall(keys, mode)
    token = running.set(stage)
    try:
        # Exposing copies the dicts, so a stage may assign into its batch.
        exposed = list(map(expose, inputs))
        with users_promotion():
            return module(*exposed), stage
    finally:
        running.reset(token)


def _repeats_draws(module: Any, inputs: Sequence[Any], keys: Key, mode: Mode) -> bool:
    """Trace a copy of the stage. Only its program tells a `cond`, which is fine, from a loop."""

    def run(inputs: Sequence[Any], keys: Key) -> Any:
        copy = nnx.clone(module) if isinstance(module, nnx.Module) else module
        result, _ = _call(copy, inputs, keys, mode)
        return result, nnx.state(copy) if isinstance(copy, nnx.Module) else None

    return any(count > 1 for count in _count_runs(Traced(run, inputs, keys).needed()).values())


def _count_runs(jaxpr: Any) -> collections.Counter[str]:
    """How often each marked call runs, where 2 stands for any number above 1."""
    own: collections.Counter[str] = collections.Counter()
    within: collections.Counter[str] = collections.Counter()
    for equation in jaxpr.eqns:
        scopes, name = str(equation.source_info.name_stack), equation.primitive.name
        runs: Any = collections.Counter(_MARK.findall(scopes))
        is_own = bool(runs)
        for inner in () if is_own else core.jaxprs_in_params(equation.params):
            runs = runs | _count_runs(inner) if name == "cond" else runs + _count_runs(inner)
        if name in _REPEATING or "vmap(" in scopes:
            runs += runs
        if is_own:
            own |= runs
        else:
            within += runs
    return own + within


def written_state(before: nnx.State, after: nnx.State) -> nnx.State:
    """The part of `after` that a traced call wrote."""
    old = {path: list(map(id, jax.tree.leaves(leaf))) for path, leaf in nnx.to_flat_state(before)}
    return nnx.from_flat_state(
        [
            (path, leaf)
            for path, leaf in nnx.to_flat_state(after)
            if list(map(id, jax.tree.leaves(leaf))) != old.get(path)
        ]
    )
