"""Runs the user's loader under torch or under this package, for `check` and `preview`."""

import contextlib
import importlib.util
import itertools
import pickle
import random
import time
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, NoReturn, TypeVar

import cloudpickle
import jax
import numpy as np
from PIL import Image

import datarax_compat
from datarax_compat._cli.errors import CommandError, reporting_user_errors
from datarax_compat._cli.importing import Loader, PortedFiles
from datarax_compat._cli.script import FoundLoader, Interceptor
from datarax_compat._cli.targets import Target
from datarax_compat._cli.torch_stubs import TorchStubs
from datarax_compat._real_torch import torch_module
from datarax_compat.preview._preview import preview, seeded
from datarax_compat.preview._tracing import Step, tracing
from datarax_compat.preview._values import Leaves, leaves_of

_Answer = TypeVar("_Answer")


class Batches(NamedTuple):
    """A loader's first batches, as plain copies."""

    values: list[Leaves]
    workers: int
    made_at: str
    """For a script, the file and line that made the loader."""
    outside: list[Path]
    """The user's modules that ran unported, as they are no part of the project."""


class Speed(NamedTuple):
    """A loader's measured speed."""

    batches_per_second: float
    first_batch: float
    """Seconds until it came, which go to starting workers and compiling."""


def _take(batches: Iterator[None], seconds: float) -> tuple[int, float]:
    """Take batches for that long, and at least one. Gives their number and the time."""
    count, start = 0, time.perf_counter()
    while not count or time.perf_counter() - start < seconds:
        next(batches)
        count += 1
    return count, time.perf_counter() - start


class _ScriptStopped(BaseException):
    """An exception that carries a result out through the user's script."""


def _unwind(answer: Any) -> NoReturn:
    raise _ScriptStopped(answer)


def _real_torch() -> ModuleType:
    import torch

    return torch


