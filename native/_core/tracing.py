"""Tracing that keeps track of which leaves a function left alone.

Merges touch only what operators wrote, and an unwritten leaf is recognised by being the very same object.
JAX's transformations return new objects, so these helpers put the old ones back.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import partial_eval

_LIGHT = frozenset(
    {"add", "sub", "mul", "div", "neg", "abs", "min", "max", "clamp", "square", "integer_pow", "select_n"}
    | {"eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not", "broadcast_in_dim", "convert_element_type"}
)
"""Operations that XLA fuses into one pass over memory."""
_HEAVY = 100


class Traced:
    """`fn(value, *rest)`, traced once on the shapes of these arguments."""

    def __init__(self, fn: Callable[..., Any], value: Any, *rest: Any) -> None:
        self._jaxpr, self.shapes = jax.make_jaxpr(fn, return_shape=True)(value, *rest)
        self._own = len(jax.tree.leaves(value))

    def __call__(self, value: Any, *rest: Any) -> Any:
        inputs = jax.tree.leaves((value, rest))
        outputs = core.jaxpr_as_fun(self._jaxpr)(*inputs)
        sources = _sources(self._jaxpr.jaxpr)
        leaves = [leaf if at is None else inputs[at] for leaf, at in zip(outputs, sources, strict=True)]
        return jax.tree.unflatten(jax.tree.structure(self.shapes), leaves)

    def work(self) -> int:
        """A rough count of its operations on single elements, in units of one addition."""
        return _work(self.needed())

    def needed(self) -> Any:
        """Its jaxpr, without the equations that the result doesn't need."""
        return self._live()[0]

    def uses_rest(self) -> bool:
        """Whether the result depends on any argument after the first."""
        return any(self._live()[1][self._own :])

    def _live(self) -> tuple[Any, list[bool]]:
        """The equations that the result needs, and which inputs they use."""
        jaxpr = self._jaxpr.jaxpr
        return partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))


def _work(jaxpr: Any) -> int:
    total = 0
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name in ("jit", "cond", "custom_jvp_call"):
            total += sum(map(_work, core.jaxprs_in_params(equation.params)))
        else:
            size = max((getattr(v.aval, "size", 1) for v in (*equation.invars, *equation.outvars)), default=1)
            total += size * (1 if name in _LIGHT else _HEAVY)
    return total


def _sources(jaxpr: Any) -> list[int | None]:
    """For each output, the input that it is, looking through nested `jit` and `checkpoint` calls."""
    origin = {id(variable): index for index, variable in enumerate(jaxpr.invars)}
    for equation in jaxpr.eqns:
        if equation.primitive in (core.primitives.jit_p, core.primitives.remat_p):
            inner = equation.params["jaxpr"]
            for variable, at in zip(equation.outvars, _sources(getattr(inner, "jaxpr", inner)), strict=True):
                if at is not None and id(equation.invars[at]) in origin:
                    origin[id(variable)] = origin[id(equation.invars[at])]
    return [origin.get(id(variable)) for variable in jaxpr.outvars]


def keeping_unwritten(transform: Callable[..., Any], fn: Callable[..., Any], value: Any, *rest: Any) -> Any:
    """`transform(fn)(value, *rest)`, with the original object for a leaf that `fn` hands back."""
    found: list[Any] = []

    def written_only(inner: Any, *others: Any) -> list[Any]:
        position = {id(leaf): index for index, leaf in enumerate(jax.tree.leaves(inner))}
        leaves, structure = jax.tree.flatten(fn(inner, *others))
        found[:] = structure, [position.get(id(leaf)) for leaf in leaves]
        return [leaf for leaf in leaves if id(leaf) not in position]

    written = iter(transform(written_only)(value, *rest))
    structure, sources = found
    originals = jax.tree.leaves(value)
    return jax.tree.unflatten(structure, [next(written) if at is None else originals[at] for at in sources])


def scan_keeping_unwritten(step: Callable[[Any, Any], Any], value: Any, steps: Any) -> Any:
    """`value` after `step(value, x)` for each `x` of `steps`. A leaf left alone is the original object."""
    kept: list[bool] = []

    def body(current: Any, x: Any) -> tuple[Any, None]:
        before = jax.tree.leaves(current)
        result = step(current, x)
        kept[:] = map(operator.is_, before, jax.tree.leaves(result))
        return result, None

    leaves, structure = jax.tree.flatten(jax.lax.scan(body, value, steps)[0])
    pairs = zip(kept, jax.tree.leaves(value), leaves, strict=True)
    return jax.tree.unflatten(structure, [old if same else new for same, old, new in pairs])


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
