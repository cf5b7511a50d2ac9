import pytest

from native.host import _compiled, warm_up


@pytest.fixture(autouse=True)
def kernels():
    assert warm_up() and _compiled.current().decodes, _compiled.kernel_status()
    return _compiled.current()


@pytest.fixture(params=["kernels", "pillow"])
def either_way(request, monkeypatch):
    if request.param == "pillow":
        monkeypatch.setattr(_compiled, "current", lambda: None)
