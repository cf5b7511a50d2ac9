"""`check` runs the files that `migrate` would write, and only what repeats under torch."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from datarax_compat._cli.loader_runner import LoaderRunner
from datarax_compat._cli.targets import Target

pytestmark = pytest.mark.usefixtures("one_process")

# Its one index tells which library it runs on.
SAMPLER = """
    import torch

    class Telling:
        def __len__(self):
            return 1

        def __iter__(self):
            yield int("compat" in torch.__name__)
"""
LOADER = "loader = torch.utils.data.DataLoader(range(9), sampler=Telling())\n"
ON_THE_PATH = f"import sys, torch\nsys.path.insert(0, 'src')\nfrom order import Telling\n{LOADER}"
BY_ITS_FILE = f"""import importlib.util, torch
spec = importlib.util.spec_from_file_location("order", "src/order.py")
spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
Telling = module.Telling
{LOADER}"""


@pytest.fixture
def checked(command):
    def run(*options, target="train.py:loader"):
        return command("check", *options, target, "--seconds", "0")

    return run


@pytest.fixture(autouse=True)
def forgetting(monkeypatch):
    """Each side has a process to itself outside of these tests, so neither gets the other's modules."""

    def batches(runner, count, real=LoaderRunner.batches):
        sys.modules.pop("order", None)
        return real(runner, count)

    monkeypatch.setattr(LoaderRunner, "batches", batches)


def test_a_module_on_an_added_path_is_run_as_migrate_writes_it(project, checked):
    project(train=ON_THE_PATH, src__slash__order=SAMPLER)
    assert checked()[0] == 1
    assert checked("--keep", "src/order.py:Telling")[0] == 0


def test_a_module_that_is_loaded_by_its_file_is_run_as_migrate_writes_it(project, checked):
    project(train=BY_ITS_FILE, src__slash__order=SAMPLER)
    assert checked()[0] == 0
    assert checked("--move", "src")[0] == 1


def test_a_file_that_would_run_unported_is_refused(project, checked):
    code = "import runpy, torch\nTelling = runpy.run_path('order.py')['Telling']\n"
    project(train=code + LOADER, order=SAMPLER)
    status, output = checked("--move", "order.py")
    assert status == 2
    assert "order.py is run by exec or runpy" in output


def test_a_module_outside_the_project_is_named(project, checked):
    project(train=ON_THE_PATH, src__slash__order=SAMPLER)
    status, output = checked("--project", "train.py")
    assert status == 0
    assert re.search(r"ran unported, as they are outside the project: \S*src/order.py", output)
    assert "Name its folder with --project" in checked("--project", "src")[1]


def test_the_sources_are_those_that_migrate_writes(project, command):
    # Only a file that the script doesn't import shows that `scale` is a model's too.
    project(
        train="import torch, tools\nloader = torch.utils.data.DataLoader([], collate_fn=tools.scale)",
        tools="import torch\ndef scale(x):\n    return torch.mul(x, 2)\n",
        net="import torch, tools\nclass Net(torch.nn.Module):\n    step = tools.scale\n",
    )
    sources = Target("train.py").ported(None, [], []).sources
    command("migrate", ".", "--write")
    assert sources == {path.resolve(): path.read_bytes() for path in Path().glob("*.py")}
    assert "compat" not in Path("tools.py").read_text()


def test_a_spawned_worker_imports_the_port(project):
    project(kit__slash__order=SAMPLER)
    target = Target("kit/order.py")
    ported = target.ported(None, ["kit"], [])
    with target.as_a_script(), ported.installed():
        ported.reach_workers()
        code = f"import sys; sys.path[:] = {sys.path!r}; from kit.order import *; print(*Telling())"
        assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("chain.transforms.append(noisy)", "The first step that doesn't repeat is noisy, at Compose[1]."),
        ("loader.collate_fn = lambda rows: noisy(rows[0][0])", "The cause is in the dataset's own code"),
    ],
)
def test_the_port_is_not_blamed_for_what_does_not_repeat_under_torch(project, checked, photos, change, cause):
    code = f"""
        import numpy as np, torch
        from torchvision import datasets, transforms as T
        def noisy(x):
            return x + torch.from_numpy(np.random.default_rng().random(tuple(x.shape), np.float32))
        chain = T.Compose([T.ToTensor()])
        loader = torch.utils.data.DataLoader(datasets.ImageFolder("photos", chain))
        {change}
    """
    project(train=code)
    status, output = checked()
    assert status == 2
    assert "doesn't repeat under torch" in output
    assert cause in output
    project(train=code.replace("default_rng()", "default_rng(1)"))
    assert checked()[0] == 0