class LoaderRunner:
    """Gets batches, traces or timings from the user's loader, under one library.

    Args:
        target: the file, and which loader.
        seed: for every generator.
        ported: the user's modules as `migrate` would write them, or None to run them as they are.
    """

    def __init__(self, target: Target, seed: int, ported: PortedFiles | None) -> None:
        self._target, self._seed, self._ported = target, seed, ported
        self._doing = f"Running {target.text} under {'datarax_compat' if ported else 'torch'}"
        self.leave_script: Callable[[Any], NoReturn] = _unwind
        """Called with the answer, or the error, from inside a script that must not go on."""
        self._stack = contextlib.ExitStack()

    def close(self) -> None:
        """Undo what a request has set up, for one that is left without returning."""
        self._stack.close()

    def batches(self, count: int) -> Batches:
        def job(found: FoundLoader) -> Batches:
            values = [leaves_of(batch) for batch in itertools.islice(self._epoch(found), count)]
            outside = sorted(self._ported.outside) if self._ported else []
            return Batches(values, found.loader.num_workers, found.made_at, outside)

        return self._with_loader(job, like_torch=True)

    def trace(self, batch: int, path: Path) -> None:
        """Pickle each step of that batch into the file, as there may be more than memory holds."""

        def job(found: FoundLoader) -> None:
            found.loader.num_workers = found.loader.timeout = 0
            batches = self._epoch(found)
            for _ in range(batch):
                next(batches, None)
            with path.open("wb") as file:

                def keep(step: Step) -> None:
                    pickle.dump(step._replace(normalised=None), file)

                with tracing(keep):
                    next(batches, None)

        self._with_loader(job, like_torch=True)

    def speed(self, seconds: float) -> Speed:
        """One unbroken run, so that starts of epochs weigh as much as they do in training."""

        def job(found: FoundLoader) -> Speed:
            with contextlib.closing(self._endless(found)) as batches:
                _, first = _take(batches, 0)
                _take(batches, seconds)
                count, elapsed = _take(batches, seconds)
                return Speed(count / elapsed, first)

        return self._with_loader(job, like_torch=False)

    def preview(self, images: list[Path] | None, count: int | None) -> Image.Image:
        target, ported, stubs = self._target, self._ported, TorchStubs()
        assert ported
        if not (target.is_script and importlib.util.find_spec("torch")):
            ported.builtins = stubs.builtins

        def picture(source: Any) -> Image.Image:
            stubs.raises = True
            return preview(source, images, count=count, seed=self._seed)

        if target.is_script:
            return self._with_loader(lambda found: picture(found.loader), like_torch=False)
        with target.as_a_script(), reporting_user_errors(target.text), seeded(self._seed), ported.installed():
            loader = ported.loader(target.module, target.path)
            loader.exec_module(module := target.new_module(loader))
            source = target.value_in(module, bool(images))
            if callable(source) and not images:
                raise CommandError(f"{target.expression} is a transform. Give it inputs with --images.")
            return picture(source)

    def _endless(self, found: FoundLoader) -> Generator[None, None, None]:
        while True:
            empty = True
            for batch in self._epoch(found):
                empty = False
                if self._ported:
                    jax.block_until_ready(batch)
                yield
            if empty:
                raise CommandError("The loader ran dry, so it can't be timed. Pass --seconds 0.")

    def _reseed(self, like_torch: bool) -> None:
        random.seed(self._seed)
        np.random.seed(self._seed)
        if self._ported:
            datarax_compat.manual_seed(self._seed, like_torch=like_torch)
        wanted = not self._ported or self._ported.keeps_torch or torch_module()
        if wanted and importlib.util.find_spec("torch"):
            _real_torch().manual_seed(self._seed)

    def _with_loader(self, job: Callable[[FoundLoader], _Answer], like_torch: bool) -> _Answer:
        target, ported = self._target, self._ported

        def seeded_job(found: FoundLoader) -> _Answer:
            self._prepare_workers()
            # The file may have seeded, which ends like_torch, or drawn a model's weights from torch alone.
            self._reseed(like_torch)
            return job(found)

        with self._stack, reporting_user_errors(self._doing):
            self._stack.enter_context(target.as_a_script())
            if ported:
                self._stack.enter_context(ported.installed())
            unported = Loader(target.module, str(target.path), target.path.read_bytes())
            source = ported.loader(target.module, target.path) if ported else unported
            if target.is_script:
                return self._in_script(source, seeded_job, like_torch)
            self._reseed(like_torch)
            module = target.new_module(source)
            if ported:
                # As for a script, workers get its classes by value and don't run it again.
                cloudpickle.register_pickle_by_value(module)
                self._stack.callback(_unregister, module)
            # A loader may start its workers when it is made.
            self._prepare_workers()
            source.exec_module(module)
            loader = target.value_in(module)
            return seeded_job(FoundLoader(loader, partial(iter, loader)))

    def _in_script(self, source: Loader, job: Callable[[FoundLoader], _Answer], like_torch: bool) -> _Answer:
        def take_over(outcome: FoundLoader | CommandError) -> NoReturn:
            try:
                with reporting_user_errors(self._doing):
                    answer = job(outcome) if isinstance(outcome, FoundLoader) else outcome
            except CommandError as error:
                answer = error
            self.leave_script(answer)

        # Even a ported script needs torch watched, as a library may make one of torch's loaders.
        torch = _real_torch() if importlib.util.find_spec("torch") else None
        self._reseed(like_torch)
        self._prepare_workers()
        stack = contextlib.ExitStack()

        def script() -> None:
            # This imports the script's package, whose `__init__` may run the script's code.
            source.exec_module(stack.enter_context(self._target.as_main(source)))

        try:
            with stack:
                Interceptor(self._target.file, self._target.number, take_over, torch).run(script)
        except _ScriptStopped as left:
            if isinstance(answer := left.args[0], CommandError):
                raise answer from None
            return answer

    def _prepare_workers(self) -> None:
        if self._ported:
            self._ported.reach_workers()

    def _epoch(self, found: FoundLoader) -> Iterator[Any]:
        loader, is_ours = found.loader, isinstance(found.loader, datarax_compat.DataLoader)
        name = self._target.expression or f"the loader of {found.made_at or self._target.file}"
        if not any(cls.__name__ == "DataLoader" for cls in type(loader).__mro__):
            raise CommandError(
                f"{name} is of type {type(loader).__name__}, not DataLoader. Name a loader, or wrap a "
                f"dataset in one: '{self._target.file}:DataLoader(dataset, 32)'"
            )
        if is_ours and not self._ported:
            raise CommandError(
                f"{name} is ported already, so there is nothing to compare it with. Run check on the code as "
                "it was before migrate --write."
            )
        if self._ported and not is_ours:
            raise CommandError(
                f"After the port {name} is still torch's DataLoader, as a library or a model makes it. Make "
                "the loader in your own data code."
            )
        return found.iterate()


def _unregister(module: Any) -> None:
    with contextlib.suppress(ValueError):
        cloudpickle.unregister_pickle_by_value(module)
