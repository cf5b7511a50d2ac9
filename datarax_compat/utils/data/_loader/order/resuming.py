"""Bringing a sampler back to a stored position."""

import contextlib
import itertools
from collections.abc import Iterator

import native
from datarax_compat.utils.data._loader.messages import GO_ON, Loaded
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.order import sampler_state
from datarax_compat.utils.data._loader.order.checkpoint import EpochPosition, all_generators
from datarax_compat.utils.data._loader.order.generators import loader_generators
from datarax_compat.utils.data._loader.order.sampler_pass import Bookmark, SamplerRecord
from datarax_compat.utils.data._loader.order.start import (
    Order,
    check_processes_alike,
    check_same_order,
    kept_as_they_are,
    open_sampler,
    rewind,
)
from native._pipeline.checkpoint import Position
from native._pipeline.job import Job
from native._pipeline.prefetch import Prefetcher

_SAME_ON_EVERY_RANK = ("epoch", "seed", "num_replicas")


def resume(options: Options, epoch: EpochPosition, strict: bool) -> Order:
    """Bring the sampler to a stored position. Nothing before that is loaded, unless `discard` says so."""
    if options.spans_processes:
        check_processes_alike(options, epoch, len(loader_generators(options)))
    is_other = epoch.rank not in (None, options.rank())
    if is_other and strict and not (epoch.sampler and epoch.sampler.bookmark):
        _check_same_epoch(options, epoch, options.rank())
    order = _first_that_fits(options, epoch, is_other, strict)
    epoch.rank = options.rank()
    check_same_order(options, order.jobs)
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
        is_sure = is_other or sampler_state.are_built_in(samplers)
        if is_sure or checksum_of_next(order.jobs) == bookmark.next_checksum:
            return order
    latest = sampler_state.read_states(samplers) if record.states and not bookmark else {}
    order, reached = replay_epoch(options, epoch, is_other)
    if (reached.samples, reached.checksum) == (epoch.position.samples, epoch.position.checksum):
        # The training loop may have told the sampler things since the epoch began.
        if latest and not is_other and latest != sampler_state.read_states(samplers):
            sampler_state.write_states(samplers, latest)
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
        sampler_state.write_states(list(options.samplers()), epoch.sampler.states)
        if epoch.old_seeds and not epoch.sampler.states:
            # The next checkpoint holds their states as they are then, so it needs these too.
            epoch.sampler.states = sampler_state.read_states(options.samplers())
        if is_other and (options.iterable or options.refills):
            # How many samples make up its batches differs by rank.
            discard, epoch.position, epoch.progress, epoch.turn = stored.batches, Position(), {}, 0
            reached = epoch.position
        seed, sampling, jobs = open_sampler(options, epoch)
        sampling.may_be_spent = bool(epoch.sampler.states)
        if is_other and not (options.iterable or options.refills):
            reached = Position.replay(jobs, batches=stored.batches)[0]
            stored.samples, stored.checksum = reached.samples, reached.checksum
        elif not (is_other or options.iterable):
            reached, rest = Position.replay(jobs, samples=stored.samples)
            stored.batches = stored.batches or reached.batches
        prefetcher = Prefetcher[Loaded](itertools.chain(_shared(options, rest), jobs))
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
        sampler_state.write_states(list(options.samplers()), bookmark.states)
        seed, sampling, jobs = open_sampler(options, epoch, seed, start=bookmark.samples)
        sampling.may_be_spent = not bookmark.samples
        # Skipping samples can leave the position inside a batch of indices.
        inside = epoch.position.samples - bookmark.samples
        rest = [
            job._replace(start=epoch.position.samples) for job in Position.replay(jobs, samples=inside)[1]
        ]
        (prefetcher := Prefetcher[Loaded](itertools.chain(_shared(options, rest), jobs))).peek()
    return Order(seed, prefetcher, sampling, epoch)


def _shared(options: Options, rest: list[Job]) -> list[Job]:
    """One process that skipped samples may have stopped inside a batch. Several need its rest filled up."""
    is_filled = options.spans_processes or (options.keeps_steps and options.pad_last)
    if not (is_filled and (size := options.batch_size)):
        return rest
    rows = native.local_rows(options.output.sharding, size)
    return [
        job._replace(
            indices=[job.indices[row % job.size] for row in range(size)],
            moved_to=job.moved_to and [job.moved_to[row % job.size] for row in range(size)],
            rows=rows,
        )
        for job in rest
    ]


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
    with kept_as_they_are(kept):
        rewind(options, epoch)
        yield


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
    if changed := _changed_counters(epoch, sampler_state.counters(options.samplers())):
        raise RuntimeError(
            f"Can't resume rank {rank} exactly from rank {epoch.rank}'s state: {name_of_sampler(options)} "
            f"has changed, for {changed[0]}. Build it and call its set_epoch as before. {GO_ON}"
        )
