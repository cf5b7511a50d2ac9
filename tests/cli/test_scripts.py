"""`check` and `preview` on a training script with its own command line."""

import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

from datarax_compat._cli import preview
from datarax_compat._cli.loader_runner import LoaderRunner
from datarax_compat.preview._drawing import SIDE

pytestmark = pytest.mark.usefixtures("photos")

START = """
    import argparse, pathlib
    import torch
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms as T

    def make(args, size):
        chain = T.Compose([T.RandomCrop(size), T.ToTensor(), lambda x: x + torch.rand(1)])
        return DataLoader(datasets.ImageFolder(args.data, chain), 2, shuffle=True, num_workers=args.workers)

    def train(loader):
        for x, y in loader:
            pathlib.Path("trained").touch()

    def main(args):
        torch.manual_seed(args.seed)
        model = torch.nn.Linear(2, 2)
        BODY

    if __name__ == "__main__":
        parser = argparse.ArgumentParser()
        parser.add_argument("--data", required=True)
        parser.add_argument("--workers", type=int, default=0)
        parser.add_argument("--seed", type=int, default=0)
        main(parser.parse_args())
"""


def script(body):
    return START.replace("BODY", body.replace("\n", "\n        "))


@pytest.fixture
def checked(project, command, one_process):
    def run(body, *options):
        project(train=script(body))
        real = torch.utils.data.DataLoader.__iter__, sys.modules["__main__"]
        result = command("check", "train.py", "--seconds", "0", *options, "--", "--data", "photos")
        assert not Path("trained").exists()
        assert (torch.utils.data.DataLoader.__iter__, sys.modules["__main__"]) == real
        return result

    return run


DESTROYS = """import h5py, safetensors.torch
torch.save(model.state_dict(), "model.pt")
safetensors.torch.save_file(model.state_dict(), "weights")
h5py.File("features", "w").close()
"""


def test_a_script_is_checked_with_its_arguments_and_none_of_it_runs_afterwards(project, command):
    body = f"{DESTROYS}try:\n    train(make(args, 8))\nfinally:\n    pathlib.Path('saved').touch()"
    project(train=script(body))
    files = {name: f"Hours of {name}" for name in ("model.pt", "weights", "features")}
    for name, text in files.items():
        Path(name).write_text(text)
    arguments = ["--data", "photos", "--workers", "2", "--seed", "9"]
    status, output = command("check", "train.py", "--seconds", "0", "--", *arguments)
    assert status == 0, output
    assert "of train.py's loader 1 (made at train.py:8) with torch's, with seed 0 and num_workers=2" in output
    assert "Warning" not in output
    assert not Path("trained").exists()
    assert not Path("saved").exists()
    assert {name: Path(name).read_text() for name in files} == files


@pytest.mark.parametrize(
    ("body", "number"),
    [
        ("unused = make(args, 4)\ntrain(make(args, 8))", 1),
        ("next(iter(make(args, 8)))", 1),
        (
            "import inspect\nname = inspect.getfullargspec(DataLoader.__init__).args[2]\n"
            "train(DataLoader(make(args, 8).dataset, **{name: 2}))",
            1,
        ),
        ("torch.multiprocessing.spawn(lambda rank, size: train(make(args, size)), (8,))", 1),
        ("later, first = make(args, 8), make(args, 4)\ntrain(first)\ntrain(first)\ntrain(later)", 2),
        ("a, b, c = make(args, 4), make(args, 5), make(args, 8)\ntrain(b)\nopen('trained', 'w')", 3),
        ("ahead = iter(make(args, 4))\nlater = make(args, 8)\nnext(ahead)", 2),
        ("first, later = make(args, 4), make(args, 8)\n1 / sum(1 for _ in first)", 2),
        ("first, later = make(args, 4), make(args, 8)\nwhile True: train(first)", 2),
        (
            "class Doubled(DataLoader):\n"
            "    def __iter__(self): return (x.reshape(2, 3, 8, 8) for x in super().__iter__())\n"
            "train(Doubled(torch.ones(4, 192), 2))",
            1,
        ),
        (
            "class Early(DataLoader):\n"
            "    def __init__(self, *args): super().__init__(*args); self.ahead = super().__iter__()\n"
            "    def __iter__(self): return self.ahead\n"
            "train(Early(make(args, 8).dataset, 2))",
            1,
        ),
    ],
)
def test_the_loader_is_the_one_that_the_script_iterates_or_another_that_it_has_made(checked, body, number):
    status, output = checked(body, "--loader", str(number))
    assert status == 0, output
    assert "(2, 3, 8, 8) float32" in output


