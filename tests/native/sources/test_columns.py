"""What a column may be held in, and what a PIL image's mode means."""

import numpy as np
import pytest
from PIL import Image

import native
from native import MemorySource, Pipeline
from tests.native.core.toys import assert_same, joined

ROWS = np.arange(30, dtype=np.float32).reshape(10, 3)


def test_an_array_on_disk_is_read_a_batch_at_a_time(tmp_path, monkeypatch):
    h5py = pytest.importorskip("h5py")
    read, getitem = [], h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__array__", None)
    monkeypatch.setattr(
        h5py.Dataset, "__getitem__", lambda self, rows: read.append(rows) or getitem(self, rows)
    )
    with h5py.File(tmp_path / "data.h5", "w") as file:
        source = MemorySource({"x": file.create_dataset("x", data=ROWS), "n": np.arange(10)})
        assert not read
        batches = list(Pipeline(source, batch_size=4, shuffle=True))
        assert sorted(map(len, read)) == [2, 4, 4]
        assert_same(joined(batches, "x"), ROWS[joined(batches, "n")])
        assert_same(source[np.array([-1, 2, 2])]["x"], ROWS[[9, 2, 2]])
        assert_same(Pipeline(source, batch_size=5).scan(lambda batch: batch["x"]), ROWS.reshape(2, 5, 3))
    with pytest.raises(Exception, match=r"data\['x'\]. Keep its file open"):
        source[0]


def test_pandas_rows_pair_up_by_position():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"n": np.arange(10), "x": list(ROWS)}, index=np.arange(10)[::-1])
    for data in (frame, {"n": frame["n"], "x": ROWS}):
        assert_same(MemorySource(data)[np.array([0, 7])], {"n": np.array([0, 7]), "x": ROWS[[0, 7]]})


def test_tuples_from_zip_are_columns_and_a_tuple_of_columns_stays_one():
    rows, labels = zip(*((row, index) for index, row in enumerate(ROWS)), strict=True)
    assert_same(MemorySource({"x": rows, "n": labels})[2], {"x": ROWS[2], "n": np.int64(2)})
    pairs = MemorySource({"a": (ROWS, -ROWS), "b": (ROWS, ROWS)})
    assert_same(pairs[2]["a"], (ROWS[2], -ROWS[2]))
    with pytest.raises(ValueError, match=r"data\['x'\].*samples or columns"):
        MemorySource({"x": tuple(ROWS[:3]), "n": np.arange(3)})


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr"])
def test_an_image_keeps_its_colours_and_a_mask_its_indices(mode):
    colour = Image.new("RGB", (4, 4), (200, 30, 90))
    image, mask = colour.quantize(4) if mode == "P" else colour.convert(mode), colour.quantize(4)
    samples = [{"image": image, "mask": mask}] * 2
    for source in (samples, MemorySource(samples)):
        batch = Pipeline(source, [native.RandomHorizontalFlip()], 2).step()
        assert_same(batch["image"][0], np.asarray(image.convert("RGB")))
        assert not batch["mask"].any()


def test_bytes_keep_their_trailing_zeros():
    assert MemorySource({"raw": [b"a\0\0", b"bc"]})[0] == {"raw": b"a\0\0"}


def test_rgb_lets_images_of_every_mode_share_a_batch():
    colour = Image.new("RGB", (4, 4), (200, 30, 90))
    images = [colour, colour.convert("L"), colour.convert("RGBA"), colour.quantize(4)]
    batch = Pipeline([{"image": image} for image in images], [native.RGB()], 4).step()
    assert_same(batch["image"], np.stack([image.convert("RGB") for image in images]))


def test_pandas_rows_go_by_position_wherever_they_are_given(tmp_path):
    pandas = pytest.importorskip("pandas")
    paths = [tmp_path / f"{level}.png" for level in range(2)]
    for level, path in enumerate(paths):
        Image.new("L", (2, 2), level).save(path)
    frame = pandas.DataFrame({"n": [0, 1], "path": paths}, index=[1, 0])
    files = Pipeline(native.ImageFileSource(frame["path"], frame["n"]), batch_size=2).step()
    assert files["image"][:, 0, 0, 0].tolist() == files["label"].tolist() == [0, 1]
    assert Pipeline(frame["n"], batch_size=2).step().tolist() == [0, 1]
    assert Pipeline(frame[["n"]], batch_size=2).step()["n"].tolist() == [0, 1]


def test_an_npz_file_and_an_arrow_table_are_their_columns(tmp_path):
    columns = {"n": [0, 1], "row": [[1, 2], [3, 4]]}
    np.savez(tmp_path / "data.npz", **columns)
    with np.load(tmp_path / "data.npz") as file:
        for data in (file, pytest.importorskip("pyarrow").table(columns)):
            batch = Pipeline(MemorySource(data), batch_size=2).step()
            assert {name: rows.tolist() for name, rows in batch.items()} == columns


@pytest.mark.parametrize("mode", ["P", "PA", "CMYK"])
def test_an_image_has_its_colours_under_any_name_and_a_mask_its_indices(mode):
    mask = Image.new("RGB", (8, 8), (255, 0, 255)).quantize(2)
    sample = {"photo": mask.convert(mode), "mask": mask}
    stages = [native.ToTensor(field="photo"), native.Resize((4, 4), field="photo")]
    batch = Pipeline([sample], stages, 1).step()
    np.testing.assert_allclose(batch["photo"][0, 0, 0, :3], [1, 0, 1], atol=1e-6)
    assert batch["mask"].max() == 0
    if mode != "CMYK":
        with pytest.raises(ValueError, match=r"\['photo'\] for images.*indices"):
            Pipeline(MemorySource([sample]), stages, 1)
