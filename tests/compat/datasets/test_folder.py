import os
import pickle
import shutil
import warnings

import numpy as np
import pytest
import torchvision.datasets as reference
from PIL import Image

from datarax_compat import datasets
from datarax_compat.datasets import folder
from tests.compat.datasets.files import (
    assert_a_loader_gives_the_last_sample_or_its_error,
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    write,
    write_image,
)


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    names = [
        "b/2.jpg",
        "b/10.png",
        "b/X.JPG",
        "b/sub/1.bmp",
        "b/sub-a/1.webp",
        "b/sub/deep/é è.jpeg",
        "A/1.tif",
    ]
    for seed, name in enumerate([*names, ".22 rifle/1.jpg"]):
        write_image(root / name, seed)
    write_image(root / "A/cmyk.jpg", mode="CMYK")
    write_image(root / "A/grey.jpg", mode="L")
    write_image(root / "A/gif.jpg", mode="P", format="GIF")
    write_image(root / "loose.jpg")
    write(root / "A/notes.txt", "notes")
    (root / "A/link.jpg").symlink_to(root / "b/2.jpg")
    (root / "linked").symlink_to(write_image(tmp_path / "elsewhere/1.jpg").parent)
    return root


@pytest.mark.parametrize("spell", [lambda root: root, str, lambda root: f"{root}/", lambda root: "~/root"])
def test_image_folder_matches_torchvision(root, spell, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))
    ours = datasets.ImageFolder(spell(root))
    assert_same_dataset(ours, reference.ImageFolder(spell(root)))
    assert ours.imgs is ours.samples
    assert_whole_batches_are_the_samples(ours)


@pytest.mark.parametrize(
    "options",
    [
        {"transform": np.array, "target_transform": hex},
        {"is_valid_file": lambda path: path.endswith("png"), "allow_empty": True},
        {"loader": os.path.basename},
    ],
)
def test_options_match_torchvision(root, options):
    assert_same_dataset(datasets.ImageFolder(root, **options), reference.ImageFolder(root, **options))


@pytest.mark.parametrize("extensions", [".txt", (".txt", ".png"), [".txt"]])
def test_dataset_folder_reads_any_kind_of_file(root, extensions):
    ours, theirs = (
        module.DatasetFolder(root, os.path.getsize, extensions, allow_empty=True)
        for module in (datasets, reference)
    )
    assert_same_dataset(ours, theirs)


def test_a_subclass_chooses_the_classes(root):
    def make(module):
        class Two(module.ImageFolder):
            def find_classes(self, directory):
                return ["b", "A"], {"b": 0, "A": 1}

        return Two(root)

    assert_same_dataset(make(datasets), make(reference))
    assert_whole_batches_are_the_samples(make(datasets))


def test_module_functions_match_torchvision(root):
    assert folder.IMG_EXTENSIONS == reference.folder.IMG_EXTENSIONS
    assert folder.make_dataset(root, extensions=".jpg") == reference.folder.make_dataset(
        root, extensions=".jpg"
    )
    assert [folder.is_image_file(name) for name in ("a.PNG", "a.gif")] == [True, False]


def test_junk_is_skipped_with_one_warning(root):
    clean = reference.ImageFolder(root)
    write(root / "b/._2.jpg", b"\0\5\x16\7")
    write(root / "__MACOSX/b/._2.jpg", b"\0\5\x16\7")
    write_image(root / "b/.ipynb_checkpoints/2-checkpoint.jpg")
    (root / ".ipynb_checkpoints").mkdir()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours = datasets.ImageFolder(root)
    assert_same_dataset(ours, clean)
    assert len(caught) == 1
    assert "__MACOSX" in str(caught[0].message) and "1 more" in str(caught[0].message)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, root: m.ImageFolder(root / "missing"), FileNotFoundError, "missing"),
        (lambda m, root: m.ImageFolder(root / "A"), FileNotFoundError, "no class folder.*folder above"),
        (lambda m, root: m.DatasetFolder(root, str, (".png",)), FileNotFoundError, "A, linked.*allow_empty"),
        (lambda m, root: m.DatasetFolder(root, str), ValueError, "exactly one"),
        (
            lambda m, root: m.DatasetFolder(root, str, (".png",), is_valid_file=bool),
            ValueError,
            "exactly one",
        ),
        (lambda m, root: m.folder.make_dataset(root, {}, ".png"), ValueError, "class_to_idx is empty"),
        (
            lambda m, root: m.DatasetFolder.make_dataset(root, None, ".png"),
            ValueError,
            "class_to_idx is None",
        ),
        (lambda m, root: m.VisionDataset(root, str, str), ValueError, "not both"),
        (lambda m, root: m.VisionDataset(root)[0], NotImplementedError, "define __getitem__"),
    ],
)
def test_refusals_have_torchvisions_type(root, call, error, message):
    with pytest.raises(error):
        call(reference, root)
    with pytest.raises(error, match=message):
        call(datasets, root)


def test_a_transform_assigned_later_is_used_and_pickles(root):
    dataset = datasets.ImageFolder(root)
    dataset.transform = np.shape
    copy = pickle.loads(pickle.dumps(dataset))
    assert copy[0] == ((11, 12, 3), 0)
    assert copy._contents().pick(np.arange(len(copy)), None).names == [path for path, _ in dataset.samples]


def test_repr_indents_a_transform_of_several_lines(root):
    class Long:
        def __call__(self, image):
            return image

        def __repr__(self):
            return "Long(\n    step\n)"

    assert repr(datasets.ImageFolder(root, Long(), Long())) == repr(
        reference.ImageFolder(root, Long(), Long())
    )


def test_contents_follows_replaced_samples(root):
    dataset = datasets.ImageFolder(root)
    dataset.samples = [(root / "b/2.jpg", 7), [str(root / "A/1.tif"), np.int64(3)]]
    assert_whole_batches_are_the_samples(dataset)
    dataset.samples = []
    assert_whole_batches_are_the_samples(dataset)


@pytest.mark.parametrize(
    "sample", ["path, 0.5", "path, True", "path, [1]", "path, 1, 2", "[path], 1", "None"]
)
def test_a_sample_that_is_no_path_and_label_loads_as_the_dataset_gives_it(root, sample):
    dataset = datasets.ImageFolder(root)
    dataset.samples.append(eval(sample, {"path": dataset.samples[0][0]}))
    assert_a_loader_gives_the_last_sample_or_its_error(dataset)


@pytest.mark.parametrize("name", ["__getitem__", "__len__", "__getitems__"])
def test_no_contents_once_a_method_is_overridden_or_patched(root, monkeypatch, name):
    assert type("Sub", (datasets.ImageFolder,), {name: lambda *_: 1})(root)._contents() is None
    monkeypatch.setattr(datasets.DatasetFolder, name, lambda *_: 1, raising=False)
    assert datasets.ImageFolder(root)._contents() is None


def test_no_contents_with_another_loader(root):
    assert datasets.ImageFolder(root, loader=Image.open)._contents() is None


@pytest.mark.parametrize("name", ["pngsuite", "exif"])
@pytest.mark.filterwarnings("ignore:.*(clips them|Transparency)")
def test_real_files_give_torchvisions_pixels(real_data, tmp_path, name):
    shutil.copytree(real_data / name, tmp_path / name)
    assert_same_dataset(datasets.ImageFolder(tmp_path), reference.ImageFolder(tmp_path))
    assert_whole_batches_are_the_samples(datasets.ImageFolder(tmp_path))
