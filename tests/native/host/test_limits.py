import io
import os

import pytest

from native.host import ImageCache, _limits, usable_cores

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
