"""A loader's position in its epochs, and the stored form of that.

Version 2 adds to version 1: the rank, the number of batches, what replaying the sampler needs, the generators
that the user's sampler draws from, and what a stateful dataset carries from one pass to the next.
Version 3 adds the samplers' own states, the earlier epochs that a replay needs, and a stream's generators.
It also adds what a stream with no state of its own remembers of its passes.
Its indices into the class folders of shards are in `ImageFolder`'s order.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from datarax_compat.utils.data._loader.messages import GO_ON, Progress, StreamDraws
from datarax_compat.utils.data._loader.options import Options, is_stateful
from datarax_compat.utils.data._loader.order import stored_values
from datarax_compat.utils.data._loader.order.generators import (
    Handle,
    coded_states,
    loader_generators,
    other_generators,
    seed_of,
)
from datarax_compat.utils.data._loader.order.old_order import old_order_of
from datarax_compat.utils.data._loader.order.remembered import EarlierPass, Remembered
from datarax_compat.utils.data._loader.order.sampler_pass import Bookmark, SamplerRecord
from datarax_compat.utils.data._loader.order.sampler_state import States, are_built_in
from native._pipeline.checkpoint import Envelope, Position

_ENVELOPE = Envelope("DataLoader", 3)
stored_count = _ENVELOPE.count


@dataclasses.dataclass
class EpochPosition:
    """An epoch that has begun, and how much of it has been delivered.

    Attributes:
        start: the states of the loader's generators just before it drew its seed and its order.
        rank: whose epoch it is. None in a state of version 1.
        sampler: None in a state of version 1.
        counters: the samplers' integer attributes at the start.
        workers, progress, turn: for an iterable dataset, the number of passes over it, how far each has come,
            and which gives the next batch.
        old_seeds: whether it began before version 3, which matters to a stream and to `old_order`.
    """

    start: list[bytes]
    rank: int | None
    sampler: SamplerRecord | None
    counters: dict[str, int]
    position: Position = dataclasses.field(default_factory=Position)
    workers: int = 0
    progress: dict[int, Progress] = dataclasses.field(default_factory=dict)
    turn: int = 0
    over: bool = False
    old_seeds: bool = False


@dataclasses.dataclass
class Checkpoint:
    """What a stored state holds beside the generators' states.

    Attributes:
        epoch: the one to go on with, if one had begun.
        counters: the samplers' integer attributes that have changed since the loader was made, as the next
            pass over them must find them.
        drawn_from: the names of the `other_generators` that the sampler has drawn from.
        carried: for each worker that keeps a stateful dataset, its state at the end of its last pass.
        remembered: likewise for any other stream, what its passes have left in it, if anything.
        persistent: the latest epoch's `EpochConfig.persistent`.
        stream_generators: as in `EpochConfig`.
        stream_drew: whether a stream has drawn from generators that live on, and so may differ by rank.
        earlier: the epochs that changed a sampler with no `state_dict`, and must be replayed to restore it.
        samplers: the samplers' own states.
        first_states: a checksum of those when the run began, by which another rank knows if they fit it.
        is_old: whether it was stored before version 3.
    """

    epoch: EpochPosition | None = None
    counters: dict[str, int] = dataclasses.field(default_factory=dict)
    drawn_from: set[str] = dataclasses.field(default_factory=set)
    carried: dict[int, Any] = dataclasses.field(default_factory=dict)
    persistent: tuple[int, int] | None = None
    stream_generators: dict[int, dict[str, Any]] = dataclasses.field(default_factory=dict)
    stream_drew: bool = False
    earlier: list[EpochPosition] = dataclasses.field(default_factory=list)
    samplers: States = dataclasses.field(default_factory=dict)
    first_states: int | None = None
    remembered: dict[int, Remembered] = dataclasses.field(default_factory=dict)
    is_old: bool = False


def all_generators(options: Options) -> dict[str, Handle]:
    """The loader's generators, named by their indices, and the others."""
    own = {str(index): handle for index, handle in enumerate(loader_generators(options))}
    return {**own, **other_generators(options)}


def dump_checkpoint(options: Options, checkpoint: Checkpoint) -> dict[str, Any]:
    handles, epoch = all_generators(options), checkpoint.epoch
    return _ENVELOPE.seal(
        options.settings(),
        rank=options.rank(),
        generators=[handle.encode(handle.get()) for handle in loader_generators(options)],
        other_generators={
            name: handles[name].encode(handles[name].get())
            for name in sorted(checkpoint.drawn_from & other_generators(options).keys())
        },
        counters=dict(checkpoint.counters),
        carried=[list(pair) for pair in checkpoint.carried.items()],
        remembered=[list(pair) for pair in checkpoint.remembered.items()],
        persistent=checkpoint.persistent and [str(checkpoint.persistent[0]), checkpoint.persistent[1]],
        stream_generators=[
            [worker, coded_states(each)] for worker, each in checkpoint.stream_generators.items()
        ],
        stream_drew=checkpoint.stream_drew,
        earlier=[_dump_epoch(each, handles) for each in checkpoint.earlier],
        samplers=checkpoint.samplers,
        first_states=checkpoint.first_states,
        epoch=None if epoch is None or epoch.over else _dump_epoch(epoch, handles),
    )


