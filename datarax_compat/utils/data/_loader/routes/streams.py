"""Passes over an iterable dataset, and resuming them.

A stream is seeded as torch seeds it: once in each worker, and with no workers not at all. Streams divide
their data by draws that workers or ranks make alike, so any other seeding would lose samples.
"""

import contextlib
import copy
import functools
import itertools
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from datarax_compat._random import SampleScope, Seeds, scope, shared_with_torch
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor, pending_of
from datarax_compat.utils.data._loader.messages import (
    GO_ON,
    EpochConfig,
    Loaded,
    Progress,
    StreamDraws,
    WorkerConfig,
)
from datarax_compat.utils.data._loader.nested import leaves
from datarax_compat.utils.data._loader.options import is_stateful
from datarax_compat.utils.data._loader.order.generators import coded_states, stream_generators
from datarax_compat.utils.data._loader.order.own_draws import OwnDraws
from datarax_compat.utils.data._loader.order.remembered import EarlierPass
from datarax_compat.utils.data._loader.order.seeding import owns_libraries
from datarax_compat.utils.data._loader.order.stream_memory import StreamMemory
from datarax_compat.utils.data._loader.routes.fetch import Fetcher
from datarax_compat.utils.data._utils.worker import get_worker_info
from native import Key
from native._pipeline.job import Job, padded
from native.host import add_context


