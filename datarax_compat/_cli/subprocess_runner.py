"""Runs a `LoaderRunner` in a subprocess, so that the user's code has a process to itself."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import datarax_compat
from datarax_compat._cli.errors import CommandError
from datarax_compat._cli.importing import PortedFiles
from datarax_compat._cli.loader_runner import LoaderRunner
from datarax_compat._cli.protecting import Keeper, restore
from datarax_compat._cli.targets import Target

_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from datarax_compat._cli.subprocess_runner import serve; serve()"
)
_ENDINGS = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM")]


class RunnerProcess:
    """A `LoaderRunner` whose every call runs in a new process, so that none depends on what another did."""

    def __init__(self, target: Target, seed: int, ported: PortedFiles | None) -> None:
        self._settings = target, seed, ported

    def __getattr__(self, method: str) -> Any:
        target, seed, _ = self._settings

        def call(*arguments: Any) -> Any:
            with _protected_process(seed) as (process, kept):
                assert process.stdin and process.stdout
                try:
                    with process.stdin:
                        pickle.dump((kept, self._settings, method, arguments), process.stdin)
                    answer = pickle.load(process.stdout)
                    process.wait()
                except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                    raise CommandError(
                        f"The process that ran {target.text} ended with status {process.wait()}. -9 often "
                        "means that memory ran out: try fewer --batches."
                    ) from None
            if isinstance(answer, CommandError):
                raise answer
            return answer

        return call


@contextlib.contextmanager
def _protected_process(seed: int) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """A new process and its `Keeper`'s folder. However the block ends, the user's files are put back."""
    kept = Path(tempfile.mkdtemp(prefix="datarax-compat-kept-"))
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _START, str(Path(datarax_compat.__file__).parents[1])],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # The order of a set of class names would otherwise differ from run to run.
        env={"PYTHONHASHSEED": str(seed), **os.environ},
        # Ctrl-C must not reach the script, which may answer it by saving.
        start_new_session=True,
    )
    handlers = {each: signal.getsignal(each) for each in _ENDINGS if signal.getsignal(each) != signal.SIG_IGN}
    try:
        for each in handlers:
            signal.signal(each, lambda number, _: sys.exit(128 + number))
        yield process, kept
    finally:
        for each in handlers:
            signal.signal(each, signal.SIG_IGN)
        try:
            # Its workers, and the programs that it has started, could otherwise write afterwards.
            with process, contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
            restore(kept)
        finally:
            for each, handler in handlers.items():
                signal.signal(each, handler)


def serve() -> NoReturn:
    kept, settings, method, arguments = pickle.load(sys.stdin.buffer)
    Keeper(kept).install()
    runner = LoaderRunner(*settings)
    # What the user's code prints must not get into the answer.
    answers = os.dup(1)
    os.dup2(2, 1)

    def send_and_exit(answer: Any) -> NoReturn:
        """Leaving through a script would run its `finally` blocks, which may train or save."""
        try:
            sys.stdout.flush()
            with open(answers, "wb") as file:
                pickle.dump(answer, file)
            for worker in multiprocessing.active_children():
                worker.terminate()
            runner.close()
        finally:
            os._exit(0)

    runner.leave_script = send_and_exit
    try:
        send_and_exit(getattr(runner, method)(*arguments))
    except CommandError as error:
        send_and_exit(error)
