"""Writes small datasets in each format, and compares a dataset with torchvision's."""

import hashlib
import io
import pickle
import struct
import tarfile
import types
import zipfile

import numpy as np
import pytest
from PIL import Image

from datarax_compat import transforms
from datarax_compat.utils.data import DataLoader, default_collate
from tests.images import noise


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_image(path, seed=0, mode="RGB", format=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(9 + seed % 5, 12, seed=seed)).convert(mode).save(path, format)
    return path


def publish(server, name, content):
    """Returns the URL and the MD5."""
    server.files[name] = content
    return server.url + name, hashlib.md5(content).hexdigest()


def drive_of(files):
    """A stand-in for the gdown module, which serves `{id: bytes}`."""
    return types.SimpleNamespace(download=lambda id, output: output.write(files[id]) and output)


def members_of(source):
    if isinstance(source, dict):
        return source
    return {str(path.relative_to(source)): path.read_bytes() for path in source.rglob("*") if path.is_file()}


def zip_of(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members_of(members).items():
            archive.writestr(name, content)
    return file.getvalue()


def tar_of(members, compression=""):
    """The bytes of a tar archive, from a folder's content or from `{name: bytes or TarInfo}`."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as tar:
        for name, content in members_of(members).items():
            if isinstance(content, tarfile.TarInfo):
                content.name = name
                tar.addfile(content)
            else:
                info = tarfile.TarInfo(name)
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
    return file.getvalue()


def idx(array):
    return (
        struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    )


def write_mnist(root, name="MNIST"):
    raw = root / name / "raw"
    for stem, count in [("train", 7), ("t10k", 4)]:
        write(raw / f"{stem}-images-idx3-ubyte", idx(noise(count, 28, 28, seed=count)))
        write(raw / f"{stem}-labels-idx1-ubyte", idx(np.arange(count) * 3 % 10))
    return raw


def write_cifar(root, cls, protocol=2):
    """Returns the class attributes that make `cls` accept the files."""
    folder = root / cls.base_folder
    key = "labels" if cls.meta["key"] == "label_names" else "fine_labels"

    def batch(name):
        seed = sum(name.encode())
        content = {"data": noise(3, 1024, seed=seed).reshape(3, 3072), key: [seed % 3, 1, 2]}
        return [name, md5(write(folder / name, pickle.dumps(content, protocol)))]

    meta = write(folder / cls.meta["filename"], pickle.dumps({cls.meta["key"]: ["a", "b", "c"]}, protocol))
    return {
        "train_list": [batch(name) for name, _ in cls.train_list],
        "test_list": [batch(name) for name, _ in cls.test_list],
        "meta": {**cls.meta, "md5": md5(meta)},
    }


def subclass(cls, attributes):
    return type(cls.__name__, (cls,), attributes)


def assert_same(ours, theirs):
    """Equal in type and value. Our Tensor stands for torch's."""
    assert type(ours).__name__ == type(theirs).__name__ or isinstance(theirs, Image.Image)
    if isinstance(theirs, Image.Image):
        assert (ours.mode, ours.getpalette()) == (theirs.mode, theirs.getpalette())
    if isinstance(theirs, Image.Image) or hasattr(theirs, "dtype"):
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == theirs


def assert_same_dataset(ours, theirs):
    """The same samples, repr and public attributes."""
    assert len(ours) == len(theirs) > 0
    assert repr(ours) == repr(theirs)
    for index in range(len(theirs)):
        assert_same(ours[index], theirs[index])
    for name, value in vars(theirs).items():
        if not name.startswith("_") and not callable(value) and name not in ("coco", "h5py"):
            assert_same(getattr(ours, name), value)


def assert_whole_batches_are_the_samples(dataset):
    source, indices, targets, _ = dataset._contents().pick(np.arange(len(dataset)), None)
    assert len(indices) == len(targets) == len(dataset)
    for index in range(len(dataset)):
        image, label = dataset[index]
        np.testing.assert_array_equal(source[indices[index]]["image"], np.atleast_3d(image), strict=True)
        assert targets[index] == label


def assert_a_loader_gives_the_last_sample_or_its_error(dataset):
    dataset.transform, last = (
        transforms.Compose([transforms.CenterCrop(2), transforms.PILToTensor()]),
        len(dataset) - 1,
    )
    loader = DataLoader(dataset, sampler=[last], return_tensors="np")
    try:
        expected = default_collate([dataset[last]])
    except Exception as error:
        with pytest.raises(type(error)):
            list(loader)
    else:
        for found, wanted in zip(*loader, expected, strict=True):
            np.testing.assert_array_equal(found, np.asarray(wanted), strict=True)


def assert_reads_every_spelling(path, read):
    """`read()` gives one result however an editor saved the text file."""
    text, expected = path.read_text(), read()
    for spelling in (
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        "\n" + text.replace("\n", " \n\n"),
        text.rstrip("\n"),
    ):
        write(path, spelling)
        assert_same(read(), expected)