def _dump_epoch(epoch: EpochPosition, handles: dict[str, Handle]) -> dict[str, Any]:
    record, sampler = epoch.sampler, None
    if record is not None:
        start = {name: handles[name].encode(state) for name, state in record.start.items() if name in handles}
        bookmark = record.bookmark and list(record.bookmark)
        sampler = {**vars(record), "start": start, "parted": sorted(record.parted), "bookmark": bookmark}
    return {
        "start": list(map(handles["0"].encode, epoch.start)),
        "rank": epoch.rank,
        "sampler": sampler,
        "counters": dict(epoch.counters),
        **dataclasses.asdict(epoch.position),
        "workers": epoch.workers,
        "turn": epoch.turn,
        "progress": [[worker, *_dump_progress(progress)] for worker, progress in epoch.progress.items()],
        "old_seeds": epoch.old_seeds,
    }


def _dump_progress(progress: Progress) -> list[Any]:
    draws = progress.draws
    stored = draws and [*map(coded_states, draws[:-1]), list(draws.parted)]
    return [*progress[:4], stored, progress.earlier_states]


def _load_progress(samples: Any, digest: Any, state: Any, ended: Any, draws: Any, earlier: Any) -> Progress:
    if draws is not None:
        start, before, after, now = (coded_states(states, "decode") for states in draws[:-1])
        draws = StreamDraws(start, before, after, now, list(map(str, draws[-1])))
    return Progress(stored_count(samples), stored_count(digest), state, bool(ended), draws, earlier)


def load_checkpoint(options: Options, stored: Any, first_states: int, strict: bool) -> Checkpoint:
    """Check all of `stored`, and then set the generators. `first_states` is this loader's."""
    handles, count = all_generators(options), len(loader_generators(options))
    with _ENVELOPE.reading(stored) as version:
        stored = _from_version_1(stored) if version == 1 else stored
        stored = _from_version_2(stored) if version <= 2 else stored
        own = list(map(handles["0"].decode, stored["generators"]))
        saved = {**stored["settings"], "number of generators": len(own)}
    _ENVELOPE.check_settings(saved, {**options.settings(), "number of generators": count})
    if version <= 2 and strict:
        try:
            old_order_of(options)
        except ValueError as error:
            raise ValueError(f"{error} {GO_ON}") from None
    with _ENVELOPE.reading(stored):
        others = {name: handles[name].decode(state) for name, state in stored["other_generators"].items()}
        epoch = None if stored["epoch"] is None else _load_epoch(stored["epoch"], handles, count)
        carried = {stored_count(worker): state for worker, state in stored["carried"]}
        checkpoint = Checkpoint(epoch, _load_counters(stored["counters"]), set(others), carried)
        checkpoint.is_old = version <= 2
        if (persistent := stored["persistent"]) is not None:
            # The seed is stored as text, since not every reader of JSON keeps 63 bits.
            checkpoint.persistent = stored_count(int(persistent[0])), stored_count(persistent[1])
        checkpoint.stream_generators = {
            stored_count(worker): coded_states(states, "decode")
            for worker, states in stored["stream_generators"]
        }
        checkpoint.remembered = {
            stored_count(worker): _load_remembered(**each) for worker, each in stored["remembered"]
        }
        checkpoint.stream_drew = bool(stored["stream_drew"])
        checkpoint.earlier = [_load_epoch(each, handles, count) for each in stored["earlier"]]
        checkpoint.samplers, checkpoint.first_states = (
            _load_states(stored["samplers"]),
            stored["first_states"],
        )
        rank = None if stored["rank"] is None else stored_count(stored["rank"])
    if rank not in (None, options.rank()):
        _check_fits_other_rank(options, checkpoint, own, rank, first_states)
    for name, state in [*zip(handles, own, strict=False), *others.items()]:
        handles[name].set(state)
    return checkpoint


def _from_version_1(stored: Mapping[str, Any]) -> dict[str, Any]:
    epoch = stored["epoch"]
    if epoch is not None:
        progress = [[*each, False] for each in epoch["progress"]]
        epoch = {**epoch, "rank": None, "sampler": None, "counters": {}, "batches": 0, "progress": progress}
    return {**stored, "rank": None, "other_generators": {}, "counters": {}, "carried": [], "epoch": epoch}


