"""What a pipeline's and a loader's stored states share: the envelope, the position and its replay."""

import contextlib
import dataclasses
import operator
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from native._pipeline.job import Job

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


@dataclasses.dataclass
class Position:
    """How much of an epoch has been delivered."""

    batches: int = 0
    samples: int = 0
    checksum: int = 0
    """Of the samples' indices, by which a resumed run knows that its order is the same."""

    def advance(self, job: Job) -> None:
        self.batches += 1
        self.samples += job.size
        self.checksum = zlib.crc32(_index_bytes(job.indices[: job.size]), self.checksum)

    @classmethod
    def replay(cls, jobs: Iterator[Job], *, batches: int = 0, samples: int = 0) -> tuple[Self, list[Job]]:
        """Pass over so many batches or samples without loading them.

        Returns the position reached, and what is left of the last job if the samples end inside it.
        """
        position = cls()
        while (position.batches < batches or position.samples < samples) and (job := next(jobs, None)):
            if samples and (wanted := samples - position.samples) < job.size:
                position.advance(job._replace(size=wanted))
                rest = Job(job.indices[wanted:], job.key, samples, job.size - wanted)
                return position, [rest._replace(moved_to=job.moved_to and job.moved_to[wanted:])]
            position.advance(job)
        return position, []


def _index_bytes(indices: Any) -> bytes:
    try:
        return np.asarray(indices, "<i8").tobytes()
    except (TypeError, ValueError, OverflowError):
        # An object's address differs from run to run.
        return _ADDRESS.sub("", "".join(map(repr, indices))).encode()


@dataclasses.dataclass(frozen=True)
class Envelope:
    """The version and the settings around a stored state. It reads every version from 1 to its own."""

    owner: str
    version: int

    def seal(self, settings: dict[str, Any], **contents: Any) -> dict[str, Any]:
        return {"version": self.version, "settings": settings, **contents}

    @contextlib.contextmanager
    def reading(self, stored: Any) -> Iterator[int]:
        """Gives the version. Whatever goes wrong inside is reported as damage to the state."""
        if not isinstance(stored, Mapping) or "version" not in stored:
            raise ValueError(
                f"This is not a {self.owner}'s state: it has no version. Pass what state_dict() returned."
            )
        version = stored["version"]
        if version not in range(1, self.version + 1):
            raise ValueError(
                f"The state has version {version!r}, but this release reads up to version {self.version}. "
                "Upgrade datarax-compat."
            )
        try:
            yield version
        except (LookupError, TypeError, ValueError, RuntimeError, AttributeError, zlib.error) as error:
            raise ValueError(
                f"The {self.owner}'s state is damaged ({error!r}, for version {version}). Pass what "
                "state_dict() returned."
            ) from error

    def check_settings(self, saved: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            if saved.get(name) != value:
                raise ValueError(
                    f"The state is from a {self.owner} whose {name} is {saved.get(name)!r}, but here it is "
                    f"{value!r}. Build the {self.owner} as it was, or start a new run."
                )

    @staticmethod
    def count(value: Any, stop: int = 2**63) -> int:
        """A stored integer in [0, stop)."""
        if not 0 <= operator.index(value) < stop:
            raise ValueError(f"{value} is out of range")
        return int(value)
