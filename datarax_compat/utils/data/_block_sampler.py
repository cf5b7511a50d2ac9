"""A shuffle for shards that are slow to read in a scattered order."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

import native
from datarax_compat._random import stream
from datarax_compat.utils.data._options import Options
from datarax_compat.utils.data.dataset import Subset
from datarax_compat.utils.data.sampler import RandomSampler, Sampler


class BlockShuffleSampler(Sampler[int]):
    """Shuffles the blocks of a `datasets.Shards`, and then the samples within each window of blocks.

    A block is about 2 MiB of neighbouring samples, or a Parquet or Arrow file's group of rows. Every sample
    comes once an epoch, and each block is read once, ahead of its use.

    Each process gets blocks of its own. A loader with `sharding=` sees to that by itself. Independent
    loaders need `num_replicas` and `rank`, as with `DistributedSampler`.

    Args:
        dataset: a `Shards`, or a `Subset` of one.
        window: the bytes of blocks whose samples are mixed. A larger one mixes better, and takes more room.
        shuffle: False keeps the dataset's order, and only gives each process a stretch of it.
        seed: fixes the order together with the epoch, so call `set_epoch` before each one. Without it and
            `rank`, each epoch draws from the global generator, as `shuffle=True` does.
        num_replicas: the number of processes that the order is made for. With `sharding=` it is the loader's
            by default, and is needed only to resume an epoch that began on another number.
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
        num_replicas: int | None = None,
        rank: int | None = None,
        drop_last: bool = False,
    ) -> None:
        for name, count in ("window", window), ("num_replicas", 1 if num_replicas is None else num_replicas):
            if type(count) is not int or count < 1:
                raise ValueError(f"{name} must be a positive integer, but is {count!r}.")
        if rank is not None and rank not in range(num_replicas or 0):
            raise ValueError(f"rank must be at least 0 and below num_replicas={num_replicas}, but is {rank}.")
        if drop_last and rank is None:
            raise ValueError(
                "drop_last evens out the shares of ranks. For the last batch, pass it to the loader."
            )
        self.dataset, self.window, self.shuffle = dataset, window, shuffle
        self.num_replicas, self.rank, self.drop_last = num_replicas, rank, drop_last
        self._readers: tuple[int, ...] = (0,) if (num_replicas or 1) == 1 else ()
        """Without `rank`, which process reads each row of a batch. Empty until a loader says so."""
        self.seed = 0 if seed is None and rank is not None else seed
        self.epoch = 0
        _source_of(dataset)[0]._check_window(window)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        if self.rank is None:
            return len(self.dataset)
        share, rest = divmod(len(self.dataset), self.num_replicas or 1)
        return share + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[int]:
        seed = None
        if self.shuffle:
            seed = (stream().random_int64() if self.seed is None else self.seed) + self.epoch
        if self.rank is None:
            if not self._readers:
                raise ValueError("num_replicas needs rank too, unless the sampler's loader has sharding=.")
            places, readers = slice(None), np.resize(self._readers, len(self))
        else:
            places = slice(self.rank, None, self.num_replicas)
            readers = np.tile(np.arange(self.num_replicas or 1), len(self))
        source, indices = _source_of(self.dataset)
        yield from source._block_order(indices, readers, places, self.window, seed).tolist()

    def _follow(self, sharding: NamedSharding, batch_size: int) -> None:
        """Has each process's rows of a batch come from its own blocks."""
        if self.rank is not None:
            raise ValueError(
                "sharding already gives each process its share of a global batch, and the sampler's rank "
                "would split the data again. Leave out rank and num_replicas."
            )
        if self.num_replicas is not None:
            readers = np.arange(batch_size) * self.num_replicas // batch_size
        else:
            owners = np.full(batch_size, jax.process_count())
            held: Any = sharding.devices_indices_map((batch_size,))
            for device, rows in held.items():
                owners[rows] = np.minimum(owners[rows], device.process_index)
            readers = np.unique(owners, return_inverse=True)[1]
        self._readers = tuple(readers.tolist())


def prepare_for_shards(options: Options) -> None:
    """Tells a new loader's `BlockShuffleSampler` of its sharding, or warns where one is called for."""
    samplers = list(options.samplers())
    if not samplers:
        return
    sampler, batch_size = samplers[-1], getattr(options.batch_sampler, "batch_size", None)
    if isinstance(sampler, BlockShuffleSampler):
        if options.output.sharding is not None and batch_size:
            sampler._follow(options.output.sharding, batch_size)
    elif type(sampler) is RandomSampler:
        dataset = options.dataset
        while isinstance(dataset, Subset):
            dataset = dataset.dataset
        # Looked up on the instance alone, so that no `__getattr__` of the user's runs.
        if isinstance(source := getattr(dataset, "__dict__", {}).get("_source"), native.ShardSource):
            source._warn_of_scatter(stacklevel=3)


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