def _from_version_2(stored: Mapping[str, Any]) -> dict[str, Any]:
    epoch = stored["epoch"]
    if epoch is not None:
        new: dict[str, Any] = {"states": {}, "bookmark": None, "draws_late": False, "ended": False}
        sampler = epoch["sampler"] and {**epoch["sampler"], **new}
        progress = [[*each, None, None] for each in epoch["progress"]]
        epoch = {**epoch, "sampler": sampler, "progress": progress, "old_seeds": True}
    streams: dict[str, Any] = {"persistent": None, "stream_generators": [], "stream_drew": False}
    streams["remembered"] = []
    return {**stored, **streams, "earlier": [], "samplers": {}, "first_states": None, "epoch": epoch}


def _load_remembered(passes: Any, values: Any, unfinished: Any, from_loop: Any) -> Remembered:
    earlier = [
        EarlierPass(
            paths=list(each["paths"]),
            values=dict(each["values"]),
            samples=each["samples"] and stored_count(each["samples"]),
            draws=each["draws"],
        )
        for each in passes
    ]
    return Remembered(
        passes=earlier, values=dict(values), unfinished=list(unfinished), from_loop=dict(from_loop)
    )


def _load_states(stored: Any) -> States:
    for state in stored.values():
        stored_values.decode(state)
    return {str(stored_count(int(depth))): state for depth, state in stored.items()}


def _load_epoch(stored: Any, handles: dict[str, Handle], generators: int) -> EpochPosition:
    start = list(map(handles["0"].decode, stored["start"]))
    if len(start) != generators:
        raise ValueError("the epoch has another number of generators")
    record = None
    if (sampler := stored["sampler"]) is not None:
        # torch may not be imported in this process, and then the sampler doesn't draw from it.
        states = {name: state for name, state in sampler["start"].items() if name in handles}
        states = {name: handles[name].decode(state) for name, state in states.items()}
        record = SamplerRecord(states, stored_count(sampler["pulls"]), set(map(str, sampler["parted"])))
        record.states, record.draws_late = _load_states(sampler["states"]), bool(sampler["draws_late"])
        record.ended = bool(sampler["ended"])
        if (mark := sampler["bookmark"]) is not None:
            record.bookmark = Bookmark(stored_count(mark[0]), _load_states(mark[1]), stored_count(mark[2]))
    return EpochPosition(
        start,
        None if stored["rank"] is None else stored_count(stored["rank"]),
        record,
        _load_counters(stored["counters"]),
        Position(*(stored_count(stored[name]) for name in ("batches", "samples", "checksum"))),
        stored_count(stored["workers"]),
        {stored_count(worker): _load_progress(*progress) for worker, *progress in stored["progress"]},
        stored_count(stored["turn"]),
        old_seeds=bool(stored["old_seeds"]),
    )


def _load_counters(stored: Any) -> dict[str, int]:
    return {str(name): int(value) for name, value in stored.items()}


def _check_fits_other_rank(
    options: Options, checkpoint: Checkpoint, states: list[bytes], rank: Any, first_states: int
) -> None:
    """One rank's state stands for another's only if both have drawn from the same generators' states."""
    seeds = [
        (seed_of(handle.get()), seed_of(state))
        for handle, state in zip(loader_generators(options), states, strict=True)
    ]
    here, problem, fix = options.rank(), "", ""
    if unlike := [(ours, theirs) for ours, theirs in seeds if ours != theirs]:
        problem = f"rank {here}'s seed is {unlike[0][0]}, and rank {rank}'s was {unlike[0][1]}"
        fix = "Call manual_seed with the run's one seed on every rank before load_state_dict. Or else "
    elif checkpoint.stream_drew:
        problem = "the stream has drawn from generators that outlive its pass, which may differ by rank"
    elif checkpoint.samplers and checkpoint.first_states != first_states:
        problem = f"it holds the sampler's own state, which began as another on rank {rank}"
    elif not are_built_in(options.samplers()) and not all(
        map(stored_values.is_counts, checkpoint.samplers.values())
    ):
        problem = f"it holds the sampler's own state, which may have rank {rank}'s indices in it"
    elif checkpoint.drawn_from:
        problem = (
            f"the sampler draws from {' and '.join(sorted(checkpoint.drawn_from))}, which may differ by rank"
        )
    elif options.iterable and _holds_more_than_counts(options, checkpoint):
        problem = f"it holds the dataset's own state on rank {rank}"
    if problem:
        own = f"{'save' if fix else 'Save'} each rank's state_dict(), and load it on that rank."
        raise ValueError(f"The state is rank {rank}'s, and can't resume rank {here}: {problem}. {fix}{own}")


def _holds_more_than_counts(options: Options, checkpoint: Checkpoint) -> bool:
    if is_stateful(options.dataset):
        return bool(checkpoint.carried or checkpoint.epoch)
    # Another rank replays the pass from its start, for which what an ended one has left comes too late.
    progress = checkpoint.epoch.progress if checkpoint.epoch else {}
    return any(
        (worker in progress and progress[worker].ended)
        or any({list, str} & set(map(type, each["values"].values())) for each in [last, *last["passes"]])
        for worker, last in checkpoint.remembered.items()
    )
