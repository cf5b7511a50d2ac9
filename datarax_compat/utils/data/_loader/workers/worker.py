"""A worker's life: settle in, and then answer jobs in turn until the main process has no more."""

import collections
import contextlib
import multiprocessing.connection
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn, Protocol

from datarax_compat import distributed
from datarax_compat._frames import users_line
from datarax_compat._real_torch import torch_module
from datarax_compat.utils.data._loader.messages import Loaded
from datarax_compat.utils.data._loader.workers import jax_guard, settings
from datarax_compat.utils.data._loader.workers.errors import Raised
from datarax_compat.utils.data._loader.workers.ipc import Channel, Mailbox
from datarax_compat.utils.data._loader.workers.pickling import Reducer, loads
from datarax_compat.utils.data._loader.workers.processes import Inheritance, settle_in
from native import Key
from native._pipeline.job import Job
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


class Service(Protocol):
    """What a worker does with its messages.

    Attributes:
        reducer: for pickling its answers.
    """

    reducer: Reducer

    def __call__(self, message: Any) -> Loaded | None:
        """The answer, if the message has one."""


MakeService = Callable[[Identity, dict[int, int] | None], Service]
"""Is called in the worker. Its second argument is a `ResultReducer`'s `ids`, which is None in a fork."""


def run_forked(channel: Channel, identity: Identity, make: MakeService, others: Iterable[Channel]) -> None:
    """`others` are the main process's ends of the connections."""
    settle_in(forked=True)
    for other in others:
        (other.connection if other.incoming is channel.outgoing else other).close()

    def give_up(where: str = "") -> NoReturn:
        with contextlib.suppress(OSError):
            channel.send((Loaded(_NO_JOB, retry=True, refusal=where or users_line()), None))
        os._exit(0)

    jax_guard.forbid_jax(give_up)
    _serve(channel, identity, make(identity, None), give_up)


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
            values, needed, dataset = loads(parts)
            # A dataset may read a setting as it is unpickled.
            settings.apply(values, needed)
            make, classes = loads(dataset)
            del dataset
        except Exception as error:
            channel.send(f"{type(error).__name__}: {error}")
            return
        channel.send(None)
        ids = {id(cls): token for token, cls in classes.items()}
        _serve(channel, identity, make(identity, ids), None)


def _serve(channel: Channel, identity: Identity, service: Service, give_up: Any) -> None:
    distributed._inherit(*identity.membership)
    if torch_module():
        # Its pool of threads doesn't survive a fork.
        torch_module().set_num_threads(1)
    inbox: collections.deque[Any] = collections.deque()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            # Reading ahead finds the end of the messages before doing jobs that nobody wants any more.
            while not inbox or multiprocessing.connection.wait([channel.connection], 0):
                inbox.append(channel.receive())
            if (message := inbox.popleft()) is END_OF_EPOCH:
                channel.outgoing.clear_if_taken()
                channel.send(END_OF_EPOCH)
                continue
            if (loaded := service(message)) is None:
                continue
            if give_up and loaded.error is not None and jax_guard.is_refusal(loaded.error):
                give_up("a call of a compiled function")
            _answer(channel, loaded._replace(job=_NO_JOB, worker=identity.id), service.reducer)
            del loaded


def _answer(channel: Channel, loaded: Loaded, reducer: Reducer) -> None:
    def send(loaded: Loaded) -> None:
        raised = None if loaded.error is None else Raised.of(loaded.error)
        channel.send((loaded._replace(error=None), raised), reducer)

    try:
        send(loaded)
    except ConnectionError:
        raise
    except Exception as error:
        add_context(
            error, "while sending a batch from a worker. It must be picklable, or else set num_workers=0"
        )
        send(loaded._replace(batch=None, progress=None, error=error))
