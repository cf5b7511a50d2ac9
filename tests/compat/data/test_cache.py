import os
import shutil
from pathlib import Path

import numpy as np
import PIL
import pytest
from PIL import Image, ImageOps, PngImagePlugin, TiffImagePlugin

import native
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader
from native.host import ImageCache
from tests.compat.data.loaders import assert_same, epochs, joined, normalized, own_dataset, train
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
def own_folder(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


@pytest.fixture
def blacken(monkeypatch):
    """Makes files black and hides that from `os.stat`, so that only a cache still has their pixels."""
    hidden, stat = {}, os.stat
    monkeypatch.setattr(os, "stat", lambda path, **more: hidden.get(str(path)) or stat(path, **more))

    def blacken(samples):
        for path, _ in samples:
            hidden[path] = stat(path)
            with Image.open(path) as image:
                black, format = Image.new("RGB", image.size), image.format
            black.save(path, format)

    return blacken


@pytest.mark.parametrize("name", CHAINS)
def test_later_epochs_decode_nothing_and_equal_the_uncached_ones(own_folder, blacken, name):
    dataset = datasets.ImageFolder(own_folder, CHAINS[name]())
    expected = epochs(DataLoader(dataset, 7, shuffle=True), 3)
    first = epochs(loader := DataLoader(dataset, 7, shuffle=True, cache="memory"))
    blacken(dataset.samples)
    assert_same(first + epochs(loader, 2, seed=None), expected)


def test_pixels_that_an_inexact_resize_stored_are_not_served(own_folder, tmp_path, monkeypatch, blacken):
    dataset = datasets.ImageFolder(own_folder, CHAINS["evaluation"]())
    # Releases whose resize was a level away stored their pixels under these names.
    for suffix in ("", " with SIMD"):
        with monkeypatch.context() as patch:
            name = f"Pillow {PIL.__version__.split('.')[0]}{suffix}"
            patch.setattr(native.host, "resizer_name", lambda name=name: name)
            list(DataLoader(dataset, 7, cache=tmp_path / "cache"))
    blacken(dataset.samples)
    assert_same(list(DataLoader(dataset, 7, cache=tmp_path / "cache")), list(DataLoader(dataset, 7)))


def test_the_fixed_start_of_the_chain_is_kept_and_a_change_to_it_is_noticed(folder, tmp_path):
    dataset = datasets.ImageFolder(folder, CHAINS["evaluation"]())
    loader = DataLoader(dataset, 7, cache=tmp_path)
    list(loader)
    assert ImageCache(tmp_path).nbytes == 14 * 24 * 24 * 3
    dataset.transform.transforms[0].size = 40
    assert_same(list(loader), list(DataLoader(dataset, 7)))


def test_a_directory_serves_another_loader_and_notices_a_changed_file(own_folder, tmp_path, blacken):
    dataset = datasets.ImageFolder(own_folder, train())
    list(DataLoader(dataset, 7, cache=tmp_path / "cache"))
    shutil.copy2(own_folder / "03" / "image.jpg", own_folder / "04" / "image.jpg")
    expected = epochs(DataLoader(dataset, 7))
    blacken(sample for sample in dataset.samples if sample[1] != 4)
    assert_same(epochs(DataLoader(dataset, 7, cache=str(tmp_path / "cache"))), expected)


def test_past_the_limit_the_rest_is_decoded(own_folder, blacken):
    dataset = datasets.ImageFolder(own_folder, CHAINS["evaluation"]())
    loader = DataLoader(dataset, 7, cache="memory", cache_limit=5 * 24 * 24 * 3)
    first = list(loader)
    assert_same(list(loader), first)
    blacken(dataset.samples)
    assert (joined(loader)[0] == joined(first)[0]).all(axis=(1, 2, 3)).sum() == 5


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


def test_workers_fill_one_cache_that_outlives_them(own_folder, blacken):
    dataset = datasets.ImageFolder(own_folder, CHAINS["own step"]())
    loader = DataLoader(dataset, 7, num_workers=2, cache="memory")
    expected = epochs(loader)
    loader.num_workers = 0
    blacken(dataset.samples)
    assert_same(epochs(loader), expected)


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


def test_a_directory_from_before_info_was_kept_still_gives_its_pixels(tmp_path, monkeypatch):
    dataset = write_photos_with_info(tmp_path / "photos")
    expected, cache = list(DataLoader(dataset, 5)), ImageCache(tmp_path / "cache")
    for path, _ in dataset.samples:
        cache.load(path, "open_rgb", lambda: (np.full((140, 150, 3), 7, np.uint8), True))
    loader = DataLoader(dataset, 5, cache=tmp_path / "cache", cache_limit=cache.nbytes)
    assert_same(list(loader), expected)
    # The info has been added, so no file is opened again.
    monkeypatch.setattr(Image, "open", None)
    assert_same(list(loader), expected)
    dataset.transform = T.PILToTensor()
    assert (joined(loader)[0] == 7).all() and len(cache) == 5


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
