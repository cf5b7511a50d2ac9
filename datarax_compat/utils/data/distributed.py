"""One process's share of a dataset."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from typing import Any, TypeVar

import jax
import numpy as np

from datarax_compat import distributed
from datarax_compat._random import Generator, stream
from datarax_compat.utils.data.sampler import Sampler

__all__ = ["DistributedSampler"]

_T_co = TypeVar("_T_co", covariant=True)


class DistributedSampler(Sampler[_T_co]):
    """Every `num_replicas`-th index of an order that all processes agree on, starting at `rank`.

    The two default to those of `torch.distributed` if that is initialised, and otherwise to JAX's, so start
    the job first. Shares are made equal by repeating the first indices, or with `drop_last` by leaving out
    the last.
    The order depends only on `seed` and the epoch: call `set_epoch` before each one.

    >>> list(DistributedSampler(range(5), num_replicas=2, rank=1, shuffle=False))
    [1, 3, 0]
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        # The hosts of a TPU pod are several processes without `jax.distributed`.
        in_job = distributed.is_initialized()
        if num_replicas is None:
            num_replicas = distributed.get_world_size() if in_job else jax.process_count()
        if rank is None:
            rank = distributed.get_rank() if in_job else jax.process_index()
        self.num_replicas = num_replicas
        self.rank = rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(
                f"rank must be at least 0 and below num_replicas={self.num_replicas}, but got {self.rank}."
            )
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0
        share, rest = divmod(len(dataset), self.num_replicas)
        self.num_samples = share + bool(rest and not drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        size = len(self.dataset)
        if self.shuffle:
            order = stream(Generator().manual_seed(self.seed + self.epoch)).randperm(size)
        else:
            order = np.arange(size)
        if size < self.total_size - self.num_replicas + 1 or (size > self.total_size and not self.drop_last):
            raise AssertionError(
                f"The dataset's length changed to {size} after this sampler was made. Make a new sampler."
            )
        return iter(np.resize(order, self.total_size)[self.rank :: self.num_replicas].tolist())

    def __len__(self) -> int:
        return self.num_samples
