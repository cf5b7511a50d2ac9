import pytest

from tests.distributed.samples import write_photos


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"))
