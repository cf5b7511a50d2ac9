"""A shuffle for shards that are slow to read in a scattered order."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jax.sharding import NamedSharding

from datarax_compat._random import stream
from datarax_compat.utils.data._block_order import BlockOrder, Blocks, sources_under
from datarax_compat.utils.data._bucket_sampler import BucketSampler
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._mixture_sampler import MixtureSampler
from datarax_compat.utils.data._resumable_sampler import Pass, ResumableSampler, check_positive
from datarax_compat.utils.data.dataset import Subset
from datarax_compat.utils.data.sampler import RandomSampler
from native import Key


class BlockShuffleSampler(ResumableSampler):
    """Shuffles the blocks of a `datasets.Shards`, and then the samples within each window of blocks.

    A block is about 2 MiB of neighbouring samples, or a Parquet or Arrow file's group of rows. Every sample
    comes once an epoch, and each block is read once, ahead of its use.

    Each process gets blocks of its own. A loader with `sharding=` sees to that by itself. Independent
    loaders need `num_replicas` and `rank`, as with `DistributedSampler`.

    Args:
        dataset: a `Shards`, or a `Subset` or `ConcatDataset` of those.
        window: the bytes of blocks whose samples are mixed. A larger one mixes better, and takes more room.
        shuffle: False keeps the dataset's order, and only gives each process a stretch of it.
        seed: fixes the order together with the epoch, so call `set_epoch` before each one. Without it and
            `rank`, each epoch draws from the global generator, as `shuffle=True` does.
        num_replicas: the number of processes that the order is made for. With `sharding=` it is the loader's
            by default.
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
        window = check_positive("window", window)
        super().__init__(num_replicas, rank, drop_last)
        self.dataset, self.window, self.shuffle = dataset, window, shuffle
        self.seed = 0 if seed is None and rank is not None else seed
        self._readers = list(range(self._stride))
        """Which process reads each place, as a pattern that repeats."""
        self._old_order: np.ndarray | None = None
        """While a loader finishes an epoch of an older release, the sample that each index stands for."""
        self._blocks = Blocks(dataset)
        self._blocks.make_room(window)

    def _follow(self, sharding: NamedSharding, batch_size: int) -> np.ndarray:
        self._readers = (readers := super()._follow(sharding, batch_size)).tolist()
        return readers

    def _divide(self, readers: int) -> None:
        self._readers = list(range(readers))

    def _count_readers(self) -> int:
        return len(self._pass.plan["readers"] if self._pass.plan else self._readers)

    def _load(self, state: Mapping[str, Any], epoch: int, stored: Pass) -> None:
        # Between two epochs, the next is the one that the user sets.
        super()._load(state, epoch if stored.plan else self.epoch, stored)

    def _length(self) -> int:
        return len(self.dataset)

    def _settings(self) -> dict[str, Any]:
        return {"dataset length": len(self.dataset), "number of blocks": len(self._blocks.sizes)}

    def _plan(self) -> dict[str, Any]:
        seed = None
        if self.shuffle:
            seed = int((stream().random_int64() if self.seed is None else self.seed) + self.epoch)
        return {
            "total": len(self) * self._stride,
            "seed": seed,
            "window": self.window,
            "readers": self._readers,
        }

    def _order(self, plan: Mapping[str, Any]) -> Callable[[np.ndarray], np.ndarray]:
        # A Subset's indices may have been edited since the last epoch.
        old: Any = self._old_order
        self._blocks = Blocks(self.dataset if old is None else Subset(self.dataset, old))
        key = None if plan["seed"] is None else Key.of(plan["seed"])
        return BlockOrder(self._blocks, plan["total"], plan["readers"], plan["window"], key).at

    def _samples_ahead(self) -> int:
        return self._blocks.samples_per(self.window) * self._processes if self._blocks.is_remote else 0

    def _announce(self, indices: np.ndarray) -> None:
        self._blocks.announce(indices)


def prepare_for_shards(options: Options) -> None:
    """Tells a new loader's sampler of its sharding, or warns where its order is slow for the shards."""
    samplers = list(options.samplers())
    if not samplers:
        return
    sampler, batch_size = samplers[-1], getattr(options.batch_sampler, "batch_size", None)
    if options.output.sharding and batch_size:
        for each in samplers:
            if isinstance(each, BucketSampler | ResumableSampler):
                each._follow(options.output.sharding, batch_size)
                break
    if type(sampler) is RandomSampler:
        for source in sources_under(options.dataset):
            source._warn_of_scatter(3)
    elif isinstance(sampler, MixtureSampler) and sampler.window is None:
        fix = (
            "Give a MixtureSampler window=256 * 2**20, or a BucketSampler a BlockShuffleSampler as sampler=."
        )
        for source in sources_under(sampler.dataset):
            source._warn_of_scatter(3, fix)
