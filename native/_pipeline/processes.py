"""Keeping the processes that share a sharding in step."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding

from native._pipeline.checkpoint import Position
from native._pipeline.job import Job


class Processes:
    """Those whose devices a sharding spans. Every one of them must call the same methods, in the same order.

    Attributes:
        are_several: False where this process holds the whole batch. The methods are then not to be called.
    """

    def __init__(self, sharding: NamedSharding | None) -> None:
        self.are_several = sharding is not None and not sharding.is_fully_addressable

    def gather(self, numbers: Iterable[Any]) -> list[list[int]]:
        """For each of the numbers, its low 32 bits in every process. None counts as 0."""
        own = np.array([(number or 0) % 2**32 for number in numbers], np.uint32)
        return np.asarray(multihost_utils.process_allgather(own)).T.tolist()

    def check_alike(self, settings: Mapping[str, Any]) -> None:
        """Processes that differ in these integers would wait for each other, or mix up their batches."""
        for name, values in zip(settings, self.gather(settings.values()), strict=True):
            if len(set(values)) > 1:
                raise ValueError(
                    f"Processes that share a sharding need the same {name}, but theirs are {values}. Give "
                    "each all of the data, the same options and the same state: it loads only its own share."
                )

    def check_same_order(self, jobs: Iterable[Job]) -> None:
        position = Position()
        for job in jobs:
            position.advance(job)
        if len(set(self.gather([position.checksum])[0])) > 1:
            raise RuntimeError(
                "With sharding, every process must go through the same order, but their samplers or orders "
                "disagree. Use shuffle=True, or seed the order alike in every process."
            )

    def check_same_shapes(self, batch: Any) -> None:
        shapes = [leaf.shape for leaf in jax.tree.leaves(batch) if isinstance(leaf, jax.Array)]
        if len(set(self.gather([zlib.crc32(repr(shapes).encode())])[0])) > 1:
            raise RuntimeError(
                f"Processes that share a sharding need batches of the same shapes, but {shapes} here differ "
                "from another's. Each collates only its own rows, so pad to one fixed shape."
            )

    def of_first(self, array: np.ndarray) -> np.ndarray:
        """The first process's `array`."""
        return np.asarray(multihost_utils.broadcast_one_to_all(array), array.dtype)
