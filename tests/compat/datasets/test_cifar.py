import os
import pickle

import numpy as np
import pytest
import torchvision.datasets as reference

from datarax_compat import datasets
from datarax_compat.transforms import ToTensor
from datarax_compat.utils.data import DataLoader
from tests.compat.datasets.files import (
    assert_a_loader_gives_the_last_sample_or_its_error,
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    publish,
    subclass,
    tar_of,
    write,
    write_cifar,
)


@pytest.fixture
def cifar(tmp_path):
    return subclass(datasets.CIFAR10, write_cifar(tmp_path, datasets.CIFAR10))


def load_unchecked(cifar, root, content):
    write(root / cifar.base_folder / "test_batch", content)
    return subclass(cifar, {"test_list": [["test_batch", None]]})(root, train=False)


@pytest.mark.parametrize(("train", "protocol"), [(True, 2), (False, 4), (True, 5)])
@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100"])
def test_matches_torchvision(tmp_path, name, train, protocol):
    checksums = write_cifar(tmp_path, getattr(datasets, name), protocol)
    ours, theirs = (subclass(getattr(m, name), checksums)(tmp_path, train) for m in (datasets, reference))
    assert_same_dataset(ours, theirs)
    assert_whole_batches_are_the_samples(ours)
    assert np.shares_memory(ours._contents().images, ours.data)


def test_reads_a_pickle_as_python_2_wrote_it(cifar, tmp_path):
    pixels = bytes(range(256)) * 12
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x01M\x00\x0c\x86" + dtype + b"\x89T\x00\x0c\x00\x00" + pixels + b"tb"
    )
    dataset = load_unchecked(cifar, tmp_path, b"\x80\x02}(U\x04data" + array + b"U\x06labels]K\x02au.")
    assert dataset.data.transpose(0, 3, 1, 2).tobytes() == pixels
    assert dataset.targets == [2]


def test_labels_may_be_numpy_integers(cifar, tmp_path):
    batch = {"data": np.zeros((2, 3072), np.uint8), "labels": list(np.array([4, 5]))}
    assert load_unchecked(cifar, tmp_path, pickle.dumps(batch)).targets == [4, 5]


def test_a_pickle_that_calls_a_function_is_refused(cifar, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    with pytest.raises(pickle.UnpicklingError, match=r"test_batch.*mkdir.*may not run code"):
        load_unchecked(cifar, tmp_path, pickle.dumps({"data": Call()}))
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ({"data": np.array([None])}, pickle.UnpicklingError, "array of object"),
        ({"data": np.zeros((1, 3072))}, KeyError, "'labels'"),
        ({"data": np.zeros((1, 3072)), "labels": [1, 2]}, ValueError, r"\(2, 3072\)"),
    ],
)
def test_a_malformed_batch_is_named(cifar, tmp_path, batch, error, message):
    with pytest.raises(error, match=f"test_batch.*{message}"):
        load_unchecked(cifar, tmp_path, pickle.dumps(batch))


@pytest.mark.parametrize("name", ["data_batch_3", "batches.meta"])
def test_a_wrong_checksum_is_named(cifar, tmp_path, name):
    write(tmp_path / cifar.base_folder / name, "other")
    with pytest.raises(RuntimeError, match=f"{name} has the MD5.*download=True"):
        cifar(tmp_path)


def test_contents_follows_replaced_attributes(cifar, tmp_path):
    dataset = cifar(tmp_path)
    dataset.data = dataset.data[:4, ::2]
    assert_whole_batches_are_the_samples(dataset)
    dataset.data, dataset.targets = dataset.data[..., 0], np.array([3, 2, 1, 0])
    assert_whole_batches_are_the_samples(dataset)


@pytest.mark.parametrize(
    "changes",
    [
        {"data": np.zeros((15, 32, 32), np.float32)},
        {"data": np.zeros((15, 32, 32, 4), np.uint8)},
        {"data": list(np.zeros((15, 32, 32, 3), np.uint8))},
        {"targets": [0.0] * 15},
        {"targets": [0] * 14},
        {"targets": np.zeros((15, 10), np.int64)},
        {"targets": np.zeros(15, np.uint8)},
    ],
)
def test_arrays_of_other_kinds_load_as_the_dataset_gives_them(cifar, tmp_path, changes):
    dataset = cifar(tmp_path)
    vars(dataset).update(changes)
    assert_a_loader_gives_the_last_sample_or_its_error(dataset)


def test_a_target_transform_gets_the_target_as_it_is_stored(cifar, tmp_path):
    dataset = cifar(tmp_path, transform=ToTensor(), target_transform=lambda target: type(target).__name__)
    dataset.targets = np.zeros(15, np.int64)
    ((_, names),) = DataLoader(dataset, 15)
    assert list(names) == ["int64"] * 15


def test_download_happens_only_while_a_file_is_bad(cifar, server, tmp_path):
    url, checksum = publish(server, "c.tar.gz", tar_of(tmp_path, "gz"))
    local, root = subclass(cifar, {"url": url, "tgz_md5": checksum}), tmp_path / "new"
    local(root, download=True)
    write(root / cifar.base_folder / "batches.meta", "damaged")
    np.testing.assert_array_equal(local(root, download=True).data, cifar(tmp_path).data)
    assert server.requests == ["c.tar.gz"]
