import pytest

from tests.native.sources.shards.server import server  # noqa: F401


@pytest.fixture(autouse=True)
def offsets_dir(tmp_path, monkeypatch):
    """Keeps stored offsets out of the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/datarax-compat/offsets"
