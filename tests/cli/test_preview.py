import random
import sys

import numpy as np
import pytest
from PIL import Image

import datarax_compat as dc
from datarax_compat import transforms as T
from datarax_compat import tv_tensors
from datarax_compat.preview import _preview, preview
from datarax_compat.preview._drawing import SIDE, colour
from datarax_compat.transforms import v2
from tests.images import difference, photo

PHOTO = Image.fromarray(photo(SIDE, SIDE))
BLACK = Image.new("RGB", (SIDE, SIDE))


@pytest.fixture
def rows(monkeypatch):
    """The cells of the latest picture, row by row."""
    found, sheet = [], _preview.sheet

    def noting(strips):
        found[:] = [row for strip in strips for row in strip.rows()]
        return sheet(strips)

    monkeypatch.setattr(_preview, "sheet", noting)
    return found


def titles(row):
    return [cell.title for cell in row]


def pixels(cell):
    return np.array(cell.picture.image)


def test_each_step_is_shown_with_what_it_did(rows):
    def darken(image):
        return image.mul_(0.5)

    inner = T.Compose([T.RandomHorizontalFlip(1), T.RandomApply([T.Grayscale()], p=0)])
    page = preview(
        T.Compose([inner, T.ToTensor(), darken, T.Normalize([0.4, 0.5, 0.6], dc.ones(3) / 4)]), PHOTO
    )
    (row,) = rows
    assert titles(row) == [
        "image 0",
        "RandomHorizontalFlip",
        "RandomApply: skipped",
        "ToTensor",
        "darken",
        "Normalize",
    ]
    flipped = np.array(PHOTO)[:, ::-1]
    assert all(np.array_equal(pixels(cell), flipped) for cell in row[1:4])
    assert all(difference(pixels(cell), flipped // 2).max() <= 1 for cell in row[4:])
    assert row[-1].picture.facts.endswith("un-normalised")
    assert np.array_equal(np.array(page)[29 : 29 + SIDE, 10 : 10 + SIDE], np.array(PHOTO))
    assert page._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("scale", "shift"), [(255, 0), (4, -2)])
def test_floats_of_any_range_are_shown_sensibly(rows, scale, shift):
    preview(T.Compose([T.ToTensor(), lambda x: x * scale + shift]), PHOTO)
    assert difference(pixels(rows[0][-1]), np.array(PHOTO)).mean() < 2


@pytest.mark.parametrize("form", ["XYXY", "CXCYWH", "XYWHR"])
def test_boxes_masks_and_keypoints_move_with_the_image(rows, form):
    box = {"XYXY": [10, 10, 50, 40], "CXCYWH": [30, 25, 40, 30], "XYWHR": [10, 10, 40, 30, 0]}[form]
    mask = dc.zeros(SIDE, SIDE, dtype=dc.uint8)
    mask[100:120, :30] = 1
    target = {
        "a": tv_tensors.BoundingBoxes(dc.tensor([box]).float(), format=form, canvas_size=(SIDE, SIDE)),
        "b": tv_tensors.Mask(mask),
        "c": tv_tensors.KeyPoints([[20, 150]], canvas_size=(SIDE, SIDE)),
    }
    preview(v2.RandomHorizontalFlip(1), (BLACK, target))
    before, after = map(pixels, rows[0])
    for picture in (before, after[:, ::-1]):
        assert tuple(picture[10, 30]) == tuple(picture[150, 20]) == colour(0)
        assert picture[110, 15, 0] > 100
        assert not picture[25, 30].any()
        assert not picture[:, 60:].any()


def test_plain_boxes_and_masks_are_known_by_their_name_and_place(rows):
    mask = np.zeros((SIDE, SIDE), np.int64)
    mask[100:] = 1
    corners, fractions = np.float32([[44, 22, 132, 66]]), np.float32([[0.5, 0.25, 0.5, 0.25]])
    preview([(BLACK, {"boxes": boxes}, mask) for boxes in (corners, fractions)])
    (first,), (second,) = rows
    assert np.array_equal(pixels(first), pixels(second))
    assert tuple(pixels(first)[22, 80]) == colour(0)
    assert pixels(first)[150, 80, 0] > 100


def test_each_view_has_a_row(rows):
    class Twice:
        def __call__(self, image):
            return [T.Compose([T.RandomCrop(20), T.ToTensor()])(image) for _ in range(2)]

    preview(Twice(), PHOTO)
    assert list(map(titles, rows)) == [["image 0", "RandomCrop", "ToTensor"], ["RandomCrop", "ToTensor"]]
    assert rows[1][0].column == 1


def test_a_loader_shows_samples_from_across_its_dataset_and_its_collate_fn(rows, photos):
    folder = dc.datasets.ImageFolder("photos", T.Compose([T.CenterCrop(20), T.ToTensor()]))
    preview(dc.DataLoader(folder, collate_fn=lambda samples: 1 - dc.stack([x for x, _ in samples])), count=2)
    assert list(map(titles, rows)) == [
        [f"sample {n}", "CenterCrop", "ToTensor", "collate_fn"] for n in (0, 4)
    ]
    assert difference(pixels(rows[1][3]), 255 - pixels(rows[1][2])).max() == 0


def test_an_iterable_dataset_may_end_early_and_its_own_code_is_shown(rows):
    class Stream(dc.utils.data.IterableDataset):
        def __iter__(self):
            yield T.ToTensor()(PHOTO).flip(1)

    preview(Stream())
    assert list(map(titles, rows)) == [["sample 0", "ToTensor", "result"]]


def test_the_seed_decides_the_picture_and_the_process_is_left_as_it_was():
    chain = T.RandomChoice([T.RandomCrop(20), T.RandomCrop(30)])
    states = dc.get_rng_state().tolist(), random.getstate(), sys.getprofile()
    first, second, other = (preview(chain, [PHOTO], count=3, seed=seed).tobytes() for seed in (0, 0, 1))
    assert first == second != other
    assert (dc.get_rng_state().tolist(), random.getstate(), sys.getprofile()) == states


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((T.ToTensor(),), TypeError, "A transform needs images"),
        (([PHOTO], PHOTO), TypeError, "brings its own"),
        ((3,), TypeError, "Expected a loader"),
        ((["text"],), ValueError, "Found no image"),
        ((T.Normalize([0], [1]), PHOTO), TypeError, "[Tt]ensor"),
    ],
)
def test_a_wrong_call_says_why(arguments, error, message):
    with pytest.raises(error, match=message):
        preview(*arguments)
    assert sys.getprofile() is None


