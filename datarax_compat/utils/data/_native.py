"""A loader as a `native.Pipeline`."""

from collections.abc import Iterator
from typing import Any

import native
from datarax_compat._random import like_torch_enabled
from datarax_compat.utils.data._order import draw_seed
from datarax_compat.utils.data.sampler import RandomSampler, SequentialSampler


class _Batches:
    """A loader as a source of whole batches, with names for the items of a pair."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        names = ["image", "label", "valid"] if self._loader.pad_last else ["image", "label"]
        for batch in self._loader:
            is_pair = type(batch) in (list, tuple) and len(batch) == len(names)
            yield dict(zip(names, batch, strict=True)) if is_pair else batch


def to_pipeline(loader: Any) -> native.Pipeline:
    whole = None if loader.pad_last else loader._whole_batches(like_torch_enabled())
    if whole is None:
        # The user's code keeps to the thread that it would have in the loader.
        return native.Pipeline(_Batches(loader), prefetch=0)
    sampler = loader.sampler
    shuffles = type(sampler) is RandomSampler and not sampler.replacement
    order: dict[str, Any] = {"order": lambda epoch: loader.batch_sampler}
    if (
        loader.batch_size
        and (shuffles or type(sampler) is SequentialSampler)
        and len(sampler) == len(loader.dataset)
    ):
        order = {"batch_size": loader.batch_size, "shuffle": shuffles, "drop_last": loader.drop_last}
    elif loader.sharding is not None and not loader.sharding.is_fully_addressable:
        # It is the loader that makes processes agree on a sampler's order.
        return native.Pipeline(_Batches(loader), prefetch=0)
    seed = draw_seed(loader.generator)
    return whole.pipeline(loader._output, subset=True, rngs=seed, **order, **loader._pipeline_options())
