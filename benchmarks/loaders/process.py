"""One side in a process of its own, which runs what the driver asks for and is otherwise idle."""

import concurrent.futures
import contextlib
import functools
import gc
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.loaders import data, peers, sides, workloads

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Side:
    """A loader in another process.

    Args:
        checkout: a folder to import this project's packages from.
        cores: how many cores the process may use.
    """

    def __init__(
        self, side: str, name: str, folder: Path, checkout: str = "", cores: int = CORES, **environment: str
    ) -> None:
        self._label = f"{side} on {name}"
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.loaders.process", side, name, str(folder), checkout],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
            cwd=Path(__file__).parents[2],
            preexec_fn=functools.partial(_keep_to, cores) if cores < CORES else None,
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

    def warm_up(self) -> tuple[float, float]:
        """Run an epoch. Returns the process tree's highest PSS in MB, and the seconds to the first batch."""
        root, peak = psutil.Process(self._process.pid), 0
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            epoch = thread.submit(self.ask, "epoch", None)
            while concurrent.futures.wait([epoch], 0.1 if peak else 0.01).not_done:
                with contextlib.suppress(psutil.Error):
                    tree = [root, *root.children(True)]
                    peak = max(peak, sum(each.memory_full_info().pss for each in tree))
        return peak / 1e6, epoch.result()["first"]

    def __enter__(self) -> "Side":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.communicate()


def _keep_to(cores: int) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def _wait(value: Any) -> None:
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _wait(item)
    elif hasattr(value, "block_until_ready"):
        value.block_until_ready()
    elif getattr(value, "is_cuda", False):
        sys.modules["torch"].cuda.synchronize()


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


def _trial(loader: Any, seconds: float) -> float:
    """The rate of some batches after the first two, which pay for starting."""
    batches = iter(loader)
    _wait(list(itertools.islice(batches, 2)))
    # Workers deliver in bursts, so a single batch would say little.
    start, samples = time.perf_counter(), 0
    for count, batch in enumerate(batches, 1):
        _wait(batch)
        samples += len(batch[1])
        if not count % CORES and time.perf_counter() - start >= seconds:
            break
    return samples / (time.perf_counter() - start)


def _serve(side: str, name: str, folder: str, checkout: str) -> None:
    sys.path[:0] = [checkout] if checkout else []
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    loader: Any = None
    for line in sys.stdin:
        request, argument = json.loads(line)
        answer: Any = None
        if request == "build":
            loader = None
            gc.collect()
            loader = getattr(peers if side in peers.PEERS else sides, side)(name, Path(folder), argument)
        elif request == "epoch":
            if name == "photo-train-first-epoch":
                data.renew(workloads.photos_of(name, Path(folder)))
            answer = _epoch(loader, argument)
        elif request == "trial":
            answer = _trial(loader, argument)
        elif request == "train":
            from benchmarks.loaders import training

            answer = training.share_spent_waiting(loader, is_jax=side == "ours")
        else:
            from benchmarks.loaders import replay

            answer = replay.check(name, Path(folder), loader)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
