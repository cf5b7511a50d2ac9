"""The start of an epoch: its seed, and the jobs that its sampler gives."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from datarax_compat._random import stream
from datarax_compat.utils.data import _sampler_state
from datarax_compat.utils.data._checkpoint import EpochPosition, all_generators
from datarax_compat.utils.data._generators import LIBRARIES, Handle, loader_generators
from datarax_compat.utils.data._loaded import Loaded
from datarax_compat.utils.data._options import Options
from datarax_compat.utils.data._sampler_pass import SamplerPass, SamplerRecord, unshared
from datarax_compat.utils.data._seeding import owns_libraries
from native import Key
from native._pipeline.engine import (
    Job,
    Position,
    Prefetcher,
    check_alike,
    in_each_process,
    number_jobs,
    of_first_process,
    replay,
)

_COMPARED = 64
"""How many batches' indices processes compare. One is too few for a sampler that draws as it goes."""
_SAME_ON_EVERY_RANK = ("epoch", "seed", "num_replicas")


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


def begin(options: Options, kept_seed: int | None = None) -> Order:
    """Draw a new epoch's seed and order. `kept_seed` is that of torch's persistent workers."""
    generators = loader_generators(options)
    own = start = [handle.get() for handle in generators]
    if options.spans_processes:
        _check_alike(options, None, len(generators))
        # Every process follows the first, so that they agree on the order without being seeded alike.
        states = of_first_process(np.stack([np.frombuffer(state, np.uint8) for state in own]))
        start = [state.tobytes() for state in states]
    others = {name: handle.get() for name, handle in _watched(options).items() if not name.isdigit()}
    counters = _sampler_state.counters(options.samplers())
    epoch = EpochPosition(start, options.rank(), SamplerRecord(others), counters)
    with _kept(generators[:1] if start[0] != own[0] else []):
        if start != own:
            rewind(options, epoch)
        seed, sampling, jobs = open_sampler(options, epoch, kept_seed)
        prefetcher = Prefetcher[Loaded](jobs)
        # With no workers, torch leaves the sampler's draws until the first batch is asked for.
        if options.num_workers or not options.like_torch:
            prefetcher.peek()
    _check_order(options, prefetcher)
    return Order(seed, prefetcher, sampling, epoch)


def resume(options: Options, epoch: EpochPosition) -> Order:
    """Replay the sampler up to a stored position. Nothing before that is loaded, unless `discard` says so."""
    generators = loader_generators(options)
    if options.spans_processes:
        _check_alike(options, epoch, len(generators))
    rank, stored = options.rank(), epoch.position
    is_other = epoch.rank not in (None, rank)
    if is_other:
        _check_same_epoch(options, epoch, rank)
    # Version 1 doesn't say how far the sampler had drawn, so its own generators are left where replay ends.
    kept: list[Handle] = [*all_generators(options).values()] if epoch.sampler else [generators[0]]
    pulls, epoch.sampler = epoch.sampler and epoch.sampler.pulls, epoch.sampler or SamplerRecord()
    if is_other:
        epoch.sampler.start.clear()
    with _kept(kept):
        rewind(options, epoch)
        seed, sampling, jobs = open_sampler(options, epoch)
        discard = 0
        rest: list[Job] = []
        if is_other and (options.iterable or options.skips):
            # How many samples make up its batches differs by rank.
            discard, epoch.position, epoch.progress, epoch.turn = stored.batches, Position(), {}, 0
        elif is_other:
            epoch.position = replay(jobs, batches=stored.batches)[0]
        elif not options.iterable:
            reached, rest = replay(jobs, samples=stored.samples)
            if (reached.samples, reached.checksum) != (stored.samples, stored.checksum):
                raise _another_order(options, epoch, rank)
            stored.batches = stored.batches or reached.batches
        prefetcher = Prefetcher[Loaded](itertools.chain(rest, jobs))
        if not options.iterable:
            prefetcher.peek(len(rest) + max(pulls - sampling.pulls, 0) if pulls else 1)
    epoch.rank = rank
    _check_order(options, prefetcher)
    return Order(seed, prefetcher, sampling, epoch, discard)


def rewind(options: Options, epoch: EpochPosition) -> None:
    """Give the generators the states that they had at the epoch's start."""
    handles = all_generators(options)
    others = epoch.sampler.start if epoch.sampler else {}
    for name, state in [*zip(handles, epoch.start, strict=False), *others.items()]:
        handles[name].set(state)


