"""The attributes of a user's sampler: those that a stored state carries, and those that it can't."""

import collections
from collections.abc import Iterable
from typing import Any

import numpy as np

from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat.utils.data._block_sampler import BlockShuffleSampler
from datarax_compat.utils.data._bucket_sampler import BucketSampler
from datarax_compat.utils.data._mixture_sampler import MixtureSampler
from datarax_compat.utils.data.distributed import DistributedSampler
from datarax_compat.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

_BUILT_IN = (
    *(BatchSampler, BlockShuffleSampler, DistributedSampler, RandomSampler, SequentialSampler),
    *(SubsetRandomSampler, WeightedRandomSampler, list, tuple, range, np.ndarray, Tensor),
    *(BucketSampler, MixtureSampler),
)
_CONTAINERS = (list, dict, set, collections.deque, collections.defaultdict, collections.OrderedDict)
_MOST_DEPTH = 2
"""How many levels of containers a snapshot copies. Two cover a list of indices for each class."""
_MOST_NESTED = 100_000


def are_built_in(samplers: Iterable[Any]) -> bool:
    """Whether they run no code of the user's."""
    return all(type(sampler) in _BUILT_IN for sampler in samplers)


def draws_as_it_goes(samplers: Iterable[Any]) -> bool:
    """Whether a built-in sampler's order depends on draws from a shared generator after its first batch."""
    shuffles = [each for each in samplers if type(each) is RandomSampler and each.generator is not None]
    return any(each.replacement or each.num_samples > len(each.data_source) for each in shuffles)


def attributes(samplers: Iterable[Any]) -> dict[str, Any]:
    """Every attribute, named by its sampler's depth and its own name, as in "1.epoch"."""
    return {
        f"{depth}.{name}": value
        for depth, sampler in enumerate(samplers)
        for name, value in getattr(sampler, "__dict__", {}).items()
    }


def set_attributes(samplers: list[Any], values: dict[str, Any]) -> None:
    for path, value in values.items():
        depth, _, name = path.partition(".")
        vars(samplers[int(depth)])[name] = value


def counters(samplers: Iterable[Any]) -> dict[str, int]:
    """The integer attributes, such as an epoch, a seed or a position."""
    return {name: value for name, value in attributes(samplers).items() if type(value) is int}


def snapshot(samplers: Iterable[Any]) -> dict[str, Any]:
    """The attributes, with copies of their containers and arrays."""
    return {name: _copied(value, _MOST_DEPTH) for name, value in attributes(samplers).items()}


def _copied(value: Any, depth: int) -> Any:
    if isinstance(value, Tensor) or is_torch_tensor(value):
        return value.clone()
    if type(value) is np.ndarray and value.ndim == 1:
        return value.copy()
    if type(value) not in _CONTAINERS or not depth:
        return value
    clone = value.copy()
    if len(clone) <= _MOST_NESTED and not isinstance(clone, set | collections.deque):
        for key in list(clone) if isinstance(clone, dict) else range(len(clone)):
            if type(clone[key]) is not int:
                clone[key] = _copied(clone[key], depth - 1)
    return clone


def differs(value: Any, other: Any) -> bool:
    """Whether an attribute's contents differ from a snapshot's."""
    if value is other:
        return False
    if type(value) is not type(other):
        return True
    if isinstance(value, Tensor | np.ndarray) or is_torch_tensor(value):
        return not np.array_equal(as_numpy(value), as_numpy(other))
    if isinstance(value, dict):
        return list(value) != list(other) or any(map(differs, value.values(), other.values()))
    if isinstance(value, list | collections.deque):
        return len(value) != len(other) or any(map(differs, value, other))
    return not isinstance(value, int | float | str | set) or value != other
