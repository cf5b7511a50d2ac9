"""One half of `check`: the user's loader under one library, in a process of its own."""

import contextlib
import itertools
import os
import pickle
import random
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
import jax
import numpy as np

import datarax_compat
from datarax_compat._cli.errors import CommandError, blaming
from datarax_compat._cli.importing import Loader, Porter, local_imports
from datarax_compat._cli.targets import Target
from datarax_compat._migrate.findings import listed
from datarax_compat.preview._tracing import Step, tracing
from datarax_compat.preview._values import Leaves, leaves_of

_START = "import sys; sys.path.append(sys.argv[1]); from datarax_compat._cli.side import serve; serve()"


class Speed(NamedTuple):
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


class Side:
    """Each request runs the file afresh, so that none depends on the draws or the workers of another."""

    def __init__(self, target: str, seed: int, ported: bool) -> None:
        self._target, self._seed = Target(target), seed
        self._doing = f"Running {target} under {'datarax_compat' if ported else 'torch'}"
        self._stack = contextlib.ExitStack()
        self._stack.enter_context(self._target.as_a_script())
        self._porter: Porter | None = None
        if ported:
            self._modules = local_imports(self._target.path, self._target.module)
            self._porter = Porter(list(self._modules))
            self._stack.enter_context(self._porter.installed())
            self._stubs = self._stack.enter_context(self._porter.reaching_workers())

    def close(self) -> None:
        self._stack.close()

    def notes(self) -> list[str]:
        return listed(self._porter.notes) if self._porter else []

    def batches(self, count: int) -> tuple[list[Leaves], int]:
        """The first batches, and the number of workers."""
        with self._loader(like_torch=True) as loader:
            return [leaves_of(batch) for batch in itertools.islice(loader, count)], loader.num_workers

    def trace(self, batch: int, path: Path) -> None:
        """Pickle each step of that batch into the file, as there may be more than memory holds."""
        with self._loader(like_torch=True) as loader, path.open("wb") as file:
            loader.num_workers = loader.timeout = 0
            batches = iter(loader)
            for _ in range(batch):
                next(batches, None)

            def keep(step: Step) -> None:
                pickle.dump(step._replace(normalised=None), file)

            with tracing(keep):
                next(batches, None)

    def speed(self, seconds: float) -> Speed:
        """One unbroken run, so that starts of epochs weigh as much as they do in training."""
        with self._loader(like_torch=False) as loader, contextlib.closing(self._endless(loader)) as batches:
            _, first = _take(batches, 0)
            _take(batches, seconds)
            count, elapsed = _take(batches, seconds)
            return Speed(count / elapsed, first)

    def _endless(self, loader: Any) -> Generator[None, None, None]:
        while True:
            empty = True
            for batch in loader:
                empty = False
                if self._porter:
                    jax.block_until_ready(batch)
                yield
            if empty:
                raise CommandError("The loader ran dry, so it can't be timed. Pass --seconds 0.")

    def _reseed(self, like_torch: bool) -> None:
        random.seed(self._seed)
        np.random.seed(self._seed)
        if self._porter:
            datarax_compat.manual_seed(self._seed, like_torch=like_torch)
        if not self._porter or self._porter.keeps_torch or "torch" in sys.modules:
            import torch

            torch.manual_seed(self._seed)

    @contextlib.contextmanager
    def _loader(self, like_torch: bool) -> Iterator[Any]:
        target, porter = self._target, self._porter
        with blaming(self._doing):
            self._reseed(like_torch)
            unported = Loader(target.module, str(target.path), target.path.read_bytes())
            source = porter.loader(target.module, target.path) if porter else unported
            module = target.new_module(source)
            # Before it runs, as a loader may start its workers when it is made; after, for what it imported.
            self._prepare_workers(module)
            source.exec_module(module)
            loader = self._checked(target.value_in(module))
            self._prepare_workers(module)
            # The file may have seeded, which ends like_torch, or drawn a model's weights from torch alone.
            self._reseed(like_torch)
            yield loader

    def _prepare_workers(self, module: ModuleType) -> None:
        if self._porter:
            # As for a script, workers get its classes by value and don't run it again.
            cloudpickle.register_pickle_by_value(module)
            self._stack.callback(_unregister, module)
            self._porter.leave_stubs(list(self._modules.values()))
            sys.path.insert(0, self._stubs)

    def _checked(self, loader: Any) -> Any:
        name, is_ours = self._target.expression, isinstance(loader, datarax_compat.DataLoader)
        if type(loader) in (tuple, list, dict):
            raise self._target.holds_several(loader)
        if not any(cls.__name__ == "DataLoader" for cls in type(loader).__mro__):
            raise CommandError(
                f"{name} is of type {type(loader).__name__}, not DataLoader. Name a loader, or wrap a "
                f"dataset in one: '{self._target.file}:DataLoader(dataset, 32)'"
            )
        if is_ours and not self._porter:
            raise CommandError(
                f"{name} is ported already, so there is nothing to compare it with. Run check on the code as "
                "it was before migrate --write."
            )
        if self._porter and not is_ours:
            raise CommandError(
                f"After the port {name} is still torch's DataLoader, as an installed library makes it. Make "
                "the loader in your own code."
            )
        return loader


def _unregister(module: Any) -> None:
    with contextlib.suppress(ValueError):
        cloudpickle.unregister_pickle_by_value(module)


class Remote:
    """A `Side` in another process, with the same methods. It starts importing at once."""

    def __init__(self, *arguments: Any) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(datarax_compat.__file__).parents[1])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._arguments = arguments

    def __getattr__(self, method: str) -> Any:
        def call(*arguments: Any) -> Any:
            process = self._process
            assert process.stdin and process.stdout
            try:
                pickle.dump((self._arguments, method, arguments), process.stdin)
                process.stdin.flush()
                answer = pickle.load(process.stdout)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                raise CommandError(
                    f"The process that ran {self._arguments[0]} ended with status {process.wait()}. -9 often "
                    "means that memory ran out: try fewer --batches."
                ) from None
            if isinstance(answer, CommandError):
                raise answer
            return answer

        return call

    def close(self) -> None:
        try:
            self._process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def serve() -> None:
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as answers, open(os.devnull) as nothing:
        # What the user's code prints must not get among the answers, nor `input()` take a request.
        os.dup2(2, 1)
        os.dup2(nothing.fileno(), 0)
        with contextlib.ExitStack() as stack, contextlib.suppress(EOFError, KeyboardInterrupt):
            side = None
            while True:
                settings, method, arguments = pickle.load(requests)
                try:
                    side = side or stack.enter_context(contextlib.closing(Side(*settings)))
                    answer = getattr(side, method)(*arguments)
                except CommandError as error:
                    answer = error
                sys.stdout.flush()
                pickle.dump(answer, answers)
                answers.flush()
