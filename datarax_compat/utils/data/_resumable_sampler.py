"""The base of samplers whose order can be entered at any place, so that they resume without a replay."""

import abc
import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from datarax_compat.utils.data.sampler import Sampler

STATE_VERSION = 1
_CHUNK = 1024
"""The most indices that are worked out at once."""
_MOST_AHEAD = 1 << 20


@dataclasses.dataclass
class Pass:
    """How far a pass has come. Each has its own, so an iterator that was left behind moves no later one."""

    position: int = 0
    plan: dict[str, Any] | None = None
    resumes: bool = False


class ResumableSampler(Sampler[int], abc.ABC):
    """An epoch is one order for all processes. With `rank`, a process takes every `num_replicas`-th place.

    The position counts the places that all processes together have taken, so any number can go on from it.
    """

    def __init__(self, num_replicas: int | None, rank: int | None, drop_last: bool) -> None:
        num_replicas, rank = checked_ranks(num_replicas, rank)
        if drop_last and rank is None:
            raise ValueError(
                "drop_last evens out the shares of ranks. For the last batch, pass it to the loader."
            )
        self.num_replicas, self.rank, self.drop_last = num_replicas, rank, drop_last
        self.epoch = 0
        self._pass = Pass()
        self._own_rows: np.ndarray | None = None
        """Where processes all go through the order, whether this one loads each place, as a pattern."""

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass. That of a loaded state goes on if it is the same epoch."""
        if not (self._pass.resumes and epoch == self.epoch):
            self._pass = Pass()
        self.epoch = epoch

    def __len__(self) -> int:
        return self._share(self._length())

    def __iter__(self) -> Iterator[int]:
        if self.num_replicas not in (None, 1) and self.rank is None and self._own_rows is None:
            raise ValueError("num_replicas needs rank too, unless the sampler's loader has sharding=.")
        if self._pass.position and not self._pass.resumes:
            self._end_pass()
        self._pass = Pass(self._pass.position, self._pass.plan) if self._pass.resumes else Pass()
        return self._indices(self._pass)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last index that was given, as JSON values. It is the same on every rank."""
        return {
            "version": STATE_VERSION,
            "settings": self._settings(),
            "epoch": self.epoch,
            "position": self._pass.position,
            "plan": self._pass.plan,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next pass go on from a state, which any rank of any number of processes may have saved."""
        with reading_state(self, state, self._settings()):
            epoch, position, plan = int(state["epoch"]), int(state["position"]), state["plan"]
            self._load(state, epoch, Pass(position, None if plan is None else dict(plan), resumes=True))

    def _load(self, state: Mapping[str, Any], epoch: int, stored: Pass) -> None:
        self.epoch, self._pass = epoch, stored

    def _follow(self, sharding: NamedSharding, batch_size: int) -> np.ndarray:
        """Notes which rows of a batch are this process's, and gives the process that reads each."""
        owners, self._own_rows = rows_of_processes(sharding, batch_size, self.rank)
        if self.num_replicas is not None:
            return np.arange(batch_size) * self.num_replicas // batch_size
        return owners

    @abc.abstractmethod
    def _divide(self, readers: int) -> None:
        """Gives each of so many readers blocks of its own. They take the places in turn."""

    @abc.abstractmethod
    def _count_readers(self) -> int:
        """How many of those the current pass is made for."""

    def _share(self, places: int) -> int:
        share, rest = divmod(places, self._stride)
        return share + bool(rest and not self.drop_last)

    @property
    def _stride(self) -> int:
        return 1 if self.rank is None else self.num_replicas or 1

    @property
    def _processes(self) -> int:
        """How many indices are given for each that this process loads."""
        return 1 if self._own_rows is None else len(self._own_rows) // max(int(self._own_rows.sum()), 1)

    def _indices(self, current: Pass) -> Iterator[int]:
        current.plan = current.plan or self._plan()
        stride, total, at = self._stride, current.plan["total"], self._order(current.plan)
        first, count = current.position + (self.rank or 0), self._share(max(total - current.position, 0))
        ahead = min(self._samples_ahead(), _MOST_AHEAD)
        # A part of the look-ahead at a time, so that the shards hear of each block about as early.
        step = max(min(ahead // 4, _CHUNK), 1) if ahead else _CHUNK
        chunks: collections.deque[np.ndarray] = collections.deque()
        for start in range(0, count + ahead + step, step):
            if start < count:
                places = (first + stride * np.arange(start, min(start + step, count))) % total
                chunks.append(indices := at(places))
                if ahead:
                    own = self._own_rows
                    self._announce(indices if own is None else indices[own[places % len(own)]])
            if start >= ahead and chunks:
                for index in chunks.popleft().tolist():
                    current.position += stride
                    yield index
        if self._pass is current:
            self._end_pass()

    def _end_pass(self) -> None:
        self._pass = Pass()

    @abc.abstractmethod
    def _length(self) -> int:
        """The number of samples in an epoch of all processes."""

    @abc.abstractmethod
    def _settings(self) -> dict[str, Any]:
        """What must be the same for a stored position to mean the same."""

    @abc.abstractmethod
    def _plan(self) -> dict[str, Any]:
        """JSON values that fix the order of a new pass. "total" is its number of places."""

    @abc.abstractmethod
    def _order(self, plan: Mapping[str, Any]) -> Callable[[np.ndarray], np.ndarray]:
        """A function from places to the dataset's indices."""

    @abc.abstractmethod
    def _samples_ahead(self) -> int:
        """How long before an index is given `_announce` is told of it. Zero for never."""

    @abc.abstractmethod
    def _announce(self, indices: np.ndarray) -> None: ...


def rows_of_processes(sharding: NamedSharding, size: int, rank: int | None) -> tuple[np.ndarray, np.ndarray]:
    """For each row of a batch, the first of the processes that load it, and whether this process does."""
    if rank is not None:
        raise ValueError(
            "sharding already gives each process its share of a global batch, and the sampler's rank "
            "would split the data again. Leave out rank and num_replicas."
        )
    owners, is_own = np.full(size, jax.process_count()), np.zeros(size, bool)
    held: Any = sharding.devices_indices_map((size,))
    for device, rows in held.items():
        owners[rows] = np.minimum(owners[rows], device.process_index)
        is_own[rows] |= device.process_index == jax.process_index()
    return np.unique(owners, return_inverse=True)[1], is_own


def check_positive(name: str, count: Any) -> int:
    if not isinstance(count, int | np.integer) or isinstance(count, bool) or count < 1:
        raise ValueError(f"{name} must be a positive integer, but is {count!r}.")
    return int(count)


def checked_ranks(num_replicas: int | None, rank: int | None) -> tuple[int | None, int | None]:
    num_replicas = None if num_replicas is None else check_positive("num_replicas", num_replicas)
    if rank is not None and rank not in range(num_replicas or 0):
        raise ValueError(f"rank must be at least 0 and below num_replicas={num_replicas}, but is {rank}.")
    return num_replicas, None if rank is None else int(rank)


@contextlib.contextmanager
def reading_state(sampler: object, state: Any, settings: Mapping[str, Any]) -> Iterator[None]:
    """Checks a state's version and settings, and names the sampler if the rest is not as it was saved."""
    name = type(sampler).__name__
    try:
        if state["version"] != STATE_VERSION:
            raise ValueError(
                f"The state of {name} has version {state['version']!r}, and this release reads "
                f"{STATE_VERSION}. Upgrade datarax-compat."
            )
        for key, value in settings.items():
            if state["settings"][key] != value:
                raise ValueError(
                    f"Can't resume {name}: its {key} was {state['settings'][key]!r}, and is now {value!r}. "
                    "Build it as before."
                )
        yield
    except (KeyError, TypeError) as error:
        raise ValueError(f"This is not what {name}.state_dict() gives ({error!r}).") from error
