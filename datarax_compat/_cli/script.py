"""Running a training script up to the moment that it iterates a loader, and no further."""

import contextlib
import functools
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple, NoReturn

import datarax_compat
from datarax_compat._cli.errors import CommandError
from datarax_compat._cli.importing import is_users


class FoundLoader(NamedTuple):
    """The user's DataLoader that a command works on."""

    loader: Any
    iterate: Callable[[], Iterator[Any]]
    """Starts an epoch as the script would have. A subclass may not be ready for its own `__iter__` yet."""
    made_at: str = ""


class Interceptor:
    """Takes over from a script when it first iterates a loader.

    That loader is the first, and the others that it has made by then follow in the order of their making. The
    script never goes on without its batches, since it would then save an untrained model over a checkpoint.

    Args:
        name: the script's, for messages.
        number: which loader, from 1.
        take_over: gets the loader, or the reason why there is none, and doesn't return to the script.
        torch: the module, unless it isn't installed.
    """

    def __init__(
        self,
        name: str,
        number: int,
        take_over: Callable[[FoundLoader | CommandError], NoReturn],
        torch: ModuleType | None,
    ) -> None:
        self._name, self._number, self._take_over, self._torch = name, number, take_over, torch
        self._made: list[FoundLoader] = []
        self._watched: set[type] = set()
        self._patches = contextlib.ExitStack()
        self._process = os.getpid()

    def run(self, script: Callable[[], None]) -> NoReturn:
        with self._patches:
            self._install()
            try:
                script()
            except SystemExit as stop:
                if stop.code:
                    fix = "Its own arguments go after --, as in: -- --data photos"
                    self._stop_early(f"exited with {stop.code!r}", fix)
            self._stop_early("ended", "Name a loader as FILE.py:NAME.")

    def _install(self) -> None:
        torch = self._torch
        for cls in (datarax_compat.DataLoader, *([torch.utils.data.DataLoader] if torch else [])):
            self._watch_iteration(cls)
            self._watch_construction(cls)
        if torch:
            optimizers = importlib.import_module("torch.optim.optimizer")
            self._patches.enter_context(optimizers.register_optimizer_step_pre_hook(self._refuse_step))
            for name in ("spawn", "start_processes"):
                self._patch(torch.multiprocessing, name, self._spawn)

    def _patch(self, owner: Any, name: str, value: Any) -> None:
        self._patches.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def _watch_construction(self, cls: Any) -> None:
        construct = cls.__init__

        @functools.wraps(construct)
        def watched(loader: Any, *args: Any, **kwargs: Any) -> None:
            construct(loader, *args, **kwargs)
            self._record(loader, by_user=_is_users(sys._getframe(1)))
            for each in type(loader).__mro__:
                if issubclass(each, cls) and "__iter__" in vars(each):
                    self._watch_iteration(each)

        # Registries read the parameters with `getfullargspec`, which doesn't look through a wrapper.
        watched.__signature__ = inspect.signature(construct)  # type: ignore[attr-defined]
        self._patch(cls, "__init__", watched)

    def _record(self, loader: Any, by_user: bool) -> None:
        made = FoundLoader(loader, functools.partial(iter, loader), _users_line())
        twins = [at for at, each in enumerate(self._made) if each.loader.dataset is loader.dataset]
        if not twins or by_user:
            self._made.append(made)
        elif _is_ours(loader) or not _is_ours(self._made[twins[-1]].loader):
            # A library such as Accelerate makes the user's loader again, and the copy takes its place.
            self._made[twins[-1]] = made._replace(made_at=self._made[twins[-1]].made_at)

    def _watch_iteration(self, cls: Any) -> None:
        if cls not in self._watched:
            self._watched.add(cls)
            iterate = cls.__iter__
            self._patch(cls, "__iter__", lambda loader: self._on_iteration(loader, iterate))

    def _on_iteration(self, loader: Any, iterate: Callable[[Any], Iterator[Any]]) -> Iterator[Any]:
        if self._number == 1:
            made_at = next((each.made_at for each in self._made if each.loader is loader), "")
            self._stop(FoundLoader(loader, functools.partial(iterate, loader), made_at))
        # A loader may start an iterator as it is made, and the script can go on until it wants a batch.
        return iter(functools.partial(self._on_first_batch, loader), None)

    def _on_first_batch(self, loader: Any) -> NoReturn:
        others = [made for made in self._made if made.loader is not loader]
        if len(others) < self._number - 1:
            self._stop(
                CommandError(
                    f"{self._name} has no loader {self._number}: it had made {len(others) + 1} when it asked "
                    "for its first batch. Give a lower --loader, arguments that lead to the loader, or the "
                    f"function that makes it, as in '{self._name}:make_loader(...)'."
                )
            )
        self._stop(others[self._number - 2])

    def _refuse_step(self, *_: Any) -> NoReturn:
        self._stop_early("began to train", "Only batches that come from a DataLoader can be found.")

    def _spawn(self, fn: Callable[..., Any], args: Any = (), nprocs: int = 1, *_: Any, **__: Any) -> None:
        """A new process would run the script with nothing to stop it."""
        if nprocs != 1:
            fix = "Give it the arguments for one process, or one GPU in CUDA_VISIBLE_DEVICES."
            self._stop_early(f"asked for {nprocs} processes", fix)
        fn(0, *args)

    def _stop_early(self, event: str, fix: str) -> NoReturn:
        self._stop(CommandError(f"{self._name} {event} before it iterated a DataLoader. {fix}"))

    def _stop(self, outcome: FoundLoader | CommandError) -> NoReturn:
        self._patches.close()
        if os.getpid() != self._process:
            print(f"{self._name} was stopped in a process that it forked. Run it as one.", file=sys.stderr)
            os._exit(1)
        self._take_over(outcome)


def _is_ours(loader: Any) -> bool:
    return isinstance(loader, datarax_compat.DataLoader)


def _is_users(frame: FrameType) -> bool:
    path = Path(frame.f_code.co_filename)
    return path.is_file() and is_users(frame.f_globals.get("__name__", ""), path)


def _users_line() -> str:
    """The innermost line of the user's own that is running."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if _is_users(frame):
            path, here = Path(frame.f_code.co_filename), Path.cwd().resolve()
            return f"{path.relative_to(here) if path.is_relative_to(here) else path}:{line}"
    return ""
