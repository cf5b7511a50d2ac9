"""Where `migrate` writes `return_tensors="pt"`."""

import re
import runpy

import pytest
import torch

MODEL = "import torch\nlayer = torch.nn.Linear(1, 1)\n"
DATA = "from functools import partial\nfrom torch.utils.data import DataLoader\n"
PT = 'return_tensors="pt"'
SET = 'return_tensors = "pt"'
INIT = "    def __init__(self):\n        DataLoader.__init__(self, [1])\nmade = L()"
FORMS = {
    "made = DataLoader([1])": f"made = DataLoader([1], {PT})",
    "made = DataLoader(*[[1]], **{})": f"made = DataLoader(*[[1]], **{{}}, {PT})",
    "made = DataLoader([1],)": f"made = DataLoader([1], {PT},)",
    "made = DataLoader(\n    [1],\n    2,  # two\n)": (
        f"made = DataLoader(\n    [1],\n    2,  # two\n    {PT},\n)"
    ),
    "made = DataLoader(\n    [1], 2  # two\n)": f"made = DataLoader(\n    [1], 2,  # two\n    {PT}\n)",
    "made = DataLoader([1],\n                  2)": f"made = DataLoader([1],\n                  2, {PT})",
    "made = DataLoader[int]([1])": f"made = DataLoader[int]([1], {PT})",
    "made = partial(DataLoader)([1])": f"made = partial(DataLoader, {PT})([1])",
    "cls = DataLoader\nmade = cls([1])": f"cls = DataLoader\nmade = cls([1], {PT})",
    "class L(DataLoader): pass\nmade = L([1])": f"class L(DataLoader): {SET}; pass\nmade = L([1])",
    f"class L(DataLoader):\n    'Doc.'\n{INIT}": f"class L(DataLoader):\n    'Doc.'\n    {SET}\n{INIT}",
    "class L(DataLoader): ...\ncls = L if 1 else DataLoader\nmade: DataLoader = cls([1])": (
        f'class L(DataLoader): return_tensors = "pt"; ...\ncls = L if 1 else DataLoader\n'
        f"made: DataLoader = cls([1], {PT})"
    ),
}


@pytest.mark.parametrize("code", FORMS)
def test_each_way_of_making_a_loader_gives_a_torch_model_its_tensors(migrated, code):
    text, _, notes = migrated(data=f"{DATA}{code}\n", model=MODEL)
    assert text.endswith(f"\n{FORMS[code]}\n") and notes == []
    assert type(next(iter(runpy.run_path("data.py")["made"]))) is torch.Tensor


def test_a_generator_that_was_the_only_argument_gains_its_brackets(migrated):
    text, _, _ = migrated(data=f"{DATA}DataLoader(x for x in [1])\n", model=MODEL)
    assert text.endswith(f"DataLoader((x for x in [1]), {PT})\n")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, False),
        ({"rows": "from lightning import LightningDataModule"}, True),
        ({"train": "import jax, data", "weights": MODEL}, False),
        ({"train": f"{MODEL}import data", "export": "import jax"}, True),
    ],
)
def test_only_a_torch_models_loader_is_edited(migrated, files, expected):
    assert (PT in migrated(data=f"{DATA}DataLoader([1])\n", **files)[0]) == expected


def test_a_torch_model_beside_jax_gets_its_tensors_if_it_takes_the_batches(migrated):
    text, notes = migrated(
        train=f"import jax\n{MODEL}{DATA}for x in DataLoader([1.0]):\n    layer(x.float())\n"
    )
    assert PT in text and notes == []


def test_a_jax_project_that_calls_torchs_methods_on_a_batch_still_runs(migrated):
    code = f"import jax\n{DATA}for x in DataLoader([1]):\n    y = jax.numpy.sum(x.numpy())\n"
    text, (note,) = migrated(train=code)
    assert PT in text and re.match(f"train.py:5: This needs {PT}.* write numpy.asarray", note)
    assert runpy.run_path("train.py")["y"] == 1
    text, (note,) = migrated(train=text.replace(f", {PT}", ""))
    assert PT not in text and note.startswith("train.py:5: A loader's batches are now jax.Arrays")


def test_the_next_step_is_named_in_each_run(project, command):
    project(data=f"{DATA}def make():\n    return DataLoader([1])\n", model=MODEL)
    for _ in range(2):
        output = command("migrate", ".", "--write")[1]
        assert f"delete their {PT}" in output and "To do by hand" not in output
        assert output.endswith("a request for torch's tensors in data.py\n")


SUBCLASS = """import torch
from torch.utils.data import DataLoader
def twice(batch):
    return torch.cat([batch, batch])
class Repeating(DataLoader):
    def __iter__(self):
        for batch in super().__iter__():
            yield twice(batch), torch.zeros(1), self.last(batch)
    def last(self, batch):
        return torch.stack([batch[-1]])
made = Repeating([1])
"""


def test_a_subclass_that_changes_batches_still_gives_torchs_tensors(migrated):
    assert SET in migrated(data=SUBCLASS, model=MODEL)[0]
    assert list(map(type, next(iter(runpy.run_path("data.py")["made"])))) == [torch.Tensor] * 3
