"""The datasets that list image files and a class for each."""

import gzip
import shutil

import numpy as np
import pytest
import scipy.io
import torchvision.datasets as reference

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_reads_every_spelling,
    assert_same,
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    idx,
    md5,
    publish,
    subclass,
    tar_of,
    write,
    write_image,
    zip_of,
)
from tests.images import noise


def write_images(folder, *names):
    for seed, name in enumerate(names):
        write_image(folder / name, seed, "L" if seed == 1 else "RGB", "PPM" if "ppm" in name else "JPEG")


def write_dtd(root):
    write_images(root / "dtd/dtd/images", "zig/1.jpg", "banded/2.jpg", "zig/3.jpg")
    write(root / "dtd/dtd/labels/train1.txt", "zig/1.jpg\nbanded/2.jpg\n")
    write(root / "dtd/dtd/labels/val7.txt", "zig/3.jpg\n")


def write_eurosat(root):
    write_images(root / "eurosat/2750", "River/2.jpg", "Forest/1.jpg", "River/1.jpg")


def write_gtsrb(root):
    write_images(
        root / "gtsrb/GTSRB", "Training/00001/a.ppm", "Training/00000/b.ppm", "Final_Test/Images/0.ppm"
    )
    write(root / "gtsrb/GTSRB/Training/00000/GT-00000.csv", "Filename\n")
    write(root / "gtsrb/GT-final_test.csv", "Filename;Width;ClassId\n0.ppm;12; 16\n")


def write_aircraft(root):
    data = root / "fgvc-aircraft-2013b/data"
    write_images(data / "images", "01.jpg", "02.jpg")
    write(data / "variants.txt", "F/A-18\nCessna 172\n")
    write(data / "families.txt", "Boeing 707\n")
    write(data / "images_variant_trainval.txt", "01 Cessna 172\n02 F/A-18\n")
    write(data / "images_family_test.txt", "02 Boeing 707\n")


def write_cars(root):
    base = root / "stanford_cars"
    write_images(base, "cars_train/1.jpg", "cars_train/2.jpg", "cars_test/1.jpg", "cars_test/2.jpg")
    rows = np.array([(np.uint8(2), "1.jpg"), (np.uint8(1), "2.jpg")], [("class", "O"), ("fname", "O")])
    (base / "devkit").mkdir()
    scipy.io.savemat(base / "devkit/cars_train_annos.mat", {"annotations": rows})
    scipy.io.savemat(base / "cars_test_annos_withlabels.mat", {"annotations": rows[::-1]})
    scipy.io.savemat(base / "devkit/cars_meta.mat", {"class_names": np.array(["Fiat 500", "AM"], object)})


def write_sun(root):
    write_images(root / "SUN397", "c/church/indoor/sun_b.jpg", "a/abbey/sun_c.jpg", "a/abbey/sun_a.jpg")
    write(root / "SUN397/ClassName.txt", "/a/abbey\n/c/church/indoor\n")


def write_places(root):
    write_images(root, "data_large_standard/b/bar/1.jpg", "data_large_standard/a/alley/1.jpg")
    write_images(root, "val_256/1.jpg", "test_large/1.jpg")

    def table(name, text):
        return name, md5(write(root / name, text))

    return {
        "_CATEGORIES_META": table("categories.txt", "/b/bar 0\n/a/alley 1\n"),
        "_FILE_LIST_META": {
            "train-standard": table("train.txt", "/b/bar/1.jpg 0\n/a/alley/1.jpg 1\n"),
            "val": table("val.txt", "1.jpg 1\n"),
            "test": table("test.txt", "1.jpg\n"),
        },
    }


def write_imagenette(root):
    write_images(root / "imagenette2/train", "n03445777/a.JPEG", "n01440764/b.JPEG")
    write_images(root / "imagenette2-160/val", "n03888257/a.JPEG")


def write_emnist(root):
    for split, part, count in [("letters", "train", 5), ("bymerge", "test", 3)]:
        write(root / f"EMNIST/raw/emnist-{split}-{part}-images-idx3-ubyte", idx(noise(count, 28, 28)))
        write(root / f"EMNIST/raw/emnist-{split}-{part}-labels-idx1-ubyte", idx(np.arange(count) * 5 + 1))


