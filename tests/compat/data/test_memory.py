"""Memory follows what the user holds."""

import gc
import io
import tracemalloc

import numpy as np
import pytest
from PIL import Image, UnidentifiedImageError

from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.io import decode_image, read_image
from datarax_compat.utils.data import DataLoader
from native._pipeline import workspace
from native.host import _jpeg_index
from native.host._jpeg_index import default_index
from tests.compat.data.loaders import Calling, assert_same
from tests.images import photo

MB = 1 << 20


@pytest.fixture(autouse=True)
def no_other_loader(monkeypatch):
    gc.collect()
    monkeypatch.setattr(workspace, "_held", lambda: None)
    monkeypatch.setattr(_jpeg_index, "_held", lambda: None)


@pytest.fixture
def traced():
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


@pytest.mark.parametrize("label_bytes", [2048, MB // 4])
@pytest.mark.parametrize("workers", [0, 2])
def test_kept_labels_do_not_keep_their_images(traced, workers, label_bytes):
    dataset = Calling(120, lambda index: (np.ones(MB, np.uint8), np.full(label_bytes, index, np.uint8)))
    kept = [labels for _, labels in DataLoader(dataset, 4, num_workers=workers)]
    gc.collect()
    assert traced()[0] < 120 * label_bytes + 16 * MB
    assert np.concatenate(kept)[:, -1].tolist() == list(range(120))


@pytest.mark.parametrize("options", [{}, {"cache": "memory"}, {"on_error": "skip"}], ids=str)
@pytest.mark.parametrize("size", [60 * MB, 600 * MB])
@pytest.mark.filterwarnings("ignore:Skipped sample")
def test_a_large_file_that_is_no_image_is_refused_from_its_start(tmp_path, traced, size, options):
    (tmp_path / "a").mkdir()
    Image.new("RGB", (9, 9)).save(tmp_path / "a" / "0.jpg")
    with open(tmp_path / "a" / "1.jpg", "wb") as file:
        file.truncate(size)
    loader = DataLoader(
        datasets.ImageFolder(tmp_path, T.Compose([T.Resize((8, 8)), T.ToTensor()])), 2, **options
    )
    if "on_error" in options:
        assert len(list(loader)) == 1 and loader.skipped[0].index == 1
    else:
        with pytest.raises(UnidentifiedImageError, match=r"1\.jpg"):
            list(loader)
    assert traced()[1] < 30 * MB


@pytest.mark.parametrize("read", [read_image, decode_image])
def test_so_it_is_by_the_functions_of_io(tmp_path, traced, read):
    with open(tmp_path / "a.jpg", "wb") as file:
        file.truncate(600 * MB)
    with pytest.raises(RuntimeError, match=r"a\.jpg: it is not a JPEG"):
        read(tmp_path / "a.jpg")
    assert traced()[1] < MB


@pytest.mark.parametrize("padding", [5 * MB, 200 * MB])
def test_a_large_file_that_is_an_image_loads(tmp_path, padding):
    for name in "ab":
        (tmp_path / name).mkdir()
        Image.fromarray(photo(40, 50)).save(tmp_path / name / "0.jpg")
    with open(tmp_path / "b" / "0.jpg", "ab") as file:
        file.truncate(padding)
    chain = T.Compose([T.Resize(20), T.CenterCrop(16), T.ToTensor()])
    ((images, _),) = DataLoader(datasets.ImageFolder(tmp_path, chain), 2)
    assert_same(images[0], images[1])


def jpeg(number):
    Image.fromarray(photo(160, 160)).save(file := io.BytesIO(), "JPEG", comment=str(number))
    return file.getvalue()


def corner(file):
    return np.array(Image.open(file).convert("RGB").crop((100, 100, 108, 108)))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("on_disk", [False, True])
def test_a_jpeg_that_is_made_during_the_run_is_indexed_only_when_it_comes_again(tmp_path, on_disk, workers):
    def load(index):
        if not on_disk:
            return corner(io.BytesIO(jpeg(index)))
        (path := tmp_path / f"{index}.jpg").write_bytes(jpeg(index))
        return corner(path)

    loader = DataLoader(Calling(6, load), 3, num_workers=workers)
    for indexed in (0, 6):
        assert_same(list(loader), [np.stack([corner(io.BytesIO(jpeg(0)))] * 3)] * 2)
        assert len(default_index()) == indexed


def test_files_are_indexed_at_once_and_the_index_goes_with_the_last_loader(tmp_path):
    for index in range(4):
        (tmp_path / f"{index}.jpg").write_bytes(jpeg(index))
    first, second = (DataLoader(Calling(4, lambda index: corner(tmp_path / f"{index}.jpg"))) for _ in "ab")
    list(first)
    del first
    gc.collect()
    assert len(default_index()) == 4
    del second
    gc.collect()
    assert default_index().limit == len(default_index()) == 0
