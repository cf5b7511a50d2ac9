from xml.etree import ElementTree

import pytest
import torchvision.datasets as reference

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_reads_every_spelling,
    assert_same,
    assert_same_dataset,
    publish,
    tar_of,
    write,
    write_image,
)

BOX = "<object>\n<name>café</name><bndbox><xmin> 1 </xmin></bndbox><p><a>1</a></p><p><a/></p></object>\n"


def write_voc(root, key="2012"):
    folder = root / datasets.voc.DATASET_YEAR_DICT[key]["base_dir"]
    for count, stem in enumerate(["b", "a", "c d"]):
        write_image(folder / f"JPEGImages/{stem}.jpg", count)
        write_image(folder / f"SegmentationClass/{stem}.png", count, "P")
        body = f"<filename>{stem}</filename>\n<empty/><blank> </blank>{BOX * count}"
        write(
            folder / f"Annotations/{stem}.xml",
            f'<?xml version="1.0" encoding="utf-8"?>\n<annotation>{body}</annotation>\n',
        )
    for task in ("Main", "Segmentation"):
        write(folder / f"ImageSets/{task}/{'test' if 'test' in key else 'train'}.txt", "b\na\nc d\n")
    return folder


@pytest.mark.parametrize("key", ["2012", "2011", "2007", "2007-test"])
@pytest.mark.parametrize("name", ["VOCSegmentation", "VOCDetection"])
def test_matches_torchvision(tmp_path, name, key):
    write_voc(tmp_path, key)
    ours, theirs = (getattr(module, name)(tmp_path, *key.split("-")) for module in (datasets, reference))
    assert_same_dataset(ours, theirs)


def test_transforms_see_the_image_and_its_mask(tmp_path):
    write_voc(tmp_path)
    assert datasets.VOCSegmentation(tmp_path, transforms=lambda a, b: (a.mode, b.mode))[0] == ("RGB", "P")


@pytest.mark.parametrize("name", ["ImageSets/Main/train.txt", "Annotations/a.xml"])
def test_text_reads_the_same_however_saved(tmp_path, name):
    assert_reads_every_spelling(write_voc(tmp_path) / name, lambda: list(datasets.VOCDetection(tmp_path)))


def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path):
    text = '<?xml version="1.0" encoding="iso-8859-1"?><annotation><folder>café</folder></annotation>'
    write(write_voc(tmp_path) / "Annotations/b.xml", text.encode("latin-1"))
    assert_same(list(datasets.VOCDetection(tmp_path)), list(reference.VOCDetection(tmp_path)))


def test_bad_files_are_named(tmp_path):
    folder = write_voc(tmp_path)
    write(folder / "Annotations/b.xml", "<annotation>\n<name>a & b</name>")
    with pytest.raises(ElementTree.ParseError, match=r"b\.xml.*line 2"):
        datasets.VOCDetection(tmp_path)[0]
    write(folder / "SegmentationClass/b.png", "")
    with pytest.raises(OSError, match=r"b\.png"):
        datasets.VOCSegmentation(tmp_path)[0]
    write(folder / "ImageSets/Main/train.txt", "a\nb -1\n")
    with pytest.raises(ValueError, match=r"train\.txt, line 2.*'b -1'"):
        datasets.VOCDetection(tmp_path)


@pytest.mark.parametrize("options", [{"year": 2012}, {"year": "2013"}, {"image_set": "test"}])
def test_bad_arguments_are_named(tmp_path, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        datasets.VOCDetection(tmp_path, **options)


def test_download_unpacks_once(tmp_path, server, monkeypatch):
    write_voc(tmp_path)
    url, checksum = publish(server, "v.tar", tar_of(tmp_path))
    for key, value in {"url": url, "md5": checksum}.items():
        monkeypatch.setitem(datasets.voc.DATASET_YEAR_DICT["2012"], key, value)
    first = datasets.VOCDetection(tmp_path / "new", download=True)
    (tmp_path / "new" / first.filename).unlink()
    assert len(datasets.VOCDetection(tmp_path / "new", download=True)) == 3
    assert server.requests == ["v.tar"]
