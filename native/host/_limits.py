"""The cores and the memory that this process may use, within the limits of its container or job."""

import contextlib
import functools
import math
import os
import re
import time
from collections.abc import Iterator

_ROOT = "/sys/fs/cgroup"
_ASSUMED_MEMORY = 8 << 30
"""For Windows, where Python can't tell."""
_LOCAL_RANKS = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
    "SLURM_NTASKS_PER_NODE",
)
"""Where torchrun and its like, Open MPI, MPICH, MVAPICH and Slurm say how many ranks a machine has."""
_LOOKS_A_SECOND = 4


def usable_cores() -> int:
    """The cores that this process may run on, or its cgroup's CPU quota, rounded up, if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroups("cpu"):
        # Version 2 has both numbers in one file. No quota is "max" there, and -1 in version 1.
        numbers = _numbers(f"{folder}/cpu.max") or [
            *_numbers(f"{folder}/cpu.cfs_quota_us"),
            *_numbers(f"{folder}/cpu.cfs_period_us"),
        ]
        if len(numbers) == 2 and min(numbers) > 0:
            cores = min(cores, math.ceil(numbers[0] / numbers[1]))
    return cores


def usable_memory() -> int:
    """The machine's bytes of memory, or the cgroup's limit if that is less."""
    return min(_memory_limits().values())


def memory_for_rank() -> int:
    """This process's share of the usable memory, among the ranks that its launcher runs on this machine."""
    text = next(filter(None, map(os.environ.get, _LOCAL_RANKS)), "")
    # Slurm gives a count for each run of machines, as in "4(x2),3".
    counts = [int(count) for count in re.findall(r"(?:^|,)(\d+)", text)]
    return usable_memory() // max([1, *counts])


def is_shared_memory_full() -> bool:
    """Whether shared memory takes half of the machine's memory, or of a cgroup's.

    Every process's caches and index count in it, so this bounds ranks that know nothing of each other.
    """
    return _is_shared_memory_full(int(time.monotonic() * _LOOKS_A_SECOND))


@functools.lru_cache(maxsize=1)
def _is_shared_memory_full(moment: int) -> bool:
    for statistics, limit in _memory_limits().items():
        with contextlib.suppress(OSError), open(statistics) as file:
            for amount, unit in re.findall(r"^(?:total_)?[Ss]hmem:? +(\d+)( kB)?", file.read(), re.M):
                if int(amount) * (1024 if unit else 1) >= limit / 2:
                    return True
    return False


def _memory_limits() -> dict[str, int]:
    """Each limit that binds this process, by the file that says what is using that memory."""
    known = hasattr(os, "sysconf")
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else _ASSUMED_MEMORY
    limits = {"/proc/meminfo": machine}
    for folder in _cgroups("memory"):
        names = "memory.max", "memory.high", "memory.limit_in_bytes"
        if own := [number for name in names for number in _numbers(f"{folder}/{name}")]:
            limits[f"{folder}/memory.stat"] = min(own)
    return limits


def _cgroups(controller: str) -> Iterator[str]:
    """The folders of this process's cgroup and of those above it, since a limit on any of them binds."""
    places = {_ROOT: "", f"{_ROOT}/{controller}": ""}
    with contextlib.suppress(OSError, ValueError), open("/proc/self/cgroup") as file:
        for line in file:
            _, controllers, path = line.rstrip("\n").split(":", 2)
            if not controllers:
                places[_ROOT] = path
            elif controller in controllers.split(","):
                places[f"{_ROOT}/{controller}"] = path
    for root, path in places.items():
        names = [name for name in path.split("/") if name]
        for depth in range(len(names) + 1):
            yield "/".join([root, *names[:depth]])


def _numbers(path: str) -> list[int]:
    try:
        with open(path) as file:
            return [int(word) for word in file.read().split()]
    except (OSError, ValueError):
        return []
