"""`migrate` leaves what a model's code does as it was."""

import textwrap

import pytest

START = """import torch
import torchvision.transforms.functional as TF
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torchvision import transforms as T
net = torch.nn.Linear(3, 3)
"""
MODEL_CODE = {
    "features for a dataset": """
        def embed(x):
            with torch.no_grad():
                return torch.relu(net(x))
        features = embed(inputs)
        loader = DataLoader(TensorDataset(features))
    """,
    "features with no no_grad": """
        def embed(x):
            return torch.abs(net(x))
        loader = DataLoader(TensorDataset(embed(inputs)))
    """,
    "a dataset's arguments": "TensorDataset(torch.cat([net(x) for x in inputs]), torch.randn(8))",
    "a model inside a dataset": """
        class Features(Dataset):
            def __getitem__(self, index):
                with torch.inference_mode():
                    return torch.flatten(self.encoder(T.ToTensor()(self.images[index])))
    """,
    "a module that wraps a model": """
        class Pooled(torch.nn.Module):
            def forward(self, x):
                return torch.mean(self.inner(x))
        encoder = Pooled(net).eval()
        DataLoader(Features(encoder))
    """,
    "a sampler of timesteps": """
        class Uniform(ScheduleSampler):
            def draw(self, size):
                return torch.randint(10, (size,))
        train(schedule_sampler=Uniform())
    """,
    "a helper that the loop shares": """
        def scale(x):
            return torch.mul(x, 2)
        def step(x):
            return scale(net(x))
        DataLoader(inputs, collate_fn=scale)
    """,
    "a function that only sounds like a collate_fn": """
        def collate_outputs(outputs):
            return torch.cat(outputs)
        collate_outputs([net(x)])
    """,
    "a transform of the model's output": """
        steps = [T.Resize(8), T.Lambda(lambda x: torch.abs(x))]
        prepare = T.Compose(steps)
        prepare(net(x)).sum().backward()
    """,
    "a function of the model's output": """
        mode = T.InterpolationMode.BICUBIC
        def loss(x):
            return TF.resize(x, 8, mode).mean()
    """,
    "a transform that is handed to the loop": """
        def train(model, augment):
            return model(augment(inputs))
        flip = T.RandomHorizontalFlip()
        train(net, flip)
    """,
    "a transform in an attribute": """
        class Runner:
            def __init__(self):
                self.shrink = T.Resize(8)
            def step(self, x):
                return self.shrink(net(x))
    """,
    "a transform among layers": "whole = torch.nn.Sequential(T.Normalize([0], [1]), torch.nn.ReLU())",
    "a transform that a module is given": """
        class Wrapped(torch.nn.Module): ...
        Wrapped(T.Normalize([0], [1]))
    """,
    "a transform that a module makes": """
        def normalizer():
            return T.Normalize([0.5], [0.5])
        class Perceptual(torch.nn.Module):
            def __init__(self):
                self.first, self.body = normalizer(), torch.nn.Identity()
    """,
}


@pytest.mark.parametrize("kind", MODEL_CODE)
def test_model_code_is_left_as_it_is(migrated, kind):
    code = textwrap.dedent(MODEL_CODE[kind]).strip() + "\n"
    text, _ = migrated(train=START + code)
    assert text.replace(', return_tensors="pt"', "").endswith(code)
    assert "from datarax_compat.utils.data import DataLoader" in text
    for name, line in (("torch.", 0), ("TF.", 1), ("T.", 3)):
        assert name not in code or START.splitlines()[line] in text.splitlines()


@pytest.mark.parametrize(
    "code",
    [
        "from transformers import AutoModel\nAutoModel.from_pretrained('.')(torch.ones(1))",
        "def evaluate(model, x):\n    return torch.argmax(model(x))",
        "weights = torch.load('model.pt')",
        "torch.distributed.barrier()\ntorch.ones(1)",
    ],
)
def test_a_model_that_is_made_elsewhere_keeps_its_torch(migrated, code):
    text, _ = migrated(train=f"import torch\nfrom torchvision import io\n{code}\n")
    assert text == f"import torch\nfrom datarax_compat import io\n{code}\n"


