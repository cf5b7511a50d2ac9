"""Runs each example of docs/your-data.md on the same six images."""

import re
import sys
import types
from pathlib import Path

import h5py
import numpy as np
from array_record.python.array_record_module import ArrayRecordWriter

from tests.compat.datasets.files import write
from tests.native.sources.shards.conftest import offsets_dir, server  # noqa: F401
from tests.native.sources.shards.writers import WRITERS, encoded, example_of, pixels_of, rows_of, zip_of

PAGE = Path(__file__).parents[2] / "docs/your-data.md"


def write_data(folder):
    for number, part in enumerate([range(3), range(3, 6)]):
        rows = [row | {"json": '{"width": 20}'} for row in rows_of(part)]
        write(folder / f"shards/train-00{number}.tar", WRITERS["tar"](rows))
    write(folder / "photos.zip", zip_of([(f"photos/train/{n}/a.jpg", encoded(n)) for n in range(6)]))
    rows = [{"image": encoded(n), "label": n} for n in range(6)]
    write(folder / "shards/train-0.parquet", WRITERS["parquet"](rows))
    records = ArrayRecordWriter(str(folder / "shards/train.array_record"), "group_size:1")
    for n, row in enumerate(rows):
        records.write(example_of(row))
        write(folder / f"photos/{n}.jpg", row["image"])
    records.close()
    write(folder / "labels.csv", "path,label\n" + "".join(f"{n}.jpg,class {n}\n" for n in range(6)))
    images = np.stack([pixels_of(row["image"])[:16] for row in rows])
    np.save(folder / "images.npy", images)
    np.save(folder / "labels.npy", np.arange(6))
    with h5py.File(folder / "train.h5", "w") as file:
        file["images"], file["labels"] = images, np.arange(6)


def test_every_example_loads_every_image(tmp_path, monkeypatch, server):  # noqa: F811
    write_data(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "your_data", script := types.ModuleType("your_data"))
    script.url = f"{server.url}shards"
    start, *examples = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)
    exec(start, vars(script))
    assert examples
    for example in examples:
        exec(example, vars(script))
        batches = list(vars(script).pop("loader"))
        labels = sorted(label for _, labels in batches for label in labels.tolist())
        if "MixtureSampler" in example:
            assert (len(labels), sum(label < 3 for label in labels), set(labels)) == (10, 7, set(range(6)))
        else:
            assert labels == list(range(6)), example
        sizes = {(192, 256), (224, 224)} if "BucketSampler" in example else {(224, 224)}
        assert {images.shape[1:] for images, _ in batches} == {(3, *size) for size in sizes}, example
