"""An archive of class folders, beside the `ImageFolder` of what it unpacks to."""

import os
import tarfile
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datarax_compat import datasets
from datarax_compat.datasets.folder import IMG_EXTENSIONS
from datarax_compat.utils.data import BlockShuffleSampler
from tests.compat.datasets.files import assert_same, write
from tests.native.sources.shards.conftest import offsets_dir  # noqa: F401
from tests.native.sources.shards.writers import encoded, tar_of, zip_of

PACKERS = {"tar": tar_of, "zip": zip_of}
CLASSES = st.sampled_from(
    ["cat", "Cat", "cat-2", "cat.v2", ".22 rifle", "猫", "10", "9", ".ipynb_checkpoints"]
)
FOLDERS = st.sampled_from(["", "", "images/", "a/b/", "a-b/", "a/", "@eaDir/1.jpg/", "__MACOSX/"])
NAMES = st.sampled_from(
    ["a.jpg", "a.JPG", "a.png", "a.v2.jpg", "a-1.jpg", "é.jpeg", ".b.jpg", "._a.jpg", "a.txt", "LICENSE"]
)
PATHS = st.builds("{}/{}{}".format, CLASSES, FOLDERS, NAMES) | st.sampled_from(["README.md", "cover.jpg"])


def opened(folder, names, kind="zip", image="*", target="__folder__", **options):
    members = [(name, encoded(n)) for n, name in enumerate(names)]
    return datasets.Shards(write(folder / f"a.{kind}", PACKERS[kind](members)), image, target, **options)


@settings(max_examples=100)
@given(
    st.lists(PATHS, min_size=1, max_size=9, unique=True),
    st.sampled_from(["", "./", "data/", "data/train/"]),
    st.sampled_from(list(PACKERS)),
    st.booleans(),
)
def test_an_archive_gives_what_its_folder_gives_or_an_error(tmp_path_factory, paths, start, kind, has_root):
    folder = tmp_path_factory.mktemp("folders")
    for n, path in enumerate(paths):
        write(folder / "unpacked" / path, encoded(n))
    options = {"offsets_dir": folder, **({"root": start} if has_root else {})}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = datasets.ImageFolder(folder / "unpacked")
        except FileNotFoundError:
            if has_root:
                with pytest.raises((FileNotFoundError, ValueError), match=rf"a\.{kind}"):
                    opened(folder, [start + path for path in paths], kind, **options)
            return
        try:
            shards = opened(folder, [start + path for path in paths], kind, **options)
        except ValueError as error:
            assert not has_root and "root=" in str(error)
            return
    # Without a root, a lone class is taken for the folder that wraps the classes.
    if has_root or len(expected.classes) > 1:
        assert (shards.classes, shards.targets) == (expected.classes, expected.targets)
        assert_same(list(shards), list(expected))
        assert sorted(BlockShuffleSampler(shards)) == list(range(len(expected)))


@pytest.mark.parametrize("kind", PACKERS)
@pytest.mark.parametrize(
    "names",
    [
        ["dog/1.jpg", "cat/1.jpg"],
        ["set/README.txt", "set/dog/1.jpg", "set/cat/1.jpg", "__MACOSX/set/cat/._1.jpg"],
        ["set/train/dog/images/1.jpg", "set/train/cat/images/1.jpg", "set/train/cat/boxes.txt"],
    ],
)
def test_the_usual_layouts_need_no_root(tmp_path, kind, names):
    shards = opened(tmp_path, names, kind, "jpg", ("__folder__", "__key__"))
    assert shards.classes == ["cat", "dog"]
    assert [
        (label, name in key) for (label, key), name in zip(shards.targets, ["cat", "dog"], strict=True)
    ] == [
        (0, True),
        (1, True),
    ]


SPLITS = ["d/train/cat/1.jpg", "d/train/dog/2.jpg", "d/val/dog/3.jpg", "d/val/cat/4.jpg"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (SPLITS, "further folders.*d/train/cat, .*root='d/train'"),
        (["d/cover.jpg", "d/cat/1.jpg", "d/dog/1.jpg"], "root='d'"),
        (["cover.jpg", "cat/1.jpg", "dog/1.jpg"], r"beside the folders.*root='\.'"),
        (["cat/images/1.jpg"], "one folder"),
    ],
)
def test_an_ambiguous_layout_is_named(tmp_path, names, message):
    with pytest.raises(ValueError, match=rf"which folders of .*a\.zip are the classes.*{message}"):
        opened(tmp_path, names)


@pytest.mark.parametrize("kind", PACKERS)
def test_root_picks_a_folder(tmp_path, kind):
    assert opened(tmp_path, SPLITS, kind, root="d").classes == ["train", "val"]
    assert opened(tmp_path, SPLITS, kind, root="d/*").targets == [0, 0, 1, 1]
    assert opened(tmp_path, SPLITS, kind, "jpg", "__key__", root="./d/val/").targets == [
        "d/val/dog/3",
        "d/val/cat/4",
    ]
    with pytest.raises(FileNotFoundError, match=r"root='test'.*d/train/cat"):
        opened(tmp_path, SPLITS, kind, root="test")


def test_classes_are_those_of_all_archives(tmp_path):
    for number, names in enumerate([["d/dog/1.jpg"], ["d/cat/2.jpg", "d/dog/3.jpg"]]):
        write(tmp_path / f"{number}.tar", tar_of([(name, encoded(0)) for name in names]))
    shards = datasets.Shards(tmp_path / "*.tar", "jpg", ("__folder__", "__key__"))
    assert shards.targets == [(0, "d/cat/2"), (1, "d/dog/1"), (1, "d/dog/3")]


def test_a_star_takes_the_endings_that_image_folder_takes(tmp_path):
    names = [f"cat/{n}{ending}" for n, ending in enumerate(IMG_EXTENSIONS)]
    assert len(opened(tmp_path, [*names, "cat/a.gif"])) == len(names)


@pytest.mark.parametrize(("kind", "target"), [("tar", "__folder__"), ("zip", "__folder__"), ("zip", None)])
def test_no_image_is_left_out(tmp_path, kind, target):
    names = ["cat/a.jpg", "dog/b.png", "dog/c.jpg"]
    with pytest.raises(ValueError, match=r"'dog/b\.png', an image that the field 'jpg' leaves out"):
        opened(tmp_path, names, kind, "jpg", target)
    assert len(opened(tmp_path, names, kind, "jpg;png", target)) == 3


@pytest.mark.parametrize(
    ("kind", "message"), [(tarfile.DIRTYPE, "classes bee"), (tarfile.SYMTYPE, "is a link")]
)
def test_a_class_that_would_vanish_is_an_error(tmp_path, kind, message):
    (entry := tarfile.TarInfo()).type = kind
    write(tmp_path / "a.tar", tar_of([("ant/1.jpg", encoded(0)), ("bee", entry), ("cow/1.jpg", encoded(1))]))
    with pytest.raises((FileNotFoundError, ValueError), match=message):
        datasets.Shards(tmp_path / "a.tar", "jpg", "__folder__")


def test_a_zips_names_may_be_utf8_without_saying_so(tmp_path):
    content = zip_of([("@@@/a.jpg", encoded(0)), ("###/a.jpg", encoded(1))])
    content = content.replace(b"@@@/", os.fsencode("鸟/")).replace(b"###/", os.fsencode("狗/"))
    assert datasets.Shards(write(tmp_path / "a.zip", content), "jpg", "__folder__").classes == ["狗", "鸟"]
