"""The start of an epoch: its seed, and the jobs that its sampler gives."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._random import stream
from datarax_compat.utils.data._loader.messages import Loaded
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.order import sampler_state
from datarax_compat.utils.data._loader.order.checkpoint import EpochPosition, all_generators
from datarax_compat.utils.data._loader.order.generators import LIBRARIES, Handle, loader_generators
from datarax_compat.utils.data._loader.order.old_order import follow_old_order
from datarax_compat.utils.data._loader.order.sampler_pass import SamplerPass, SamplerRecord
from datarax_compat.utils.data._loader.order.seeding import owns_libraries
from datarax_compat.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from native import Key
from native._pipeline.job import Job
from native._pipeline.prefetch import Prefetcher


class Order(NamedTuple):
    """An epoch that is ready to load.

    Attributes:
        discard: how many batches to load and drop, where that is the only way to a stored position.
    """

    seed: int
    jobs: Prefetcher[Loaded]
    sampler: SamplerPass
    epoch: EpochPosition
    discard: int = 0


def draw_seed(options: Options) -> int:
    return stream(options.generator).random_int64()


def begin(options: Options, kept_seed: int | None = None, after_load: bool = False) -> Order:
    """Draw a new epoch's seed and order. `kept_seed` is that of torch's persistent workers."""
    generators = loader_generators(options)
    own = start = [handle.get() for handle in generators]
    if options.spans_processes:
        check_processes_alike(options, None, len(generators))
        # Every process follows the first, so that they agree on the order without being seeded alike.
        states = options.processes.of_first(np.stack([np.frombuffer(state, np.uint8) for state in own]))
        start = [state.tobytes() for state in states]
    others = {name: handle.get() for name, handle in _watched(options).items() if not name.isdigit()}
    counters = sampler_state.counters(options.samplers())
    record = SamplerRecord(others, states=sampler_state.read_states(options.samplers()))
    epoch = EpochPosition(start, options.rank(), record, counters)
    with kept_as_they_are(generators[:1] if start[0] != own[0] else []):
        if start != own:
            rewind(options, epoch)
        seed, sampling, jobs = open_sampler(options, epoch, kept_seed)
        sampling.may_be_spent = after_load and bool(record.states)
        prefetcher = Prefetcher[Loaded](jobs)
        # With no workers, torch leaves the sampler's draws until the first batch is asked for.
        if options.num_workers or not options.like_torch:
            prefetcher.peek()
    check_same_order(options, prefetcher)
    return Order(seed, prefetcher, sampling, epoch)


def rewind(options: Options, epoch: EpochPosition) -> None:
    """Give the generators the states that they had at the epoch's start."""
    handles = all_generators(options)
    others = epoch.sampler.start if epoch.sampler else {}
    for name, state in [*zip(handles, epoch.start, strict=False), *others.items()]:
        handles[name].set(state)


@contextlib.contextmanager
def kept_as_they_are(kept: Sequence[Handle]) -> Iterator[None]:
    """Afterwards, put these generators back as they were."""
    before = [handle.get() for handle in kept]
    try:
        yield
    finally:
        for handle, state in zip(kept, before, strict=True):
            if handle.get() != state:
                handle.set(state)


def _watched(options: Options) -> dict[str, Handle]:
    """The generators that the sampler may draw from after its first batch."""
    samplers = list(options.samplers())
    if options.like_torch:
        return {}
    if sampler_state.are_built_in(samplers):
        handles = loader_generators(options) if sampler_state.draws_as_it_goes(samplers) else []
        return {str(index): handle for index, handle in enumerate(handles) if index or len(handles) == 1}
    skipped = () if owns_libraries() else LIBRARIES
    return {name: handle for name, handle in all_generators(options).items() if name not in skipped}


def open_sampler(
    options: Options,
    epoch: EpochPosition,
    kept_seed: int | None = None,
    start: int = 0,
    samplers: list[Any] | None = None,
) -> tuple[int, SamplerPass, Iterator[Job]]:
    """The epoch's seed and its jobs from the position `start` on, drawn in torch's order."""
    assert epoch.sampler is not None
    if samplers is None:
        samplers = [] if options.iterable else list(options.samplers())
    sampling = SamplerPass(samplers, options.batched, epoch.sampler, _watched(options), epoch.position)
    sampling.samples = start
    table = follow_old_order(options, epoch.old_seeds)
    sampling.open()
    seed = draw_seed(options) if kept_seed is None else kept_seed
    sampling.draws.follow()
    if options.like_torch and options.num_workers and kept_seed is None:
        # torch asks the sampler a second time when it starts workers.
        sampling.open()
    sharding = options.output.sharding
    key = Key.of(seed).child(options.rank())
    if options.iterable:
        return seed, sampling, itertools.repeat(Job((), key))
    # With refilling, these aren't yet the batches: those are made of the samples that load, and then padded.
    pad_to = options.batch_size or 0 if options.pad_last and not options.refills else 0
    jobs = Job.each(sampling, key, None if options.refills else sharding, start, pad_to)
    return seed, sampling, jobs if table is None else (job.moved(table) for job in jobs)


def check_processes_alike(options: Options, resumed: EpochPosition | None, generators: int) -> None:
    if any(options.processes.gather([options.like_torch])[0]):
        raise ValueError(
            "like_torch=True draws from one stream, which processes that share a sharding can't share. Leave "
            "it out, or use a DistributedSampler in place of sharding."
        )
    batches = 0
    # A sampler needs no length, and an endless one may give one that is too large.
    with contextlib.suppress(TypeError, OverflowError):
        batches = options.count_batches()
    options.processes.check_alike(
        {
            "dataset length": options.settings()["dataset length"],
            "batch_size": options.batch_size,
            "number of batches": batches,
            "number of generators": generators,
            "number of samples to resume after": resumed.position.samples if resumed else 0,
            "number of epochs to resume": resumed is not None,
        }
    )


def check_same_order(options: Options, jobs: Prefetcher[Loaded]) -> None:
    if options.spans_processes:
        # These follow from the first process's generators alone.
        is_usual = set(map(type, options.samplers())) <= {BatchSampler, RandomSampler, SequentialSampler}
        jobs.check_with(options.processes.check_same_order, throughout=not is_usual)
