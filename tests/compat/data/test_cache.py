import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin, TiffImagePlugin

from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader
from native._pipeline import decoding
from native.host import ImageCache, _decode, _image_info
from tests.compat.data.loaders import assert_same, epochs, normalized, own_dataset, train
from tests.images import photo

CHAINS = {
    "train": train,
    "evaluation": lambda: normalized(T, T.Resize(32), T.CenterCrop(24)),
    "fixed start": lambda: normalized(T, T.Resize(32), T.RandomCrop(24)),
    "v2": lambda: v2.Compose([v2.ToImage(), v2.Resize(32), v2.RandomCrop(24), v2.ColorJitter(hue=0.3)]),
    "floats": lambda: T.Compose([T.ToTensor(), T.Resize(32), T.RandomCrop(24)]),
    "own step": lambda: normalized(T, T.RandomResizedCrop(24), ImageOps.mirror),
}


@pytest.fixture
def decoded(monkeypatch):
    """A list that gains an item for each file that this process decodes."""
    calls = []

    def count(owner, name, number):
        real = getattr(owner, name)

        def counting(*args, **more):
            calls.extend([1] * number(args[0]))
            return real(*args, **more)

        monkeypatch.setattr(owner, name, counting)

    count(_decode, "fast_pixels", lambda data: 1)
    count(_decode, "_to_rgb", lambda image: 1)
    count(decoding, "decode_windows", len)
    return calls


@pytest.mark.parametrize("name", CHAINS)
def test_later_epochs_decode_nothing_and_equal_the_uncached_ones(folder, decoded, name):
    dataset = datasets.ImageFolder(folder, CHAINS[name]())
    expected = epochs(DataLoader(dataset, 7, shuffle=True), 3)
    decoded.clear()
    assert_same(epochs(DataLoader(dataset, 7, shuffle=True, cache="memory"), 3), expected)
    assert len(decoded) == 14


def test_the_fixed_start_of_the_chain_is_kept_and_a_change_to_it_is_noticed(folder, tmp_path):
    dataset = datasets.ImageFolder(folder, CHAINS["evaluation"]())
    loader = DataLoader(dataset, 7, cache=tmp_path)
    list(loader)
    assert ImageCache(tmp_path).nbytes == 14 * 24 * 24 * 3
    dataset.transform.transforms[0].size = 40
    assert_same(list(loader), list(DataLoader(dataset, 7)))


def test_a_directory_serves_another_loader_and_notices_a_changed_file(folder, tmp_path, decoded):
    root = shutil.copytree(folder, tmp_path / "copy")
    dataset = datasets.ImageFolder(root, train())
    list(DataLoader(dataset, 7, cache=tmp_path / "cache"))
    shutil.copy2(root / "03" / "image.jpg", root / "04" / "image.jpg")
    decoded.clear()
    batches = epochs(DataLoader(dataset, 7, cache=str(tmp_path / "cache")))
    assert len(decoded) == 1
    assert_same(batches, epochs(DataLoader(dataset, 7)))


def test_past_the_limit_the_rest_is_decoded(folder, decoded):
    dataset = datasets.ImageFolder(folder, CHAINS["evaluation"]())
    loader = DataLoader(dataset, 7, cache="memory", cache_limit=5 * 24 * 24 * 3)
    first, second = list(loader), list(loader)
    assert len(decoded) == 14 + 9
    assert_same(second, first)


@pytest.mark.parametrize("name", ["train", "fixed start", "own step"])
def test_a_full_directory_keeps_the_index_of_the_photos_that_it_has_no_room_for(tmp_path, name):
    (tmp_path / "photos" / "a").mkdir(parents=True)
    for index in range(24):
        Image.fromarray(photo(160, 160) + np.uint8(index)).save(tmp_path / "photos" / "a" / f"{index}.jpg")
    dataset = datasets.ImageFolder(tmp_path / "photos", CHAINS[name]())
    limit = 3 * (32 if name == "fixed start" else 160) ** 2 * 3 + 1000
    loader = DataLoader(dataset, 12, shuffle=True, cache=tmp_path / "cache", cache_limit=limit)
    assert_same(epochs(loader, 2), epochs(DataLoader(dataset, 12, shuffle=True), 2))
    assert len(ImageCache(tmp_path / "cache")) == 3
    assert len(ImageCache(tmp_path / "cache" / "jpeg-index-1")) == 21


def test_workers_fill_one_cache_that_outlives_them(folder, decoded):
    dataset = datasets.ImageFolder(folder, CHAINS["own step"]())
    loader = DataLoader(dataset, 7, num_workers=2, cache="memory")
    expected = epochs(loader)
    loader.num_workers = 0
    assert_same(epochs(loader), expected)
    assert not decoded


