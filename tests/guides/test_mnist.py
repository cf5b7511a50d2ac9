import gzip
import struct

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image, ImageDraw

from datarax_compat import datasets
from tests.guides.blocks import assert_agree, run


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes the four IDX files where the guide looks, with every fifth digit held out."""
    monkeypatch.chdir(tmp_path)
    for dataset in (datasets.MNIST, torchvision.datasets.MNIST):
        monkeypatch.setattr(dataset, "mirrors", [])

    def write(images, labels):
        folder = tmp_path / "data" / "MNIST" / "raw"
        folder.mkdir(parents=True)
        held_out = np.arange(len(labels)) % 5 == 0
        for split, rows in {"train": ~held_out, "t10k": held_out}.items():
            for name, array in {"images": images[rows], "labels": labels[rows]}.items():
                header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
                (folder / f"{split}-{name}-idx{array.ndim}-ubyte").write_bytes(header + array.tobytes())

    return write


def printed_digit(digit, x, y):
    image = Image.new("L", (28, 28))
    ImageDraw.Draw(image).text((x, y), str(digit), 255, font_size=22, anchor="mm")
    return np.asarray(image)


def test_the_ported_script_reaches_97_percent_on_real_digits_that_it_did_not_train_on(install, real_data):
    def read(name, header):
        return np.frombuffer(gzip.decompress((real_data / "mnist" / name).read_bytes()), np.uint8)[header:]

    install(read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28), read("t10k-labels-idx1-ubyte.gz", 8))
    after = run("mnist", "After")
    assert (len(after["train_set"]), len(after["test_set"])) == (8000, 2000)
    assert after["accuracy"] >= 0.97


def test_both_scripts_learn_printed_digits_from_the_same_data(install, request):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    # On a busy machine, torch's threads spend most of their time waiting for each other.
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 10, 1000, np.uint8)
    install(np.stack([printed_digit(label, *rng.integers(13, 16, 2)) for label in labels]), labels)
    after, before = run("mnist", "After"), run("mnist", "Before")
    assert min(after["accuracy"], before["accuracy"]) >= 0.97
    assert_agree(list(after["test_loader"]), list(before["test_loader"]), 1e-5)
