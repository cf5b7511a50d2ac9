"""`on_error="skip"`: the list of what is skipped, and the samples that load, put into full batches again."""

import warnings
from typing import Any, NamedTuple

from datarax_compat._frames import users_stacklevel
from datarax_compat.utils.data._loader.messages import Loaded, WorkerConfig
from datarax_compat.utils.data._loader.routes.fetch import Fetcher
from datarax_compat.utils.data._loader.routes.gaps import MOST_IN_A_ROW
from native._pipeline.job import Job, padded

_MOST_WARNINGS = 10


class Skipped(NamedTuple):
    """A sample that failed to load, with the exception's type and message."""

    index: Any
    reason: str


class SkipList:
    """Lists the samples that one epoch skips, and tells dirty data from an outage.

    Args:
        start: how many samples of the epoch come before the first job.
    """

    def __init__(self, skipped: list[Skipped], start: int) -> None:
        self._skipped, self._end = skipped, start
        self._listed: set[str] = set()
        self._in_a_row = 0
        self._first_reason = ""

    def add(self, loaded: Loaded) -> None:
        job, failed = loaded.job, loaded.failed or {}
        indices = job.local_indices
        for row, reason in failed.items():
            self._list(Skipped(indices[row], reason))
        self._end += job.size
        if job.rows is None:
            reasons = [failed.get(row) for row in range(job.size)]
        else:
            # Processes must stop together, and all that they know alike is whether a batch has loaded.
            reasons = [next(iter(failed.values())) if loaded.is_dropped else None] * job.size
        for fault in reasons:
            self._in_a_row = 0 if fault is None else self._in_a_row + 1
            if fault is not None and self._in_a_row == 1:
                self._first_reason = fault
            if self._in_a_row >= MOST_IN_A_ROW:
                raise self._outage()

    def check_end(self) -> None:
        if self._in_a_row and self._in_a_row == self._end:
            raise RuntimeError(
                f"All {self._end} samples failed to load, so the fault is not in the data. The first: "
                f"{self._first_reason}"
            )
        # A shorter run is an outage too, if it ends the epoch and is most of it.
        if self._in_a_row >= max(MOST_IN_A_ROW // 10, self._end / 2):
            raise self._outage()

    def _list(self, sample: Skipped) -> None:
        # An endless sampler meets a bad sample again and again.
        if (name := repr(sample.index)) not in self._listed:
            self._listed.add(name)
            self._skipped.append(sample)
            if len(self._listed) <= _MOST_WARNINGS:
                more = " This epoch will warn of no more." if len(self._listed) == _MOST_WARNINGS else ""
                warnings.warn(
                    f"Skipped sample {sample.index}: {sample.reason}\nloader.skipped lists them all.{more}",
                    stacklevel=users_stacklevel(),
                )

    def _outage(self) -> RuntimeError:
        return RuntimeError(
            f"{self._in_a_row} samples in a row failed to load, which is more than dirty data explains. "
            "Check that the storage can be reached, or take those samples out of the dataset. The first: "
            f"{self._first_reason}"
        )


class Refiller:
    """Collates the samples of one epoch that loaded. A batch's job covers the indices it used or skipped."""

    def __init__(self, config: WorkerConfig, fetcher: Fetcher) -> None:
        self._config = config
        self._fetcher = fetcher
        self._covered: list[Any] = []
        self._kept: list[tuple[Any, Any]] = []
        self._latest: Job | None = None
        self._end = 0

    def add(self, loaded: Loaded) -> list[Loaded]:
        """The batches that a job's list of samples completes."""
        if loaded.error is not None:
            raise loaded.error
        batches, job = [], loaded.job
        self._latest, self._end = job, job.start
        for row, (index, sample) in enumerate(zip(job.local_indices, loaded.batch, strict=True)):
            self._end += 1
            self._covered.append(job.indices[row])
            if row not in (loaded.failed or ()):
                self._kept.append((index, sample))
            if len(self._kept) == (self._config.batch_size or 1):
                batches.append(self._batch())
        return batches

    def flush(self) -> list[Loaded]:
        """The short last batch, if there is one."""
        return [self._batch()] if self._kept and not self._config.drop_last else []

    def _batch(self) -> Loaded:
        assert self._latest is not None
        covered, kept, self._covered, self._kept = self._covered, self._kept, [], []
        job = Job(covered, self._latest.key, self._end - len(covered), len(covered))
        filled = padded(kept, self._config.batch_size or 1) if self._config.pad_last else kept
        indices, samples = map(list, zip(*filled, strict=True))
        try:
            return Loaded(job, self._fetcher.collate(samples, indices, job), size=len(kept))
        except Exception as error:
            return Loaded(job, error=error)