class StreamPass(Fetcher):
    """One worker's pass over an iterable dataset, which leaves the generators to its subclasses."""

    def __init__(self, config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> None:
        super().__init__(config, epoch, worker)
        self._stateful = is_stateful(config.dataset)
        self._samples: Iterator[Any] = iter(())
        self._key = Key(0, 0)
        self._begun = self._ended = False
        self._progress = Progress(0, 0, None)
        self._count = 0

    def _fetch(self, job: Job) -> Loaded:
        if not self._begun:
            # It stays ended if it can't begin.
            self._begun, self._ended, self._key = True, True, job.key.child(self._worker)
            resumed = self._epoch.progress.get(self._worker)
            if resumed and resumed.ended:
                self._progress = resumed
            else:
                self._begin(job, resumed)
        if self._ended:
            return Loaded(job, progress=self._progress._replace(ended=True))
        return self._next_batch(job)

    def _begin(self, job: Job, resumed: Progress | None) -> None:
        dataset = self._config.dataset
        if resumed is None and self._stateful and self._worker in self._epoch.carried:
            self._open(_pass_after(dataset, copy.deepcopy(self._epoch.carried[self._worker])))
        elif resumed is None:
            self._open(dataset)
        elif self._stateful:
            self._go_on(job, resumed)
        else:
            self._open(dataset)
            self._replay(job, resumed)

    def _open(self, samples: Any) -> None:
        self._samples, self._ended = iter(samples), False

    def _go_on(self, job: Job, resumed: Progress) -> None:
        self._restore(resumed)

    def _restore(self, resumed: Progress) -> None:
        self._config.dataset.load_state_dict(copy.deepcopy(resumed.state))
        self._progress, self._count = resumed, resumed.samples
        self._open(self._config.dataset)

    def _replay(self, job: Job, resumed: Progress) -> None:
        while self._count < resumed.samples and not self._ended:
            self._read_batch(job)
        if self._epoch.strict and (problem := self._difference_from(resumed)):
            self._ended = True
            raise RuntimeError(
                f"Can't resume exactly: replaying {resumed.samples} samples of "
                f"{type(self._config.dataset).__name__} {problem}. {GO_ON}"
            )

    def _difference_from(self, resumed: Progress) -> str:
        if self._progress[:2] == resumed[:2]:
            return ""
        return (
            "gave other data than before. Make its order depend on seeded generators alone, or give it "
            "state_dict and load_state_dict"
        )

    def _next_batch(self, job: Job) -> Loaded:
        return self._read_batch(job)

    def _read_batch(self, job: Job) -> Loaded:
        config, start, samples = self._config, self._count, list[Any]()
        for left in range(config.batch_size or 1, 0, -1):
            try:
                samples.append(self._next_sample(left))
            except StopIteration:
                self._ended = True
                break
            except Exception as error:
                add_context(error, f"while loading sample {self._count} of the iterable dataset")
                raise
            self._count += 1
        size = len(samples)
        digest = self._digest(samples[-1]) if size else self._progress.digest
        self._progress = Progress(self._count, digest, self._state(), self._ended)
        if not size or (config.drop_last and size != config.batch_size):
            return Loaded(job, progress=self._progress)
        if config.pad_last and config.batch_size:
            samples = padded(samples, config.batch_size)
        batch = self._collate(samples, list(range(start, self._count)), self._key, start)
        return Loaded(job, batch, size=size, progress=self._progress)

    def _next_sample(self, left: int) -> Any:
        """`left` is how many the batch still lacks."""
        return next(self._samples)

    def _digest(self, last: Any) -> int:
        """For a replay, it covers every batch so far."""
        return digest_of(last, 0 if self._stateful else self._progress.digest)

    def _state(self) -> Any:
        return copy.deepcopy(self._config.dataset.state_dict()) if self._stateful else None


class ResumablePass(StreamPass):
    """A pass that notes the generators' states, so that it can go on from any batch with the same draws."""

    def __init__(self, config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> None:
        super().__init__(config, epoch, worker)
        self._draws = OwnDraws({}, set())
        self._private: SampleScope | None = None
        self._start: dict[str, Any] = {}
        self._around_last: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        self._first_state: Any = None
        self._state_before_last: Any = None
        self._after_first: dict[str, Any] = {}
        self._memory: StreamMemory | None = epoch.memory

    def _generators_for_batch(self) -> contextlib.AbstractContextManager[Any]:
        return shared_with_torch() if owns_libraries() else contextlib.nullcontext()

    def _enter(self, *_: Any, **__: Any) -> None:
        """The collate function draws on from the same generators."""

    def _begin(self, job: Job, resumed: Progress | None) -> None:
        if owns_libraries():
            handles = stream_generators()
        else:
            # The training loop draws at the same time, so our own functions get generators of their own.
            self._private = private = SampleScope(owns_libraries=False)
            private.enter(Seeds.of(Key.of(self._epoch.seed).words))
            handles = stream_generators(private.generator, private.python(), private.numpy())
        stored = resumed and resumed.draws
        self._draws = draws = OwnDraws(handles, set(stored.parted if stored else ()))
        in_worker = get_worker_info() is not None
        others = draws.states if stored and not (in_worker or self._private) else {}
        draws.write(stored.start if stored else self._epoch.stream_generators.get(self._worker, {}))
        self._start, self._first_state = draws.read(), self._epoch.carried.get(self._worker, self._state())
        try:
            if self._memory is not None:
                remembered = self._epoch.carried.get(self._worker, resumed and resumed.state)
                replaying = functools.partial(self._replaying, job)
                self._memory.begin_pass(self._config.dataset, remembered, resumed is not None, replaying)
            scope.stream_seeds = self._key.words
            super()._begin(job, resumed)
        finally:
            draws.follow()
            draws.write(others)

    @contextlib.contextmanager
    def _replaying(self, job: Job, earlier: EarlierPass) -> Iterator[None]:
        """Read an earlier pass again, with its draws. Afterwards this one is still to begin."""
        key, (words, states) = self._key, earlier["draws"]
        self._key = Key(*words)
        self._draws.write(coded_states(states, "decode"))
        scope.stream_seeds = self._key.words
        try:
            self._open(self._config.dataset)
            while not self._ended and (earlier["samples"] is None or self._count < earlier["samples"]):
                self._read_batch(job)
            yield
        finally:
            self._samples, self._ended, self._key = iter(()), True, key
            self._progress, self._count = Progress(0, 0, None), 0
            self._draws.write(self._start)

    def _go_on(self, job: Job, resumed: Progress) -> None:
        """Go on inside `__iter__`, with the draws that would have come next.

        The top of `__iter__` runs together with the first sample, so the last one is made again, compared and
        dropped. If that draws more than it did, the order depends on draws that the stream's state lacks.
        Only a replay can give it: a sample that agrees may do so by chance.
        """
        assert resumed.draws is not None
        start, before_last, after_last, now, _ = resumed.draws
        if not (now and resumed.earlier_states):
            self._restore(resumed)
            return
        self._first_state, state_before_last = resumed.earlier_states
        fresh = self._state()
        self._draws.write(start | before_last)
        self._restore(resumed._replace(state=state_before_last))
        scope.stream_seeds = (*self._key.words, resumed.samples - 1)
        is_same = digest_of(next(self._samples, None)) == resumed.digest
        drew_alike, has_same_state = self._draws.read() == start | after_last, self._has_state(resumed)
        if is_same and drew_alike and has_same_state:
            self._progress = resumed
            self._draws.write(start | now)
            return
        # Its `finally` clauses must run before the next state is loaded.
        self._samples = iter(())
        if has_same_state:
            self._draws.write(start)
            self._restore(Progress(0, 0, fresh))
            self._open(_pass_after(self._config.dataset, copy.deepcopy(self._first_state)))
            self._replay(job, resumed)
        else:
            # Its own state doesn't give the same samples, as when it drops a shuffle buffer.
            self._draws.write(start | now if drew_alike else start)
            self._after_first = {} if drew_alike else now
            self._restore(resumed)

    def _has_state(self, progress: Progress) -> bool:
        ours, theirs = list(leaves(self._state())), list(leaves(progress.state))
        return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))

    def _next_sample(self, left: int) -> Any:
        if notes := self._stateful and left == 1:
            self._state_before_last = self._state()
        before = self._drawn(self._draws.read()) if notes else {}
        scope.stream_seeds = (*self._key.words, self._count)
        sample = next(self._samples)
        if self._after_first:
            self._draws.write(self._after_first)
            self._after_first = {}
        if notes:
            self._around_last = before, self._drawn(self._draws.read())
        return sample

    def _next_batch(self, job: Job) -> Loaded:
        draws = self._draws
        if self._memory is not None:
            self._memory.before_batch(self._config.dataset)
        if self._private is not None:
            scope.sample = self._private
        if self._private is None and not owns_libraries():
            # The iterator has moved to another thread, from which swapping states would disturb the loop.
            loaded = self._read_batch(job)
            draws.follow()
        else:
            with draws.running():
                loaded = self._read_batch(job)
        now = self._drawn(draws.states)
        stored = StreamDraws(self._start, *self._around_last, now, sorted(draws.parted))
        earlier = [self._first_state, self._state_before_last] if now and self._stateful else None
        self._progress = self._progress._replace(draws=stored, earlier_states=earlier)
        if self._memory is not None:
            seeds = functools.partial(_stored_draws, self._key, {name: self._start[name] for name in now})
            remembered = self._memory.after_batch(self._config.dataset, self._count, self._ended, seeds)
            self._progress = self._progress._replace(state=remembered)
        return loaded._replace(progress=self._progress)

    def _drawn(self, states: dict[str, Any]) -> dict[str, Any]:
        return {name: state for name, state in states.items() if state != self._start[name]}


