"""`on_error="skip"`: the samples that load, put into full batches again."""

import warnings
from typing import Any, NamedTuple

from datarax_compat.utils.data._loader.frames import users_stacklevel
from datarax_compat.utils.data._loader.messages import Loaded, WorkerConfig
from datarax_compat.utils.data._loader.output.padding import padded
from datarax_compat.utils.data._loader.routes.fetch import Failure, Fetcher
from native._pipeline.job import Job

_MOST_WARNINGS = 10
_MOST_IN_A_ROW = 1000
"""So many failures in a row are an outage. So are a tenth as many that end an epoch and are most of it."""


class Skipped(NamedTuple):
    """A sample that failed to load, with the exception's type and message."""

    index: Any
    reason: str


class Refiller:
    """Collates the samples of one epoch that loaded. A batch's job covers the indices it used or skipped."""

    def __init__(self, config: WorkerConfig, fetcher: Fetcher, skipped: list[Skipped]) -> None:
        self._config = config
        self._fetcher = fetcher
        self._skipped = skipped
        self._listed: set[str] = set()
        self._covered: list[Any] = []
        self._kept: list[tuple[Any, Any]] = []
        self._latest: Job | None = None
        self._end = 0
        self._in_a_row = 0
        self._first_reason = ""

    def add(self, loaded: Loaded) -> list[Loaded]:
        """The batches that a job's list of samples completes."""
        if loaded.error is not None:
            raise loaded.error
        batches = []
        self._latest, self._end = loaded.job, loaded.job.start
        for given, index, sample in zip(
            loaded.job.indices, loaded.job.local_indices, loaded.batch, strict=True
        ):
            self._end += 1
            self._covered.append(given)
            if isinstance(sample, Failure):
                self._skip(Skipped(index, sample.reason))
                continue
            self._in_a_row = 0
            self._kept.append((index, sample))
            if len(self._kept) == (self._config.batch_size or 1):
                batches.append(self._batch())
        return batches

    def flush(self) -> list[Loaded]:
        """The short last batch, if there is one."""
        if self._in_a_row and self._in_a_row == self._end:
            raise RuntimeError(
                f"All {self._end} samples failed to load, so the fault is not in the data. The first: "
                f"{self._first_reason}"
            )
        if self._in_a_row >= max(_MOST_IN_A_ROW // 10, self._end / 2):
            raise self._outage()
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

    def _skip(self, sample: Skipped) -> None:
        self._in_a_row += 1
        if self._in_a_row == 1:
            self._first_reason = sample.reason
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
        if self._in_a_row >= _MOST_IN_A_ROW:
            raise self._outage()

    def _outage(self) -> RuntimeError:
        return RuntimeError(
            f"{self._in_a_row} samples in a row failed to load, which is more than dirty data explains. "
            "Check that the storage can be reached, or take those samples out of the dataset. The first: "
            f"{self._first_reason}"
        )
