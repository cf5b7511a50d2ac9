"""The start of an epoch: its seed, and the tasks that its sampler gives."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from jax.experimental import multihost_utils

import native
from datarax_compat._random import stream
from datarax_compat.utils.data import _state
from datarax_compat.utils.data._state import Place
from datarax_compat.utils.data._tasks import Backlog, Task, add_to_checksum, padded

_COMPARED = 64
"""How many batches' indices processes compare. One is too few for a sampler that draws as it goes."""


def begin(loader: Any, resumed: Place | None, like_torch: bool) -> tuple[int, Backlog, Place]:
    """Draw the epoch's seed and order, from the generators as they are, or as they were for `resumed`."""
    generators = _state.generators_of(loader)
    own = start = _state.states_of(generators)
    shared = loader.sharding is not None and not loader.sharding.is_fully_addressable
    if shared:
        _check_alike(loader, resumed, like_torch, len(generators))
    if resumed is not None:
        start = resumed.start
    elif shared:
        # Every process follows the first, so that they agree on the order without being seeded alike.
        start = list(np.asarray(multihost_utils.broadcast_one_to_all(np.stack(own)), np.uint8))
    borrowed = not np.array_equal(start[0], own[0])
    if start is not own:
        _state.set_states(generators, start)
    try:
        batches = _batches(loader)
        seed = loader._draw_seed(like_torch)
        if like_torch and loader.num_workers and loader._pool is None:
            # torch asks the sampler a second time when it starts workers.
            batches = _batches(loader)
        tasks = _tasks(loader, batches)
        backlog = Backlog(tasks if resumed is None or loader._iterable else _after(tasks, resumed, loader))
        # With no workers, torch leaves the sampler's draws until the first batch is asked for.
        if loader.num_workers or not like_torch:
            backlog.first()
    finally:
        if borrowed:
            _state.set_states(generators[:1], own[:1])
    if shared:
        _check_order(backlog)
    return seed, backlog, resumed or Place(start)


def draw_seed(generator: Any) -> int:
    return stream(generator).random_int64()


def _batches(loader: Any) -> Iterator[Any]:
    if loader._iterable:
        return itertools.repeat(())
    if loader.batch_sampler is not None:
        return iter(loader.batch_sampler)
    return ([index] for index in iter(loader.sampler))


def _tasks(loader: Any, batches: Iterable[Any]) -> Iterator[Task]:
    start = 0
    pads = loader.pad_last and loader.on_error != "skip"
    for batch in batches:
        indices = batch if isinstance(batch, list | tuple) else list(batch)
        size = len(indices)
        if pads and 0 < size < loader.batch_size:
            indices = padded(indices, loader.batch_size)
        rows = native.local_rows(loader.sharding, len(indices)) if loader.sharding and size else None
        yield Task(indices, start, size, rows)
        start += size


def _after(tasks: Iterator[Task], place: Place, loader: Any) -> Iterator[Task]:
    """The tasks from `place` on. Nothing before it is loaded."""
    samples, checksum, found, done = place.samples, place.checksum, 0, 0
    rest: list[Task] = []
    while done < samples and (task := next(tasks, None)) is not None:
        used = min(task.size, samples - done)
        found, done = add_to_checksum(found, task.indices[:used]), done + used
        if used < task.size:
            rest = [Task(task.indices[used:], done, task.size - used)]
    if (done, found) != (samples, checksum):
        sampler = (
            loader.sampler if loader.batch_size or loader.batch_sampler is None else loader.batch_sampler
        )
        raise RuntimeError(
            f"Can't resume exactly: {type(sampler).__name__} now gives another order for the first {samples} "
            "samples. Call its set_epoch as before, and have it draw from datarax_compat's generators or "
            "from its own seed."
        )
    yield from itertools.chain(rest, tasks)


def _of_each_process(numbers: Iterable[int]) -> list[list[int]]:
    """For each of the numbers, its value in every process."""
    own = np.array([number % 2**32 for number in numbers], np.uint32)
    return np.asarray(multihost_utils.process_allgather(own)).T.tolist()


def _check_alike(loader: Any, resumed: Place | None, like_torch: bool, generators: int) -> None:
    """Processes that differ in these would wait for each other for ever, or mix up their batches."""
    facts = {
        "dataset length": loader._settings()["dataset length"] or 0,
        "batch_size": loader.batch_size or 0,
        "number of batches": 0,
        "number of generators": generators,
        "number of samples to resume after": resumed.samples if resumed else 0,
        "number of epochs to resume": resumed is not None,
    }
    # A sampler needs no length, and an endless one may give one that is too large.
    with contextlib.suppress(TypeError, OverflowError):
        facts["number of batches"] = len(loader)
    follows, *columns = _of_each_process([like_torch, *facts.values()])
    if any(follows):
        raise ValueError(
            "like_torch=True draws from one stream, which processes that share a sharding can't share. Leave "
            "it out, or use a DistributedSampler in place of sharding."
        )
    for name, values in zip(facts, columns, strict=True):
        if len(set(values)) > 1:
            raise ValueError(
                f"Processes that share a sharding need the same {name}, but theirs are {values}. Give each "
                "the whole dataset, the same options and the same state: it loads only its own share."
            )


def _check_order(backlog: Backlog) -> None:
    checksum = 0
    for task in itertools.islice(backlog, _COMPARED):
        checksum = add_to_checksum(checksum, task.indices)
    if len(set(_of_each_process([checksum])[0])) > 1:
        raise RuntimeError(
            "With sharding, every process must go through the same order, but their samplers disagree. "
            "Use shuffle=True, or seed the sampler alike in every process."
        )
