"""Runs a `LoaderRunner` in a subprocess, so that the user's code has a process to itself."""

import contextlib
import multiprocessing
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

import datarax_compat
from datarax_compat._cli.errors import CommandError
from datarax_compat._cli.loader_runner import LoaderRunner
from datarax_compat._cli.targets import Target

_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from datarax_compat._cli.subprocess_runner import serve; serve()"
)


class RunnerProcess:
    """A `LoaderRunner` in another process, with the same methods. It starts importing at once.

    A script gets a new process for each call, since it may do what can be done only once, such as defining
    flags or joining a process group.
    """

    def __init__(self, target: Target, *settings: Any) -> None:
        self._target, self._settings = target, (target, *settings)
        self._process: subprocess.Popen[bytes] | None = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(datarax_compat.__file__).parents[1])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __getattr__(self, method: str) -> Any:
        def call(*arguments: Any) -> Any:
            process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            try:
                pickle.dump((self._settings, method, arguments), process.stdin)
                process.stdin.flush()
                answer = pickle.load(process.stdout)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                raise CommandError(
                    f"The process that ran {self._target.text} ended with status {process.wait()}. -9 often "
                    "means that memory ran out: try fewer --batches."
                ) from None
            if self._target.is_script:
                self.close()
            if isinstance(answer, CommandError):
                raise answer
            return answer

        return call

    def close(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        try:
            process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def serve() -> None:
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as answers, open(os.devnull) as nothing:
        # What the user's code prints must not get among the answers, nor `input()` take a request.
        os.dup2(2, 1)
        os.dup2(nothing.fileno(), 0)
        stack = contextlib.ExitStack()

        def send(answer: Any) -> None:
            sys.stdout.flush()
            pickle.dump(answer, answers)
            answers.flush()

        def send_and_exit(answer: Any) -> NoReturn:
            """Leaving through the script would run its `finally` blocks, which may train or save."""
            try:
                send(answer)
                for worker in multiprocessing.active_children():
                    worker.terminate()
                stack.close()
            finally:
                os._exit(0)

        with stack, contextlib.suppress(EOFError, KeyboardInterrupt):
            runner = None
            while True:
                settings, method, arguments = pickle.load(requests)
                try:
                    if runner is None:
                        runner = stack.enter_context(contextlib.closing(LoaderRunner(*settings)))
                        runner.leave_script = send_and_exit
                    send(getattr(runner, method)(*arguments))
                except CommandError as error:
                    send(error)
