import gzip
import struct

import numpy as np
import pytest
import torchvision.datasets as reference

from datarax_compat import Tensor, datasets
from tests.compat.datasets.files import (
    assert_same,
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    idx,
    publish,
    subclass,
    write,
    write_mnist,
)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST", "KMNIST"])
def test_matches_torchvision(tmp_path, name, train):
    write_mnist(tmp_path, name)
    ours, theirs = (getattr(module, name)(tmp_path, train) for module in (datasets, reference))
    assert_same_dataset(ours, theirs)
    for attribute in ("classes", "class_to_idx", "raw_folder", "processed_folder", "mirrors", "resources"):
        assert getattr(ours, attribute) == getattr(theirs, attribute)
    assert_whole_batches_are_the_samples(ours)
    assert np.shares_memory(ours._contents().images, ours.data.numpy())


def test_old_attribute_names_work_and_warn(tmp_path):
    write_mnist(tmp_path)
    dataset = datasets.MNIST(tmp_path)
    with pytest.warns(UserWarning, match="Use targets"):
        assert dataset.train_labels is dataset.targets


@pytest.mark.parametrize("container", [Tensor._wrap, np.asarray])
@pytest.mark.parametrize("labels", [np.array([5, 6, 7], np.uint8), [5, 6, 7], np.arange(7)])
def test_contents_follows_replaced_attributes(tmp_path, container, labels):
    write_mnist(tmp_path)
    dataset = datasets.MNIST(tmp_path, target_transform=abs)
    dataset.data, dataset.targets = container(dataset.data.numpy()[::3]), labels
    assert_whole_batches_are_the_samples(dataset)


def test_float_data_is_refused_not_reinterpreted(tmp_path):
    write_mnist(tmp_path)
    dataset = datasets.MNIST(tmp_path)
    dataset.data = dataset.data.numpy() / 255
    assert dataset._contents() is None
    with pytest.raises(TypeError, match=r"data\[0\].*uint8.*float64"):
        dataset[0]


def test_a_missing_file_is_named(tmp_path):
    (write_mnist(tmp_path) / "t10k-labels-idx1-ubyte").unlink()
    with pytest.raises(RuntimeError, match=r"t10k-labels-idx1-ubyte is missing.*download=True"):
        datasets.MNIST(tmp_path)


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"", RuntimeError, "not an IDX file"),
        (b"<html>", RuntimeError, "not an IDX file"),
        (gzip.compress(b"x", mtime=0), RuntimeError, "gunzip"),
        (b"\0\0\x08\3\0\0", RuntimeError, "inside its header"),
        (b"\0\0\x08\3" + b"\xff" * 20, RuntimeError, "claims the shape .4294967295.*holds 8 values"),
        (b"\0\0\x08\3" + struct.pack(">3I", 2**32 - 1, 0, 28), RuntimeError, "claims the shape"),
        (idx(np.zeros((7, 28, 28)))[:-1], RuntimeError, "claims the shape"),
        (idx(np.zeros((6, 28, 28))), RuntimeError, "6 images.*7 labels"),
        (idx(np.zeros(7)), ValueError, "1 dimensions, not 3"),
        (b"\0\0\x0d\3", TypeError, "float32, not uint8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(tmp_path, content, error, message):
    write(write_mnist(tmp_path) / "train-images-idx3-ubyte", content)
    with pytest.raises(error, match=f"train-images-idx3-ubyte.*{message}"):
        datasets.MNIST(tmp_path)


def test_real_digits_match_torchvision(real_data, tmp_path):
    raw = write_mnist(tmp_path)
    for path in (real_data / "mnist").glob("*.gz"):
        write(raw / path.stem, gzip.decompress(path.read_bytes()))
    ours, theirs = datasets.MNIST(tmp_path, train=False), reference.MNIST(tmp_path, train=False)
    assert len(ours) == 10000
    assert_same((ours.data, ours.targets, ours[9999]), (theirs.data, theirs.targets, theirs[9999]))


def test_download_tries_each_mirror_once(server, tmp_path):
    files = sorted(write_mnist(tmp_path / "source").iterdir())
    resources = [
        (f"{p.name}.gz", publish(server, f"{p.name}.gz", gzip.compress(p.read_bytes()))[1]) for p in files
    ]
    local = subclass(datasets.MNIST, {"mirrors": [server.url + "gone/", server.url], "resources": resources})
    local(tmp_path, download=True)
    assert_same_dataset(local(tmp_path, download=True), reference.MNIST(tmp_path))
    assert len(server.requests) == 8


def test_a_failed_download_reports_each_mirror(server, tmp_path):
    server.files["bad/train-images-idx3-ubyte.gz"] = b"other"
    local = subclass(datasets.MNIST, {"mirrors": [server.url + "gone/", server.url + "bad/"]})
    with pytest.raises(RuntimeError, match=r"gone/: HTTP Error 404.*\n.*bad/: .*corrupted"):
        local(tmp_path, download=True)
    assert not list((tmp_path / "MNIST/raw").iterdir())
