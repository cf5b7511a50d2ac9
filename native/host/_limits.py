"""The cores and the memory that this process may use, within the limits of its container or job."""

import contextlib
import math
import os
from collections.abc import Iterator

_ROOT = "/sys/fs/cgroup"
_ASSUMED_MEMORY = 8 << 30
"""For Windows, where Python can't tell."""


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
    known = hasattr(os, "sysconf")
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else _ASSUMED_MEMORY]
    for folder in _cgroups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(f"{folder}/{name}")
    return min(limits)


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
