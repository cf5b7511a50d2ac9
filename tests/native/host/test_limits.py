import io
import os

import numpy as np
import pytest

from native.host import ImageCache, _jpeg_index, _limits, usable_cores
from native.host._store import Store
from tests.native.host.test_jpeg_index import decode
from tests.native.host.test_jpeg_index import files as jpegs

JOB = "/sys/fs/cgroup/slurm/job"


@pytest.fixture
def files(monkeypatch):
    """The only files that the limits can read."""
    contents = {}

    def fake_open(path):
        if path not in contents:
            raise FileNotFoundError(path)
        return io.StringIO(contents[path])

    monkeypatch.setattr(_limits, "open", fake_open, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    return contents


@pytest.mark.parametrize(
    ("contents", "cores"),
    [
        ({}, 64),
        ({"/sys/fs/cgroup/cpu.max": "max 100000\n"}, 64),
        ({"/sys/fs/cgroup/cpu.max": "250000 100000\n"}, 3),
        ({"/sys/fs/cgroup/cpu.max": "1000 100000\n"}, 1),
        ({"/proc/self/cgroup": "0::/slurm/job/step\n", f"{JOB}/cpu.max": "400000 100000\n"}, 4),
        ({"/sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "/sys/fs/cgroup/cpu/cpu.cfs_period_us": "100"}, 64),
        (
            {
                "/proc/self/cgroup": "3:cpuset:/other\n2:cpu,cpuacct:/a:b\n",
                "/sys/fs/cgroup/cpu/a:b/cpu.cfs_quota_us": "800",
                "/sys/fs/cgroup/cpu/a:b/cpu.cfs_period_us": "100",
            },
            8,
        ),
    ],
)
def test_cores_follow_the_cpu_quota(files, contents, cores):
    files.update(contents)
    assert usable_cores() == cores


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("0::/slurm/job/step", f"{JOB}/memory.max"),
        ("0::/slurm/job", f"{JOB}/memory.high"),
        ("0::/", "/sys/fs/cgroup/memory.max"),
        ("4:memory:/job/step", "/sys/fs/cgroup/memory/job/memory.limit_in_bytes"),
        ("4:memory:/docker/unseen", "/sys/fs/cgroup/memory/memory.limit_in_bytes"),
    ],
)
def test_the_caches_limit_follows_the_jobs_memory(files, line, path):
    files.update({"/proc/self/cgroup": f"{line}\n", f"{JOB}/step/memory.max": "max\n", path: "8000\n"})
    assert ImageCache().limit == 3000


@pytest.mark.parametrize(
    ("variable", "text", "ranks"),
    [
        ("LOCAL_WORLD_SIZE", "8", 8),
        ("OMPI_COMM_WORLD_LOCAL_SIZE", "2", 2),
        ("SLURM_STEP_TASKS_PER_NODE", "4(x16),3", 4),
    ],
)
def test_a_machines_ranks_share_the_default_budgets(files, monkeypatch, variable, text, ranks):
    files["/sys/fs/cgroup/memory.max"] = "64000"
    monkeypatch.setenv(variable, text)
    monkeypatch.setattr(_jpeg_index, "_held", lambda: None)
    assert ranks * (ImageCache().limit + _jpeg_index.hold_index().limit) == 32000


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("/proc/meminfo", "Shmem:   {}000000000 kB"),
        ("/sys/fs/cgroup/memory.stat", "shmem {}00000000"),
        ("/sys/fs/cgroup/memory.stat", "total_shmem {}00000000"),
    ],
)
def test_default_budgets_end_when_all_processes_together_have_taken_half(files, monkeypatch, path, line):
    files["/sys/fs/cgroup/memory.max"] = "1000000000"
    monkeypatch.setattr(_jpeg_index, "_held", lambda: None)
    _held, default, given = _jpeg_index.hold_index(), ImageCache(), ImageCache(limit=1000)
    for number, amount in enumerate([0, 5]):
        files[path] = f"Other: 1\n{line.format(amount)}\n"
        _limits._is_shared_memory_full.cache_clear()
        decode(_jpeg_index.default_index(), jpegs(number, 1))
        for cache in (default, given):
            cache.load(None, str(number), lambda: (np.ones((2, 2, 3), np.uint8), True))
    _limits._is_shared_memory_full.cache_clear()
    assert (len(_jpeg_index.default_index()), len(default), len(given)) == (1, 1, 2)


def test_directories_on_one_disk_leave_half_of_it_free_together(tmp_path, monkeypatch):
    caches = []
    monkeypatch.setattr(Store, "free_bytes", property(lambda _: 64_000 - sum(each.nbytes for each in caches)))
    caches += [ImageCache(tmp_path / str(rank)) for rank in range(4)]
    for number in range(100):
        caches[number % 4].load(None, str(number), lambda: (np.ones((10, 32, 2), np.uint8), True))
    assert sum(cache.nbytes for cache in caches) == 32_000