SCRIPT = """
    import torch
    from torch import nn
    from torchvision import datasets, models, transforms as T

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(models.resnet18(), nn.Linear(1000, 2))

        @torch.no_grad()
        def forward(self, x: torch.Tensor | None):
            return self.body(x)

    class Invert(nn.Module):
        def forward(self, x):
            return torch.sub(1, x)

    mean = torch.tensor([0.5])
    chain = T.Compose([T.CenterCrop(20), T.ToTensor(), Invert(), T.Normalize(mean, mean)])
    photos = datasets.ImageFolder("photos", chain)
    loader = torch.utils.data.DataLoader(photos, pin_memory=torch.cuda.is_available())
    model = Net().to(torch.device("cuda"))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    layered = T.Compose([T.ToTensor(), Net()])
    while True:
        raise SystemExit("trained")
"""


@pytest.mark.parametrize("ported", [False, True])
@pytest.mark.parametrize("arguments", [["loader"], ["photos"], ["chain", "--images", "photos/0/0.png"]])
def test_the_command_takes_a_script_with_a_model_and_needs_no_torch(
    project, command, one_process, photos, rows, monkeypatch, arguments, ported
):
    project(train=SCRIPT)
    for name in ("torch", "torchvision"):
        monkeypatch.setitem(sys.modules, name, None)
    if ported:
        command("migrate", "train.py", "--write")
    status, output = command(
        "preview", f"train.py:{arguments[0]}", *arguments[1:], "--count", "2", "-o", "a.jpg"
    )
    assert status == 0, output
    assert [titles(row)[1:] for row in rows] == [["CenterCrop", "ToTensor", "Invert", "Normalize"]] * 2
    with Image.open("a.jpg") as picture:
        assert (picture.format, picture.width) == ("JPEG", 5 * (SIDE + 10) + 10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train.py:chain"], "Give it inputs with --images"),
        (["train.py:chain", "--images", "gone.png"], "gone.png"),
        (["train.py:layered", "--images", "photos/0/0.png"], "The samples need torch.nn.Module"),
        (["train.py:datasets.Kinetics('.')"], "Kinetics"),
        (["train.py:loader", "-o", "a.txt"], "End its name with .png"),
        (["train.py:loader", "-o", "gone/a.png"], "a folder that exists"),
    ],
)
def test_the_command_says_why_it_can_not(project, command, one_process, photos, arguments, message):
    project(train=SCRIPT)
    status, output = command("preview", *arguments)
    assert status == 2
    assert message in output
