import numpy as np
import pytest
import torchvision.datasets as reference

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_reads_every_spelling,
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    md5,
    publish,
    subclass,
    tar_of,
    write,
)
from tests.images import noise


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.stl10, "_IMAGES_PER_READ", 2)
    folder = tmp_path / "stl10_binary"
    write(folder / "class_names.txt", "air plane\nbird\n")
    write(folder / "fold_indices.txt", "0 1 \n4 0 2 \n")

    def entry(name):
        content = noise(5 * 96, 96, seed=len(name)).tobytes() if "X" in name else bytes([1, 10, 3, 2, 1])
        return [name, md5(write(folder / name, content))]

    return {
        key: [entry(name) for name, _ in getattr(datasets.STL10, key)] for key in ("train_list", "test_list")
    }


@pytest.mark.parametrize("folds", [None, 1])
@pytest.mark.parametrize("split", reference.STL10.splits)
def test_matches_torchvision(tmp_path, files, split, folds):
    ours, theirs = (subclass(module.STL10, files)(tmp_path, split, folds) for module in (datasets, reference))
    assert_same_dataset(ours, theirs)
    assert_whole_batches_are_the_samples(ours)
    assert np.shares_memory(ours._contents().images, ours.data)


def test_labels_may_be_removed(tmp_path, files):
    dataset = subclass(datasets.STL10, files)(tmp_path)
    dataset.labels = None
    assert dataset[0][1] is None and dataset._contents() is None


@pytest.mark.parametrize("name", ["class_names.txt", "fold_indices.txt"])
def test_text_reads_the_same_however_saved(tmp_path, files, name):
    def read():
        dataset = subclass(datasets.STL10, files)(tmp_path, folds=1)
        return dataset.classes, dataset.labels

    assert_reads_every_spelling(tmp_path / "stl10_binary" / name, read)


@pytest.mark.parametrize(
    ("folds", "text", "error", "message"),
    [
        (10, "0", ValueError, "folds must be"),
        ("1", "0", ValueError, "folds must be"),
        (1, "0 1", IndexError, "no fold 1"),
        (0, "\n0,1", ValueError, "line 2.*'0,1'"),
        (0, "0 5", ValueError, "line 1.*below 5"),
    ],
)
def test_a_bad_fold_is_named(tmp_path, files, folds, text, error, message):
    write(tmp_path / "stl10_binary/fold_indices.txt", text)
    with pytest.raises(error, match=message):
        subclass(datasets.STL10, files)(tmp_path, folds=folds)


def test_download(tmp_path, files, server):
    url, checksum = publish(server, "s.tar", tar_of(tmp_path))
    local = subclass(datasets.STL10, {**files, "url": url, "filename": "s.tar", "tgz_md5": checksum})
    assert local(tmp_path / "new", download=True).labels.tolist() == [0, 9, 2, 1, 0]
