"""How far `migrate` follows data code through a project, and the marks that overrule it."""

import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from datarax_compat import tv_tensors

MODEL = "import torch\nlayer = torch.nn.Linear(1, 1)\n"
STEP = "class Flip:\n    def __call__(self, x):\n        return torch.flip(x, [0])\n"
STEPS = f"import torch\n{STEP}"
CHAIN = "from torchvision import transforms as T\n"
LOADER = "from torch.utils.data import DataLoader, Dataset\n"

WAYS = {
    "a star import": {"data": f"{CHAIN}from steps import *\nT.Compose([Flip()])"},
    "a package that exports it": {
        "kit/__init__": "from .all import *",
        "kit/all": "from kit import *\nfrom steps import Flip as Mirror",
        "data": f"{CHAIN}import kit\nT.Compose([kit.Mirror()])",
    },
    "parameters": {
        "data": f"{LOADER}def load(gather):\n    return DataLoader([], 2, collate_fn=gather)",
        "train": f"{MODEL}import data, steps\ndef run(how):\n    data.load(how)\nrun(how=steps.Flip())",
    },
    "a dataset's argument": {
        "data": f"{LOADER}class Photos(Dataset): ...",
        "train": f"{MODEL}from data import Photos\nfrom steps import Flip\nPhotos('root', Flip())",
    },
    "a table in another file": {
        "table": "import steps\nSTEPS = {}\nSTEPS['flip'] = steps.Flip",
        "data": f"{CHAIN}from table import STEPS\nmake = STEPS.get(name)\nT.Compose([make()])",
    },
    "a module that a preset picks": {
        "presets": "import steps\ndef pick():\n    return steps\nclass Preset:\n    step = pick().Flip()",
        "train": f"""{MODEL}import presets, torchvision
def chain():
    return torchvision.models.get_weight(name).transforms() if name else presets.Preset()
torchvision.datasets.CIFAR10('.', transform=chain())""",
    },
    "a registry that data code reads": {
        "table": "STEPS = {}\ndef register(step):\n    STEPS[step.__name__] = step\n    return step",
        "steps": f"import torch\nfrom table import register\n@register\n{STEP}",
        "data": f"{CHAIN}from table import STEPS\nT.Compose([STEPS[name]() for name in names])",
    },
    "a registry that holds data code": {
        "steps": f"import torch\nfrom kit import STEPS\n@STEPS.register_module()\n{STEP}",
        "data": f"{CHAIN}from kit import STEPS\n@STEPS.register_module()\nclass Crop(T.RandomCrop): ...",
    },
    "a collator's name": {"steps": STEPS.replace("Flip", "MaskCollator")},
    "a base class in another file": {
        "base": f"{CHAIN}class Base(T.RandomCrop): ...",
        "steps": "from base import Base\n" + STEPS.replace("Flip", "Flip(Base)"),
    },
    "a folder on sys.path": {
        "steps": "",
        "src/extra": STEPS,
        "data": f"{CHAIN}from extra import Flip\nT.Compose([Flip()])",
    },
}


@pytest.mark.parametrize("way", WAYS)
def test_a_step_is_reached_by_way_of(migrated, way):
    *texts, _ = migrated(**{"steps": STEPS, "model": MODEL} | WAYS[way])
    (text,) = [text for text in texts if ".flip(" in text]
    assert "import datarax_compat as torch\n" in text


def test_a_registry_with_layers_in_it_moves_nothing(migrated):
    entry = "@register\nclass Net(torch.nn.Module):\n    layer = torch.nn.ReLU()\n"
    source = f"import torch\nfrom kit import register\n{entry}@register\n{STEP}"
    data = f"{CHAIN}from kit import register\n@register\nclass Crop(T.RandomCrop): ..."
    assert migrated(net=source, data=data)[0] == source


def test_of_two_modules_of_one_name_the_nearest_is_meant(migrated):
    data = f"{CHAIN}import steps\nT.Compose([steps.Flip()])"
    near, far, *_ = migrated(**{"a/steps": STEPS, "b/steps": STEPS, "a/data": data, "model": MODEL})
    assert "datarax_compat" in near
    assert far == STEPS


