"""A worker's life: take the main process's settings and the dataset, then answer tasks in turn."""

import collections
import os
import pickle
import select
import site
import socket
import sys
import traceback
import weakref
from typing import Any, NamedTuple

import cloudpickle
import jax
from PIL import Image, ImageFile

from datarax_compat._chains import is_pending, reduce_pending
from datarax_compat.utils.data._fetch import Fetcher, Recipe, Round
from datarax_compat.utils.data._seeding import seed_worker
from datarax_compat.utils.data._streams import fetcher_for
from datarax_compat.utils.data._tasks import Result, Task
from datarax_compat.utils.data._utils import worker
from datarax_compat.utils.data._workers import parcels
from native.host import add_context

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
"""In the main process, the classes that workers were given, by id."""


def worker_environment() -> dict[str, str]:
    """This process's, with the accelerators hidden: a worker that opened one would take 500 MB of it."""
    return {
        **dict.fromkeys(_ONE_THREAD, "1"),
        **os.environ,
        "JAX_PLATFORMS": "cpu",
        "CUDA_VISIBLE_DEVICES": "",
    }


def _sent_class(token: int) -> type:
    return sent_classes[token]


class Settings(NamedTuple):
    """What a forked child of the main process would have inherited, and data code relies on."""

    id: int
    count: int  # type: ignore[assignment]
    path: list[str]
    directory: str
    environment: dict[str, str]
    pillow: tuple[int | None, bool]
    x64: bool

    @classmethod
    def read(cls, id: int, count: int) -> "Settings":
        pillow = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        return cls(
            id, count, sys.path, os.getcwd(), worker_environment(), pillow, jax.config.read("jax_enable_x64")
        )

    def apply(self) -> None:
        sys.path[:] = self.path
        os.chdir(self.directory)
        os.environ.clear()
        os.environ.update(self.environment)
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = self.pillow
        jax.config.update("jax_enable_x64", self.x64)
        jax.config.update("jax_platforms", "cpu")
        if "torch" in sys.modules:
            # Its pool of threads doesn't survive a fork.
            sys.modules["torch"].set_num_threads(1)


class Raised(NamedTuple):
    """An exception on its way to the main process."""

    pickled: bytes | None
    kind: type[BaseException]
    text: str
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        # The class goes apart from the rest, since only the parcel knows the main process's own class.
        attributes = vars(error) | ({"strerror": error.strerror} if isinstance(error, OSError) else {})
        try:
            pickled = cloudpickle.dumps((error.args, attributes, error.__reduce__()[1]))
        except Exception:
            pickled = None
        return cls(pickled, type(error), str(error), "".join(traceback.format_exception(error)))

    def rebuild(self, worker_id: int) -> BaseException:
        """The error with its type and attributes, whatever its constructor takes, caused by its trace."""
        try:
            args, attributes, recipe = pickle.loads(self.pickled or b"")
        except Exception:
            args, attributes, recipe = (self.text,), {}, ()
        try:
            error = self.kind(*recipe)
        except Exception:
            error = self.kind.__new__(self.kind)
        error.args = args
        for name, value in attributes.items():
            setattr(error, name, value)
        if self.text not in str(error) and not isinstance(error, KeyError):
            error.add_note(self.text)
        error.__cause__ = WorkerTraceback(f"in DataLoader worker {worker_id}:\n{self.trace}")
        return error


class WorkerTraceback(Exception):
    """Shows where in a worker the error that it caused was raised."""


def work(connection: socket.socket) -> None:
    """Ends with `EOFError` when the main process has no more for it."""
    settings: Settings = parcels.receive(connection)
    settings.apply()
    before = set(sys.modules)
    try:
        recipe, classes = parcels.receive(connection, shared=True)
    except Exception as error:
        parcels.send(connection, f"{type(error).__name__}: {error}")
        return
    parcels.send(connection, _safe_to_preload(before))
    tokens = {id(cls): token for token, cls in classes.items()}

    def reducer(value: Any) -> Any:
        if isinstance(value, type) and id(value) in tokens:
            # A class from a script or notebook that came back by value would overwrite the original's
            # methods.
            return _sent_class, (tokens[id(value)],)
        return reduce_pending(value) if is_pending(value) and (recipe.skips or value._lead) else None

    inbox: collections.deque[Round | Task] = collections.deque()
    waiting = select.poll()
    waiting.register(connection, select.POLLIN)
    fetch: Fetcher | None = None
    failure: Exception | None = None
    while True:
        # Reading ahead finds the end of the messages before doing tasks that nobody wants any more.
        while not inbox or waiting.poll(0):
            inbox.append(parcels.receive(connection))
        message = inbox.popleft()
        if isinstance(message, Round):
            failure = failure if fetch else _initialise(recipe, settings, message)
            fetch = fetcher_for(recipe, message, settings.id)
            continue
        assert fetch is not None
        result = fetch(message) if failure is None else Result(message, error=failure)
        try:
            parcels.send(connection, result and _answer(result), reducer)
        except ConnectionError:
            raise
        except Exception as error:
            add_context(
                error, "while sending a batch from a worker. It must be picklable, or else set num_workers=0"
            )
            parcels.send(connection, _answer(Result(message, error=error)), reducer)


def _safe_to_preload(before: set[str]) -> list[str]:
    """The installed packages imported since `before`. None if a thread began, which a fork would lose."""
    if not os.path.isdir("/proc/self/task") or len(os.listdir("/proc/self/task")) > 1:
        return []
    installed = tuple(site.getsitepackages())
    files = {
        name: getattr(sys.modules[name], "__file__", None) for name in list(sys.modules) if "." not in name
    }
    return [name for name, file in files.items() if name not in before and (file or "").startswith(installed)]


def _answer(result: Result) -> tuple[Result, Raised | None]:
    """The main process has the task already."""
    return result._replace(task=Task((), 0, 0), error=None), None if result.error is None else Raised.of(
        result.error
    )


def _initialise(recipe: Recipe, settings: Settings, round: Round) -> Exception | None:
    seed_worker(round.seed, settings.id, round.like_torch)
    worker._worker_info = worker.WorkerInfo(
        settings.id, settings.count, round.seed + settings.id, recipe.dataset
    )
    if (theirs := sys.modules.get("torch.utils.data._utils.worker")) is not None:
        # A dataset from another library asks torch which share is its own, and would otherwise take them all.
        theirs._worker_info = worker._worker_info  # type: ignore[attr-defined]
    try:
        if recipe.worker_init_fn is not None:
            recipe.worker_init_fn(settings.id)
    except Exception as error:
        add_context(error, f"in worker_init_fn({settings.id})")
        return error
    return None
