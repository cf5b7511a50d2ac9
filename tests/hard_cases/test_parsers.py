"""A damaged file either still reads, or gives an error that names it. Neither takes much memory."""

import io
import json
import pickle
import re
import struct
import tracemalloc
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_masks

from datarax_compat import datasets
from tests.compat.datasets.files import subclass, write, write_image, write_mnist

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:overflow")
MOST_BYTES = 48 << 20
"""expat lets entities grow to 8 million characters before it stops them, which takes 33 MB."""


class Format(NamedTuple):
    path: Path
    read: Callable[[], object]
    """It reads every sample too, where the file's values are only used then."""


def mnist(stem):
    return lambda root: Format(write_mnist(root) / stem, lambda: list(datasets.MNIST(root)))


def cifar(name, protocol):
    def make(root):
        folder = root / datasets.CIFAR10.base_folder
        batch = {"labels": [np.int64(1)], "data": np.full((1, 3072), 7, np.uint8)}
        write(folder / "batch", pickle.dumps(batch, protocol))
        write(folder / "meta", pickle.dumps({"names": ["a", "b"]}, protocol))
        meta = {"filename": "meta", "key": "names", "md5": None}
        cls = subclass(datasets.CIFAR10, {"train_list": [["batch", None]], "test_list": [], "meta": meta})
        return Format(folder / name, lambda: cls(root))

    return make


def imagenet_meta(root):
    with zipfile.ZipFile(root / "meta.bin", "w") as saved:
        saved.writestr(zipfile.ZipInfo("meta/data.pkl"), pickle.dumps(({"n01": ("crane",)}, ["n01"]), 2))
    return Format(root / "meta.bin", lambda: datasets.imagenet.load_meta_file(root))


def voc(name):
    def make(root):
        folder = root / "VOCdevkit/VOC2012"
        write_image(folder / "JPEGImages/a.jpg")
        box = "".join(f"<{side}>3</{side}>" for side in ("xmin", "ymin", "xmax", "ymax"))
        body = f"<annotation><object><name>cat</name><bndbox>{box}</bndbox></object></annotation>"
        write(folder / "Annotations/a.xml", f'<?xml version="1.0" encoding="utf-8"?>\n{body}\n')
        write(folder / "ImageSets/Main/train.txt", "a\na\n")
        samples = slice(None) if name.endswith("xml") else slice(0)
        return Format(folder / name, lambda: wrapped(datasets.VOCDetection(root), "all", samples))

    return make


