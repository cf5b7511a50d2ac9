import io
import pickle

import numpy as np
import pytest
import torch
import torchvision.datasets as reference
from scipy.io import savemat

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    md5,
    tar_of,
    write,
    write_image,
)

NAMES = {"n02": ("tench", "Tinca tinca"), "n01": ("crane",)}


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A folder with the three archives, whose checksums both libraries accept."""
    jpegs = [write_image(tmp_path / f"{seed}.jpg", seed).read_bytes() for seed in range(3)]
    rows = [
        (1, "n02", "tench, Tinca tinca", "a fish", 0),
        (2, "n01", "crane", "a bird", 0),
        (3, "n00", "animal", "any", 2),
    ]
    fields = [(name, object) for name in ("ILSVRC2012_ID", "WNID", "words", "gloss", "num_children")]
    savemat(meta := io.BytesIO(), {"synsets": np.array(rows, fields)})
    data = "ILSVRC2012_devkit_t12/data/"
    archives = {
        "devkit": tar_of(
            {
                data + "meta.mat": meta.getvalue(),
                data + "ILSVRC2012_validation_ground_truth.txt": b"1\n2\n1\n",
            },
            "gz",
        ),
        "train": tar_of(
            {f"{wnid}.tar": tar_of({f"{wnid}_1.JPEG": jpegs[i]}) for i, wnid in enumerate(NAMES)}
        ),
        "val": tar_of({f"val_{i}.JPEG": jpegs[i] for i in (2, 0, 1)}),
    }
    for part, content in archives.items():
        name = datasets.imagenet.ARCHIVE_META[part][0]
        for module in (datasets, reference):
            monkeypatch.setitem(
                module.imagenet.ARCHIVE_META, part, (name, md5(write(tmp_path / "root" / name, content)))
            )
    return tmp_path / "root"


@pytest.mark.parametrize("first", [datasets, reference], ids=["we prepare", "torchvision prepares"])
@pytest.mark.parametrize(("split", "targets"), [("train", [0, 1]), ("val", [0, 1, 1])])
@pytest.mark.filterwarnings("ignore:Python 3.14:DeprecationWarning")
def test_each_library_reads_what_the_other_prepared(root, first, split, targets):
    first.ImageNet(root, split)
    for archive in root.glob("ILSVRC*"):
        archive.unlink()
    ours = datasets.ImageNet(root, split)
    assert_same_dataset(ours, reference.ImageNet(root, split))
    assert_whole_batches_are_the_samples(ours)
    assert (ours.targets, ours.classes) == (targets, [NAMES["n01"], NAMES["n02"]])
    assert datasets.imagenet.load_meta_file(root) == (NAMES, ["n02", "n01", "n02"])
    assert {path.name for path in root.iterdir()} == {"meta.bin", split}


def test_reads_the_meta_file_of_an_old_torch(tmp_path):
    torch.save((NAMES, ["n01"]), tmp_path / "meta.bin", _use_new_zipfile_serialization=False)
    assert datasets.imagenet.load_meta_file(tmp_path) == (NAMES, ["n01"])


def test_a_meta_file_that_calls_a_function_is_refused(tmp_path):
    torch.save(torch.ones(1), tmp_path / "meta.bin")
    with pytest.raises(pickle.UnpicklingError, match=r"meta\.bin.*may not run code"):
        datasets.imagenet.load_meta_file(tmp_path)


def test_a_failed_preparation_leaves_no_folder(root):
    before = set(root.iterdir())
    with pytest.raises(RuntimeError, match="3 images, but there are 1 labels"):
        datasets.imagenet.parse_val_archive(root, wnids=["n01"])
    assert set(root.iterdir()) == before


def test_a_folder_that_is_no_class_is_named(root):
    datasets.ImageNet(root)
    write_image(root / "train/extra/1.jpg")
    with pytest.raises(KeyError, match="holds extra"):
        datasets.ImageNet(root)


def test_validation_ids_are_needed_only_to_sort_the_archive(tmp_path):
    write_image(tmp_path / "train/n1/a.JPEG", format="JPEG")
    torch.save(({"n1": ("newt",)}, None), tmp_path / "meta.bin")
    assert_same_dataset(datasets.ImageNet(tmp_path), reference.ImageNet(tmp_path))
    with pytest.raises(RuntimeError, match=r"meta\.bin has no labels for the validation images"):
        datasets.ImageNet(tmp_path, "val")
