"""A loader's iterator: one loop that takes a result, finishes it, and moves the position past it."""

import collections
import time
import weakref
from collections.abc import Callable
from typing import Any

from datarax_compat.utils.data._loader.messages import EpochConfig, Loaded, Progress, Route
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.order.start import Order
from datarax_compat.utils.data._loader.output import kinds
from datarax_compat.utils.data._loader.output.padding import with_padding_mask
from datarax_compat.utils.data._loader.routes.fetch import Fetcher
from datarax_compat.utils.data._loader.routes.session import Session
from datarax_compat.utils.data._loader.routes.skipping import Refiller, SkipList, Skipped
from datarax_compat.utils.data._loader.routes.whole_batches import CompiledRoute
from datarax_compat.utils.data._utils.collate import default_collate
from native._pipeline.checkpoint import Position

_COMPARED_BATCHES = 64
"""Of an epoch. Comparing shapes waits for the step before, and those that follow the data soon differ."""


def _next_worker(options: Options, position: Position) -> int:
    """A resumed epoch deals its jobs as the whole one did, since a worker's own seed may count."""
    jobs = position.samples // (options.batch_size or 1) if options.refills else position.batches
    return jobs % max(options.num_workers, 1)


class EpochIterator:
    """One pass over a loader's data. After an error in one batch it can go on with the next, as torch's can.

    Args:
        carry: is told how far each pass over a stream has come, where the dataset outlives the pass.
        skipped: gains the samples that are skipped.
    """

    def __init__(
        self,
        options: Options,
        session: Session,
        order: Order,
        config: EpochConfig,
        carry: Callable[[int, Progress], None],
        skipped: list[Skipped],
    ) -> None:
        kinds.require(options.return_tensors)
        self._options = options
        self._session = session
        self._jobs = order.jobs
        self._epoch = order.epoch
        self._carry = carry
        # These follow what has been collected, which may be a batch ahead of what has been delivered.
        self._progress: dict[int, Progress] = dict(order.epoch.progress)
        self._generators: dict[int, Any] = {}
        self._turn = order.epoch.turn if options.iterable else _next_worker(options, order.epoch.position)
        self._config = config._replace(progress=self._progress, generators=self._generators)
        self._ready: collections.deque[Loaded] = collections.deque()
        self._ended = False
        self._broken: BaseException | None = None
        self._yielded = 0
        may_pad = options.spans_processes and options.collate_fn is not default_collate
        self._shapes_to_compare = _COMPARED_BATCHES if may_pad else 0
        self._returned: float | None = None
        self._pins = options.pin_memory and options.return_tensors == "pt"
        if self._pins and not kinds.can_pin():
            self._pins = False
            session.warn_once("pin", "pin_memory=True does nothing, as torch has no accelerator to pin for.")
        self._skip_list = SkipList(skipped, order.epoch.position.samples) if options.skips else None
        self._refiller = None
        if options.refills:
            data = session.worker_config(options)
            self._refiller = Refiller(data, Fetcher(data, self._config))
        self._close = weakref.finalize(self, self._jobs.close)
        self._close.atexit = False
        self._route = self._start_route()
        for _ in range(order.discard):
            self._deliver()

    def _start_route(self, refusal: str = "") -> Route:
        route, passes = self._session.route(self._options, self._config, self._turn, refusal)
        self._jobs.attach(route)
        if self._progress and self._epoch.workers != passes:
            raise ValueError(
                f"Can't resume exactly: {self._epoch.workers} worker(s) shared this iterable dataset, but "
                f"now there are {passes}. Use the same num_workers."
            )
        self._epoch.workers = passes
        return route

    def __iter__(self) -> "EpochIterator":
        return self

    def __len__(self) -> int:
        return self._options.count_batches()

    def __next__(self) -> Any:
        asked = time.perf_counter()
        options = self._options
        with kinds.computing(options.return_tensors):
            loaded = self._deliver()
        if loaded is None:
            failure, self._jobs.error = self._jobs.error, None
            raise failure or StopIteration
        if loaded.error is not None:
            try:
                raise loaded.error
            finally:
                # The traceback would otherwise keep this iterator, and its workers, alive.
                del loaded
        self._check(loaded)
        if options.return_tensors == "jax":
            self._session.tally.shapes.add(loaded.batch)
        elif loaded.is_computing:
            loaded.batch[0] = kinds.from_array(kinds.writable(loaded.batch[0]), options.return_tensors)
        batch = with_padding_mask(loaded, options) if options.pad_last else loaded.batch
        batch = kinds.pinned(batch) if self._pins else batch
        self._count_time(asked)
        return batch

    def _count_time(self, asked: float) -> None:
        before, self._returned = self._returned, time.perf_counter()
        if before is not None:
            self._session.tally.worked += asked - before
            self._session.tally.waited += self._returned - asked

    def _deliver(self) -> Loaded | None:
        """The next batch or error, with the position moved past it. None at the end of the epoch."""
        if self._broken is not None:
            raise RuntimeError(
                "This iterator was ended by an earlier error. Start another."
            ) from self._broken
        while True:
            try:
                while not self._ended and len(self._ready) <= self._route.runs_ahead:
                    self._collect()
            except BaseException as error:
                # A copy with no traceback, which would keep this iterator alive.
                self._broken = RuntimeError(f"{type(error).__name__}: {error}")
                self._close()
                raise
            if not self._ready:
                self._epoch.over = True
                return None
            loaded = self._ready.popleft()
            self._record_progress(loaded)
            if not loaded.is_empty:
                self._epoch.position.advance(loaded.job)
                if not loaded.is_dropped:
                    return loaded

    def _collect(self) -> None:
        """Take one result from the route, and make ready the batches that it gives."""
        route = self._route
        loaded = None if route.exhausted else self._jobs.take()
        if loaded is None:
            self._ended = True
            self._close()
            if self._skip_list:
                self._skip_list.check_end()
            batches = self._refiller.flush() if self._refiller else []
        elif loaded.retry:
            return self._change_route(loaded)
        else:
            loaded = self._with_state(loaded)
            self._note(loaded)
            batches = self._refiller.add(loaded) if self._refiller else [loaded]
        self._ready.extend(map(route.finish, batches))

    def _change_route(self, loaded: Loaded) -> None:
        self._jobs.put_back(loaded.job)
        if isinstance(self._route, CompiledRoute):
            self._route = self._start_route(loaded.refusal)
        else:
            self._session.leave_forks(loaded.refusal)
            self._route = self._start_route(self._session.refusal)

    def _with_state(self, loaded: Loaded) -> Loaded:
        """What a stream remembers may be large, so it comes only when it has changed."""
        progress, last = loaded.progress, self._progress.get(loaded.worker)
        if progress is None or progress.state is not None or last is None:
            return loaded
        return loaded._replace(progress=progress._replace(state=last.state))

    def _note(self, loaded: Loaded) -> None:
        self._session.tally.add(loaded)
        if self._skip_list:
            self._skip_list.add(loaded)
        if not loaded.is_empty:
            self._turn = (loaded.worker + 1) % self._epoch.workers
        if loaded.progress is not None:
            self._progress[loaded.worker] = loaded.progress
        if loaded.generators is not None:
            self._generators[loaded.worker] = loaded.generators

    def _record_progress(self, loaded: Loaded) -> None:
        if (progress := loaded.progress) is None:
            return
        options, epoch = self._options, self._epoch
        epoch.progress[loaded.worker] = progress
        if not loaded.is_empty:
            epoch.turn = (loaded.worker + 1) % epoch.workers
        lives_on = options.persistent_workers or not options.num_workers or self._session.unpicklable
        if lives_on:
            self._carry(loaded.worker, progress)

    def _check(self, loaded: Loaded) -> None:
        options, session = self._options, self._session
        name = type(options.dataset).__name__
        if not self._yielded:
            session.to_device.check_options_apply(loaded.batch)
            if (cache := session.open_cache()) is not None and cache.limit and not len(cache):
                session.warn_once(
                    "cache",
                    "The cache holds nothing after a batch. It keeps the files that the built-in datasets "
                    f"decode, and {name} has decoded none that fits cache_limit. In a dataset of your own, "
                    "open images with datasets.folder.default_loader.",
                )
        self._yielded += loaded.size or 1
        if self._shapes_to_compare:
            self._shapes_to_compare -= 1
            options.processes.check_same_shapes(loaded.batch)
        if session.promised is not None and self._yielded > session.promised:
            fix = "Each worker iterates over all of its own copy, so divide it with get_worker_info()."
            session.warn_once(
                "length",
                f"{name} has the length {session.promised}, but has given more samples than that. "
                f"{fix if options.num_workers > 1 else 'Mend its __len__.'}",
            )
