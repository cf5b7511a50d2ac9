"""The adapter for WebDataset: batching our tensors, and splitting shards among workers and ranks."""

import functools
from typing import Any

from datarax_compat import distributed
from datarax_compat._tensor import OwnTensor
from datarax_compat._tensor.joining import stack
from datarax_compat.utils.data import get_worker_info


def stack_tensors(filters: Any) -> None:
    """`batched` stacks only torch's tensors and NumPy's arrays, and would leave ours as a list."""
    # Before version 1 there is no such function.
    if (combine := getattr(filters, "combine_values", None)) is None:
        return

    @functools.wraps(combine)
    def combine_values(b: Any, combine_tensors: bool = True, combine_scalars: bool = True) -> Any:
        if combine_tensors and isinstance(b[0], OwnTensor):
            return stack(list(b))
        return combine(b, combine_tensors, combine_scalars)

    filters.combine_values = combine_values


def split_shards(utils: Any) -> None:
    """It asks the environment and torch which share is its own, and with no answer it takes every shard."""
    ask = utils.pytorch_worker_info

    @functools.wraps(ask)
    def pytorch_worker_info(group: Any = None) -> tuple[int, int, int, int]:
        rank, world_size, worker, num_workers = ask(group=group)
        if world_size == 1 and group is None:
            rank, world_size = distributed.get_rank(), distributed.get_world_size()
        if num_workers == 1 and (info := get_worker_info()) is not None:
            worker, num_workers = info.id, info.num_workers
        return rank, world_size, worker, num_workers

    utils.pytorch_worker_info = pytorch_worker_info