def test_no_grad_is_left_with_a_note_where_no_model_is_in_sight(migrated):
    code = (
        "class D(Dataset):\n    @torch.no_grad()\n    def __getitem__(self, i): return torch.abs(self.f(i))\n"
    )
    text, (note,) = migrated(data=f"import torch\nfrom torch.utils.data import Dataset\n{code}")
    assert text == f"import torch\nfrom datarax_compat.utils.data import Dataset\n{code}"
    assert note.startswith("data.py:3: D may run a torch model")


def test_what_a_function_returns_for_the_loader_still_moves(migrated):
    code = """
        def make(size):
            def gather(rows):
                return torch.stack(rows)
            return gather
        def chain():
            return T.Compose([lambda x: torch.flip(x, [0])])
        class Endless(BaseSampler):
            def __iter__(self):
                yield from torch.randperm(torch.distributed.get_world_size())
        DataLoader(Photos(chain()), collate_fn=make(2))
    """
    code = textwrap.dedent(code)
    text, _ = migrated(train=START + code)
    assert text.endswith(code.replace("torch.", "datarax_compat.")[:-2] + ', return_tensors="pt")\n')
    assert "torchvision" not in text


@pytest.mark.parametrize("dataset", ["Photos(chain)", "rows.with_transform(chain)"])
def test_a_model_that_is_sized_by_its_dataset_leaves_the_transforms_free_to_move(migrated, dataset):
    code = (
        f"class Photos(Dataset): ...\nchain = T.ToTensor()\nphotos = {dataset}\n"
        "model = torch.nn.Linear(3, len(photos.classes))\nmodel(x)\n"
    )
    text, notes = migrated(train=START + code)
    assert "torchvision" not in text
    assert not any("model code" in note for note in notes)


def test_timms_transforms_move_but_its_models_and_their_mixup_stay(migrated):
    model = "from timm.data import IMAGENET_DEFAULT_STD\nimport timm.models\nscale = IMAGENET_DEFAULT_STD\n"
    code = "timm.create_model('a')\nchain = timm.data.create_transform(8)\nmix = Mixup()\n"
    text, other, _ = migrated(train=f"import timm\nfrom timm.data import Mixup\n{code}", model=model)
    code = code.replace("timm.data", "datarax_compat.timm.data")
    assert text == f"import timm\nimport datarax_compat.timm\nfrom timm.data import Mixup\n{code}"
    assert other == model


def test_timms_constants_move_with_the_data_code_beside_a_model(migrated):
    code = "timm.data import IMAGENET_DEFAULT_STD, create_transform\nstd = IMAGENET_DEFAULT_STD\n"
    text, _, _ = migrated(data=f"from {code}", model=START)
    assert text == f"from datarax_compat.{code}"


def test_a_call_of_timm_with_an_option_that_would_be_refused_stays(migrated):
    code = "from timm.data import create_transform\ncreate_transform(8, naflex=True)\n"
    text, (note,) = migrated(data=code)
    assert text == code and note.endswith("doesn't take naflex.")
    assert "datarax_compat" in migrated(data=code.replace("True", "False"))[0]


def test_a_name_is_not_taken_for_its_twin_elsewhere_in_a_folder_named_as_its_module(migrated):
    _, _, text, notes = migrated(
        kit__slash__train="import torch\nfrom .kit import build\ntorch.nn.DataParallel(build())",
        kit__slash__kit="import torch\ndef build():\n    return torch.nn.Linear(1, 1)",
        kit__slash__data="from torchvision import transforms as T\ndef build():\n    return T.ToTensor()",
    )
    assert "torchvision" not in text and not notes


def test_the_choices_of_a_command_line_are_not_the_models(migrated):
    code = """
        import argparse
        def parse():
            parser = argparse.ArgumentParser()
            parser.add_argument("--mode", choices=dir(T.InterpolationMode))
            return parser.parse_args()
        args = parse()
        torch.nn.Linear(args.width, 1)
    """
    text, notes = migrated(train=START + textwrap.dedent(code))
    assert "torchvision" not in text and not notes
