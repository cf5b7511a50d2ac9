"""`migrate`'s notes on batches, how it lists notes, and its last word on torch."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import datarax_compat

LOOP = """
    import jax
    from torch.utils.data import DataLoader
    import helpers
    for step, batch in enumerate(DataLoader(photos)):
        helpers.prepare(8, rows=batch)
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x, y = rows\n    x = x / 2\n    x.permute(0, 2, 1).numpy()", [(4, "numpy"), (4, "permute")]),
        ("return {key: value.numpy() for key, value in rows.items()}", [(2, "numpy")]),
        ("return jax.tree.map(lambda x: x.cpu(), rows)", [(2, "cpu")]),
        ("return inner(*rows)\ndef inner(x, y):\n    return y.long()", [(4, "long")]),
        ("rows['image'].mean(dim=0)\n    rows[0].transpose(0, 1)", [(2, "mean"), (3, "transpose")]),
        ("rows[0].transpose(0, 2, 1).std(axis=0).reshape(-1)\n    size.numpy()", []),
        ("rows = datarax_compat.as_tensor(rows)\n    rows.permute(1, 0)", []),
        ("if size:\n        rows = pad(rows)\n    rows.view(-1)", [(4, "view")]),
    ],
)
def test_torchs_methods_on_a_batch_are_found_in_another_files_helper(migrated, body, expected):
    *_, notes = migrated(train=LOOP, helpers=f"def prepare(size, rows):\n    {body}\n")
    found = [re.match(r"helpers.py:(\d+): .* For x.(\w+)\(", note) for note in notes]
    assert [(int(each[1]), each[2]) for each in found] == expected


def test_a_jax_project_is_not_told_of_a_torch_model(migrated):
    helper = "import torch\ndef prepare(size, rows):\n    rows[:, 0] = 1\n    torch.poisson(rows)\n"
    _, text, notes = migrated(train=LOOP, helpers=helper)
    assert text == helper
    assert [note.split(": ")[0] for note in notes] == ["helpers.py:3", "helpers.py:4", "helpers.py:4"]
    assert "x.at[i].set(y)" in notes[0]
    assert "torch's functions refuse" in notes[1]
    assert "torch.poisson has no counterpart" in notes[2]


def test_a_ported_function_that_would_take_a_batch_off_its_device_is_noted(migrated):
    helper = (
        "import torch\nfrom torchvision import io\ndef prepare(size, rows):\n    torch.cat([rows, rows])\n"
    )
    *_, (note,) = migrated(train=LOOP, helpers=helper)
    assert re.match(r"helpers.py:4: .* a Tensor on the host. Use jax.numpy", note)


def test_a_jax_project_is_told_what_keeps_its_helper_on_torch(migrated):
    helper = "import torch\ndef warp(x):\n    return torch.nn.functional.grid_sample(x, x)\n"
    *_, (note,) = migrated(
        train="import jax, helpers\nfrom torchvision import io\nhelpers.warp(1)", helpers=helper, other=helper
    )
    assert note.startswith("helpers.py:3: torch.nn.functional.grid_sample has no counterpart")


def test_a_private_name_that_has_a_public_twin_is_pointed_to_it(migrated):
    _, (note,) = migrated(crop="from torchvision.transforms import functional as F\nF._get_image_size(x)")
    assert note.endswith("Use get_image_size, and run again.")


@pytest.mark.parametrize(
    "call", ["permute(1, 0)", "repeat(2, 1)", "transpose(0, 1)", "view(3, 2)", "flatten(1)", "sum(dim=1)"]
)
def test_the_spelling_that_a_note_gives_has_torchs_result(migrated, call):
    *_, (note,) = migrated(train=LOOP, helpers=f"def prepare(size, rows):\n    rows.{call}\n")
    arguments = call[call.index("(") + 1 : -1]
    fix = note.partition(" write ")[2][:-1].replace("...", f"({arguments})" if "tile" in note else arguments)
    values, names = np.arange(6).reshape(2, 3), {"jax": jax, "datarax_compat": datarax_compat}
    result = eval(fix, names, {"x": jnp.asarray(values)})
    assert result.tolist() == eval(f"x.{call}", {"x": torch.tensor(values)}).tolist()


def test_a_thing_is_said_once_with_all_of_its_places(project, command):
    loops = "for x in loader: model(x)\n" * 2
    project(
        a=f"import torch\nfrom torchvision import datasets\ndatasets.Lost\ndatasets.Gone\n{loops}",
        b=f"import torch\n{loops}",
    )
    output = command("migrate", ".")[1]
    assert output.count("jax.Arrays") == output.count("no counterpart") == 1
    assert re.search(
        r"a.py:3: torchvision.datasets.Lost .*\n +Also at a.py:4 \(torchvision.datasets.Gone\)", output
    )
    assert re.search(r"a.py:5: A loader's .*\n +Also at a.py:6; b.py:2, 3\n", output)


DATA = "from torchvision import datasets\nphotos = datasets.ImageFolder('.')\n"
RUNS = "The data code now runs without torch."


@pytest.mark.parametrize(
    ("files", "ending"),
    [
        ({"data": DATA, "model": "import torch\ntorch.nn.Linear(1, 1)"}, RUNS),
        ({"data": DATA + "try:\n  import timm\nexcept ImportError:\n  pass"}, RUNS),
        ({"data": DATA + "import tools", "tools": "def save():\n  import torch\n  torch.hub"}, RUNS),
        ({"data": DATA + "from timm.utils import accuracy"}, "the import of timm in data.py"),
        (
            {"data": DATA + "import webdataset\nwebdataset.WebLoader(photos)"},
            "webdataset.WebLoader in data.py",
        ),
        ({"data": DATA + "import kornia"}, "the import of kornia in data.py"),
        ({"data": DATA + "rows.set_format('torch')"}, "a request for torch's tensors in data.py"),
        (
            {"data": DATA + "from tools import log", "tools": "import torch\ntorch.optim"},
            "the import of torch (by way of tools.py) in data.py",
        ),
        (
            {"kit/data": DATA, "kit/__init__": "from . import net", "kit/net": "import torch.optim"},
            "the import of torch (by way of kit/net.py) in kit/data.py",
        ),
        ({"train": DATA + "import torch\ntorch.nn.Linear(1, 1)"}, "the model code beside it in train.py"),
        ({"model": "import torch"}, "Found no data code."),
    ],
)
def test_the_last_line_says_whether_the_data_code_needs_torch(project, command, files, ending):
    project(**files)
    for _ in range(2):
        assert command("migrate", ".", "--write")[1].splitlines()[-1].strip() == ending
