"""What `migrate` makes of code. Each test also has it run twice."""

import re
import runpy
import textwrap
from pathlib import Path

import pytest
import torch

import datarax_compat
from datarax_compat._migrate import names

MODEL = "import torch\nlayer = torch.nn.Linear(1, 1)\n"
FORMS = {
    "import torchvision.transforms as T": "import datarax_compat.transforms as T",
    "from torchvision import transforms as T, io": "from datarax_compat import transforms as T, io",
    "from torch.utils import data": "from datarax_compat.utils import data",
    "from torchvision.transforms import *": "from datarax_compat.transforms import *",
    "from torch.utils.data.sampler import Sampler": "from datarax_compat.utils.data.sampler import Sampler",
    "from torch.utils import data, checkpoint": (
        "from torch.utils import checkpoint\nfrom datarax_compat.utils import data"
    ),
    "import os, torchvision\ntorchvision.io": "import os, datarax_compat as torchvision\ntorchvision.io",
    "import torch as th\nth.utils.data.Subset": "import datarax_compat as th\nth.utils.data.Subset",
    "import torch\nimport torch.utils.data\ntorch.ones": "import datarax_compat as torch\ntorch.ones",
    "from timm.data import Mixup, constants": "from datarax_compat.timm.data import Mixup, constants",
    "import timm.data\ntimm.data.create_transform(8)": (
        "import datarax_compat.timm as timm\ntimm.data.create_transform(8)"
    ),
    "import os; from torchvision import io": "import os; from datarax_compat import io",
    "def f():\n\tfrom torchvision import io  # late": "def f():\n\tfrom datarax_compat import io  # late",
    "if 1: from torchvision import io, models": (
        "if 1: from torchvision import models; from datarax_compat import io"
    ),
    "import torchvision.transforms.v2\ntorchvision.transforms.v2.RGB": (
        "import datarax_compat as torchvision\nimport datarax_compat.transforms.v2\n"
        "torchvision.transforms.v2.RGB"
    ),
    "try:\n  from torchvision.transforms import v2 as T\nexcept ImportError:\n"
    "  import torchvision.transforms as T": (
        "try:\n  from datarax_compat.transforms import v2 as T\nexcept ImportError:\n"
        "  import datarax_compat.transforms as T"
    ),
    "from torchvision import (\n    io,  # a\n    models,  # b\n    datasets  # c\n)": (
        "from torchvision import (\n    models,  # b\n)\nfrom datarax_compat import (\n"
        "    io,  # a\n    datasets  # c\n)"
    ),
    "from torch.utils import data\nfor data in []:\n    data.to(1)": (
        "from datarax_compat.utils import data\nfor data in []:\n    data.to(1)"
    ),
}


@pytest.mark.parametrize("before", FORMS)
def test_each_form_of_import_moves_and_runs(migrated, before):
    text, _ = migrated(data=before + "\n")
    assert text == FORMS[before] + "\n"
    runpy.run_path("data.py")


@pytest.mark.parametrize(
    "source",
    [
        MODEL,
        "import torch\ndef loss(x):\n    return torch.mean(x)\n",
        "import torch\nfrom torchvision.ops import box_iou\nclass Loss(torch.nn.Module): ...\n",
        "import torch\ntorch.manual_seed(0)\n",
        "from . import torchvision\nimport torchaudio.transforms\n"
        "x = 'import torchvision'  # torch.utils.data\n",
    ],
)
def test_a_file_with_no_data_code_is_left_alone(migrated, source):
    assert migrated(other=source) == (source, [])


def test_the_package_itself_says_which_names_exist(migrated, monkeypatch):
    source = "from torchvision.datasets import Unheard\n"
    text, (note,) = migrated(data=source)
    assert text == source
    assert note.startswith("data.py:1: torchvision.datasets.Unheard has no counterpart")
    monkeypatch.setattr(datarax_compat.datasets, "Unheard", object, raising=False)
    monkeypatch.setattr(names, "exists", names.exists.__wrapped__)
    assert migrated(data=source) == ("from datarax_compat.datasets import Unheard\n", [])


