"""Finishing stacks of pending images, each by one compiled program."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from cachetools import LRUCache
from flax import nnx
from jax.sharding import NamedSharding

from native._core.modes import Mode
from native._core.narrowing import narrow_batch
from native._core.operator import Operator
from native._core.snapshot import Snapshot
from native._operators.mixing import mixed
from native._pipeline.explanation import Explanation
from native._pipeline.graph import Graph, linear
from native._pipeline.placement import from_local_shards, local_sharding
from native._pipeline.program import Program
from native._pipeline.stacks import PendingStack
from native._pipeline.stages import Mirrors, Stage
from native.functional import Planes

_MOST_TAILS, _MOST_SHAPES = 64, 512
_MOST_EXPLAINED = 8
_FREE_SHAPES, _FREE_VARIANTS = 2, 12
"""How many shapes of one tail, and how many tails and shapes in all, are compiled at first sight."""
_WORTH_A_COMPILE = 1 << 26
"""Any other is compiled once the host has computed this many values for it, which costs about as much."""
_ROW_COST = 1 << 16
"""The Python for a row costs as much as this many values, however small the row is."""
_NO_WORDS = np.zeros(3, np.uint32)
_MIRRORS = Mirrors(("flip",))


class Ending(NamedTuple):
    """What follows a tail's stages: a mix, the order of a row's axes, and a dtype for floats.

    Attributes:
        inner: the axes between the first and a row's, such as a video's frames.
    """

    cuts: bool | None
    axes: tuple[int, ...]
    dtype: np.dtype | None
    inner: tuple[int, ...]


class _Tail(Operator):
    """A stack's stages as one operator. It takes the pixels as "image", and a stage's data by its place."""

    _random = False

    def __init__(self, stages: Sequence[Stage], graphs: Sequence[Graph | None], ending: Ending) -> None:
        super().__init__()
        self.stages = nnx.static(tuple(stages))
        self.graphs = nnx.List(graphs)
        self.ending = nnx.static(ending)

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        images, (cuts, axes, dtype, inner) = value["image"].data, self.ending
        for place, (stage, graph) in enumerate(zip(self.stages, self.graphs, strict=True)):
            images = stage.run(images, value[str(place)], graph, mode)
        if cuts is not None:
            images = mixed(images, cuts, value["mix"][0])
        if dtype is not None and jnp.issubdtype(images.dtype, jnp.floating):
            images = images.astype(dtype)
        images = images.transpose(0, *(1 + axis for axis in axes)) if 0 in axes else images[:, 0]
        return {"image": images.reshape(-1, *inner, *images.shape[1:]) if inner else images}

    def _label(self) -> str:
        return "the batch's compiled steps"


class _Compiled:
    """A tail's program, which is made again when an operator of the user's has changed."""

    def __init__(self, tail: _Tail, sharding: NamedSharding | None, is_live: bool) -> None:
        self._graph, self._sharding = linear([tail]), sharding
        self._snapshot = Snapshot.of(self._graph) if is_live else None
        self.program = Program(self._graph, sharding)
        mix = () if tail.ending.cuts is None else ("CutMix" if tail.ending.cuts else "MixUp",)
        self.labels = (*(label for stage in tail.stages for label in stage.labels), *mix)

    def __call__(self, batch: Any) -> jax.Array:
        if self._snapshot is not None and not self._snapshot.is_current():
            self._snapshot, self.program = Snapshot.of(self._graph), Program(self._graph, self._sharding)
        return self.program(batch, _NO_WORDS)["image"]


class Tails:
    """The programs that finish one loader's stacks."""

    def __init__(self) -> None:
        self._compiled: LRUCache[Any, _Compiled] = LRUCache(_MOST_TAILS)
        self._shapes: LRUCache[Any, set[Any]] = LRUCache(_MOST_TAILS)
        # Images that are never resized bring a new shape with each batch.
        self._on_host: LRUCache[Any, int] = LRUCache(_MOST_SHAPES)
        self._operations: LRUCache[Any, set[Any]] = LRUCache(_MOST_SHAPES)
        self._mirrors: LRUCache[Any, bool] = LRUCache(_MOST_SHAPES)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tails, ()

    def finish(
        self,
        stack: PendingStack,
        channels_last: bool = False,
        dtype: np.dtype | None = None,
        sharding: NamedSharding | None = None,
    ) -> jax.Array | None:
        """The stack's values, or None where a program isn't worth compiling for them."""
        if channels_last and 0 not in stack.axes:
            return None
        host = stack.rows.host_batch()
        if host.pixels.itemsize > 4 and not host.stages:
            # The caller narrows these, and can name the field that doesn't fit.
            return None
        count, *shape = host.pixels.shape
        form = (*shape, host.pixels.dtype)
        parts = [
            lined.compiled(self._operations.setdefault((lined.shape, lined.dtype), set()))
            for lined in host.stages
        ]
        keyed = [lined.operators for lined in host.stages]
        if host.mirrored is not None and (form in self._mirrors or host.mirrored.any()):
            # A later batch in which no row happens to be flipped then needs no other program.
            self._mirrors[form] = True
            parts, keyed = [(_MIRRORS, {"chosen": host.mirrored}), *parts], [None, *keyed]
        stages = tuple(stage for stage, _ in parts)
        axes = (*stack.axes[1:], stack.axes[0]) if channels_last else stack.axes
        ending = Ending(stack.mix and stack.mix.cuts, axes, dtype, stack.lead[1:] if sharding is None else ())
        is_live = any(operators and operators.needs_jax for operators in keyed)
        key = stages, tuple(keyed), ending, sharding
        if not (is_live or self._is_worth_compiling(key, form, count * max(math.prod(shape), _ROW_COST))):
            return None

        batch: dict[str, Any] = {"image": Planes(host.pixels.transpose(0, 3, 1, 2))}
        for place, (_, data) in enumerate(parts):
            batch[str(place)] = {name: _for_each(count, array) for name, array in data.items()}
        if stack.mix is not None:
            batch["mix"] = _for_each(count, stack.mix.drawn[None])
        # Processes must agree on a program that they share, and here each one's draws shape its own.
        is_local = sharding is not None and not sharding.is_fully_addressable and not is_live
        used: Any = local_sharding(sharding) if sharding is not None and is_local else sharding
        graphs = [None if operators is None else operators.graph for operators in keyed]
        compiled = self._compiled.pop(key, None) or _Compiled(_Tail(stages, graphs, ending), used, is_live)
        self._compiled[key] = compiled
        with jax.set_mesh(used.mesh) if is_local else contextlib.nullcontext():
            images = compiled(narrow_batch(batch))
        if sharding is None:
            return images
        images = from_local_shards(images, sharding) if is_local else images
        inner = stack.lead[1:]
        return jax.device_put(images.reshape(-1, *inner, *images.shape[1:]), sharding) if inner else images

    def _is_worth_compiling(self, key: Any, form: Any, values: int) -> bool:
        shapes = self._shapes.get(key, set())
        if form in shapes:
            return True
        spent = self._on_host[key, form] = self._on_host.get((key, form), 0) + values
        is_free = len(shapes) < _FREE_SHAPES and sum(map(len, list(self._shapes.values()))) < _FREE_VARIANTS
        if is_worth := is_free or spent > _WORTH_A_COMPILE:
            self._shapes[key] = shapes | {form}
        return is_worth

    def explain(self) -> list[Explanation]:
        """For the programs that have run last. The host's part is left empty."""
        latest = list(self._compiled.values())[-_MOST_EXPLAINED:]
        return [
            Explanation((), each.labels, 0.0, each.program.time_again(), each.program.compiles)
            for each in latest
        ]


def _for_each(count: int, array: np.ndarray) -> np.ndarray:
    return array if len(array) == count else array.repeat(count, 0)
