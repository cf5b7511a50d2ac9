"""Small batches from arrays in memory, for which the Python around the program is most of the cost.

There is nothing to prefetch. Each batch is gathered and launched at once, and the checks and the bookkeeping
follow while the program runs.
"""

import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from native._pipeline.engine import Engine, Result
from native._pipeline.job import Job
from native._pipeline.workspace import workspace

_MOST_BYTES = 1 << 21


def applies(engine: Engine, batch_size: int | None) -> bool:
    if not batch_size or not engine.loader.gathers or engine.sharding is not None:
        return False
    return batch_size * engine.source._row_bytes() < _MOST_BYTES


def run(
    engine: Engine, jobs: Iterator[Job], otherwise: Callable[[Iterable[Job]], Iterator[Result]]
) -> Generator[Result, None, None]:
    """Each job's result. From the first at which a step needs the host, they come from `otherwise`."""
    source, buffers = engine.source, workspace().buffers
    plan, relaunch, length = None, None, 0
    job = next(jobs, None)
    words: Any = job and job.words
    while job is not None:
        indices, began = job.indices, time.perf_counter()
        batch = source._device_rows(indices) or source._gather(indices, buffers)
        seconds = time.perf_counter() - began
        started = relaunch.start(batch, words) if relaunch and len(indices) == length else None
        before, plan = plan, engine.plan()
        if plan.cut:
            yield from otherwise(itertools.chain([job], jobs))
            return
        if relaunch and started and plan is before:
            result = Result(job, relaunch.finish(started))
        else:
            result = Result(job, plan.run_tail(batch, words))
            if plan is not before or relaunch:
                relaunch, length = plan.relaunch(batch, words), len(indices)
        plan.count_host_time(seconds, len(indices))
        job = next(jobs, None)
        words = job and job.words
        yield result
        del result, started