TRAIN = """
    import torch
    import torch.nn.functional as F
    from torch import nn
    from torchvision import datasets, transforms

    from extra.aug import Blank
    from extra import seed_all


    class Noise(nn.Module):
        def forward(self, x):
            return x + torch.randn_like(x)


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(3 * 8 * 8, 2)

        def forward(self, x):
            return F.relu(self.fc(torch.flatten(x, 1)))


    class Backwards(torch.utils.data.Sampler):
        def __iter__(self):
            return iter(torch.arange(6).flip(0).tolist())


    def gather(samples):
        images, labels = zip(*samples)
        return torch.stack(images), torch.tensor(labels)


    seed_all(5)
    double = lambda x: torch.mul(x, 2)
    kind = torch.float32
    steps = [transforms.CenterCrop(8), transforms.PILToTensor(), transforms.ConvertImageDtype(kind), double]
    steps.append(Noise())
    steps += [Blank(), transforms.Normalize(torch.zeros(3), torch.ones(3))]
    g = torch.Generator()
    g.manual_seed(3)
    photos = datasets.ImageFolder("photos", transforms.Compose(steps))
    train, rest = torch.utils.data.random_split(photos, [6, 2], generator=g)
    again, _ = torch.utils.data.random_split(photos, [6, 2])
    loader = torch.utils.data.DataLoader(train, 3, sampler=Backwards(), collate_fn=gather)
    model = Net()
    for x, y in loader:
        pass
"""
HELPERS = {
    "extra__slash____init__": "import torch\n\ndef seed_all(seed):\n    torch.manual_seed(seed)\n",
    "extra__slash__aug": (
        "import torch\n\nclass Blank:\n    def __call__(self, x):\n        return torch.flip(x, [1])\n"
    ),
}


def test_a_training_script_keeps_its_model_and_its_data_code_works(migrated, photos, monkeypatch):
    text, _, _, notes = migrated(train=TRAIN, **HELPERS)
    monkeypatch.syspath_prepend(".")
    script = runpy.run_path(str(Path("train.py").absolute()))
    assert type(script["x"]) is torch.Tensor
    assert script["x"].shape == (3, 3, 8, 8)
    for name, seed in (("train", 3), ("again", 5)):
        assert (
            script[name].indices
            == torch.randperm(8, generator=torch.Generator().manual_seed(seed))[:6].tolist()
        )
    assert torch.initial_seed() == 5
    model = textwrap.dedent(TRAIN[TRAIN.index("    class Net") : TRAIN.index("    class Backwards")])
    assert model in text
    assert notes == []
    torch.nn.functional.cross_entropy(script["model"](script["x"]), script["y"]).backward()
    assert script["model"].fc.weight.grad is not None


@pytest.mark.parametrize("seed", [3, 2**62])
def test_a_split_after_the_models_weights_is_the_one_that_torch_made(migrated, seed):
    code = f"""
        import torch
        from torch.utils.data import random_split
        torch.manual_seed({seed})
        model = torch.nn.Linear(4, 4)
        split = random_split(range(50), [25, 25])[0].indices
    """
    exec(textwrap.dedent(code), before := {})
    text, notes = migrated(train=code)
    assert "from datarax_compat.utils.data import random_split" in text and notes == []
    torch.manual_seed(0)
    datarax_compat.manual_seed(0)
    assert runpy.run_path("train.py")["split"] == before["split"]


def test_a_helper_that_stays_on_torch_still_knows_a_ported_tensor(migrated):
    code = """
        import torch
        from torchvision import transforms
        def double(x):
            return x * 2 if isinstance(x, torch.Tensor) and torch.is_tensor(x) else x
        class Net(torch.nn.Module):
            def forward(self, x):
                return double(x)
        chain = transforms.Compose([lambda x: torch.ones(1), transforms.Lambda(lambda x: double(x))])
        Net()(torch.ones(1))
    """
    migrated(train=code)
    script = runpy.run_path("train.py")
    assert script["chain"](None) == script["Net"]()(torch.ones(1)) == 2


def test_a_step_is_found_through_a_package_of_many_star_imports(migrated):
    step = "import torch\nfrom .common import *\ndef step{}(x):\n    return torch.flip(x, [len(x)])\n"
    files = {f"steps__slash__kind{number}": step.format(number) for number in range(25)}
    train = f"{MODEL}from torchvision import transforms\nfrom steps import *\ntransforms.Compose([step7])"
    files |= {"steps__slash__common": "", "train": train}
    texts = migrated(**files, steps__slash____init__="".join(f"from .kind{n} import *\n" for n in range(25)))
    assert [number for number in range(25) if "datarax_compat" in texts[number]] == [7]


def test_a_loss_among_utilities_stays_on_torch_when_the_project_has_a_model(migrated):
    loss = "def loss(x):\n    return torch.mean(x)\n"
    text, _, _ = migrated(tools=f"import torch\nfrom torchvision import io\n{loss}", model=MODEL)
    assert text == f"import torch\nfrom datarax_compat import io\n{loss}"


