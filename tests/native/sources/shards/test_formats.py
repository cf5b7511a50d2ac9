"""Each format's samples, against the libraries that write and read it."""

import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import native
from native._sources.shards.example import features_of, values_of
from tests.native.sources.shards.writers import (
    WRITERS,
    assert_is_sample,
    encoded,
    example_of,
    members_of,
    parquet_of,
    pixels_of,
    rows_of,
    sized,
    source_of,
    tar_of,
    varint,
    write_shards,
    zip_of,
)

TFDS = Path(__file__).with_name("tfds")


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_samples_in_order_whatever_its_name(tmp_path, kind):
    paths = [path.rename(path.with_name(path.name[:6])) for path in write_shards(tmp_path, kind)]
    for _ in ("scanned", "stored"):
        source = native.ShardSource(tmp_path / "part-*", "jpg", "cls")
        assert (len(source), source.files) == (11, list(map(str, paths)))
        for n in range(-11, 11):
            assert_is_sample(source[n], n % 11)
    with pytest.raises(IndexError, match="no sample 11"):
        source[11]
    sample = native.ShardSource(paths, "jpg", ("txt", "cls"))[7]
    assert (list(sample), sample["txt"], sample["cls"]) == (["image", "txt", "cls"], "café 7", 7)
    assert list(native.ShardSource(paths, "jpg")[0]) == ["image"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_tars_equal_webdatasets_reading(tmp_path):
    import webdataset

    with webdataset.ShardWriter(str(tmp_path / "t-%02d.tar"), maxcount=3, verbose=0) as writer:
        for n in range(7):
            image = {"png": encoded(n, "PNG")} if n == 4 else {"JPG": encoded(n)}
            key = f"{'é' * 40 * n}/v1.0/{n}"
            writer.write({"__key__": key, "cls": n, "txt": f"é {n}\n", "a.json": {"n": [n]}, **image})
    pattern, fields = str(tmp_path / "t-{00..02}.tar"), ("cls", "txt", "a.json", "__key__")
    theirs = list(
        webdataset.WebDataset(pattern, shardshuffle=False).decode("pil").to_tuple("jpg;png", *fields)
    )
    ours = native.ShardSource(pattern, "jpg;png", fields)
    assert len(ours) == len(theirs) == 7
    for index, (image, *target) in enumerate(theirs):
        np.testing.assert_array_equal(ours[index]["image"], image)
        assert [ours[index][field] for field in fields] == target


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_hugging_faces_files_equal_its_reading(tmp_path, form):
    import datasets

    features = datasets.Features(
        image=datasets.Image(),
        label=datasets.ClassLabel(num_classes=9),
        boxes={"x": datasets.List(datasets.Value("float32"))},
    )
    rows = [{"image": encoded(n % 5), "label": n, "boxes": {"x": [0.5] * n}} for n in range(9)]
    theirs = datasets.Dataset.from_list(rows, features)
    if form == "parquet":
        theirs.to_parquet(tmp_path / "a.parquet", batch_size=4)
    else:
        theirs.save_to_disk(tmp_path, num_shards=2)
    ours = native.ShardSource(tmp_path / f"*.{form}", "image", ("label", "boxes"))
    assert len(ours) == len(theirs)
    assert not any(shard.whole_blocks for shard in ours._shards)
    for index, row in enumerate(theirs):
        np.testing.assert_array_equal(ours[index]["image"], row["image"].convert("RGB"))
        assert (ours[index]["label"], ours[index]["boxes"]) == (row["label"], row["boxes"])


def test_tfds_files_equal_tensorflows_reading():
    ours = native.ShardSource(TFDS / "*.tfrecord-*", "image", ("label", "text", "weight", "objects/id[]"))
    expected = json.loads((TFDS / "expected.json").read_text())
    assert len(ours) == len(expected) == 6
    for index, sample in enumerate(expected):
        image, *target = ours[index].values()
        assert image.tobytes().hex() == sample["pixels"]
        assert [np.asarray(part).tolist() for part in target] == sample["target"]


def test_array_record_and_any_sequence_of_bytes(tmp_path):
    from array_record.python.array_record_data_source import ArrayRecordDataSource
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(path := str(tmp_path / "a.array_record"), "group_size:1")
    for row in rows_of(range(3)):
        writer.write(example_of(row))
    writer.close()
    assert_is_sample(native.ShardSource(ArrayRecordDataSource([path]), "jpg", "cls")[2], 2)
    with pytest.raises(ValueError, match="Pass ArrayRecordDataSource"):
        native.ShardSource(path, "jpg")
    plain = native.ShardSource([encoded(0), np.frombuffer(encoded(1), np.uint8)])
    np.testing.assert_array_equal(plain[1]["image"], pixels_of(encoded(1)))


@pytest.mark.parametrize("form", ["gnu", "pax", "ustar", "v7"])
def test_what_the_tar_command_writes(tmp_path, form):
    folder = tmp_path / "data" / ("d" * (10 if form == "v7" else 90))
    folder.mkdir(parents=True)
    for name, content in [*members_of(rows_of([0, 1])), ("._0001.jpg", b"junk"), ("LICENSE", b"")]:
        (folder / name).write_bytes(content)
    if form != "ustar":
        (folder / "0002.jpg").hardlink_to(folder / "0001.jpg")
        (folder / "0002.cls").write_bytes(b"\xef\xbb\xbf1\r\n")
    subprocess.run(
        ["tar", "cf", "../a.tar", "--sort=name", f"--format={form}", "."], cwd=folder.parent, check=True
    )
    source = native.ShardSource(tmp_path / "a.tar", "jpg", "cls")
    assert len(source) == (2 if form == "ustar" else 3)
    for index in range(len(source)):
        assert_is_sample(source[index], min(index, 1))


def test_tars_that_were_joined_or_are_empty(tmp_path):
    joined = WRITERS["tar"](rows_of([0])) + WRITERS["tar"](rows_of([1]))
    assert len(source_of(tmp_path / "a.tar", joined)) == 2
    (tmp_path / "0.tar").write_bytes(tar_of([]))
    assert_is_sample(native.ShardSource(tmp_path / "*.tar", "jpg", "cls")[1], 1)


def test_a_zip_of_class_folders_is_labelled_as_a_folder_is(tmp_path):
    names = [
        "set/dog/a.rf.1.JPG",
        "set/cat/b.png",
        "__MACOSX/set/dog/._a.jpg",
        "set/README.txt",
        "set/dog/c.jpg",
    ]
    content = zip_of([("set/", b""), *((name, encoded(n)) for n, name in enumerate(names))])
    with pytest.warns(UserWarning, match="1 names with none of the fields.*set/README"):
        source = source_of(tmp_path / "a.zip", content, ("__folder__", "__key__"), "jpg;png")
    assert source.classes == ["cat", "dog"]
    assert [tuple(sample.values())[1:] for sample in source] == [
        (1, "set/dog/a.rf.1"),
        (0, "set/cat/b"),
        (1, "set/dog/c"),
    ]
    np.testing.assert_array_equal(source[2]["image"], pixels_of(encoded(4)))


def test_a_zips_members_may_lie_apart(tmp_path):
    members = members_of(rows_of(range(4)))
    labels_first = [each for each in members[::-1] if "cls" in each[0]] + [
        each for each in members if "jpg" in each[0]
    ]
    source = source_of(tmp_path / "a.zip", zip_of(labels_first))
    for n in range(4):
        assert_is_sample(source[n], n)


@pytest.mark.parametrize(
    "options",
    [
        {"use_dictionary": False},
        {"data_page_size": 1, "write_batch_size": 1},
        {"use_dictionary": False, "column_encoding": {"jpg": "DELTA_BYTE_ARRAY"}},
    ],
)
def test_parquet_encodings_with_repeated_images(tmp_path, options):
    numbers = [0, 1, 0, 0, 2, 1]
    source = source_of(tmp_path / "a.parquet", parquet_of(rows_of(numbers), compression="none", **options))
    for index, n in enumerate(numbers):
        assert_is_sample(source[index], n)


KEYS = st.text("a0 =\né漢", min_size=1, max_size=150)


@given(
    st.dictionaries(KEYS, st.binary(max_size=1100), min_size=1, max_size=4),
    st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)
def test_any_tar_reads_back(tmp_path_factory, contents, form):
    folder = tmp_path_factory.mktemp("tar")
    (folder / "a.tar").write_bytes(
        tar_of([(f"{key}.bin", data) for key, data in contents.items()], format=form)
    )
    source = native.ShardSource(folder / "a.tar", "bin", ("__key__", "bin"), offsets_dir=folder)
    assert [source._target(index) for index in range(len(source))] == list(contents.items())


@given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=5), st.booleans())
def test_integers_read_back_packed_or_not(values, packed):
    items = (
        sized(1, b"".join(map(varint, values))) if packed else b"".join(b"\x08" + varint(v) for v in values)
    )
    record = sized(1, sized(1, sized(2, sized(3, items)) + sized(1, b"name")))
    assert values_of(features_of(record)["name"]) == values


@given(st.integers(0, 60), st.binary(max_size=12))
def test_a_garbled_example_is_read_or_refused(start, noise):
    record = example_of({"a": 300, "bytes": b"x" * 20, "c": -1})
    try:
        lists = list(map(values_of, features_of(record[:start] + noise + record[start + 1 :]).values()))
    except ValueError as error:
        assert str(error)
    else:
        assert all(isinstance(value, int | float | bytes) for values in lists for value in values)
