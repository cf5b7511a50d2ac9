import sys

import numpy as np
import pytest
import torchvision.datasets as reference
from scipy.io import savemat

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    md5,
    publish,
    subclass,
)
from tests.images import noise


@pytest.fixture
def files(tmp_path):
    splits = {}
    for split, (url, name, _) in datasets.SVHN.split_list.items():
        pixels = noise(32, 32, 12, seed=len(split)).reshape(32, 32, 3, 4)
        savemat(tmp_path / name, {"X": pixels, "y": np.array([[1], [10], [9], [10]], np.uint8)})
        splits[split] = [url, name, md5(tmp_path / name)]
    return {"split_list": splits}


@pytest.mark.parametrize("split", ["train", "test", "extra"])
def test_matches_torchvision(tmp_path, files, split):
    ours, theirs = (subclass(module.SVHN, files)(tmp_path, split) for module in (datasets, reference))
    assert_same_dataset(ours, theirs)
    assert_whole_batches_are_the_samples(ours)
    assert np.shares_memory(ours._contents().images, ours.data)


def test_download(tmp_path, files, server):
    entry = files["split_list"]["train"]
    entry[0], _ = publish(server, "t.mat", (tmp_path / entry[1]).read_bytes())
    assert subclass(datasets.SVHN, files)(tmp_path / "new", download=True).labels.tolist() == [1, 0, 9, 0]


def test_missing_scipy_is_named(tmp_path, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.io", None)
    with pytest.raises(ModuleNotFoundError, match="pip install scipy"):
        subclass(datasets.SVHN, files)(tmp_path)