def _stored_draws(key: Key, states: dict[str, Any]) -> list[Any]:
    return [list(key.words), coded_states(states)]


def _pass_after(dataset: Any, state: Any) -> Iterator[Any]:
    """The pass that follows the one which left the dataset in `state`.

    Some datasets end a pass by moving their state to the start of the next. Others leave it at the end, where
    loading it would give an empty pass, and start afresh by themselves.
    """
    fresh = copy.deepcopy(dataset.state_dict())
    dataset.load_state_dict(state)
    empty = True
    for sample in dataset:
        empty = False
        yield sample
    if empty:
        dataset.load_state_dict(fresh)
        yield from dataset


def digest_of(sample: Any, checksum: int = 0, pil_images: bool = True) -> int:
    for leaf in itertools.islice(leaves(sample), 64):
        if pil_images and isinstance(leaf, Image.Image):
            leaf = np.frombuffer(leaf.tobytes(), np.uint8)
        if (pending := pending_of(leaf)) is not None:
            leaf = pending.for_checksum()
        if isinstance(leaf, Tensor | np.ndarray | np.generic) or is_torch_tensor(leaf):
            array = as_numpy(leaf)
            leaf = None if array.dtype.hasobject else array.flat[:: array.size // 256 + 1].tobytes()
        if isinstance(leaf, int | float | str):
            leaf = repr(leaf).encode()
        checksum = zlib.crc32(leaf, checksum) if isinstance(leaf, bytes) else checksum
    return checksum
