import numpy as np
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
    folder = tmp_path / "oxford-iiit-pet"
    lines = ["american_pit_bull_1 2 2 1\n", "Abyssinian_10 1 1 1\n", "Abyssinian_2 1 1 1\n"]
    for seed, line in enumerate(lines):
        write_image(folder / f"images/{line.split()[0]}.jpg", seed, format="PNG" if seed else None)
        write_image(folder / f"annotations/trimaps/{line.split()[0]}.png", seed, "L")
    write(folder / "annotations/test.txt", lines[1])
    return write(folder / "annotations/trainval.txt", "".join(lines))


@pytest.mark.parametrize(
    ("options", "is_builtin"),
    [
        ({}, True),
        ({"split": "test", "target_types": ["binary-category"]}, True),
        ({"target_types": "segmentation"}, False),
        ({"target_types": ("segmentation", "category")}, False),
        ({"target_types": []}, False),
        ({"transforms": lambda image, label: (label, image)}, False),
    ],
)
def test_matches_torchvision(tmp_path, listing, options, is_builtin):
    ours = datasets.OxfordIIITPet(tmp_path, **options)
    assert_same_dataset(ours, reference.OxfordIIITPet(tmp_path, **options))
    if is_builtin:
        assert_whole_batches_are_the_samples(ours)
    else:
        assert ours._contents() is None


def test_no_contents_once_transform_is_not_what_getitem_applies(tmp_path, listing):
    dataset = datasets.OxfordIIITPet(tmp_path, transform=np.shape)
    assert dataset._contents() is not None
    dataset.transform = np.size
    assert dataset[0] == ((9, 12, 3), 1) and dataset._contents() is None


def test_text_reads_the_same_however_saved(tmp_path, listing):
    assert_reads_every_spelling(listing, lambda: list(datasets.OxfordIIITPet(tmp_path)))


@pytest.mark.parametrize("line", ["a 1 1", "a one 1 1", "a 0 1 1", "a,1,1,1"])
def test_a_bad_line_is_named(tmp_path, listing, line):
    write(listing, f"# a comment\n{line}")
    with pytest.raises(ValueError, match=f"trainval.txt, line 2.*'{line}'"):
        datasets.OxfordIIITPet(tmp_path)


def test_download(tmp_path, listing, server):
    resource = publish(server, "p.tar.gz", tar_of(tmp_path / "oxford-iiit-pet", "gz"))
    local = subclass(datasets.OxfordIIITPet, {"_RESOURCES": [resource]})
    assert_same(list(local(tmp_path / "new", download=True)), list(local(tmp_path)))