WRITERS = {
    "DTD": write_dtd,
    "EMNIST": write_emnist,
    "EuroSAT": write_eurosat,
    "FGVCAircraft": write_aircraft,
    "GTSRB": write_gtsrb,
    "Imagenette": write_imagenette,
    "Places365": write_places,
    "SUN397": write_sun,
    "StanfordCars": write_cars,
}


def classes_of(name, root):
    """Ours and torchvision's, for the files that this writes."""
    attributes = WRITERS[name](root) or {}
    return [subclass(getattr(module, name), attributes) for module in (datasets, reference)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in WRITERS if name != "EMNIST"),
        ("DTD", {"split": "val", "partition": 7}),
        ("EMNIST", {"split": "letters"}),
        ("EMNIST", {"split": "bymerge", "train": False}),
        ("FGVCAircraft", {"split": "test", "annotation_level": "family"}),
        ("GTSRB", {"split": "test"}),
        ("Imagenette", {"split": "val", "size": "160px"}),
        ("Places365", {"split": "val", "small": True}),
        ("Places365", {"split": "test"}),
        ("StanfordCars", {"split": "test"}),
    ],
)
def test_matches_torchvision(tmp_path, name, options):
    both = classes_of(name, tmp_path)
    ours, theirs = (cls(tmp_path, **options) for cls in both)
    assert_same_dataset(ours, theirs)
    for private in {"_samples", "_image_files", "_labels"} & vars(theirs).keys():
        assert getattr(ours, private) == getattr(theirs, private)
    if ours[0][1] is not None:
        assert_whole_batches_are_the_samples(ours)
    assert_same_dataset(
        *(cls(tmp_path, transform=np.array, target_transform=repr, **options) for cls in both)
    )


@pytest.mark.parametrize(("name", "attribute"), [("GTSRB", "_samples"), ("Places365", "imgs")])
def test_replacing_torchvisions_list_takes_effect(tmp_path, name, attribute):
    dataset = classes_of(name, tmp_path)[0](tmp_path)
    setattr(dataset, attribute, [(getattr(dataset, attribute)[1][0], 7)])
    assert [label for _, label in dataset] == [7]
    assert_whole_batches_are_the_samples(dataset)


def test_places365_never_ignores_transforms(tmp_path):
    dataset = classes_of("Places365", tmp_path)[0](tmp_path)
    dataset.transforms = datasets.vision.StandardTransform(type, str)
    assert dataset[0][1] == "0"
    with pytest.raises(TypeError, match="Assign to transform and target_transform"):
        dataset.transforms = lambda image, label: (image, label)


TEXTS = [
    ("DTD", "dtd/dtd/labels/train1.txt", ()),
    ("FGVCAircraft", "fgvc-aircraft-2013b/data/images_variant_trainval.txt", ()),
    ("GTSRB", "gtsrb/GT-final_test.csv", ("test",)),
    ("FGVCAircraft", "fgvc-aircraft-2013b/data/variants.txt", ()),
    ("SUN397", "SUN397/ClassName.txt", ()),
]


@pytest.mark.parametrize(("name", "path", "arguments"), TEXTS)
def test_text_reads_the_same_however_saved(tmp_path, name, path, arguments):
    cls = classes_of(name, tmp_path)[0]
    assert_reads_every_spelling(tmp_path / path, lambda: list(cls(tmp_path, *arguments)))


@pytest.mark.parametrize(("name", "path", "arguments"), TEXTS[:3])
def test_a_bad_line_is_named(tmp_path, name, path, arguments):
    cls = classes_of(name, tmp_path)[0]
    write(tmp_path / path, (tmp_path / path).read_text() + "stray\n")
    with pytest.raises(ValueError, match=f"{path}, line 3.*'stray'"):
        cls(tmp_path, *arguments)


@pytest.mark.parametrize(
    ("name", "folder"), [("SUN397", "SUN397/a/abbey/{}"), ("Imagenette", "imagenette2/train/{}")]
)
def test_junk_is_skipped_and_an_unknown_class_is_named(tmp_path, name, folder):
    cls = classes_of(name, tmp_path)[0]
    count = len(cls(tmp_path))
    write_images(tmp_path / folder.format(".ipynb_checkpoints"), "sun_x.jpg")
    with pytest.warns(UserWarning, match="ipynb_checkpoints"):
        assert len(cls(tmp_path)) == count
    (tmp_path / folder.format(".ipynb_checkpoints")).rename(tmp_path / folder.format("stray"))
    with pytest.raises(KeyError, match="stray"):
        cls(tmp_path)


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(ValueError, match="partition must be an integer from 1 to 10"):
        datasets.DTD(tmp_path, partition=11)
    with pytest.raises(ValueError, match="by hand"):
        datasets.StanfordCars(tmp_path, download=True)