def test_a_transform_still_sees_the_orientation(tmp_path):
    (tmp_path / "a").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "a" / "turned.jpg", exif=exif)
    Image.new("RGB", (4, 8)).save(tmp_path / "a" / "upright.jpg")
    loader = DataLoader(
        datasets.ImageFolder(tmp_path, normalized(T, ImageOps.exif_transpose)), 2, cache="memory"
    )
    assert [np.shape(images) for images, _ in epochs(loader, 2)] == [(2, 3, 8, 4)] * 2


def write_photos_with_info(root):
    (root / "a").mkdir(parents=True)
    image, exif, text = Image.fromarray(photo(140, 150)), Image.Exif(), PngImagePlugin.PngInfo()
    exif.update({0x0112: 6, 0x011A: TiffImagePlugin.IFDRational(300, 1), 0x0128: 2})
    text.add_itxt("title", "é", "fr")
    image.save(root / "a" / "0.jpg", icc_profile=b"profile", exif=exif, comment="note")
    image.save(root / "a" / "1.png", pnginfo=text, dpi=(72, 72))
    image.convert("P").save(root / "a" / "2.png", transparency=3)
    image.save(root / "a" / "3.tiff", dpi=(300, 300))
    image.convert("L").save(root / "a" / "4.jpg")

    def describe(image):
        facts = [(name, type(value), value, getattr(value, "lang", 0)) for name, value in image.info.items()]
        image.info["edited"] = True
        return repr((facts, dict(image.getexif()), image.mode, image.format, image.readonly))

    return datasets.ImageFolder(root, describe)


@pytest.mark.parametrize("in_memory", [True, False])
def test_a_cached_image_has_its_info_without_its_file_being_read(tmp_path, monkeypatch, in_memory):
    dataset = write_photos_with_info(tmp_path / "photos")
    loader, expected = (
        DataLoader(dataset, 5, cache="memory" if in_memory else tmp_path),
        list(DataLoader(dataset, 5)),
    )
    assert "profile" in expected[0][0][0]
    assert_same(list(loader), expected)
    monkeypatch.setattr(Image, "open", None)
    assert_same(epochs(loader, 2), expected * 2)


def test_a_directory_from_before_info_was_kept_still_gives_its_pixels(tmp_path, monkeypatch, decoded):
    dataset = write_photos_with_info(tmp_path / "photos")
    expected, cache = list(DataLoader(dataset, 5)), ImageCache(tmp_path / "cache")
    for path, _ in dataset.samples:
        cache.load(path, "open_rgb", lambda path=path: (np.asarray(Image.open(path).convert("RGB")), True))
    decoded.clear()
    assert_same(
        epochs(DataLoader(dataset, 5, cache=tmp_path / "cache", cache_limit=cache.nbytes), 2), expected * 2
    )
    # Only the formats whose info may follow their pixels are decoded, once.
    assert len(decoded) == 3 and len(cache) == 5


def test_info_that_names_other_code_is_neither_kept_nor_run(tmp_path):
    assert not _image_info.pack({"path": tmp_path}).size
    assert _image_info.unpack(np.frombuffer(b"cos\ngetcwd\n(tR.", np.int8)) is None


def test_info_of_version_1_is_read():
    stored = b"\x80\x05\x95\x10\x00\x00\x00\x00\x00\x00\x00}\x94\x8c\x03dpi\x94KHKH\x86\x94s."
    assert _image_info.VERSION == 1
    assert _image_info.unpack(np.frombuffer(stored, np.int8)) == {"dpi": (72, 72)}


def test_records_are_found_again_whatever_happens_to_the_packages_files(folder, tmp_path, monkeypatch):
    records = [path.read_bytes() for path in sorted(folder.glob("*/*.jpg"))]
    for install in ("conftest.py", "loaders.py"):
        monkeypatch.setattr("native._sources.shards.source.__file__", str(Path(__file__).with_name(install)))
        list(DataLoader(datasets.Shards(records, transform=train()), 7, collate_fn=list, cache=tmp_path))
        assert len(ImageCache(tmp_path)) == 14


def test_a_tilde_is_the_home_folder(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    list(DataLoader(datasets.ImageFolder(folder, train()), 7, cache="~/cache"))
    assert len(ImageCache(tmp_path / "cache")) == len(ImageCache(Path("~/cache"))) == 14


def test_a_cache_that_cannot_help_says_so(folder):
    with pytest.warns(UserWarning, match="cache holds nothing") as caught:
        epochs(DataLoader(own_dataset(folder, train()), 7, cache="memory"), 2)
    assert len(caught) == 1
