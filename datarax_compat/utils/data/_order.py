"""The start of an epoch: its seed, and the jobs that its sampler gives."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._random import stream
from datarax_compat.utils.data import _sampler_state
from datarax_compat.utils.data._checkpoint import EpochPosition, all_generators
from datarax_compat.utils.data._generators import LIBRARIES, Handle, loader_generators
from datarax_compat.utils.data._loaded import GO_ON, Loaded
from datarax_compat.utils.data._options import Options
from datarax_compat.utils.data._sampler_pass import Bookmark, SamplerPass, SamplerRecord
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
    record = SamplerRecord(others, states=_sampler_state.read_states(options.samplers()))
    epoch = EpochPosition(start, options.rank(), record, counters)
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


def resume(options: Options, epoch: EpochPosition, strict: bool) -> Order:
    """Bring the sampler to a stored position. Nothing before that is loaded, unless `discard` says so."""
    if options.spans_processes:
        _check_alike(options, epoch, len(loader_generators(options)))
    is_other = epoch.rank not in (None, options.rank())
    if is_other and strict and not (epoch.sampler and epoch.sampler.bookmark):
        _check_same_epoch(options, epoch, options.rank())
    order = _first_that_fits(options, epoch, is_other, strict)
    epoch.rank = options.rank()
    _check_order(options, order.jobs)
    return order


def _first_that_fits(options: Options, epoch: EpochPosition, is_other: bool, strict: bool) -> Order:
    record, samplers = epoch.sampler or SamplerRecord(), list(options.samplers())
    if record.ended:
        with _rewound(options, epoch, is_other):
            seed, sampling, _ = open_sampler(options, epoch, start=epoch.position.samples, samplers=[])
        return Order(seed, Prefetcher(()), sampling, epoch)
    bookmark = record.bookmark
    # Draws after the first batch can't be had again from the generators' states at the start.
    if bookmark and (is_other or not record.draws_late):
        order = _from_bookmark(options, epoch, bookmark, is_other)
        is_sure = is_other or _sampler_state.are_built_in(samplers)
        if is_sure or checksum_of_next(order.jobs) == bookmark.next_checksum:
            return order
    latest = _sampler_state.read_states(samplers) if record.states and not bookmark else {}
    order, reached = replay_epoch(options, epoch, is_other)
    if (reached.samples, reached.checksum) == (epoch.position.samples, epoch.position.checksum):
        # The training loop may have told the sampler things since the epoch began.
        if latest and not is_other and latest != _sampler_state.read_states(samplers):
            _sampler_state.write_states(samplers, latest)
        return order
    if bookmark:
        return _from_bookmark(options, epoch, bookmark, is_other, seed=order.seed)
    if strict:
        raise another_order(options, epoch, f"the first {epoch.position.samples} samples")
    epoch.position.samples, epoch.position.checksum = reached.samples, reached.checksum
    return order


def replay_epoch(options: Options, epoch: EpochPosition, is_other: bool) -> tuple[Order, Position]:
    """Run the sampler from the epoch's start up to its position. It also gives the position reached."""
    stored, pulls = epoch.position, epoch.sampler and epoch.sampler.pulls
    discard, reached, rest = 0, stored, list[Job]()
    with _rewound(options, epoch, is_other):
        assert epoch.sampler is not None
        _sampler_state.write_states(list(options.samplers()), epoch.sampler.states)
        if is_other and (options.iterable or options.skips):
            # How many samples make up its batches differs by rank.
            discard, epoch.position, epoch.progress, epoch.turn = stored.batches, Position(), {}, 0
            reached = epoch.position
        seed, sampling, jobs = open_sampler(options, epoch)
        if is_other and not (options.iterable or options.skips):
            reached = replay(jobs, batches=stored.batches)[0]
            stored.samples, stored.checksum = reached.samples, reached.checksum
        elif not (is_other or options.iterable):
            reached, rest = replay(jobs, samples=stored.samples)
            stored.batches = stored.batches or reached.batches
        prefetcher = Prefetcher[Loaded](itertools.chain(rest, jobs))
        if not options.iterable:
            prefetcher.peek(len(rest) + max(pulls - sampling.pulls, 0) if pulls else 1)
    return Order(seed, prefetcher, sampling, epoch, discard), reached


