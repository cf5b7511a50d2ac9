import json
import pickle

import numpy as np
import pytest
import torchvision.datasets as reference

from datarax_compat import datasets
from tests.compat.datasets.files import write, write_image, write_mnist
from tests.compat.datasets.test_oxford_iiit_pet import listing  # noqa: F401
from tests.compat.datasets.test_voc import write_voc
from tests.compat.functional import twins


def wrapped(name, *args, target_keys=None, **kwargs):
    return [
        module.wrap_dataset_for_transforms_v2(getattr(module, name)(*args, **kwargs), target_keys)
        for module in (datasets, reference)
    ]


def assert_same_samples(ours, theirs):
    assert len(ours) == len(theirs) > 0
    assert type(ours).__name__ == type(theirs).__name__
    for index in range(len(theirs)):
        (image, target), (their_image, their_target) = ours[index], theirs[index]
        twins.assert_same(image, their_image)
        if isinstance(their_target, dict):
            assert target.keys() == their_target.keys()
            target, their_target = [target[key] for key in their_target], list(their_target.values())
        twins.assert_same(target, their_target)


@pytest.fixture
def coco(tmp_path):
    coder = pytest.importorskip("pycocotools.mask")
    images = [{"id": n, "file_name": write_image(tmp_path / f"{n}.jpg", n).name} for n in (7, 3, 5)]
    height, width = np.asarray(datasets.folder.default_loader(tmp_path / "3.jpg")).shape[:2]
    packed = coder.encode(np.asfortranarray(np.eye(height, width, dtype=np.uint8)))
    shapes = [
        (3, [1, 2, 3, 4.5], [[0, 0, 4, 0, 4, 4], [1, 3, 1, 5, 3, 5]]),
        (3, [0, 0, 2, 2], {"size": [height, width], "counts": [3, 4, height * width - 7]}),
        (3, [0, 1, 2, 2], {**packed, "counts": packed["counts"].decode()}),
        (7, [1, 1, 2, 3], [[0, 0, 4, 0, 4, 4]]),
    ]
    common = {"category_id": 2, "area": 4.5, "iscrowd": 0}
    notes = [
        {"id": n, "image_id": image, "bbox": box, "segmentation": shape, "caption": "a cat", **common}
        for n, (image, box, shape) in enumerate(shapes)
    ]
    content = {"images": images, "annotations": notes, "categories": [{"id": 2, "name": "cat"}]}
    return tmp_path, str(write(tmp_path / "notes.json", json.dumps(content)))


@pytest.fixture
def voc(tmp_path):
    folder = write_voc(tmp_path)
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>4</xmax><ymax>5</ymax></bndbox>"
    for stem, names in {"a": ["cat"], "b": ["tvmonitor", "aeroplane"], "c d": ["dog"]}.items():
        objects = "".join(f"<object><name>{name}</name>{box}</object>" for name in names)
        write(folder / f"Annotations/{stem}.xml", f"<annotation>{objects}</annotation>")
    return folder


@pytest.mark.parametrize("keys", [None, "all", ("masks", "iscrowd"), []])
def test_coco_matches_torchvision(coco, keys):
    ours, theirs = wrapped("CocoDetection", *coco, target_keys=keys)
    assert_same_samples(ours, theirs)
    assert_same_samples(pickle.loads(pickle.dumps(ours)), theirs)


def test_real_coco_matches_torchvision(real_data):
    paths = real_data / "coco/val2017", real_data / "coco/annotations/instances_val2017.json"
    assert_same_samples(*wrapped("CocoDetection", *paths, target_keys="all"))


def test_captions_are_unchanged(coco):
    assert_same_samples(*wrapped("CocoCaptions", *coco))


@pytest.mark.parametrize(
    ("name", "keys"), [("VOCDetection", None), ("VOCDetection", "all"), ("VOCSegmentation", None)]
)
def test_voc_matches_torchvision(tmp_path, voc, name, keys):
    assert_same_samples(*wrapped(name, tmp_path, target_keys=keys))


def test_a_voc_image_without_objects_has_no_boxes(tmp_path, voc):
    write(voc / "Annotations/b.xml", "<annotation><filename>b</filename></annotation>")
    _, target = wrapped("VOCDetection", tmp_path)[0][0]
    assert (target["boxes"].shape, target["labels"].shape) == ((0, 4), (0,))


@pytest.mark.usefixtures("listing")
@pytest.mark.parametrize("kinds", ["category", "segmentation", ["segmentation", "category"], []])
def test_pets_match_torchvision(tmp_path, kinds):
    assert_same_samples(*wrapped("OxfordIIITPet", tmp_path, target_types=kinds))


def test_the_wrapper_takes_over_the_transforms_and_keeps_the_attributes(tmp_path):
    write_mnist(tmp_path)
    plain = datasets.MNIST(tmp_path, transform=np.asarray, target_transform=str)
    image, label = plain[0]
    ours = datasets.wrap_dataset_for_transforms_v2(plain)
    assert plain.transform is None
    for dataset in (ours, pickle.loads(pickle.dumps(ours))):
        assert isinstance(dataset, datasets.MNIST)
        assert (dataset[0][1], dataset.class_to_idx) == (label, plain.class_to_idx)
        np.testing.assert_array_equal(dataset[0][0], image)
        assert dataset._contents() is None


@pytest.mark.parametrize(
    ("make", "keys"),
    [
        (lambda module, root: [1, 2], None),
        (lambda module, root: module.FakeData(), None),
        (lambda module, root: module.VOCSegmentation(root), ["boxes"]),
        (lambda module, root: module.VOCDetection(root), ["masks"]),
        (lambda module, root: module.VOCDetection(root), "boxes"),
        (lambda module, root: module.VOCDetection(root), 3),
    ],
)
def test_refusals_have_torchvisions_type(tmp_path, voc, make, keys):
    ours, theirs = (
        twins.attempt(module.wrap_dataset_for_transforms_v2, make(module, tmp_path), keys)
        for module in (datasets, reference)
    )
    assert type(ours) is type(theirs)
    assert isinstance(ours, TypeError | ValueError)


@pytest.mark.parametrize(("text", "dtype"), [("2.0", np.int64), ("2.5", np.float32)])
def test_voc_corners_may_be_decimals(tmp_path, text, dtype):
    sides = f"<xmin>1</xmin><ymin>{text}</ymin><xmax>7</xmax><ymax>8</ymax>"
    body = f"<annotation><object><name>cat</name><bndbox>{sides}</bndbox></object></annotation>"
    path = write(write_voc(tmp_path) / "Annotations/b.xml", body)
    dataset = datasets.wrap_dataset_for_transforms_v2(datasets.VOCDetection(tmp_path))
    expected = np.array([[1, float(text), 7, 8]], dtype)
    np.testing.assert_array_equal(np.asarray(dataset[0][1]["boxes"]), expected, strict=True)
    write(path, body.replace(text, "nan"))
    with pytest.raises(ValueError, match=r"(?s)finite.*b\.xml"):
        dataset[0]
