import json
import sys

import numpy as np
import pytest
import torchvision.datasets as reference

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_reads_every_spelling,
    assert_same_dataset,
    write,
    write_image,
)

pytest.importorskip("pycocotools")


@pytest.fixture
def annotations(tmp_path):
    images = [
        {"id": number, "file_name": write_image(tmp_path / f"{number}.jpg", number).name}
        for number in (30, 4, 12)
    ]
    notes = [
        {
            "id": number,
            "image_id": image,
            "category_id": 1,
            "bbox": [1, 2, 3, 4.5],
            "caption": f"café {number}",
        }
        for number, image in [(9, 30), (2, 4), (5, 30)]
    ]
    content = {"images": images, "annotations": notes, "categories": [{"id": 1, "name": "cat"}]}
    return write(tmp_path / "notes.json", json.dumps(content, indent=1, ensure_ascii=False))


@pytest.mark.parametrize("options", [{}, {"target_transform": len}, {"transforms": lambda a, b: (b, a)}])
@pytest.mark.parametrize("name", ["CocoDetection", "CocoCaptions"])
def test_matches_torchvision(tmp_path, annotations, name, options):
    ours, theirs = (getattr(m, name)(tmp_path, str(annotations), **options) for m in (datasets, reference))
    assert_same_dataset(ours, theirs)
    assert vars(ours.coco) == vars(theirs.coco)


def test_any_integer_is_an_index(tmp_path, annotations):
    dataset = datasets.CocoCaptions(tmp_path, annotations)
    assert dataset[np.int64(2)][1] == ["café 9", "café 5"]
    with pytest.raises(ValueError, match="must be an integer"):
        dataset[:2]


def test_ids_may_be_strings(tmp_path, annotations):
    write(
        annotations,
        annotations.read_text().replace(": 30", ': "30"').replace(": 4,", ': "4",').replace(": 12", ': "12"'),
    )
    assert [len(notes) for _, notes in datasets.CocoDetection(tmp_path, annotations)] == [0, 2, 1]


def test_ids_that_repeat_or_have_two_spellings_keep_each_images_objects(tmp_path, annotations):
    content = json.loads(annotations.read_text(encoding="utf-8"))
    for note in content["annotations"]:
        note.update(id=0, image_id=str(note["image_id"]), category_id="1")
    dataset = datasets.CocoDetection(tmp_path, write(annotations, json.dumps(content)))
    assert [[note["caption"] for note in notes] for _, notes in dataset] == [
        ["café 2"],
        [],
        ["café 9", "café 5"],
    ]
    assert datasets.wrap_dataset_for_transforms_v2(dataset)[2][1]["labels"].tolist() == [1, 1]
    content["images"][1]["id"] = 30
    with pytest.raises(ValueError, match=r"notes\.json, 30\.jpg and 4\.jpg both have the id 30"):
        datasets.CocoDetection(tmp_path, write(annotations, json.dumps(content)))


def test_json_reads_the_same_however_saved(tmp_path, annotations):
    assert_reads_every_spelling(annotations, lambda: list(datasets.CocoDetection(tmp_path, annotations)))


@pytest.mark.parametrize(
    ("old", "error", "message"),
    [
        ('"images"', ValueError, "notes.json is not a COCO annotation file"),
        ('"image_id"', KeyError, "notes.json lacks the key 'image_id'"),
        ('"caption"', KeyError, r"image 4 in .*notes\.json has no 'caption'"),
    ],
)
def test_a_missing_key_is_named(tmp_path, annotations, old, error, message):
    write(annotations, annotations.read_text().replace(old, '"other"'))
    with pytest.raises(error, match=message):
        datasets.CocoCaptions(tmp_path, annotations)[0]


def test_missing_pycocotools_is_named(tmp_path, annotations, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools.coco", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pycocotools"):
        datasets.CocoDetection(tmp_path, annotations)


def test_captions_may_come_with_unused_categories(tmp_path, annotations):
    write(annotations, annotations.read_text().replace('"category_id"', '"other"'))
    assert datasets.CocoCaptions(tmp_path, annotations)[0][1] == ["café 2"]


@pytest.mark.parametrize("file", ["instances", "person_keypoints"])
def test_real_annotations_match_torchvision(real_data, file):
    paths = real_data / "coco/val2017", real_data / f"coco/annotations/{file}_val2017.json"
    assert_same_dataset(datasets.CocoDetection(*paths), reference.CocoDetection(*paths))


def test_real_captions_match_torchvision(real_data, tmp_path):
    images, path = real_data / "coco/val2017", real_data / "coco/annotations/captions_val2017.json"
    # torchvision fails on this file's categories, which the official one does not have.
    content = {key: value for key, value in json.loads(path.read_bytes()).items() if key != "categories"}
    theirs = reference.CocoCaptions(images, write(tmp_path / "captions.json", json.dumps(content)))
    assert_same_dataset(datasets.CocoCaptions(images, path), theirs)
