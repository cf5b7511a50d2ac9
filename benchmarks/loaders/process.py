"""One side in a process of its own, which runs what the driver asks for and is otherwise idle."""

import contextlib
import gc
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.loaders import sides

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Side:
    def __init__(self, side: str, name: str, folder: Path, **environment: str) -> None:
        self._label = f"{side} on {name}"
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.loaders.process", side, name, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
            cwd=Path(__file__).parents[2],
        )

    def ask(self, *request: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            raise SystemExit(f"{self._label} failed: see the error above.")
        self._settle()
        return json.loads(answer)

    def _settle(self) -> None:
        """Wait out the prefetching of an epoch that was cut off, which would slow the next side."""
        root, before = psutil.Process(self._process.pid), -1.0
        with contextlib.suppress(psutil.Error):
            while (
                now := sum(sum(each.cpu_times()[:2]) for each in [root, *root.children(True)])
            ) > before + 0.02:
                before = now
                time.sleep(0.06)

    def peak_memory(self) -> float:
        """The highest PSS of the process tree, in MB, over an epoch that is the warm-up."""
        root, peak = psutil.Process(self._process.pid), 0
        epoch = threading.Thread(target=self.ask, args=("epoch", None))
        epoch.start()
        while epoch.is_alive():
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in [root, *root.children(True)]))
            epoch.join(0.1)
        return peak / 1e6

    def __enter__(self) -> "Side":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.communicate()


def _wait(value: Any) -> None:
    if isinstance(value, list | tuple):
        for item in value:
            _wait(item)
    elif hasattr(value, "block_until_ready"):
        value.block_until_ready()


def _epoch(loader: Any, seconds: float | None) -> dict[str, float]:
    """The clock starts before `iter`, so nothing has been prefetched. With `seconds`, it stops early."""
    start, first, samples = time.perf_counter(), None, 0
    for batch in loader:
        _wait(batch)
        samples += len(batch[1])
        first = first or time.perf_counter() - start
        if seconds is not None and time.perf_counter() - start >= seconds:
            break
    return {"rate": samples / (time.perf_counter() - start), "first": first or 0.0}


def _serve(side: str, name: str, folder: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    loader: Any = None
    for line in sys.stdin:
        request, argument = json.loads(line)
        answer: Any = None
        if request == "build":
            loader = None
            gc.collect()
            loader = getattr(sides, side)(name, Path(folder), argument)
        elif request == "epoch":
            answer = _epoch(loader, argument)
        else:
            from benchmarks.loaders import replay

            answer = replay.check(name, Path(folder), loader)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
