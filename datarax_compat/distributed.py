"""The rank of this process among those of a job, and their number.

The answers come from `torch.distributed` where the program has initialised it, and otherwise from JAX once
`jax.distributed.initialize` has been called. With neither, this process is rank 0 of 1, and asking doesn't
start JAX. A loader's worker has the rank of the process that it loads for.
"""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import jax

from datarax_compat._real_torch import torch_module

__all__ = ["get_rank", "get_world_size", "is_available", "is_initialized"]


class _Membership(NamedTuple):
    """A process's place in a job."""

    rank: int
    world_size: int
    initialized: bool


_ALONE = _Membership(0, 1, False)
_inherited = _ALONE


def is_available() -> bool:
    """Always True, since JAX can always run on several processes."""
    return True


def is_initialized() -> bool:
    """Whether this process has joined a job, through torch or through JAX."""
    return _torch_distributed() is not None or _inherited.initialized or jax.distributed.is_initialized()


def get_rank(group: Any = None) -> int:
    """The index of this process in the job, or in `group`, which is a process group of torch's.

    >>> get_rank()
    0
    """
    return _membership(group).rank


def get_world_size(group: Any = None) -> int:
    """The number of processes in the job, or in `group`, which is a process group of torch's.

    >>> get_world_size()
    1
    """
    return _membership(group).world_size


def _membership(group: Any = None) -> _Membership:
    if (torch_distributed := _torch_distributed()) is not None:
        return _Membership(torch_distributed.get_rank(group), torch_distributed.get_world_size(group), True)
    if group is not None:
        raise ValueError(
            f"group={group!r} needs torch.distributed, which is not initialised in this process. "
            "Leave group out to ask about the whole job."
        )
    if _inherited == _ALONE and jax.distributed.is_initialized():
        return _Membership(jax.process_index(), jax.process_count(), True)
    return _inherited


def _inherit(rank: int, world_size: int, initialized: bool) -> None:
    """Give a worker the answers of its parent, which are the parent's `_membership()`.

    A spawned worker has neither library's group. A forked one needs this too if JAX's backend had not
    started in the parent, since starting it there would wait for the job's other processes.
    """
    global _inherited
    _inherited = _Membership(rank, world_size, initialized)


def _torch_distributed() -> ModuleType | None:
    """`torch.distributed`, if the program has imported and initialised it."""
    module = torch_module("torch.distributed")
    # A build of torch without distributed support has no such function.
    initialized = getattr(module, "is_initialized", None)
    return module if initialized is not None and initialized() else None


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        raise AttributeError(
            f"{__name__} has no attribute {name!r}. It only tells the rank and the world size. Start a job "
            "with jax.distributed.initialize, and exchange values with jax.experimental.multihost_utils."
        )
