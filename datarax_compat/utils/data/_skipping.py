"""`on_error="skip"`: the samples that load, put into full batches again."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from datarax_compat.utils.data._fetch import Failure, Fetcher, Recipe
from datarax_compat.utils.data._tasks import Result, Task, padded

_MOST_WARNINGS = 10


class Skipped(NamedTuple):
    """A sample that failed to load, with the exception's type and message."""

    index: Any
    reason: str


def refilled(
    results: Iterator[Result], recipe: Recipe, fetcher: Fetcher, skipped: list[Skipped]
) -> Iterator[Result]:
    """From results that hold lists of samples. Each new task covers the indices that were used or skipped."""
    size = recipe.batch_size or 1
    covered: list[Any] = []
    kept: list[tuple[Any, Any]] = []
    end = loaded = 0

    def batch() -> Result:
        task = Task(covered.copy(), end - len(covered), len(covered))
        indices, samples = map(list, zip(*(padded(kept, size) if recipe.pad_last else kept), strict=True))
        count = len(kept)
        covered.clear()
        kept.clear()
        try:
            return Result(task, fetcher.collate(samples, indices, task.start), size=count)
        except Exception as error:
            return Result(task, error=error)

    for result in results:
        if result.error is not None:
            raise result.error
        end = result.task.start
        for index, sample in zip(result.task.indices, result.batch, strict=True):
            end += 1
            covered.append(index)
            if isinstance(sample, Failure):
                _report(Skipped(index, sample.reason), skipped)
                continue
            loaded += 1
            kept.append((index, sample))
            if len(kept) == size:
                yield batch()
    if covered and not loaded and len(covered) == end:
        raise RuntimeError(
            f"All {end} samples failed to load, so the fault is not in the data. The first: "
            f"{skipped[0].reason}"
        )
    if kept and not recipe.drop_last:
        yield batch()


def _report(sample: Skipped, skipped: list[Skipped]) -> None:
    skipped.append(sample)
    if len(skipped) <= _MOST_WARNINGS:
        more = " This epoch will warn of no more." if len(skipped) == _MOST_WARNINGS else ""
        warnings.warn(
            f"Skipped sample {sample.index}: {sample.reason}\nloader.skipped lists them all.{more}",
            stacklevel=5,
        )