def coco(root):
    write_image(root / "a.jpg")
    packed = coco_masks.encode(np.asfortranarray(np.eye(9, 12, dtype=np.uint8)))
    shapes = [
        [[1, 1, 8, 2, 4, 7]],
        {"size": [9, 12], "counts": [8, 100]},
        {"size": [9, 12], "counts": packed["counts"].decode()},
    ]
    objects = [
        {"id": number, "image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "segmentation": shape}
        for number, shape in enumerate(shapes)
    ]
    content = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": objects, "categories": [{"id": 1}]}
    path = write(root / "notes.json", json.dumps(content))
    return Format(path, lambda: wrapped(datasets.CocoDetection(root, path), ["boxes", "labels", "masks"]))


def wrapped(dataset, keys, samples=slice(None)):
    dataset = datasets.wrap_dataset_for_transforms_v2(dataset, keys)
    return [dataset[index] for index in range(len(dataset))[samples]]


def food(root):
    (root / "food-101/images").mkdir(parents=True)
    path = write(root / "food-101/meta/train.json", '{"pho": ["pho/1", "pho/2"], "pie": ["pie/1"]}')
    return Format(path, lambda: datasets.Food101(root))


def pets(root):
    (root / "oxford-iiit-pet/images").mkdir(parents=True)
    path = write(root / "oxford-iiit-pet/annotations/trainval.txt", "Bengal_1 6 1 2\npug_10 30 2 18\n")
    return Format(path, lambda: datasets.OxfordIIITPet(root))


def stl(name):
    def make(root):
        folder = root / "stl10_binary"
        contents = {"X.bin": bytes(2 * 3 * 96 * 96), "y.bin": b"\1\2", "class_names.txt": "bird\ncar\n"}
        for each, content in {**contents, "fold_indices.txt": "0 1\n1 0\n"}.items():
            write(folder / each, content)
        cls = subclass(datasets.STL10, {"train_list": [["X.bin", None], ["y.bin", None]], "test_list": []})
        return Format(folder / name, lambda: cls(root, folds=1))

    return make


FORMATS = {
    "IDX images": mnist("train-images-idx3-ubyte"),
    "IDX labels": mnist("train-labels-idx1-ubyte"),
    "CIFAR batch, protocol 2": cifar("batch", 2),
    "CIFAR batch, protocol 5": cifar("batch", 5),
    "CIFAR names": cifar("meta", 4),
    "ImageNet meta": imagenet_meta,
    "VOC annotation": voc("Annotations/a.xml"),
    "VOC split": voc("ImageSets/Main/train.txt"),
    "COCO": coco,
    "Food-101 split": food,
    "pets split": pets,
    **{f"STL-10 {name}": stl(name) for name in ("X.bin", "y.bin", "fold_indices.txt", "class_names.txt")},
}

# Headers are at the start and the end, and pixels in between.
PLACES = st.integers(-120, 260) | st.integers(0, 1 << 16)
HUGE = [
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\x7f" + b"\xff" * 7,
    b"\0" * 4,
    b"9" * 9,
    b"9" * 5000,
    b"[" * 5000,
]
EDITS = st.tuples(
    PLACES, st.sampled_from([0, 1, 1, 4, 1 << 20]), st.binary(max_size=4) | st.sampled_from(HUGE)
)
VALUES = st.sampled_from(
    [None, -1, 2**40, 1e300, float("nan"), "", "x", [], [[]], [1, "x"], {}, {"id": []}, ...]
)


def edited(data, edits):
    for place, removed, inserted in edits:
        place %= len(data) + 1
        data = data[:place] + inserted + data[place + removed :]
    return data


def error_from(format, content):
    """The error that reading `content` gives, or None."""
    write(format.path, content)
    tracemalloc.start()
    try:
        format.read()
        return None
    except Exception as error:
        text = "".join([str(error), *getattr(error, "__notes__", [])])
        # A name that is changed in a list shows as an image that is missing.
        is_an_image = format.path.name == "notes.json" and isinstance(error, OSError)
        assert str(format.path) in text or (is_an_image and error.filename)
        assert not isinstance(error.__cause__ or error, MemoryError)
        return error
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < MOST_BYTES


@pytest.mark.parametrize("name", FORMATS)
def test_damaged_bytes_are_named(tmp_path, name):
    format = FORMATS[name](tmp_path)
    whole, errors = format.path.read_bytes(), []
    format.read()

    @settings(max_examples=80)
    @given(st.lists(EDITS, min_size=1, max_size=3))
    def check(edits):
        errors.append(error_from(format, edited(whole, edits)))

    check()
    assert any(errors)


def slots(value):
    """Each container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize("name", ["COCO", "Food-101 split"])
def test_a_wrong_value_in_valid_json_is_named(tmp_path, name):
    format = FORMATS[name](tmp_path)
    whole, errors = format.path.read_text(), []

    @settings(max_examples=200)
    @given(st.sampled_from(range(len(list(slots(json.loads(whole)))))), VALUES)
    def check(place, value):
        container, key = list(slots(content := json.loads(whole)))[place]
        container[key] = value
        if value is ...:
            del container[key]
        errors.append(error_from(format, json.dumps(content)))

    check()
    assert any(errors)


def deflated(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))
BOMBS = {
    "a shape of terabytes": (
        "IDX images",
        struct.pack(">4I", 0x803, 2**20, 2**10, 2**10),
        "claims the shape",
    ),
    "a memo index of 2**28": ("CIFAR names", b"\x80\x02}r\0\0\0\x10.", "numbers a value"),
    "a length of 2**30": ("CIFAR names", b"\x80\x03B\0\0\0\x40.", "bytes"),
    "a compressed pickle": ("ImageNet meta", deflated("meta/data.pkl", bytes(MOST_BYTES)), "no data.pkl"),
    "deep JSON": ("COCO", "[" * 100_000, "recursion"),
    "deep XML": ("VOC annotation", "<a>" * 5000 + "</a>" * 5000, "too deeply"),
    "nested entities": (
        "VOC annotation",
        f'<!DOCTYPE a [<!ENTITY e0 "{"x" * 50}">{ENTITIES}]><a>&e9;</a>',
        "XML",
    ),
    "a list that is filled with zeros": ("VOC split", b"a\nb\n" + bytes(8), "zero bytes"),
    "a number of 5,000 digits": ("pets split", f"pug_1 {'9' * 5000} 1 1\n", "line 1"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_that_claims_much_is_refused(tmp_path, name):
    format, content, message = BOMBS[name]
    assert re.search(message, str(error_from(FORMATS[format](tmp_path), content)))


def test_a_pickled_dtype_cannot_claim_to_hold_objects(tmp_path):
    format = FORMATS["CIFAR batch, protocol 2"](tmp_path)
    whole, flags = format.path.read_bytes(), b"\xff\xff\xff\xffK\x00t"
    assert flags in whole
    write(format.path, whole.replace(flags, b"\xff\xff\xff\xffK\x3ft"))
    dataset = format.read()
    assert (dataset.targets, np.unique(dataset.data).tolist()) == ([1], [7])