def test_a_loader_that_accelerate_makes_again_is_still_one_loader(checked):
    pytest.importorskip("accelerate")
    status, output = checked(
        "import accelerate\n"
        "first, later = accelerate.Accelerator(cpu=True).prepare(make(args, 4), make(args, 8))\n"
        "1 / sum(1 for _ in first)",
        "--loader",
        "2",
    )
    assert status == 0, output
    assert "(made at train.py:8)" in output
    assert "(2, 3, 8, 8) float32" in output


def test_a_scripts_mismatch_is_traced_and_both_sides_are_timed(checked):
    body = "loader = make(args, 8)\nloader.dataset.transform.transforms[0].size = 8, len(T.__name__)"
    body += "\ntrain(loader)"
    status, output = checked(body, "--seconds", "0.01")
    assert status == 1
    assert "The first transform that differs: RandomCrop" in output
    assert "Speed: torch" in output


@pytest.mark.parametrize(
    ("body", "number", "message"),
    [
        ("make(args, 8)", 1, "train.py ended before it iterated a DataLoader"),
        ("train(make(args, 4))\nopen('trained', 'w')\ntrain(make(args, 8))", 2, "no loader 2: it had made 1"),
        ("make(args, 8)\n1 / 0", 1, "ZeroDivisionError"),
        (
            "argparse.ArgumentParser().parse_args()",
            1,
            "exited with 2 before it iterated a DataLoader. Its own",
        ),
        ("torch.optim.SGD(model.parameters()).step()\ntrain([(0, 0)])", 1, "began to train before"),
        ("torch.multiprocessing.spawn(train, nprocs=8)", 1, "asked for 8 processes"),
        (
            "train(getattr(__import__('torch').utils.data, 'DataLoader')(range(4)))",
            1,
            "still torch's DataLoader",
        ),
    ],
)
def test_a_script_that_can_not_be_checked_says_why(checked, body, number, message):
    status, output = checked(body, "--loader", str(number))
    assert status == 2
    assert message in output


def test_a_script_in_a_package_has_its_relative_imports(project, command, one_process):
    project(kit__slash____init__="", kit__slash__sizes="SIDE = 8")
    project(kit__slash__train=script("from .sizes import SIDE\ntrain(make(args, SIDE))"))
    assert command("check", "kit/train.py", "--seconds", "0", "--", "--data", "photos")[0] == 0


def test_a_named_loader_takes_arguments_too(project, command, one_process):
    project(data="import sys, torch\nloader = torch.utils.data.DataLoader(range(9), int(sys.argv[1]))")
    assert "(3,) int64" in command("check", "--seconds", "0", "--", "data.py:loader", "--", "3")[1]
    assert "Leave out :loader" in command("check", "data.py:loader", "--loader", "2")[1]


def test_a_scripts_options_before_the_dashes_get_a_hint(command, capfd):
    with pytest.raises(SystemExit):
        command("check", "train.py", "--data", "photos")
    assert "The script's own go after --" in capfd.readouterr().err


@pytest.mark.parametrize("has_torch", [True, False])
def test_preview_takes_a_script(project, command, monkeypatch, has_torch):
    project(train=script("later = make(args, 8)\ntrain(make(args, 4))"))
    if not has_torch:
        monkeypatch.setattr(preview, "RunnerProcess", LoaderRunner)
        monkeypatch.setitem(sys.modules, "torch", None)
    status, output = command("preview", "train.py", "--loader", "2", "--", "--data", "photos")
    assert status == 0, output
    assert not Path("trained").exists()
    with Image.open("preview.png") as picture:
        assert picture.width == 4 * (SIDE + 10) + 10