def _from_bookmark(
    options: Options, epoch: EpochPosition, bookmark: Bookmark, is_other: bool, seed: int | None = None
) -> Order:
    """The sampler is entered under the generators of the epoch's start, as it may shuffle there.

    Given the epoch's `seed`, it goes on under those of the checkpoint instead.
    """
    with _rewound(options, epoch, is_other) if seed is None else contextlib.nullcontext():
        _sampler_state.write_states(list(options.samplers()), bookmark.states)
        seed, sampling, jobs = open_sampler(options, epoch, seed, start=bookmark.samples)
        # Skipping samples can leave the position inside a batch of indices.
        inside = epoch.position.samples - bookmark.samples
        rest = [job._replace(start=epoch.position.samples) for job in replay(jobs, samples=inside)[1]]
        (prefetcher := Prefetcher[Loaded](itertools.chain(rest, jobs))).peek()
    return Order(seed, prefetcher, sampling, epoch)


def checksum_of_next(jobs: Prefetcher[Loaded]) -> int:
    position = Position()
    for job in jobs.peek():
        position.advance(job)
    return position.checksum


@contextlib.contextmanager
def _rewound(options: Options, epoch: EpochPosition, is_other: bool) -> Iterator[None]:
    """A block in which the generators are as they were at the epoch's start."""
    handles = all_generators(options)
    # Version 1 doesn't say how far the sampler had drawn, so its own generators are left where replay ends.
    kept = [*handles.values()] if epoch.sampler else [handles["0"]]
    epoch.sampler = epoch.sampler or SamplerRecord()
    if is_other:
        epoch.sampler.start.clear()
    with _kept(kept):
        rewind(options, epoch)
        yield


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
    sampling.open()
    seed = draw_seed(options) if kept_seed is None else kept_seed
    sampling.draws.follow()
    if options.like_torch and options.num_workers and kept_seed is None:
        # torch asks the sampler a second time when it starts workers.
        sampling.open()
    sharding = options.output.sharding
    key = Key.of(seed).child(0 if sharding is not None else options.rank())
    if options.iterable:
        return seed, sampling, itertools.repeat(Job((), key))
    if options.skips:
        # These aren't yet the batches: those are refilled from the samples that load, and then padded.
        return seed, sampling, number_jobs(sampling, key, None, start)
    pad_to = options.batch_size or 0 if options.pad_last else 0
    return seed, sampling, number_jobs(sampling, key, sharding, start, pad_to)


def name_of_sampler(options: Options) -> str:
    is_wrapped = options.batch_size or not options.batched
    return type(options.sampler if is_wrapped else options.batch_sampler).__name__


def _changed_counters(epoch: EpochPosition, now: dict[str, int]) -> list[str]:
    return [
        f"its {name} was {value} and is now {now.get(path)}"
        for path, value in epoch.counters.items()
        if (name := path.partition(".")[2]) in _SAME_ON_EVERY_RANK and now.get(path) != value
    ]


def another_order(options: Options, epoch: EpochPosition, part: str) -> RuntimeError:
    fix = "Build it and call its set_epoch as before, and have it draw only from seeded generators."
    if epoch.rank is None and (rank := options.rank()):
        fix += f" If the state is another rank's, rank {rank} needs its own."
    return RuntimeError(
        f"Can't resume exactly: {name_of_sampler(options)} now gives another order for {part}. {fix} {GO_ON}"
    )


def _check_same_epoch(options: Options, epoch: EpochPosition, rank: int) -> None:
    """Another rank's checksum says nothing of this one's order, so the samplers' settings are compared."""
    if changed := _changed_counters(epoch, _sampler_state.counters(options.samplers())):
        raise RuntimeError(
            f"Can't resume rank {rank} exactly from rank {epoch.rank}'s state: {name_of_sampler(options)} "
            f"has changed, for {changed[0]}. Build it and call its set_epoch as before. {GO_ON}"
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
