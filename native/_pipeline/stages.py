"""The last steps of a stack's rows, lined up as the stages of one program, with each row's draws as data."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from native._core.image_operator import before_branches
from native._core.modes import Mode
from native._pipeline.keyed import Keyed, KeyedGraph, run_keyed
from native._pipeline.workspace import workspace
from native.functional import Planes, flip_horizontal, flip_vertical
from native.functional._lookups import normalize_by_numbers
from native.functional._steps import Call, Erase, Operation
from native.host._pending.image import MIRROR, PendingImage, Step
from native.host._pending.steps import UPSIDE_DOWN, Lookup

Column: TypeAlias = list[Any]
"""What each row has for one stage: a step, or None where it skips the stage."""
Data: TypeAlias = dict[str, np.ndarray]
"""A stage's arrays. The first axis has the rows, or one entry that all of them share."""

_MOST_BRANCHES = 16
_FLIPS: dict[Step, Call] = {
    MIRROR: Call(Operation("flip", flip_horizontal, (), 0, False), (), "any", False),
    UPSIDE_DOWN: Call(Operation("vertical flip", flip_vertical, (), 0, False), (), "any", False),
}


def _select(chosen: Any, changed: Any, images: Any) -> Any:
    return jnp.where(chosen[:, None, None, None], changed, images)


def _chosen(column: Column) -> Data:
    return {"chosen": np.array([step is not None for step in column])} if None in column else {}


@dataclasses.dataclass(frozen=True)
class Stage:
    """What of a stage is compiled. `run` takes and gives `(N, C, H, W)`."""

    labels: tuple[str, ...] = dataclasses.field(compare=False)

    def run(self, images: Any, data: Any, graph: Any, mode: Mode) -> Any:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Mirrors(Stage):
    """Flips the rows that the host has left to it."""

    def run(self, images: Any, data: Any, graph: Any, mode: Mode) -> Any:
        return _select(data["chosen"], images[..., ::-1], images)


@dataclasses.dataclass(frozen=True)
class _Lookups(Stage):
    """Replaces each level by its entry in the row's table."""

    def run(self, images: Any, data: Any, graph: Any, mode: Mode) -> Any:
        def look_up(table: Any, levels: Any) -> Any:
            return table.at[levels].get(mode="promise_in_bounds", wrap_negative_indices=False)

        return jax.vmap(jax.vmap(look_up))(data["tables"], images)


def _lookups(column: Column) -> tuple[Stage, Data]:
    steps = column[:1] if column.count(column[0]) == len(column) else column
    return _Lookups(column[0].labels), {"tables": np.stack([step.table for step in steps])}


@dataclasses.dataclass(frozen=True)
class _Erasures(Stage):
    """Overwrites a window of each row. An empty one changes nothing."""

    def run(self, images: Any, data: Any, graph: Any, mode: Mode) -> Any:
        top, left, height, width = (data["windows"][:, part, None, None, None] for part in range(4))
        rows, columns = jnp.arange(images.shape[2])[:, None], jnp.arange(images.shape[3])
        inside = (rows >= top) & (rows < top + height) & (columns >= left) & (columns < left + width)
        return jnp.where(inside, data["values"], images)


def _erasures(column: Column, shape: tuple[int, ...]) -> tuple[Stage, Data]:
    steps = {row: step for row, step in enumerate(column) if step is not None}
    is_flat = all(step.value.shape[1:] == (1, 1) for step in steps.values())
    dtype = next(iter(steps.values())).value.dtype
    # Only what lies inside a window is written, or shows.
    values = workspace().buffers.take((len(column), shape[2], *((1, 1) if is_flat else shape[:2])), dtype)
    windows = np.zeros((len(column), 4), np.int32)
    for row, step in steps.items():
        windows[row] = top, left, height, width = step.window
        values[row if is_flat else np.s_[row, :, top : top + height, left : left + width]] = step.value
    return _Erasures(("erase",)), {"windows": windows, "values": values}


@dataclasses.dataclass(frozen=True)
class _Each(Stage):
    """A cheap operation that every row has."""

    operation: Operation

    def run(self, images: Any, data: Any, graph: Any, mode: Mode) -> Any:
        return mode.each(self.operation.run, images, data["numbers"])


