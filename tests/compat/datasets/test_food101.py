import json

import pytest
import torchvision.datasets as reference

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_reads_every_spelling,
    assert_same,
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    publish,
    subclass,
    tar_of,
    write,
    write_image,
)


@pytest.fixture
def listing(tmp_path):
    stems = {"pho": ["pho/2", "pho/1"], "apple_pie": ["apple_pie/3"]}
    for seed, stem in enumerate(stems["pho"] + stems["apple_pie"]):
        write_image(tmp_path / f"food-101/images/{stem}.jpg", seed)
    write(tmp_path / "food-101/meta/test.json", json.dumps({"pho": ["pho/1"]}))
    return write(tmp_path / "food-101/meta/train.json", json.dumps(stems, indent=1))


@pytest.mark.parametrize("split", ["train", "test"])
def test_matches_torchvision(tmp_path, listing, split):
    ours, theirs = datasets.Food101(tmp_path, split), reference.Food101(tmp_path, split)
    assert_same_dataset(ours, theirs)
    assert (ours._image_files, ours._labels) == (theirs._image_files, theirs._labels)
    assert_whole_batches_are_the_samples(ours)


def test_a_loader_and_transforms_are_used(tmp_path, listing):
    dataset = datasets.Food101(
        tmp_path, loader=lambda path: path.name, transform=str.upper, target_transform=hex
    )
    assert dataset[0] == ("2.JPG", "0x1")
    assert dataset._contents() is None


def test_json_reads_the_same_however_saved(tmp_path, listing):
    assert_reads_every_spelling(listing, lambda: list(datasets.Food101(tmp_path)))


@pytest.mark.parametrize(
    ("text", "message"),
    [("{\n1", "not valid JSON.*line 2"), ("[]", "must map"), (b"\n\xe9", "line 2.*UTF-8")],
)
def test_bad_json_is_named(tmp_path, listing, text, message):
    write(listing, text)
    with pytest.raises(ValueError, match=f"train.json.*{message}"):
        datasets.Food101(tmp_path)


def test_download(tmp_path, listing, server):
    url, checksum = publish(server, "f.tar.gz", tar_of(tmp_path, "gz"))
    local = subclass(datasets.Food101, {"_URL": url, "_MD5": checksum})
    assert_same(list(local(tmp_path / "new", download=True)), list(local(tmp_path)))
