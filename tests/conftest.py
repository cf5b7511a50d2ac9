import os
from pathlib import Path

import pytest
from hypothesis import settings

from native import host
from native._sources.shards.source import reordered

# MKL picks its arithmetic by the processor. torch's warps would then round a tie one way or the other.
os.environ.setdefault("MKL_CBWR", "COMPATIBLE")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compiled_kernels():
    """Otherwise which decoder a test meets, and the threads and processes that it counts, would vary."""
    host.warm_up()


@pytest.fixture(autouse=True)
def no_earlier_shards():
    """An old state is refused by a process that has opened reordered shards, and each test is a program."""
    reordered.clear()


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds photos/, mnist/, coco/, pngsuite/ and exif/."""
    folder = os.environ.get("DATARAX_COMPAT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set DATARAX_COMPAT_DATA to the folder of real data")
    return Path(folder)
