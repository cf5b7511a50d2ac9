"""A loader's arguments, as they are when an epoch starts."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from datarax_compat import distributed
from datarax_compat._chains import Output
from datarax_compat.utils.data._loader.workers.jax_guard import has_jax_started
from native._pipeline.processes import Processes


def is_stateful(dataset: Any) -> bool:
    return hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")


@dataclasses.dataclass(frozen=True, eq=False)
class Options:
    """What the parts of a loader know of it. The names are those of `DataLoader`'s arguments.

    Attributes:
        iterable: whether the dataset yields its samples, and is not indexed.
        skips: whether `on_error` is "skip".
        like_torch: whether `manual_seed` has asked for torch's draws.
        evens_ranks: False for the rest of an epoch in which an older release let ranks fall out of step.
    """

    dataset: Any
    iterable: bool
    batch_size: int | None
    sampler: Any
    batch_sampler: Any
    drop_last: bool
    collate_fn: Callable[[Any], Any]
    generator: Any
    num_workers: int
    prefetch_factor: int
    persistent_workers: bool
    worker_init_fn: Callable[[int], Any] | None
    multiprocessing_context: Any
    timeout: float
    in_order: bool
    return_tensors: str
    pin_memory: bool
    output: Output
    pad_last: bool
    skips: bool
    like_torch: bool
    evens_ranks: bool = True

    @property
    def batched(self) -> bool:
        return self.batch_sampler is not None

    @property
    def processes(self) -> Processes:
        return Processes(self.output.sharding)

    @property
    def spans_processes(self) -> bool:
        return self.processes.are_several

    @property
    def refills(self) -> bool:
        """Whether later samples move up into the places of those that are skipped."""
        is_cut_by_size = self.batch_size is not None or not self.batched
        return self.skips and is_cut_by_size and not (self.spans_processes or self.keeps_steps)

    @property
    def keeps_steps(self) -> bool:
        """Whether it skips beside other ranks' loaders, and so must give each batch, and give it whole."""
        if not (self.skips and self.evens_ranks) or self.spans_processes:
            return False
        return (distributed.is_initialized() and distributed.get_world_size() > 1) or any(
            (getattr(sampler, count, None) or 1) > 1 and getattr(sampler, rank, None) is not None
            for sampler in self.samplers()
            # Accelerate has names of its own.
            for count, rank in (("num_replicas", "rank"), ("num_processes", "process_index"))
        )

    def count_batches(self) -> int:
        if not self.iterable:
            return len(self.batch_sampler if self.batched else self.sampler)
        full, rest = divmod(len(self.dataset), self.batch_size or 1)
        return full + bool(rest and not self.drop_last)

    def settings(self) -> dict[str, Any]:
        """What must be the same for a stored position to mean the same."""
        length = None
        with contextlib.suppress(TypeError):
            length = len(self.dataset)
        return {"dataset length": length, "batch_size": self.batch_size, "iterable": self.iterable}

    def samplers(self) -> Iterator[Any]:
        """The sampler that the loader iterates over, and then each that it wraps."""
        sampler, seen = self.batch_sampler if self.batched else self.sampler, set()
        while sampler is not None and id(sampler) not in seen:
            seen.add(id(sampler))
            yield sampler
            wrapped = (getattr(sampler, name, None) for name in ("sampler", "batch_sampler"))
            sampler = next((each for each in wrapped if each is not None), None)

    def rank(self) -> int:
        """The rank whose data this loader gives. A sampler's wins, since replicas may share their data."""
        if self.spans_processes:
            return 0
        for sampler in self.samplers():
            if isinstance(rank := getattr(sampler, "rank", None), int | np.integer) and rank >= 0:
                return int(rank)
        if distributed.is_initialized():
            return distributed.get_rank()
        # The hosts of a TPU pod are several processes without `jax.distributed`.
        return jax.process_index() if has_jax_started() else 0