@pytest.mark.parametrize("size", ["len(loader)", "loader.dataset.classes"])
def test_a_chain_moves_although_its_loader_sizes_the_model(migrated, size):
    text, *_ = migrated(
        chain=f"{CHAIN}def make():\n    return T.ToTensor()",
        data=f"{LOADER}def one(t):\n    return DataLoader(Photos(t))\ndef load(t):\n    return one(t)",
        train=f"import torch, chain, data\nloader = data.load(chain.make())\ntorch.nn.Linear(3, {size})",
    )
    assert "torchvision" not in text


def test_a_module_around_a_model_stays_although_a_dataset_is_given_it(migrated):
    code = "class Pooled(torch.nn.Module): ...\nclass Photos(Dataset): ...\nPhotos(Pooled(layer))\n"
    assert migrated(train=LOADER + MODEL + code)[0].endswith(code)


def test_an_import_under_a_version_test_moves_and_the_old_branch_is_named(migrated):
    text, notes = migrated(
        data="""
            import torchvision
            if torchvision.__version__.startswith("0.15"):
                from torchvision.datapoints import Mask
            else:
                from torchvision.tv_tensors import Mask
            mask = Mask([[1]])
        """
    )
    assert type(runpy.run_path("data.py")["mask"]) is tv_tensors.Mask
    assert "torchvision.__version__" in text
    assert [note for note in notes if note.startswith("data.py:3") and "has moved, so delete it" in note]


@pytest.mark.parametrize("listing", ["", "__all__ = ['T']\n"])
@pytest.mark.parametrize(
    "imports",
    ["import torch\nfrom common import *", "from common import *\nfrom common import torch"],
)
def test_a_model_that_gets_torch_from_a_data_file_gets_the_real_one(migrated, monkeypatch, imports, listing):
    common = f"import torch\n{CHAIN}{listing}chain = T.Lambda(lambda x: torch.flip(x, [0]))\n"
    train = f"{imports}\nlayer = torch.nn.Linear(1, 1)\ncrop = T.CenterCrop(2)\n"
    migrated(common=common, train=train)
    monkeypatch.syspath_prepend(".")
    script = runpy.run_path("train.py")
    assert script["layer"].weight.requires_grad
    assert type(script["crop"]).__module__.startswith("datarax_compat")


def test_every_path_that_is_written_exists_in_a_new_process(migrated):
    *_, notes = migrated(
        a="import torchvision\ntorchvision.transforms.v2._utils.query_chw",
        b="import timm\ntimm.data.transforms_factory.create_transform",
        c="import torch\ntorch.utils.data.distributed.DistributedSampler\ntorch.nn.utils.rnn.pad_sequence",
        d=f"{CHAIN}T.RandomCrop.get_params\nif 0: T.RandomCrop.unheard",
    )
    assert "import datarax_compat.utils" not in Path("c.py").read_text()
    assert [note.split(" has")[0] for note in notes] == ["d.py:3: torchvision.transforms.RandomCrop.unheard"]
    subprocess.run([sys.executable, "-c", "import a, b, c"], check=True)


def test_a_loader_is_followed_into_a_generator_under_any_name(migrated):
    *_, (note,) = migrated(
        data=f"""{LOADER}
def make():
    return {{"rows": DataLoader([])}}
def endless(source, sizes):
    for x, y in source:
        yield x.numpy()
    for size in sizes:
        size.numpy()
""",
        train="import jax, data\ndef run(rows):\n    data.endless(rows, [len(rows)])\nrun(**data.make())",
    )
    assert note.startswith("data.py:7: ") and "x.numpy(...)" in note


UNCLEAR = f"{MODEL}from torchvision import io\ndef helper(x):\n    return torch.abs(x)\n"
ODD = "class Odd:\n    def __call__(self, x):\n        return torch.sum(helper(x))\n"


