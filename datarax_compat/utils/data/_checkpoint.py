"""A loader's position in its epochs, and the stored form of that.

Version 2 adds to version 1: the rank, the number of batches, what replaying the sampler needs, the generators
that the user's sampler draws from, and what a stateful dataset carries from one pass to the next.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from datarax_compat.utils.data._generators import (
    Handle,
    loader_generators,
    other_generators,
    seed_of,
)
from datarax_compat.utils.data._iterable import is_stateful
from datarax_compat.utils.data._loaded import Progress
from datarax_compat.utils.data._options import Options
from datarax_compat.utils.data._sampler_pass import SamplerRecord
from native._pipeline.engine import Envelope, Position, stored_count

_ENVELOPE = Envelope("DataLoader", 2)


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


@dataclasses.dataclass
class Checkpoint:
    """What a stored state holds beside the generators' states.

    Attributes:
        epoch: the one to go on with, if one had begun.
        counters: the samplers' integer attributes that have changed since the loader was made, as the next
            pass over them must find them.
        drawn_from: the names of the `other_generators` that the sampler has drawn from.
        carried: for each worker that keeps a stateful dataset, its state at the end of its last pass.
        persistent: the latest epoch's `EpochConfig.persistent`.
    """

    epoch: EpochPosition | None = None
    counters: dict[str, int] = dataclasses.field(default_factory=dict)
    drawn_from: set[str] = dataclasses.field(default_factory=set)
    carried: dict[int, Any] = dataclasses.field(default_factory=dict)
    persistent: tuple[int, int] | None = None


def all_generators(options: Options) -> dict[str, Handle]:
    """The loader's generators, named by their indices, and the others."""
    own = {str(index): handle for index, handle in enumerate(loader_generators(options))}
    return {**own, **other_generators(options)}


def dump(options: Options, checkpoint: Checkpoint) -> dict[str, Any]:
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
        persistent=checkpoint.persistent and [str(checkpoint.persistent[0]), checkpoint.persistent[1]],
        epoch=None if epoch is None or epoch.over else _dump_epoch(epoch, handles),
    )


def _dump_epoch(epoch: EpochPosition, handles: dict[str, Handle]) -> dict[str, Any]:
    record, sampler = epoch.sampler, None
    if record is not None:
        start = {name: handles[name].encode(state) for name, state in record.start.items() if name in handles}
        sampler = {"start": start, "pulls": record.pulls, "parted": sorted(record.parted)}
    return {
        "start": list(map(handles["0"].encode, epoch.start)),
        "rank": epoch.rank,
        "sampler": sampler,
        "counters": dict(epoch.counters),
        **dataclasses.asdict(epoch.position),
        "workers": epoch.workers,
        "turn": epoch.turn,
        "progress": [[worker, *progress] for worker, progress in epoch.progress.items()],
    }


def load(options: Options, stored: Any) -> Checkpoint:
    """Check all of `stored`, and then set the generators."""
    handles, count = all_generators(options), len(loader_generators(options))
    with _ENVELOPE.reading(stored) as version:
        stored = _from_version_1(stored) if version == 1 else stored
        own = list(map(handles["0"].decode, stored["generators"]))
        saved = {**stored["settings"], "number of generators": len(own)}
    _ENVELOPE.check_settings(saved, {**options.settings(), "number of generators": count})
    with _ENVELOPE.reading(stored):
        others = {name: handles[name].decode(state) for name, state in stored["other_generators"].items()}
        epoch = None if stored["epoch"] is None else _load_epoch(stored["epoch"], handles, count)
        carried = {stored_count(worker): state for worker, state in stored["carried"]}
        checkpoint = Checkpoint(epoch, _load_counters(stored["counters"]), set(others), carried)
        if (persistent := stored.get("persistent")) is not None:
            # The seed is stored as text, since not every reader of JSON keeps 63 bits.
            checkpoint.persistent = stored_count(int(persistent[0])), stored_count(persistent[1])
        rank = None if stored["rank"] is None else stored_count(stored["rank"])
    if rank not in (None, options.rank()):
        _check_fits_other_rank(options, checkpoint, own, rank)
    for name, state in [*zip(handles, own, strict=False), *others.items()]:
        handles[name].set(state)
    return checkpoint


def _from_version_1(stored: Mapping[str, Any]) -> dict[str, Any]:
    epoch = stored["epoch"]
    if epoch is not None:
        progress = [[*each, False] for each in epoch["progress"]]
        epoch = {**epoch, "rank": None, "sampler": None, "counters": {}, "batches": 0, "progress": progress}
    return {**stored, "rank": None, "other_generators": {}, "counters": {}, "carried": [], "epoch": epoch}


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
    return EpochPosition(
        start,
        None if stored["rank"] is None else stored_count(stored["rank"]),
        record,
        _load_counters(stored["counters"]),
        Position(*(stored_count(stored[name]) for name in ("batches", "samples", "checksum"))),
        stored_count(stored["workers"]),
        {
            stored_count(worker): Progress(stored_count(samples), stored_count(digest), state, bool(ended))
            for worker, samples, digest, state, ended in stored["progress"]
        },
        stored_count(stored["turn"]),
    )


def _load_counters(stored: Any) -> dict[str, int]:
    return {str(name): int(value) for name, value in stored.items()}


def _check_fits_other_rank(options: Options, checkpoint: Checkpoint, states: list[bytes], rank: Any) -> None:
    """One rank's state stands for another's only if both have drawn from the same generators' states."""
    seeds = [
        (seed_of(handle.get()), seed_of(state))
        for handle, state in zip(loader_generators(options), states, strict=True)
    ]
    here, problem, fix = options.rank(), "", ""
    if unlike := [(ours, theirs) for ours, theirs in seeds if ours != theirs]:
        problem = f"rank {here}'s seed is {unlike[0][0]}, and rank {rank}'s was {unlike[0][1]}"
        fix = "Call manual_seed with the run's one seed on every rank before load_state_dict. Or else "
    elif checkpoint.drawn_from:
        problem = (
            f"the sampler draws from {' and '.join(sorted(checkpoint.drawn_from))}, which may differ by rank"
        )
    elif options.iterable and is_stateful(options.dataset) and (checkpoint.carried or checkpoint.epoch):
        problem = f"it holds the dataset's own state on rank {rank}"
    if problem:
        own = f"{'save' if fix else 'Save'} each rank's state_dict(), and load it on that rank."
        raise ValueError(f"The state is rank {rank}'s, and can't resume rank {here}: {problem}. {fix}{own}")
