"""Keeping the processes that share a sharding in step. Every one of them must make each of these calls."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding


def spans_processes(sharding: NamedSharding | None) -> bool:
    return sharding is not None and not sharding.is_fully_addressable


def in_each_process(numbers: Iterable[Any]) -> list[list[int]]:
    """For each of the numbers, its low 32 bits in every process. None counts as 0."""
    own = np.array([(number or 0) % 2**32 for number in numbers], np.uint32)
    return np.asarray(multihost_utils.process_allgather(own)).T.tolist()


def check_alike(settings: Mapping[str, Any]) -> None:
    """Processes that differ in these integers would wait for each other for ever, or mix up their batches."""
    for name, values in zip(settings, in_each_process(settings.values()), strict=True):
        if len(set(values)) > 1:
            raise ValueError(
                f"Processes that share a sharding need the same {name}, but theirs are {values}. Give each "
                "all of the data, the same options and the same state: it loads only its own share."
            )


def of_first_process(array: np.ndarray) -> np.ndarray:
    return np.asarray(multihost_utils.broadcast_one_to_all(array), array.dtype)
