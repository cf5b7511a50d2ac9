import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datarax_compat
from tests.images import photo

SCRIPT = Path(__file__).parents[2] / "examples" / "train.py"


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(SCRIPT))


@pytest.fixture
def main(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield example["main"]
    datarax_compat.manual_seed(0)


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(40, 50)).save(folder / name)
    return folder


def test_by_default_the_model_learns_the_shipped_photos_and_a_batch_is_pictured(main, capsys):
    main([])
    printed = capsys.readouterr()
    first, last = map(int, re.search(r"accuracy (\d+)% -> (\d+)%", printed.out).groups())
    assert first < 40 and last > 85
    assert "12 images in 12 classes" in printed.out and "100/100" in printed.err
    with Image.open("augmented.png") as picture:
        assert picture.size == (8 * 66 + 2, 4 * 66 + 2)
        assert np.asarray(picture).std() > 30


def test_the_picture_has_the_images_own_colours(main, tmp_path):
    (tmp_path / "flat").mkdir()
    for index in range(10):
        Image.new("RGB", (30, 20), (200, 100, 30)).save(tmp_path / "flat" / f"{index}.png")
    main(["flat", "--steps", "1"])
    with Image.open("augmented.png") as picture:
        assert picture.getpixel((30, 30)) == (200, 100, 30)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["cat/1.jpg", "cat/2.png", "dog/1.jpg"], [0, 0, 1]),
        (["cat/1.jpg", "dog/1.jpg", "cover.jpg"], [0, 1]),
        (["a.jpg", "b.PNG", "._a.jpg", ".ipynb_checkpoints/a.jpg", "__MACOSX/a.jpg"], [0, 1]),
    ],
)
def test_a_folder_holds_classes_or_else_each_image_is_one(example, tmp_path, names, labels):
    (tmp_path / "notes.txt").write_text("not an image")
    assert example["open_folder"](write(tmp_path, *names), None).targets == labels


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["missing"], "missing is not a folder"),
        (["empty"], "no class folder in empty"),
        (["broken"], "broken/a.jpg"),
        (["--steps", "0"], "at least 1"),
    ],
)
def test_bad_input_ends_with_a_message(main, tmp_path, capsys, argv, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "a.jpg").write_text("not an image")
    with pytest.raises(SystemExit) as stop:
        main(argv)
    assert stop.value.code and message in capsys.readouterr().err
