"""The two ways to walk a tree of operators: over one sample, and over a batch.

A strategy is written once against `Mode`, and so runs on the host, inside `vmap`, and on whole batches.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec

from native._core.fields import Blend, expose, has_levels, is_wrapped, structure_of, wrap_like
from native._core.tracing import Traced, keeping_unwritten

_LOOP_COST = 24
"""How many additions for each element cost as much as a loop's copies of a sample in and out."""


class Branch(NamedTuple):
    """One of the functions that a choice picks from, with its name for errors."""

    label: str
    run: Callable[[Any, Any, "Mode"], Any]
    """(value, params, mode) -> value."""


class Mode:
    """The mode that runs operators on one sample. A known choice runs one branch; a traced one switches."""

    batched = False
    sharding: NamedSharding | None = None

    def each(self, fn: Callable[..., Any], value: Any, *rest: Any) -> Any:
        """`fn` on each sample of `value` and `rest`."""
        return fn(value, *rest)

    def loop_over_samples(self, fn: Callable[..., Any], value: Any, *rest: Any) -> Any:
        """As `each`, for a function whose branches cost more than a step of a loop."""
        return fn(value, *rest)

    def switch(self, index: Any, branches: Sequence[Branch], value: Any, params: Any, *, loop: bool) -> Any:
        """Each sample through the branch at its `index`. With `loop`, the other branches are skipped."""
        del loop
        if not isinstance(index, jax.core.Tracer):
            return branches[int(index)].run(value, params, self)
        traces = [Traced(lambda v, p, run=branch.run: run(v, p, self), value, params) for branch in branches]
        template = _agree([trace.shapes for trace in traces], branches)
        kept: list[list[int | None]] = []

        def run(trace: Traced, inner: Any, inner_params: Any) -> Any:
            position = {id(leaf): at for at, leaf in enumerate(jax.tree.leaves(inner))}
            result = _conform(trace(inner, inner_params), template)
            kept.append([position.get(id(leaf)) for leaf in jax.tree.leaves(result)])
            return result

        result = jax.lax.switch(index, [functools.partial(run, trace) for trace in traces], value, params)
        leaves, structure = jax.tree.flatten(result)
        originals = jax.tree.leaves(value)
        for place, sources in enumerate(zip(*kept, strict=True)):
            if sources[0] is not None and len(set(sources)) == 1:
                leaves[place] = originals[sources[0]]
        return jax.tree.unflatten(structure, leaves)


class Batched(Mode):
    """The mode that runs operators on a batch, whose leading axis `sharding` may split across devices."""

    batched = True

    def __init__(self, sharding: NamedSharding | None = None) -> None:
        self.sharding = sharding

    def each(self, fn: Callable[..., Any], value: Any, *rest: Any) -> Any:
        return keeping_unwritten(jax.vmap, fn, value, *rest)

    def loop_over_samples(self, fn: Callable[..., Any], value: Any, *rest: Any) -> Any:
        # `vmap` computes every branch for every sample. A CPU is better off looping; an accelerator is not.
        if jax.default_backend() != "cpu":
            return self.each(fn, value, *rest)
        return keeping_unwritten(self._loop, fn, value, *rest)

    def _loop(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        def loop(*args: Any) -> Any:
            return jax.lax.map(lambda sample: fn(*sample), args)

        if self.sharding is None:
            return loop
        spec = PartitionSpec(*self.sharding.spec[:1])
        return jax.shard_map(loop, mesh=self.sharding.mesh, in_specs=spec, out_specs=spec, check_vma=False)

    def switch(self, index: Any, branches: Sequence[Branch], value: Any, params: Any, *, loop: bool) -> Any:
        if loop:
            return self._switch_each_sample(index, branches, value, params)
        results = [branch.run(value, params, self) for branch in branches]
        template = _agree(results, branches)

        def select(*options: Any) -> Any:
            chosen = options[0]
            for position, option in enumerate(options):
                if option is not options[0]:
                    chosen = jnp.where(
                        (index == position).reshape(-1, *[1] * (option.ndim - 1)), option, chosen
                    )
            return chosen

        return jax.tree.map(select, *(_conform(result, template) for result in results))

    def _switch_each_sample(self, index: Any, branches: Sequence[Branch], value: Any, params: Any) -> Any:
        """Users' operators don't say what they cost, and many are a line of arithmetic that needs no loop."""

        def route(sample: Any, chosen: Any, drawn: Any) -> Any:
            return ONE.switch(chosen, branches, sample, drawn, loop=True)

        arguments = value, index, params
        one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), arguments)
        traced = Traced(route, *one)
        is_light = traced.work() <= _LOOP_COST * max(leaf.size for leaf in jax.tree.leaves(one))
        # A trace is tied to the mesh that it was made in, and `shard_map` makes another.
        fn = traced if self.sharding is None else route
        return (self.each if is_light else self.loop_over_samples)(fn, *arguments)


ONE = Mode()


def _leaves_by_path(result: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(result, is_leaf=is_wrapped)
    return {jax.tree_util.keystr(path): leaf for path, leaf in leaves}


def _describe(results: Sequence[Any]) -> list[dict[str, str]]:
    """Each leaf's dtype and shape. A blend counts as uint8 where no other branch gives plain floats."""
    found = list(map(_leaves_by_path, results))

    def dtype(path: str, leaf: Any) -> Any:
        return "uint8" if all(has_levels(each.get(path, leaf)) for each in found) else leaf.dtype

    return [{path: f"{dtype(path, leaf)}{list(leaf.shape)}" for path, leaf in each.items()} for each in found]


def _agree(results: Sequence[Any], branches: Sequence[Branch]) -> Any:
    """Check that every branch gives the same shapes, and return the wrappers that they should all wear."""
    first, *others = _describe(results)
    for other, branch in zip(others, branches[1:], strict=True):
        for path in sorted(first.keys() | other.keys()):
            if first.get(path) != other.get(path):
                raise ValueError(
                    "Under jit, every branch must give the same fields, shapes and dtypes. For "
                    f"sample{path}, {branches[0].label} gives {first.get(path, 'nothing')}, but "
                    f"{branch.label} gives {other.get(path, 'nothing')}. End each branch with a step that "
                    "makes them agree."
                )

    def wrapper(*options: Any) -> Any:
        blends = [option for option in options if isinstance(option, Blend)]
        if blends and all(map(has_levels, options)):
            return blends[0]
        options = tuple(option.image if isinstance(option, Blend) else option for option in options)
        return next((option for option in options if is_wrapped(option)), options[0])

    def merge(*options: Any) -> Any:
        if all(isinstance(option, Mapping) for option in options):
            return {name: merge(*(option[name] for option in options)) for name in options[0]}
        return wrapper(*options)

    return merge(*results)


def _conform(result: Any, template: Any) -> Any:
    if isinstance(template, Blend):
        if isinstance(result, Blend):
            return Blend(_conform(result.image, template.image), template.pillow)
        return Blend(_conform(expose(result).astype(template.dtype), template.image), template.pillow)
    if is_wrapped(template):
        same = structure_of(result) == structure_of(template)
        return result if same else wrap_like(template, expose(result))
    if type(result) is dict:
        return {name: _conform(value, template[name]) for name, value in result.items()}
    return expose(result) if not isinstance(template, Mapping) else result