@pytest.mark.parametrize(
    "marked",
    [
        ODD.replace("Odd:", "Odd:  COMMENT"),
        "COMMENT\n" + ODD,
        ODD.replace("Odd:", "Odd(\n    object,  # noqa  COMMENT\n):"),
    ],
)
def test_each_comment_that_a_doubt_shows_settles_it(migrated, marked):
    _, (note,) = migrated(train=UNCLEAR + ODD)
    move, keep = note.split("`")[1::2]
    text, notes = migrated(train=UNCLEAR + marked.replace("COMMENT", move))
    assert "datarax_compat.sum(" in text and "datarax_compat.abs(" in text and not notes
    text, notes = migrated(train=UNCLEAR + marked.replace("COMMENT", keep))
    assert "torch.sum(" in text and "torch.abs(" in text and not notes


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "T.Pad(1)  # datarax-compat: keep\nT.Pad(2)",
            "T.Pad(1)  # datarax-compat: keep\ndatarax_compat.trans",
        ),
        ("t = T.Pad(1)  # datarax-compat: move\nlayer(t(x))", "from datarax_compat import transforms as T"),
        ("from torch import ones  # datarax-compat: move\nones(1)", "from datarax_compat import ones"),
        ("from torchvision import io  # datarax-compat: keep\nio.read_file", "from torchvision import io"),
        ("x = '# datarax-compat: keep'; T.Pad(1)", "from datarax_compat import transforms as T"),
        (
            """
            def both():  # datarax-compat: move
                torch.ones(1)
                torch.zeros(1)  # datarax-compat: keep
            """,
            "datarax_compat.ones(1)\n    torch.zeros(1)",
        ),
    ],
)
def test_a_comment_marks_its_statement(migrated, before, after):
    assert after in migrated(train=MODEL + CHAIN + textwrap.dedent(before) + "\n")[0]


def test_a_comment_at_the_top_marks_the_file(migrated):
    kept, moved = f"# datarax-compat: keep\n{CHAIN}T.Pad(1)\n", f"# datarax-compat: move\n{STEPS}"
    ported = moved.replace("import torch", "import datarax_compat as torch")
    assert migrated(a=kept, b=moved, model=MODEL) == (kept, ported, MODEL, [])


def test_options_mark_folders_files_and_names_and_the_nearest_counts(project, command):
    project(**{"kit/a": STEPS, "kit/b": STEPS, "c": STEPS + STEP.replace("Flip", "Flop"), "model": MODEL})
    assert (
        command("migrate", ".", "--keep", "kit/b.py", "--move", "kit", "--move", "c.py:Flop", "--write")[0]
        == 0
    )
    assert "datarax_compat as torch" in Path("kit/a.py").read_text()
    assert Path("kit/b.py").read_text() == STEPS
    assert STEP in Path("c.py").read_text() and "datarax_compat.flip" in Path("c.py").read_text()


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("x = 1  # datarax-compat: data", [], "a.py:2: `# datarax-compat: data` is no mark"),
        ("# datarax-compat: keep", [], "a.py:2: No statement follows"),
        ("", ["--move", "gone.py"], "--move gone.py is not among the files"),
        ("", ["--keep", "a.py:Gone"], "a.py defines no class or function Gone"),
        ("", ["--keep", "a.py", "--move", "a.py"], "Both --move and --keep name a.py"),
    ],
)
def test_a_mark_of_nothing_is_an_error_and_no_file_is_written(project, command, code, options, message):
    project(a=f"{CHAIN}{code}\n")
    status, output = command("migrate", ".", "--write", *options)
    assert status == 2
    assert message in output
    assert "torchvision" in Path("a.py").read_text()


def test_an_import_that_another_file_uses_as_an_attribute_is_followed(migrated):
    common, train, _ = migrated(
        common="import torch\nfrom torch.utils.data import DataLoader\n",
        train="""
            import common
            model = common.torch.nn.Linear(1, 1)
            first, second = common.DataLoader(photos), common.torch.utils.data.DataLoader(photos)
        """,
    )
    assert common == "import torch\nfrom datarax_compat.utils.data import DataLoader\n"
    assert train.splitlines() == [
        "import common",
        "import datarax_compat",
        "model = common.torch.nn.Linear(1, 1)",
        'first, second = common.DataLoader(photos, return_tensors="pt"), '
        'datarax_compat.utils.data.DataLoader(photos, return_tensors="pt")',
    ]
