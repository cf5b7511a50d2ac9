"""What a sampler keeps: its own `state_dict`, and the attributes of one that has none."""

import collections
import contextlib
import types
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat.utils.data._block_sampler import BlockShuffleSampler
from datarax_compat.utils.data._bucket_sampler import BucketSampler
from datarax_compat.utils.data._loader.order import stored_values
from datarax_compat.utils.data._loader.order.generators import handle_of
from datarax_compat.utils.data._mixture_sampler import MixtureSampler
from datarax_compat.utils.data.distributed import DistributedSampler
from datarax_compat.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

States = dict[str, Any]
"""By a sampler's depth, its `state_dict()` as JSON values."""

_BUILT_IN = (
    *(BatchSampler, BlockShuffleSampler, DistributedSampler, RandomSampler, SequentialSampler),
    *(SubsetRandomSampler, WeightedRandomSampler, list, tuple, range, np.ndarray, Tensor),
    *(BucketSampler, MixtureSampler),
)
_CONTAINERS = (list, dict, set, collections.deque, collections.defaultdict, collections.OrderedDict)
_MOST_DEPTH = 2
"""How many levels of containers a snapshot copies. Two cover a list of indices for each class."""
_MOST_LOOKED_INTO = 4
_MOST_NESTED = 100_000


def are_built_in(samplers: Iterable[Any]) -> bool:
    """Whether they run no code of the user's."""
    return all(type(sampler) in _BUILT_IN for sampler in samplers)


def can_be_asked_ahead(samplers: Iterable[Any]) -> bool:
    """Whether nobody can tell: they run no code of the user's, and read no indices that could be edited."""
    samplers = list(samplers)
    read = [each.indices if type(each) is SubsetRandomSampler else each for each in samplers]
    return are_built_in(samplers) and not any(isinstance(each, list | np.ndarray | Tensor) for each in read)


def read_states(samplers: Iterable[Any]) -> States:
    """A sampler whose state can't be read or stored is left out, and so is replayed like one with none."""
    states = {}
    for depth, sampler in enumerate(samplers):
        if hasattr(sampler, "state_dict") and hasattr(sampler, "load_state_dict"):
            # This runs in every epoch, so it must not end a run that takes no checkpoint.
            with contextlib.suppress(Exception):
                states[str(depth)] = stored_values.encode(sampler.state_dict())
    return states


def write_states(samplers: list[Any], states: States) -> None:
    for depth, state in states.items():
        sampler = samplers[int(depth)] if int(depth) < len(samplers) else None
        if not hasattr(sampler, "load_state_dict"):
            raise ValueError(
                f"The state holds a sampler's own, but {type(sampler).__name__} has no load_state_dict. "
                "Build the DataLoader as it was, or start a new run."
            )
        sampler.load_state_dict(stored_values.decode(state))  # type: ignore[union-attr]


def hold_no_indices(samplers: list[Any], states: States) -> bool:
    """Whether those around the outermost one with a state surely keep none of its indices for later."""
    return all(type(sampler) is BatchSampler for sampler in samplers[: min(map(int, states))])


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


def _loose_attributes(samplers: list[Any]) -> dict[str, Any]:
    """Those of the user's samplers that neither a `state_dict` nor `counters` carries."""
    if are_built_in(samplers):
        return {}
    stateful = read_states(samplers)
    own = [None if str(at) in stateful or are_built_in([each]) else each for at, each in enumerate(samplers)]
    return {name: value for name, value in attributes(own).items() if type(value) is not int}


def snapshot(samplers: list[Any]) -> dict[str, Any]:
    """The loose attributes, with copies of their containers and arrays."""
    return copied(_loose_attributes(samplers))


def copied(values: dict[str, Any]) -> dict[str, Any]:
    return {name: _copied(value, _MOST_DEPTH) for name, value in values.items()}


@contextlib.contextmanager
def left_as_they_are(samplers: list[Any]) -> Iterator[None]:
    """Afterwards, give them back their attributes and their own states."""
    before, states = attributes(samplers), read_states(samplers)
    kept = counters(samplers) | snapshot(samplers)
    try:
        yield
    finally:
        for path in attributes(samplers).keys() - before.keys():
            depth, _, name = path.partition(".")
            del vars(samplers[int(depth)])[name]
        set_attributes(samplers, kept)
        write_states(samplers, states)


def fingerprint(samplers: list[Any]) -> Any:
    """A value that differs once the loose attributes do, or the objects and generators inside them."""
    chain = set(map(id, samplers))
    values = _loose_attributes(samplers).items()
    # A generator that is an attribute itself is stored with the checkpoint.
    return {name: _contents(value, chain) for name, value in values if handle_of(value) is None}


def _contents(value: Any, passed: set[int], depth: int = _MOST_LOOKED_INTO) -> Any:
    if isinstance(value, int | float | str | None):
        return repr(value)
    if isinstance(value, Iterator):
        # It may have moved unseen.
        return object()
    if (handle := handle_of(value)) is not None:
        return handle.get()
    if isinstance(value, Tensor | np.ndarray) or is_torch_tensor(value):
        is_on_disk = isinstance(value, np.memmap)
        return id(value) if is_on_disk else zlib.crc32(np.ascontiguousarray(as_numpy(value)).tobytes())
    if isinstance(value, dict | list | tuple | set | collections.deque):
        items = tuple(value.values() if isinstance(value, dict) else value)
        if not depth or len(items) > _MOST_NESTED or set(map(type, items)) <= {int}:
            return hash(items if set(map(type, items)) <= {int} else tuple(map(id, items)))
        return [_contents(item, passed, depth - 1) for item in items]
    # What has samples to index is the dataset.
    is_helper = hasattr(value, "__dict__") and not (hasattr(value, "__getitem__") or callable(value))
    if not (is_helper and depth) or id(value) in passed or isinstance(value, types.ModuleType):
        return id(value)
    return [_contents(item, passed, depth - 1) for item in vars(value).values()]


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
