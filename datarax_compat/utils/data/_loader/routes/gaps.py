"""`on_error="skip"` where no sample may move to another batch: a batch gets shorter, or fills its own gaps.

Processes that share a sharding don't talk here. Each has the whole batch's indices, so all find the same
stand-in for a row, and all find that there is none if no sample of the batch loads. Independent ranks can't
know of that, so there a sample from outside the batch stands in.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from datarax_compat.utils.data._loader.options import Options
from native._pipeline.job import Job

MOST_IN_A_ROW = 1000
"""So many failures in a row are an outage."""
_TAKE_ANY = (
    *("RandomSampler", "SeedableRandomSampler", "SequentialSampler", "DistributedSampler"),
    *("BlockShuffleSampler", "MixtureSampler"),
)
"""The samplers, ours, torch's and Accelerate's, that may give any index of their dataset."""


class Failure(NamedTuple):
    """In place of a sample that is to be skipped."""

    reason: str


def failures_in(samples: Any) -> dict[int, str]:
    """The reasons, by row. `__getitems__` may give a batch in any form, which then has none."""
    rows = enumerate(samples if type(samples) is list else ())
    return {row: sample.reason for row, sample in rows if type(sample) is Failure}


def stand_ins_for(options: Options) -> Callable[[Any], Iterator[int]]:
    """It gives none for a sampler of the user's, which may keep to a part of the dataset."""
    outer, inner = (samplers := list(options.samplers()))[0], samplers[-1]
    dataset = (
        vars(inner).get("dataset", vars(inner).get("data_source"))
        if type(inner).__name__ in _TAKE_ANY
        else ()
    )
    return functools.partial(_following, len(dataset), getattr(outer, "_bucket_of", None))


def _following(length: int, buckets: np.ndarray | None, index: Any) -> Iterator[int]:
    others = ((int(index) + step) % length for step in range(1, length))
    return (other for other in others if buckets is None or buckets[other] == buckets[index])


def filled(
    job: Job,
    samples: list[Any],
    load: Callable[[Job], list[Any]],
    stand_ins: Callable[[Any], Iterator[int]] | None,
) -> list[Any]:
    """A failed row gets the batch's next sample that loads, with the row's draws.

    If none does, it gets the first of its `stand_ins` that does, and without those the list is empty.
    """
    rows = range(len(samples)) if job.rows is None else job.rows.tolist()
    indices, samples = job._replace(rows=None).local_indices, list(samples)
    bad = {rows[at] % job.size for at in failures_in(samples)}

    def load_as(row: int, index: Any) -> Any:
        return load(job._replace(indices=[index] * len(indices), moved_to=None, rows=np.array([row])))[0]

    for at, row in enumerate(rows):
        others = ((row + step) % job.size for step in range(1, job.size))
        while type(samples[at]) is Failure:
            if (other := next((other for other in others if other not in bad), None)) is None:
                break
            if type(sample := load_as(row, indices[other])) is Failure:
                bad.add(other)
            else:
                samples[at] = sample
        if type(failure := samples[at]) is Failure:
            if stand_ins is None:
                return []
            tried = (load_as(row, each) for each in itertools.islice(stand_ins(indices[row]), MOST_IN_A_ROW))
            samples[at] = next((each for each in tried if type(each) is not Failure), failure)
            if samples[at] is failure:
                raise RuntimeError(
                    f"No sample of the batch {list(indices)} loads, and no other was found to stand in. "
                    "Leaving the batch out would put this rank out of step. Check that the storage can be "
                    f"reached, or take those samples out of the dataset. The first: {failure.reason}"
                )
    return samples
