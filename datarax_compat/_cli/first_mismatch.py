"""Finding the first transform at which two runs part."""

import contextlib
import itertools
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from datarax_compat._cli.comparing import compare
from datarax_compat.preview._tracing import Step
from datarax_compat.preview._values import Leaves

_TWO_GENERATORS = (
    "A split that is drawn after a torch model's weights differs, as it no longer shares their generator. "
    "Give it a generator=."
)


class Mismatch(NamedTuple):
    """Where two runs first differ."""

    text: str
    pictures: tuple[Leaves, ...] = ()
    """The step's input, torch's result and ours."""


def _steps(path: Path) -> Iterator[Step]:
    with path.open("rb") as file, contextlib.suppress(EOFError):
        while True:
            yield pickle.load(file)


def _difference(theirs: Leaves, ours: Leaves) -> str:
    fields = compare([theirs], [ours], "result")
    return "; ".join(f"{field.name}: {field.outcome}" for field in fields if field.first_bad is not None)


def _title(step: Step | None) -> str:
    if step is None:
        return "nothing more"
    return step.text + (f", at {' > '.join(step.within)}" if step.within else "")


def find_unrepeatable_step(first_trace: Path, second_trace: Path) -> str:
    """A sentence on where two runs of the same code part."""

    def differ(first: Leaves, second: Leaves) -> bool:
        # Two draws may happen to lie within the tolerances, so none is allowed.
        return any(field.error or field.problem for field in compare([first], [second]))

    for first, second in zip(_steps(first_trace), _steps(second_trace), strict=False):
        if (first.name, first.within) != (second.name, second.within) or differ(first.before, second.before):
            return f"They part before {_title(first)}."
        if differ(first.after, second.after):
            return f"The first step that doesn't repeat is {_title(first)}."
    return "The cause is in the dataset's own code, the sampler, collate_fn or a worker."


def find_first_mismatch(their_trace: Path, our_trace: Path, workers: int) -> Mismatch:
    """The traces are of one batch, loaded again in the main process."""
    count = 0
    for theirs, ours in itertools.zip_longest(_steps(their_trace), _steps(our_trace)):
        if not (theirs and ours and (theirs.name, theirs.within) == (ours.name, ours.within)):
            return Mismatch(
                f"The first transform that differs: torch ran {_title(theirs)}, but here it was "
                f"{_title(ours)}. So the chains differ, or the draw that chooses between steps."
            )
        if not _difference(theirs.after, ours.after):
            count += 1
            continue
        if early := _difference(theirs.before, ours.before):
            return Mismatch(
                f"The input of {_title(theirs)} differs already ({early.replace('result', 'input')}). So the "
                "cause is the order of the samples, or the code that runs before that step. "
                + _TWO_GENERATORS,
                ({}, theirs.before, ours.before),
            )
        return Mismatch(
            f"The first transform that differs: {_title(theirs)} ({_difference(theirs.after, ours.after)})",
            (theirs.before, theirs.after, ours.after),
        )
    if not count:
        return Mismatch(
            "No transform ran when the batch was made again without workers, so none can be named."
        )
    others = "collate_fn, worker_init_fn or the workers' draws" if workers else "or collate_fn"
    return Mismatch(
        f"No transform differs, in the {count} calls that made the batch again without workers. So the cause "
        f"is in the dataset's own code, the sampler, {others}."
    )
