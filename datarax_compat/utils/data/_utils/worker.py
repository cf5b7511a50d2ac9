"""What a dataset can learn about the worker that runs it."""

import dataclasses
from typing import Any

from datarax_compat._real_torch import torch_module

__all__ = ["WorkerInfo", "get_worker_info"]

_TORCHS = "torch.utils.data._utils.worker"


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """A worker's identity. `dataset` is its own copy, and `seed` is the loader's seed plus `id`."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """This worker's details, or None in the main process. It also answers in a worker of torch's loader."""
    theirs = torch_module(_TORCHS)
    return _worker_info or (theirs.get_worker_info() if theirs else None)


def set_worker_info(info: WorkerInfo) -> None:
    global _worker_info
    _worker_info = info
    if (theirs := torch_module(_TORCHS)) is not None:
        # A dataset from another library asks torch which share is its own, and would otherwise take them all.
        theirs._worker_info = info
