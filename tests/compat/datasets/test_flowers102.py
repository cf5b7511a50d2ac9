import numpy as np
import pytest
import torchvision.datasets as reference
from scipy.io import savemat

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_same,
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    md5,
    publish,
    subclass,
    tar_of,
    write_image,
)


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "flowers-102"
    for number in range(1, 7):
        write_image(folder / f"jpg/image_{number:05d}.jpg", number)
    savemat(folder / "imagelabels.mat", {"labels": np.array([[77, 1, 102, 3, 3, 9]], np.uint8)})
    ids = np.array([[6, 1], [2, 3], [5, 4]], np.uint16)
    savemat(folder / "setid.mat", dict(zip(["trnid", "valid", "tstid"], ids, strict=True)))
    tables = {
        key: (name, md5(folder / name))
        for key, name in [("label", "imagelabels.mat"), ("setid", "setid.mat")]
    }
    return {"_file_dict": tables}


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_matches_torchvision(tmp_path, files, split):
    ours, theirs = (subclass(module.Flowers102, files)(tmp_path, split) for module in (datasets, reference))
    assert_same_dataset(ours, theirs)
    assert (ours._image_files, ours._labels) == (theirs._image_files, theirs._labels)
    assert_whole_batches_are_the_samples(ours)


def test_download(tmp_path, files, server):
    folder = tmp_path / "flowers-102"
    for path in folder.glob("*.mat"):
        publish(server, path.name, path.read_bytes())
    images = tar_of({f"jpg/{path.name}": path.read_bytes() for path in folder.glob("jpg/*")}, "gz")
    files["_file_dict"]["image"] = ("f.tgz", publish(server, "f.tgz", images)[1])
    local = subclass(datasets.Flowers102, {**files, "_download_url_prefix": server.url})
    assert_same(list(local(tmp_path / "new", download=True)), list(local(tmp_path)))
