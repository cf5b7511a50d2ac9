import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datarax_compat

pytest.importorskip("pycocotools")


@pytest.fixture
def main(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield runpy.run_path(str(Path(__file__).parents[2] / "examples" / "segment.py"))["main"]
    datarax_compat.manual_seed(0)


def test_it_learns_its_own_drawings_with_one_compile_and_pictures_its_predictions(main):
    losses, compiles = main(["--steps", "40"])
    assert compiles == 1 and np.mean(losses[-5:]) < losses[0] / 5
    with Image.open("predictions.png") as picture:
        _, truth, predicted = np.asarray(picture)[2:].reshape(3, 66, -1, 3)[:, :64]
    objects = truth.any(-1) & (truth < 255).any(-1)
    assert (truth == predicted).all(-1)[objects].mean() > 0.6


def test_the_loss_falls_on_coco_with_one_compile(main, real_data):
    losses, compiles = main([str(real_data / "coco"), "--steps", "12"])
    assert compiles == 1 and np.mean(losses[-3:]) < 0.7 * losses[0]


def test_a_folder_of_another_layout_is_refused(main, capsys):
    with pytest.raises(SystemExit):
        main(["."])
    assert "annotations/instances_NAME.json" in capsys.readouterr().err
