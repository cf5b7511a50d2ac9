import numpy as np
import pytest
import scipy.io
import torchvision.datasets as reference

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_same,
    assert_same_dataset,
    members_of,
    publish,
    subclass,
    tar_of,
    write,
    write_image,
    zip_of,
)


@pytest.fixture
def root(tmp_path):
    images = [("ant", "ant", 1), ("ant", "ant", 2), ("Faces", "Faces_2", 1), ("BACKGROUND_Google", "x", 1)]
    for seed, (folder, notes, number) in enumerate(images):
        mode = "L" if seed == 1 else "RGB"
        write_image(tmp_path / f"caltech101/101_ObjectCategories/{folder}/image_{number:04d}.jpg", seed, mode)
        path = write(tmp_path / f"caltech101/Annotations/{notes}/annotation_{number:04d}.mat", "")
        scipy.io.savemat(path, {"obj_contour": np.full((2, 3), seed / 2)})
    for seed, name in enumerate(["001.ak47/001_0001", "002.flag/002_0002", "002.flag/002_0001"]):
        write_image(tmp_path / f"caltech256/256_ObjectCategories/{name}.jpg", seed)
    write(tmp_path / "caltech256/256_ObjectCategories/002.flag/RENAME2", "")
    return tmp_path


@pytest.mark.parametrize("target_type", ["category", "annotation", ["annotation", "category"]])
def test_caltech101_matches_torchvision(root, target_type):
    assert_same_dataset(datasets.Caltech101(root, target_type), reference.Caltech101(root, target_type))


def test_caltech256_matches_torchvision(root):
    assert_same_dataset(*(module.Caltech256(root, np.array, hex) for module in (datasets, reference)))


def test_junk_and_gaps_shift_no_label(root):
    folder = root / "caltech101/101_ObjectCategories"
    write(folder / ".DS_Store", "")
    (folder / "ant/image_0001.jpg").rename(folder / "ant/._image_0001.jpg")
    with pytest.warns(UserWarning, match="DS_Store"):
        dataset = datasets.Caltech101(root)
    assert (dataset.categories, dataset.y, dataset.index) == (["Faces", "ant"], [0, 1], [1, 2])


def test_an_image_with_no_number_is_refused(root):
    write_image(root / "caltech101/101_ObjectCategories/ant/mine.jpg", 0)
    with pytest.raises(RuntimeError, match=r"mine\.jpg has no image number"):
        datasets.Caltech101(root)


def test_the_wrapper_refuses_outlines(root):
    assert datasets.wrap_dataset_for_transforms_v2(datasets.Caltech101(root))[2][1] == 1
    with pytest.raises(RuntimeError, match="'annotation'"):
        datasets.wrap_dataset_for_transforms_v2(datasets.Caltech101(root, "annotation"))


def test_downloads(root, server):
    files = members_of(root / "caltech101")
    notes = {name: files.pop(name) for name in list(files) if name.startswith("Annotations")}
    inner = {"caltech-101/images.tar.gz": tar_of(files, "gz"), "caltech-101/Annotations.tar": tar_of(notes)}
    for cls, name, content, arguments in [
        (datasets.Caltech101, "a.zip", zip_of(inner), ["annotation"]),
        (datasets.Caltech256, "b.tar", tar_of(root / "caltech256"), []),
    ]:
        url, checksum = publish(server, name, content)
        local = subclass(cls, {"_URL": url, "_MD5": checksum})
        assert_same(list(local(root / "new", *arguments, download=True)), list(cls(root, *arguments)))
