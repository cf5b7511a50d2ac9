"""`on_error="skip"` where no sample may move to another batch: a batch gets shorter, or fills its own gaps.

Processes that share a sharding don't talk here. Each has the whole batch's indices, so all find the same
stand-in for a row, and all find that there is none if no sample of the batch loads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from native._pipeline.job import Job


class Failure(NamedTuple):
    """In place of a sample that is to be skipped."""

    reason: str


def failures_in(samples: Any) -> dict[int, str]:
    """The reasons, by row. `__getitems__` may give a batch in any form, which then has none."""
    rows = enumerate(samples if type(samples) is list else ())
    return {row: sample.reason for row, sample in rows if type(sample) is Failure}


def filled(job: Job, samples: list[Any], load: Callable[[Job], list[Any]]) -> list[Any]:
    """A failed row gets the batch's next sample that loads, with the row's draws. Empty if none does."""
    rows = range(len(samples)) if job.rows is None else job.rows.tolist()
    indices, samples = job._replace(rows=None).local_indices, list(samples)
    bad = {rows[at] % job.size for at in failures_in(samples)}
    for at, row in enumerate(rows):
        others = ((row + step) % job.size for step in range(1, job.size))
        while type(samples[at]) is Failure:
            if (other := next((other for other in others if other not in bad), None)) is None:
                return []
            alone = job._replace(indices=[indices[other]] * len(indices), moved_to=None, rows=np.array([row]))
            if type(sample := load(alone)[0]) is Failure:
                bad.add(other)
            samples[at] = sample
    return samples