@pytest.mark.parametrize(
    ("name", "folder", "attributes"),
    [
        ("DTD", "dtd", lambda url, md5: {"_URL": url, "_MD5": md5}),
        ("EuroSAT", "eurosat", lambda url, md5: {"_URL": url, "_MD5": md5}),
        ("FGVCAircraft", "", lambda url, md5: {"_URL": url}),
        ("GTSRB", "gtsrb", lambda url, md5: {"_BASE_URL": "", "_ARCHIVES": {"train": {url: md5}}}),
        ("Imagenette", "", lambda url, md5: {"_ARCHIVES": {"full": (url, md5)}}),
        ("SUN397", "", lambda url, md5: {"_DATASET_URL": url, "_DATASET_MD5": md5}),
    ],
)
def test_a_download_happens_once(tmp_path, server, name, folder, attributes):
    WRITERS[name](tmp_path / "old")
    published = publish(server, "imagenette2.tgz", tar_of(tmp_path / "old" / folder, "gz"))
    cls = subclass(getattr(datasets, name), attributes(*published))
    for _ in range(2):
        assert len(cls(tmp_path / "new", download=True)) == len(cls(tmp_path / "old"))
    assert len(server.requests) == 1


def test_emnist_downloads_an_archive_of_archives(tmp_path, server):
    write_emnist(tmp_path)
    members = {f"gzip/{path.name}.gz": gzip.compress(path.read_bytes()) for path in tmp_path.rglob("*ubyte")}
    url, checksum = publish(server, "gzip.zip", zip_of(members))
    cls = subclass(datasets.EMNIST, {"url": url, "md5": checksum})
    assert_same(list(cls(tmp_path / "new", "letters", download=True)), list(cls(tmp_path, "letters")))


def test_places365_downloads_its_lists_and_images(tmp_path, server):
    attributes = write_places(old := tmp_path / "old")
    shutil.copytree(old / "data_large_standard", tmp_path / "images/data_large")
    lists = publish(server, "l.tar", tar_of({path.name: path.read_bytes() for path in old.glob("*.txt")}))
    images = publish(server, "i.tar", tar_of(tmp_path / "images"))
    attributes |= {"_DEVKIT_META": {"standard": lists}, "_IMAGES_META": {("train-standard", False): images}}
    cls = subclass(datasets.Places365, attributes | {"_BASE_URL": ""})
    assert_same(list(cls(tmp_path / "new", download=True)), list(cls(old)))


@pytest.mark.parametrize(
    "text",
    [
        ",Filename,Width,ClassId\n0,0.ppm,12,16.0\n",
        "filename\twidth\tclassid\n0.ppm\t12\t16\n",
        "\tFilename\tWidth\tClassId\n0\t0.ppm\t12\t16\n",
        "Filename;Width;ClassId;\n0.ppm;;16;\n;;;\n",
    ],
)
def test_gtsrb_reads_its_table_as_other_programs_save_it(tmp_path, text):
    write_gtsrb(tmp_path)
    write(tmp_path / "gtsrb/GT-final_test.csv", text)
    assert [label for _, label in datasets.GTSRB(tmp_path, "test")] == [16]


def test_gtsrb_refuses_shifted_columns_and_an_empty_table(tmp_path):
    write_gtsrb(tmp_path)
    write(tmp_path / "gtsrb/GT-final_test.csv", "Filename\tWidth\tClassId\n0\t0.ppm\t12\t16\n")
    with pytest.raises(ValueError, match=r"row 2.*4 cells under 3 headings"):
        datasets.GTSRB(tmp_path, "test")
    write(tmp_path / "gtsrb/GT-final_test.csv", "Filename;ClassId\n")
    with pytest.raises(RuntimeError, match="lists no images"):
        datasets.GTSRB(tmp_path, "test")


def test_an_empty_list_warns(tmp_path):
    write(tmp_path / "dtd/dtd/labels/train1.txt", "")
    with pytest.warns(UserWarning, match=r"train1\.txt is empty"):
        assert len(datasets.DTD(tmp_path)) == 0