@contextlib.contextmanager
def _kept(kept: Sequence[Handle]) -> Iterator[None]:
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
    if _sampler_state.are_built_in(samplers):
        handles = loader_generators(options) if _sampler_state.draws_as_it_goes(samplers) else []
        return {str(index): handle for index, handle in enumerate(handles) if index or len(handles) == 1}
    skipped = () if owns_libraries() else LIBRARIES
    return {name: handle for name, handle in all_generators(options).items() if name not in skipped}


def open_sampler(
    options: Options, epoch: EpochPosition, kept_seed: int | None = None
) -> tuple[int, SamplerPass, Iterator[Job]]:
    """The epoch's seed and jobs, drawn in torch's order from the generators as they are."""
    assert epoch.sampler is not None
    sampling = SamplerPass(epoch.sampler, _watched(options))
    sampler = () if options.iterable else next(options.samplers())
    sampling.open(sampler)
    seed = draw_seed(options) if kept_seed is None else kept_seed
    sampling.follow()
    if options.like_torch and options.num_workers and kept_seed is None:
        # torch asks the sampler a second time when it starts workers.
        sampling.open(sampler)
    sharding = options.output.sharding
    key = Key.of(seed).child(0 if sharding is not None else options.rank())
    if options.iterable:
        return seed, sampling, itertools.repeat(Job((), key))
    batches = (unshared(batch if options.batched else [batch]) for batch in sampling)
    if options.skips:
        # These aren't yet the batches: those are refilled from the samples that load, and then padded.
        return seed, sampling, number_jobs(batches, key, None)
    pad_to = options.batch_size or 0 if options.pad_last else 0
    return seed, sampling, number_jobs(batches, key, sharding, pad_to=pad_to)


def name_of_sampler(options: Options) -> str:
    is_wrapped = options.batch_size or not options.batched
    return type(options.sampler if is_wrapped else options.batch_sampler).__name__


def _changed_counters(epoch: EpochPosition, now: dict[str, int]) -> list[str]:
    return [
        f"its {name} was {value} and is now {now.get(path)}"
        for path, value in epoch.counters.items()
        if (name := path.partition(".")[2]) in _SAME_ON_EVERY_RANK and now.get(path) != value
    ]


def _another_order(options: Options, epoch: EpochPosition, rank: int) -> RuntimeError:
    fix = "Build it and call its set_epoch as before, and have it draw only from seeded generators."
    if epoch.rank is None and rank:
        fix += f" If the state is another rank's, rank {rank} needs its own."
    return RuntimeError(
        f"Can't resume exactly: {name_of_sampler(options)} now gives another order for the first "
        f"{epoch.position.samples} samples. {fix}"
    )


def _check_same_epoch(options: Options, epoch: EpochPosition, rank: int) -> None:
    """Another rank's checksum says nothing of this one's order, so the samplers' settings are compared."""
    if changed := _changed_counters(epoch, _sampler_state.counters(options.samplers())):
        raise RuntimeError(
            f"Can't resume rank {rank} exactly from rank {epoch.rank}'s state: {name_of_sampler(options)} "
            f"has changed, for {changed[0]}. Build it and call its set_epoch as before."
        )


def _check_alike(options: Options, resumed: EpochPosition | None, generators: int) -> None:
    if any(in_each_process([options.like_torch])[0]):
        raise ValueError(
            "like_torch=True draws from one stream, which processes that share a sharding can't share. Leave "
            "it out, or use a DistributedSampler in place of sharding."
        )
    batches = 0
    # A sampler needs no length, and an endless one may give one that is too large.
    with contextlib.suppress(TypeError, OverflowError):
        batches = options.count_batches()
    check_alike(
        {
            "dataset length": options.settings()["dataset length"],
            "batch_size": options.batch_size,
            "number of batches": batches,
            "number of generators": generators,
            "number of samples to resume after": resumed.position.samples if resumed else 0,
            "number of epochs to resume": resumed is not None,
        }
    )


def _check_order(options: Options, jobs: Prefetcher[Loaded]) -> None:
    if not options.spans_processes:
        return
    position = Position()
    for job in jobs.peek(_COMPARED):
        position.advance(job)
    if len(set(in_each_process([position.checksum])[0])) > 1:
        raise RuntimeError(
            "With sharding, every process must go through the same order, but their samplers disagree. "
            "Use shuffle=True, or seed the sampler alike in every process."
        )
