"""A shuffle for shards that are slow to read in a scattered order."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import native
from datarax_compat._random import stream
from datarax_compat.utils.data.dataset import Subset
from datarax_compat.utils.data.sampler import Sampler


class BlockShuffleSampler(Sampler[int]):
    """Shuffles the blocks of a `datasets.Shards`, and then the samples within each window of blocks.

    A block is about 2 MiB of neighbouring samples, or a Parquet or Arrow file's group of rows. Every sample
    comes once an epoch, and each block is read once, ahead of its use.

    For several processes, pass `num_replicas` and one of `batch_size` and `rank`. Each process then gets
    blocks of its own.

    Args:
        dataset: a `Shards`, or a `Subset` of one.
        window: the bytes of blocks whose samples are mixed. A larger one mixes better, and takes more room.
        shuffle: False keeps the dataset's order, and only gives each process a stretch of it.
        seed: fixes the order together with the epoch, so call `set_epoch` before each one. Without it and
            `rank`, each epoch draws from the global generator, as `shuffle=True` does.
        num_replicas: the number of processes.
        batch_size: for a loader with `sharding=`, its batch size. Every process gets the whole order, in
            which its part of each batch comes from its own blocks.
        rank: for loaders without `sharding=`, which process's share to give, as `DistributedSampler` does.
        drop_last: with `rank`, whether shares are made equal by leaving samples out, or by repeating some.
    """

    def __init__(
        self,
        dataset: Any,
        window: int = 256 * 2**20,
        *,
        shuffle: bool = True,
        seed: int | None = None,
        num_replicas: int = 1,
        batch_size: int | None = None,
        rank: int | None = None,
        drop_last: bool = False,
    ) -> None:
        counts = {
            "window": window,
            "num_replicas": num_replicas,
            "batch_size": 1 if batch_size is None else batch_size,
        }
        for name, count in counts.items():
            if type(count) is not int or count < 1:
                raise ValueError(f"{name} must be a positive integer, but is {count!r}.")
        if [batch_size, rank].count(None) not in ((1, 2) if num_replicas == 1 else (1,)):
            raise ValueError(
                "With num_replicas, pass either batch_size, for a loader with sharding=, or rank."
            )
        if batch_size is not None and batch_size % num_replicas:
            raise ValueError(f"batch_size={batch_size} must be a multiple of num_replicas={num_replicas}.")
        if rank is not None and rank not in range(num_replicas):
            raise ValueError(f"rank must be at least 0 and below num_replicas={num_replicas}, but is {rank}.")
        if drop_last and rank is None:
            raise ValueError(
                "drop_last evens out the shares of ranks. For the last batch, pass it to the loader."
            )
        self.dataset, self.window, self.shuffle = dataset, window, shuffle
        self.num_replicas, self.batch_size, self.rank, self.drop_last = (
            num_replicas,
            batch_size,
            rank,
            drop_last,
        )
        self.seed = 0 if seed is None and rank is not None else seed
        self.epoch = 0
        _source_of(dataset)[0]._check_window(window)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        if self.rank is None:
            return len(self.dataset)
        share, rest = divmod(len(self.dataset), self.num_replicas)
        return share + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[int]:
        seed = None
        if self.shuffle:
            seed = (stream().random_int64() if self.seed is None else self.seed) + self.epoch
        if self.rank is None:
            run, places = (self.batch_size or 1) // self.num_replicas, slice(None)
            readers = np.arange(len(self)) // run % self.num_replicas
        else:
            places = slice(self.rank, None, self.num_replicas)
            readers = np.tile(np.arange(self.num_replicas), len(self))
        source, indices = _source_of(self.dataset)
        yield from source._block_order(indices, readers, places, self.window, seed).tolist()


def _source_of(dataset: Any) -> tuple[native.ShardSource, np.ndarray]:
    """The shards, and the index in them of each of the dataset's samples."""
    if isinstance(dataset, Subset):
        source, indices = _source_of(dataset.dataset)
        return source, indices[np.asarray(dataset.indices, np.int64)]
    if not isinstance(shards := getattr(dataset, "_source", None), native.ShardSource):
        raise TypeError(
            f"dataset must be a datasets.Shards or a Subset of one, but is a {type(dataset).__name__}. If it "
            "wraps a Shards and keeps its indices, pass that Shards here."
        )
    if len(dataset) != len(shards):
        raise ValueError(f"{type(dataset).__name__} changes the length of its shards. Use a Subset for that.")
    return shards, np.arange(len(shards))
