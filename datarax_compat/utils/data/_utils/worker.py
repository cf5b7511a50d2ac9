"""What a dataset can learn about the worker that runs it."""

import dataclasses
from typing import Any

__all__ = ["WorkerInfo", "get_worker_info"]


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """`dataset` is this worker's own copy, and `seed` is the loader's seed plus `id`."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """This worker's details, or None in the main process."""
    return _worker_info