@dataclasses.dataclass(frozen=True)
class Loop(Stage):
    """Runs each row through operations of its own, in its own order, which it names by their places here."""

    operations: tuple[Operation, ...]

    def run(self, images: Any, data: Any, graph: Any, mode: Mode) -> Any:
        branches = [operation.run for operation in self.operations]

        def run_row(image: Any, count: Any, places: Any, numbers: Any) -> Any:
            def step(at: Any, values: Any) -> Any:
                return jax.lax.switch(places[at], branches, values, numbers[at])

            return jax.lax.fori_loop(0, count, step, before_branches(Planes(image)).data)

        return mode.loop_over_samples(run_row, images, data["counts"], data["places"], data["numbers"])


class _Routines(NamedTuple):
    """Each row's operations for a `Loop`, as arrays, which cost less to send than a step for each.

    Attributes:
        counts: how many steps each row has.
        places, numbers: for every step of every row, its place among the `operations` and its numbers.
    """

    operations: tuple[Operation, ...]
    counts: np.ndarray
    places: np.ndarray
    numbers: np.ndarray

    def steps(self) -> Iterable[tuple[int, Step]]:
        rows = np.arange(len(self.counts)).repeat(self.counts).tolist()
        for row, place, numbers in zip(rows, self.places.tolist(), self.numbers.tolist(), strict=True):
            yield row, Call(self.operations[place], tuple(numbers), "any", True)

    def compiled(self, known: set[Operation]) -> tuple[Stage, Data]:
        """`known` gains the operations, so that a batch which happens to lack one needs no other program."""
        if len(known.union(self.operations)) > _MOST_BRANCHES:
            known.clear()
        known.update(self.operations)
        operations = sorted(known, key=lambda each: (each.label, repr(each.settings), each.pillow))
        length, width = -(-self.counts.max() // 8) * 8, max(1, *(operation.count for operation in operations))
        filled = np.arange(length) < self.counts[:, None]
        places, numbers = np.zeros(filled.shape, np.int32), np.zeros((*filled.shape, width), np.float32)
        places[filled] = np.array(list(map(operations.index, self.operations)))[self.places]
        numbers[filled, : self.numbers.shape[1]] = self.numbers
        labels = tuple(dict.fromkeys(operation.label for operation in operations))
        return Loop(labels, tuple(operations)), {"counts": self.counts, "places": places, "numbers": numbers}


@dataclasses.dataclass(frozen=True)
class _Operators(Stage):
    """Runs native operators, on each row's key."""

    pillow: bool

    def run(self, images: Any, data: Any, graph: Any, mode: Mode) -> Any:
        changed = run_keyed(graph, images, data["words"], self.pillow, mode)
        return _select(data["chosen"], changed, images) if "chosen" in data else changed


class Lined(NamedTuple):
    """One stage's steps, for input of one shape and dtype."""

    column: Column | _Routines
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def first(self) -> Any:
        return next(step for step in self.column if step is not None)

    @property
    def operators(self) -> KeyedGraph | None:
        return self.first.operators if type(self.first) is Keyed else None

    def steps(self, count: int) -> Iterable[tuple[int, Step]]:
        """Each step of `count` rows, with its row."""
        if isinstance(self.column, _Routines):
            return self.column.steps()
        if type(first := self.first) is Keyed and isinstance(first.words, np.ndarray):
            rest = first.pillow, first.gives
            return enumerate([Keyed(first.operators, words, *rest) for words in first.words.tolist()])
        return [(row, step) for row, step in enumerate(self.column) if step is not None]

    def compiled(self, known: set[Operation]) -> tuple[Stage, Data]:
        """`known` are the operations that earlier loops in its place have had."""
        column, first = self.column, self.first
        if isinstance(column, _Routines):
            return column.compiled(known)
        if type(first) is Lookup:
            return _lookups(column)
        if type(first) is Erase:
            return _erasures(column, self.shape)
        if type(first) is Keyed:
            words = [(step or first).words for step in column]
            data = {"words": np.array(words, np.uint32).reshape(-1, 2), **_chosen(column)}
            return _Operators(first.operators.labels, first.pillow), data
        numbers = np.array([step.numbers for step in column], np.float32)
        return _Each((first.operation.label,), first.operation), {"numbers": numbers}


def _input(image: PendingImage) -> PendingImage:
    return image.work[0]  # type: ignore[index]


def _is_cheap(step: Any) -> bool:
    return type(step) is Call and step.operation.function is normalize_by_numbers


def _kind(step: Any) -> Any:
    """Equal for steps that one stage runs. None for one that is left to a loop, or to the host."""
    if type(step) is Keyed:
        return step.operators, step.pillow
    if type(step) is Lookup:
        return Lookup, step.table.dtype
    return Erase if type(step) is Erase else step.operation if _is_cheap(step) else None


@functools.lru_cache(maxsize=64)
def _fits_jax(step: Lookup) -> bool:
    dtype = jax.dtypes.canonicalize_dtype(step.table.dtype)
    return dtype.kind not in "iu" or bool((step.table.astype(dtype) == step.table).all())


def _one_stage(rows: list[PendingImage]) -> tuple[Column | _Routines, list[PendingImage]] | None:
    """The rows' last steps that one stage can run, and the rows before them."""
    works: list[Any] = [row.work for row in rows]
    lasts: Column = [work[1] if type(work) is tuple else None for work in works]
    if (distinct := set(lasts)) == {None}:
        return None
    kinds = set(map(_kind, distinct))
    if len(kinds) == 1 and None not in kinds:
        if type(first := lasts[0]) is Keyed:
            # One step with all the words costs less to send than one for each row.
            words = np.array([step.words for step in lasts], np.uint32)
            return [Keyed(first.operators, words, first.pillow, first.gives)], [work[0] for work in works]
        is_wide = type(lasts[0]) is Lookup and rows[0].dtype.itemsize > 4
        return None if is_wide and not all(map(_fits_jax, distinct)) else (lasts, [work[0] for work in works])
    if Erase not in kinds and (loop := _one_loop(rows)) is not None:
        return loop
    # Rows may skip an erasure, and operators that keep the image's form.
    kind = Erase if Erase in kinds else next((_kind(step) for step in lasts if type(step) is Keyed), None)
    if kind is None:
        return None
    column = [step if _kind(step) == kind else None for step in lasts]
    return column, [row if step is None else _input(row) for row, step in zip(rows, column, strict=True)]


def _one_loop(rows: list[PendingImage]) -> tuple[_Routines, list[PendingImage]] | None:
    """Each row's last operations, from the first that prefers the tail."""
    counts, inputs, calls = [], [], []
    for row in rows:
        steps: list[Any] = []
        start, count = row, 0
        while type(work := row.work) is tuple and (isinstance(work[1], Call) or work[1] in _FLIPS):
            row, step, _ = work
            steps.append(_FLIPS.get(step, step))
            if step.prefers_tail:
                start, count = row, len(steps)
        calls += steps[:count][::-1]
        counts.append(count)
        inputs.append(start)
    place_of = {operation: place for place, operation in enumerate({call.operation for call in calls})}
    if not 0 < len(place_of) <= _MOST_BRANCHES:
        return None
    width = max(operation.count for operation in place_of)
    numbers = np.array([call.numbers + (0,) * (width - len(call.numbers)) for call in calls], float)
    places = np.array([place_of[call.operation] for call in calls])
    return _Routines(tuple(place_of), np.array(counts, np.int32), places, numbers), inputs


def share_form(images: list[PendingImage]) -> bool:
    shape, dtype = images[0].shape, images[0].dtype
    return not [image for image in images if image.shape != shape or image.dtype != dtype]


def line_up(rows: list[PendingImage]) -> tuple[list[PendingImage], list[Lined]]:
    """Images of one shape and dtype, as what the host must compute and the stages that follow."""
    stages: list[Lined] = []
    while (found := _one_stage(rows)) is not None:
        column, inputs = found
        if not share_form(inputs):
            break
        stages.append(Lined(column, inputs[0].shape, inputs[0].dtype))
        rows = inputs
    return rows, stages[::-1]
