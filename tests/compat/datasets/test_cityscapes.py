import numpy as np
import pytest
import torchvision.datasets as reference
from PIL import Image

from datarax_compat import datasets
from tests.compat.datasets.files import assert_same_dataset, write, write_image, zip_of
from tests.compat.datasets.test_wrapper import assert_same_samples, wrapped


@pytest.fixture
def root(tmp_path):
    for mode, split in [("gtFine", "train"), ("gtCoarse", "train_extra")]:
        for seed, name in enumerate(["ulm/ulm_1", "bonn/bonn_2", "bonn/bonn_1"]):
            write_image(tmp_path / f"leftImg8bit/{split}/{name}_leftImg8bit.png", seed)
            stem = f"{mode}/{split}/{name}_{mode}"
            write_image(tmp_path / f"{stem}_labelIds.png", seed, "L")
            write_image(tmp_path / f"{stem}_color.png", seed, "RGBA")
            write(tmp_path / f"{stem}_polygons.json", f'{{"objects": [{seed}]}}')
            ids = np.array([[7, 26000], [26001, 33000 + seed]], np.uint16)
            Image.fromarray(ids).save(tmp_path / f"{stem}_instanceIds.png")
    return tmp_path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target_type": ["polygon", "color", "semantic"]},
        {"split": "train_extra", "mode": "coarse", "transforms": lambda a, b: (b, a)},
    ],
)
def test_matches_torchvision(root, options):
    assert_same_dataset(datasets.Cityscapes(root, **options), reference.Cityscapes(root, **options))


def test_the_wrapper_makes_masks(root):
    assert_same_samples(*wrapped("Cityscapes", root, target_type="semantic"))
    # torchvision can't wrap instances that Pillow opens as 16 bits, so these values are written out.
    _, target = datasets.wrap_dataset_for_transforms_v2(datasets.Cityscapes(root))[0]
    assert target["labels"].tolist() == [7, 26, 26, 33]
    assert target["masks"].tolist() == np.eye(4, dtype=bool).reshape(4, 1, 2, 2).tolist()
    with pytest.raises(RuntimeError, match="'color'"):
        datasets.wrap_dataset_for_transforms_v2(datasets.Cityscapes(root, target_type="color"))


def test_junk_is_skipped(root):
    write(root / "leftImg8bit/train/.DS_Store", "")
    write(root / "leftImg8bit/train/ulm/._ulm_1_leftImg8bit.png", "")
    with pytest.warns(UserWarning, match="DS_Store"):
        assert len(datasets.Cityscapes(root)) == 3


def test_the_official_archives_are_unpacked(root):
    for name in ("leftImg8bit", "gtFine"):
        files = {str(path.relative_to(root)): path.read_bytes() for path in (root / name).rglob("*.png")}
        write(root / f"new/{name}_trainvaltest.zip", zip_of(files))
    assert len(list(datasets.Cityscapes(root / "new"))) == 3


def test_a_split_must_suit_the_mode(root):
    with pytest.raises(ValueError, match="With mode='fine', split must be one of"):
        datasets.Cityscapes(root, "train_extra")