def test_a_local_variable_is_not_taken_for_the_import(migrated):
    body = "def f(torch):\n    return torch.optim\n"
    text, _ = migrated(data=f"import torch\ntorch.utils.data\n{body}")
    assert text == f"import datarax_compat as torch\ntorch.utils.data\n{body}"


START = "import torch\nfrom torchvision import datasets, transforms as T\nlayer = torch.nn.Linear(1, 1)\n"
NOTES = {
    "datasets.Kinetics('.')": "4: torchvision.datasets.Kinetics has no counterpart.*derive from Dataset",
    "T.Lambda(lambda x: torch.poisson(x))": "4: torch.poisson has no counterpart.*numpy.random",
    "__import__('torchvision.datasets')": "4: A string names.*write datarax_compat.datasets",
    "from torch import *": "4: Can't tell what `from torch import \\*` is for",
    "class Odd:\n  def __call__(self, x): return torch.sum(x)": "4: Can't tell whether Odd is a transform",
    "class Pool:\n  p = torch.nn.AvgPool2d(2)\nT.Compose([Pool()])": "4: Data code uses Pool.*it has layers",
    "class N(torch.nn.Module):\n  r = T.Resize(2), torch.nn.ReLU()": (
        "5: .*Resize stays, as it is inside a model"
    ),
    "def area(x): return torch.sum(x)\nT.Lambda(area)\nclass L(torch.nn.Module):\n  f = area\nL()": (
        "4: Data code uses area.*a model does too"
    ),
    "t = T.ToTensor()\nlayer(t(image))": "4: This is not ported, since model code in train.py uses it",
    "from timm.data import create_loader\ncreate_loader(d)": "5: timm.data.create_loader makes a loader",
    "import webdataset as wds\nwds.WebLoader(d)": "5: webdataset.WebLoader makes.*batch_size=None",
    "import transformers\ntransformers.Trainer(m)": "5: transformers.Trainer makes.*get_train_dataloader",
    "import timm\ntimm.data.ToNumpy()": "5: timm.data.ToNumpy has no counterpart",
    "d.with_format('torch')": '4: "torch" has the library make.*"numpy"',
    "d.decode('torchrgb')": '4: "torchrgb" has the library make.*"pil"',
    "T.Lambda(lambda x: words(x, return_tensors='pt'))": '4: "pt" has the library make.*"np"',
    "register(torch.utils.data.DataLoader)": "4: Can't tell where this loader is made",
    "it = iter(val_loader)\nx, y = next(it)": "5: A loader's batches are now jax.Arrays",
}


@pytest.mark.parametrize("code", NOTES)
def test_what_is_left_is_listed_with_its_line_and_its_fix(migrated, code):
    _, (note,) = migrated(train=f"{START}{code}\n")
    assert re.match(f"train.py:{NOTES[code]}", note)


def test_a_datasets_values_go_to_torch_with_no_edit(migrated):
    code = "d = datasets.FakeData(2, (3, 1, 1), transform=T.ToTensor())\ny = layer(torch.stack([d[0][0]]))"
    assert migrated(train=START + code)[1] == []
    assert runpy.run_path("train.py")["y"].shape == (1, 3, 1, 1)


def test_a_note_goes_once_it_is_followed(migrated):
    code = "for x in loader:\n    layer(torch.from_dlpack(x))\n"
    assert migrated(train=START + code)[1] == []


def test_torchs_methods_on_a_batch_are_listed_where_there_is_no_model(migrated):
    _, notes = migrated(data="from torchvision import io\nfor x, y in loader:\n    x.mean()\n    y.size(0)\n")
    assert notes == ["data.py:4: A loader's batches are now jax.Arrays. For x.size(...), write x.shape."]


def test_a_module_that_nothing_uses_is_left_with_a_doubt(migrated):
    module = "class A(nn.Module): ...\n"
    text, (note,) = migrated(data=f"from torch import nn\nfrom torchvision import io\n{module}")
    assert text == f"from torch import nn\nfrom datarax_compat import io\n{module}"
    assert note.startswith("data.py:3: Can't tell whether A is a transform")


def test_a_needed_file_that_was_not_given_is_named(project, command):
    project(train=TRAIN, **HELPERS)
    assert (
        "train.py:39: Data code uses extra/aug.py, which imports torch" in command("migrate", "train.py")[1]
    )
