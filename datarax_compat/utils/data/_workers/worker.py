"""A worker's life: settle in, and then answer jobs in turn until the main process has no more."""

import collections
import contextlib
import multiprocessing.connection
import os
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

from datarax_compat import distributed
from datarax_compat._chains import finish_on_host
from datarax_compat._random import scope
from datarax_compat.utils.data import _seeding
from datarax_compat.utils.data._fetch import EpochConfig, Fetcher, WorkerConfig
from datarax_compat.utils.data._frames import users_line
from datarax_compat.utils.data._iterable import fetcher_for
from datarax_compat.utils.data._loaded import Loaded
from datarax_compat.utils.data._utils.worker import WorkerInfo, set_worker_info
from datarax_compat.utils.data._workers import jax_guard
from datarax_compat.utils.data._workers.batch_fetcher import BatchFetcher
from datarax_compat.utils.data._workers.errors import Raised
from datarax_compat.utils.data._workers.ipc import Channel, Mailbox
from datarax_compat.utils.data._workers.pickling import ResultReducer, loads
from datarax_compat.utils.data._workers.processes import Inheritance, settle_in
from native import Key
from native._pipeline.engine import Job, hold_workspace
from native.host import add_context

_NO_JOB = Job((), Key(0, 0))
"""The main process has each job already."""
END_OF_EPOCH = None
"""The message after a persistent worker's last job of an epoch, which it sends back."""


class Identity(NamedTuple):
    """Which worker this is, and of which rank."""

    id: int
    num_workers: int
    membership: tuple[int, int, bool]


def run_forked(channel: Channel, identity: Identity, config: WorkerConfig, others: Iterable[Channel]) -> None:
    """`others` are the main process's ends of the connections."""
    settle_in(forked=True)
    for other in others:
        (other.connection if other.incoming is channel.outgoing else other).close()

    def give_up(where: str = "") -> NoReturn:
        with contextlib.suppress(OSError):
            channel.send((Loaded(_NO_JOB, retry=True, refusal=where or users_line()), None))
        os._exit(0)

    jax_guard.forbid_jax(give_up)
    _Worker(channel, identity, config, ResultReducer(None, config.skips), give_up).serve()


def run_spawned(
    channel: Channel, identity: Identity, inheritance: Inheritance, arrays: Mailbox, _: Any
) -> None:
    """It answers with None once it has the dataset, or with why it can't unpickle it.

    `arrays` holds the dataset's large arrays by the time that its pickle arrives.
    """
    settle_in(forked=False)
    channel.connection.setblocking(True)
    inheritance.apply()
    distributed._inherit(*identity.membership)
    with contextlib.suppress(EOFError, ConnectionError):
        parts = [*channel.receive_parts(), *arrays.mapped(0)]
        arrays.close()
        try:
            config, classes = loads(parts)
        except Exception as error:
            channel.send(f"{type(error).__name__}: {error}")
            return
        channel.send(None)
        ids = {id(cls): token for token, cls in classes.items()}
        _Worker(channel, identity, config, ResultReducer(ids, config.skips), None).serve()


class _Worker:
    """The loop that runs in a worker process."""

    def __init__(
        self, channel: Channel, identity: Identity, config: WorkerConfig, reducer: ResultReducer, give_up: Any
    ) -> None:
        self._channel = channel
        self._identity = identity
        self._config = config
        self._reducer = reducer
        self._give_up = give_up
        self._workspace = hold_workspace()
        self._fetch: Fetcher | None = None
        self._like_torch = False
        self._init_error: Exception | None = None
        self._seeded_in_init = False

    def serve(self) -> None:
        finish_on_host()
        scope.sample = None
        distributed._inherit(*self._identity.membership)
        if "torch" in sys.modules:
            # Its pool of threads doesn't survive a fork.
            sys.modules["torch"].set_num_threads(1)
        inbox: collections.deque[EpochConfig | Job | None] = collections.deque()
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                # Reading ahead finds the end of the messages before doing jobs that nobody wants any more.
                while not inbox or multiprocessing.connection.wait([self._channel.connection], 0):
                    inbox.append(self._channel.receive())
                message = inbox.popleft()
                if message is None:
                    self._channel.outgoing.clear_if_taken()
                    self._channel.send(END_OF_EPOCH)
                elif isinstance(message, EpochConfig):
                    self._start_epoch(message)
                else:
                    self._answer(message)

    def _start_epoch(self, epoch: EpochConfig) -> None:
        worker = self._identity.id
        if self._fetch is None:
            self._initialise(epoch)
        if worker in epoch.generators:
            _seeding.set_all_states(epoch.generators[worker])
        self._fetch = (BatchFetcher if epoch.whole_batches else fetcher_for)(self._config, epoch, worker)
        self._like_torch = epoch.like_torch

    def _initialise(self, epoch: EpochConfig) -> None:
        worker, count, _ = self._identity
        _seeding.seed_worker(epoch.seed, worker, epoch.like_torch)
        set_worker_info(WorkerInfo(worker, count, epoch.seed + worker, self._config.dataset))
        if self._config.worker_init_fn is None:
            return
        before = _seeding.seed_marks()
        try:
            self._config.worker_init_fn(worker)
        except Exception as error:
            add_context(error, f"in worker_init_fn({worker})")
            self._init_error = error
        self._seeded_in_init = not epoch.like_torch and _seeding.has_new_seed(before, epoch.seed + worker)

    def _answer(self, job: Job) -> None:
        assert self._fetch is not None
        loaded = self._fetch(job) if self._init_error is None else Loaded(job, error=self._init_error)
        if self._give_up and loaded.error is not None and jax_guard.is_refusal(loaded.error):
            self._give_up("a call of a compiled function")
        if self._like_torch and self._give_up and not self._config.iterable:
            loaded = loaded._replace(generators=_seeding.all_states())
        loaded = loaded._replace(job=_NO_JOB, worker=self._identity.id, seeded_in_init=self._seeded_in_init)
        try:
            self._send(loaded)
        except ConnectionError:
            raise
        except Exception as error:
            add_context(
                error, "while sending a batch from a worker. It must be picklable, or else set num_workers=0"
            )
            self._send(loaded._replace(batch=None, progress=None, error=error))

    def _send(self, loaded: Loaded) -> None:
        raised = None if loaded.error is None else Raised.of(loaded.error)
        self._channel.send((loaded._replace(error=None), raised), self._reducer)
