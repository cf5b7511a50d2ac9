"""A loader's place in an epoch, and the stored form of that."""

import base64
import dataclasses
import operator
import sys
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datarax_compat._random import default_generator
from datarax_compat._random.state import State
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.utils.data._streams import Progress
from datarax_compat.utils.data._tasks import Task, add_to_checksum

VERSION = 1
_STATE_BYTES = 5056


@dataclasses.dataclass
class Place:
    """An epoch that has begun.

    Attributes:
        start: the generators' states just before it drew its seed and its order.
        samples: how many of the sampler's indices its batches have covered.
        checksum: of those indices, by which a resumed run knows that its order is the same.
        workers, progress, turn: for an iterable dataset, the number of passes over it, how far each has come,
            and which gives the next batch.
    """

    start: list[np.ndarray]
    samples: int = 0
    checksum: int = 0
    workers: int = 0
    progress: dict[int, Progress] = dataclasses.field(default_factory=dict)
    turn: int = 0
    over: bool = False

    def advance(self, task: Task) -> None:
        self.samples += task.size
        self.checksum = add_to_checksum(self.checksum, task.indices[: task.size])


def generators_of(loader: Any) -> list[Any]:
    """The process-wide generator, and then each that the loader or its samplers were given."""
    owners = [loader, loader.sampler, loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None)]
    found = [default_generator, *(getattr(owner, "generator", None) for owner in owners)]
    return list({id(each): each for each in found if hasattr(each, "get_state")}.values())


def states_of(generators: Sequence[Any]) -> list[np.ndarray]:
    return [as_numpy(generator.get_state()) for generator in generators]


def set_states(generators: Sequence[Any], states: Sequence[np.ndarray]) -> None:
    for generator, state in zip(generators, states, strict=True):
        ours = isinstance(generator, type(default_generator))
        generator.set_state(Tensor._wrap(state) if ours else sys.modules["torch"].from_numpy(state.copy()))


def dump(settings: dict[str, Any], generators: Sequence[Any], place: Place | None) -> dict[str, Any]:
    epoch = None
    if place is not None and not place.over:
        epoch = {
            "start": list(map(_encode, place.start)),
            **{name: getattr(place, name) for name in ("samples", "checksum", "workers", "turn")},
            "progress": [[worker, *progress] for worker, progress in place.progress.items()],
        }
    now = list(map(_encode, states_of(generators)))
    return {"version": VERSION, "settings": settings, "generators": now, "epoch": epoch}


def load(stored: Any, settings: dict[str, Any], generators: Sequence[Any]) -> Place | None:
    """Check all of `stored`, then set the generators. Returns the epoch to go on with, if one had begun."""
    if not isinstance(stored, Mapping) or "version" not in stored:
        raise ValueError(
            "This is not a DataLoader's state: it has no version. Pass what state_dict() returned."
        )
    if stored["version"] != VERSION:
        raise ValueError(
            f"The state has version {stored['version']!r}, but this release reads version {VERSION}. "
            "Upgrade datarax-compat."
        )
    try:
        saved, now = dict(stored["settings"]), list(map(_decode, stored["generators"]))
        place = None if stored["epoch"] is None else _place(stored["epoch"], len(now))
    except (KeyError, TypeError, ValueError, RuntimeError, zlib.error) as error:
        raise ValueError(
            f"The DataLoader's state is damaged ({error!r}). Pass what state_dict() returned."
        ) from error
    saved["number of generators"] = len(now)
    for name, value in {**settings, "number of generators": len(generators)}.items():
        if saved.get(name) != value:
            raise ValueError(
                f"The state is from a loader whose {name} is {saved.get(name)!r}, but here it is {value!r}. "
                "Build the loader as it was, or start a new run."
            )
    set_states(generators, now)
    return place


def _place(epoch: Any, generators: int) -> Place:
    start = list(map(_decode, epoch["start"]))
    if len(start) != generators:
        raise ValueError("the epoch has another number of generators")
    samples, checksum, workers, turn = (
        _count(epoch[name]) for name in ("samples", "checksum", "workers", "turn")
    )
    progress = {
        _count(worker): Progress(_count(done), _count(digest), own)
        for worker, done, digest, own in epoch["progress"]
    }
    return Place(start, samples, checksum, workers, progress, turn)


def _count(value: Any) -> int:
    if operator.index(value) < 0:
        raise ValueError(f"{value} is negative")
    return int(value)


def _encode(state: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(state.tobytes())).decode()


def _decode(text: str) -> np.ndarray:
    inflater = zlib.decompressobj()
    state = np.frombuffer(
        inflater.decompress(base64.b64decode(text, validate=True), _STATE_BYTES + 1), np.uint8
    )
    if not inflater.eof:
        raise ValueError("a generator's state is cut short or too long")
    State.from_bytes(state)
    return state
