"""Finishing an epoch that began before the samples of shards' class folders had `ImageFolder`'s order."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from datarax_compat.utils.data._block_order import sources_under
from datarax_compat.utils.data._block_sampler import BlockShuffleSampler
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data.dataset import ConcatDataset, Subset
from datarax_compat.utils.data.distributed import DistributedSampler
from datarax_compat.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from native._sources.shards.old_order import check_none_reordered, from_old_indices

_TAKE_ALL = (BatchSampler, BlockShuffleSampler, DistributedSampler, RandomSampler, SequentialSampler)


def old_order_of(options: Options) -> np.ndarray | None:
    """As `from_old_indices`, for a loader."""
    takes_all = all(type(each) in _TAKE_ALL for each in options.samplers())
    return from_old_indices(
        _parts_of(options), takes_all and Subset not in map(type, _nested(options.dataset))
    )


def check_for_batches(options: Options) -> Callable[[], None] | None:
    """What must pass after each batch of an old state's epoch, in the process that has loaded it."""
    return check_none_reordered if any(part is None for part in _parts_of(options)) else None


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


def _parts_of(options: Options) -> list[Any]:
    return [_part(each) for each in _nested(options.dataset) if type(each) not in (ConcatDataset, Subset)]


def _part(dataset: Any) -> Any:
    if not _is_built_in(dataset):
        return None
    if not (sources := sources_under(dataset)):
        return len(dataset)
    # A subclass with a length of its own picks by index.
    return sources[0] if len(sources[0]) == len(dataset) else None


def _nested(dataset: Any) -> Iterator[Any]:
    yield dataset
    if type(dataset) in (ConcatDataset, Subset):
        for each in dataset.datasets if type(dataset) is ConcatDataset else [dataset.dataset]:
            yield from _nested(each)


def _is_built_in(dataset: Any) -> bool:
    module = getattr(getattr(type(dataset), "__getitem__", None), "__module__", "")
    return module.startswith("datarax_compat.datasets.") and not hasattr(dataset, "__getitems__")
