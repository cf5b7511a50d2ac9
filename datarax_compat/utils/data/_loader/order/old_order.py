"""Finishing an epoch that began before the samples of shards' class folders had `ImageFolder`'s order."""

import contextlib
from typing import Any

import numpy as np

from datarax_compat.utils.data._block_order import sources_under
from datarax_compat.utils.data._block_sampler import BlockShuffleSampler
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data.dataset import ConcatDataset, Subset
from datarax_compat.utils.data.distributed import DistributedSampler
from datarax_compat.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from native._sources.shards.old_order import from_old_indices

_TAKE_ALL = (BatchSampler, BlockShuffleSampler, DistributedSampler, RandomSampler, SequentialSampler)


def old_order_of(options: Options) -> np.ndarray | None:
    """As `from_old_indices`, for a loader."""
    takes_all = not options.iterable and all(type(each) in _TAKE_ALL for each in options.samplers())
    return from_old_indices(_parts_of(options.dataset), takes_all and hasattr(options.dataset, "__len__"))


def follow_old_order(options: Options, is_old: bool) -> np.ndarray | None:
    """Today's index for each that the samplers will give in the coming pass, if they differ."""
    indices = None
    # Loading the state has raised this already, unless it was told not to be strict.
    with contextlib.suppress(ValueError):
        indices = old_order_of(options) if is_old else None
    for sampler in options.samplers():
        if isinstance(sampler, BlockShuffleSampler):
            sampler._old_order = indices
    return indices


def _parts_of(dataset: Any) -> list[Any]:
    if type(dataset) is ConcatDataset:
        return [part for each in dataset.datasets for part in _parts_of(each)]
    sources = [] if isinstance(dataset, Subset | ConcatDataset) else sources_under(dataset)
    return sources if sources and len(sources[0]) == len(dataset) else [dataset]
