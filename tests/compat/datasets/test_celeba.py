import sys

import pytest
import torchvision.datasets as reference

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_reads_every_spelling,
    assert_same,
    assert_same_dataset,
    drive_of,
    md5,
    subclass,
    write,
    write_image,
    zip_of,
)
from tests.compat.datasets.test_wrapper import assert_same_samples

PARTS = [0, 1, 0, 2, 2, 1]
TABLES = {
    "list_eval_partition.txt": ("", lambda n: PARTS[n]),
    "identity_CelebA.txt": ("", lambda n: 100 - n),
    "list_attr_celeba.txt": ("6\nBald Smiling \n", lambda n: f"{n % 2 * 2 - 1:2} {n // 3 * 2 - 1:2}"),
    "list_bbox_celeba.txt": ("6\nimage_id x_1 y_1 width height\n", lambda n: f"   {n}  2 3 4"),
    "list_landmarks_align_celeba.txt": ("6\nnose_x nose_y\n", lambda n: f"{n}  {n * n}"),
}


@pytest.fixture
def both(tmp_path):
    folder = tmp_path / "celeba"
    images = [write_image(folder / f"img_align_celeba/{n}.jpg", n) for n in range(6)]
    write(folder / "images.zip", zip_of({f"img_align_celeba/{p.name}": p.read_bytes() for p in images}))
    for name, (heading, row) in TABLES.items():
        write(folder / name, heading + "".join(f"{n}.jpg {row(n)}\n" for n in range(6)))
    files = [(name, md5(folder / name), name) for name in ("images.zip", *TABLES)]
    return [subclass(module.CelebA, {"file_list": files}) for module in (datasets, reference)]


@pytest.mark.parametrize(
    ("split", "target_type"),
    [("train", "attr"), ("Valid", "identity"), ("test", []), ("all", ["landmarks", "bbox", "attr"])],
)
def test_matches_torchvision(tmp_path, both, split, target_type):
    assert_same_dataset(*(cls(tmp_path, split, target_type) for cls in both))


def test_the_wrapper_matches_torchvisions(tmp_path, both):
    modules = zip((datasets, reference), both, strict=True)
    assert_same_samples(
        *(m.wrap_dataset_for_transforms_v2(cls(tmp_path, "all", ["bbox", "identity"])) for m, cls in modules)
    )
    with pytest.raises(RuntimeError, match="'attr'"):
        datasets.wrap_dataset_for_transforms_v2(both[0](tmp_path))


def test_a_copy_with_other_checksums_is_read_with_care(tmp_path, both):
    path = tmp_path / "celeba/list_attr_celeba.txt"
    lenient, text = subclass(both[0], {"_check_integrity": lambda self: True}), path.read_text()
    assert_reads_every_spelling(path, lambda: list(lenient(tmp_path)))
    with pytest.raises(RuntimeError, match=r"list_attr_celeba\.txt has the MD5"):
        both[0](tmp_path)
    for old, new, message in [("0.jpg", "9.jpg", "lists other images"), ("-1", "no", "must be an image's")]:
        write(path, text.replace(old, new))
        with pytest.raises(RuntimeError, match=rf"list_attr_celeba\.txt {message}"):
            lenient(tmp_path)


def test_download(tmp_path, both, monkeypatch):
    files = {name: (tmp_path / "celeba" / name).read_bytes() for name, _, _ in both[0].file_list}
    monkeypatch.setitem(sys.modules, "gdown", drive_of(files))
    assert_same(list(both[0](tmp_path / "new", download=True)), list(both[0](tmp_path)))
