"""Each format's samples, against the libraries that write and read it."""

import io
import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import native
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert [tuple(source._target_values(index)) for index in range(len(source))] == list(contents.items())


@given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=5), st.booleans())
def test_integers_read_back_packed_or_not(values, packed):
    items = (
        sized(1, b"".join(map(varint, values))) if packed else b"".join(b"\x08" + varint(v) for v in values)
    )
    record = example_of({"jpg": encoded(0)}) + sized(1, sized(1, sized(2, sized(3, items)) + sized(1, b"n")))
    assert native.ShardSource([record], "jpg", "n[]")[0]["label"].tolist() == values


@given(st.integers(0, 60), st.binary(max_size=12))
def test_a_garbled_example_is_read_or_named(start, noise):
    record = example_of({"a": 300, "bytes": b"x" * 20, "c": -1})
    try:
        source = native.ShardSource([record[:start] + noise + record[start + 1 :]], "bytes", ("a[]", "c[]"))
        lists = source._target_values(0)
    except ValueError as error:
        assert "record 0" in str(error)
    else:
        assert all(isinstance(value, int | float | bytes | str) for values in lists for value in values)


@pytest.mark.parametrize("kind", WRITERS)
def test_an_empty_shard_holds_no_samples(tmp_path, kind):
    paths = write_shards(tmp_path, kind, (0, 2, 0, 1))
    if kind.endswith("parquet"):
        pq.write_table(pq.read_table(paths[1]).slice(0, 0), paths[2], compression="none")
    assert [sample["label"] for sample in native.ShardSource(paths, "jpg", "cls")] == [0, 1, 2]
    with pytest.raises(ValueError, match="no samples in"):
        native.ShardSource(paths[0], "jpg", "cls")


def test_a_key_that_is_written_twice_is_two_samples_or_one_bad_one(tmp_path):
    a, b, c = ([("k.cls", b"%d" % n), ("k.jpg", encoded(n))] for n in range(3))
    source = source_of(tmp_path / "a.tar", tar_of([*a, *b, *members_of(rows_of([2]))]))
    for n in range(3):
        assert_is_sample(source[n], n)
    source = source_of(tmp_path / "a.tar", tar_of([a[0], b[0], a[1], b[1], *members_of(rows_of([2]))]))
    assert_is_sample(source[1], 2)
    with pytest.raises(ValueError, match=r"several members .* sample 'k'"):
        source[0]
    with pytest.warns(UserWarning) as caught:
        source = source_of(tmp_path / "a.zip", zip_of([*a, *c]))
    assert any("repeats 2 names" in str(each.message) for each in caught)
    assert len(source) == 1
    assert_is_sample(source[0], 2)


@pytest.mark.parametrize("is_categorical", [False, True])
def test_an_arrow_file_is_read_by_its_footer(tmp_path, is_categorical):
    texts = pa.array(["a", "b", "a"])
    table = pa.table(
        {
            "jpg": pa.array([encoded(n) for n in range(3)], pa.binary_view()),
            "txt": texts.dictionary_encode() if is_categorical else texts,
        }
    )
    with pa.ipc.new_file(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, 2)
    # Polars doesn't frame the schema that comes first, so the file is no stream.
    content = file.getvalue()
    source = source_of(tmp_path / "a.arrow", content[:8] + bytes(8) + content[16:], "txt")
    assert [(source._read_one(n), source[n]["label"]) for n in range(3)] == [
        (encoded(n), text) for n, text in enumerate("aba")
    ]


def test_a_feature_has_one_type_in_all_samples():
    def values(field, *items, **options):
        records = [example_of({"jpg": encoded(0)}) + item for item in items]
        source = native.ShardSource(records, "jpg", field, **options)
        return [source._target_values(index)[0] for index in range(len(source))]

    masks = [example_of({"m": bytes(mask)}) for mask in ([0, 1], [0, 255])]
    assert values("m", *masks) == [b"\0\1", b"\0\xff"]
    texts = [example_of({"t": text}) for text in ("a", "é", b"\xff")]
    assert values("t", *texts[:2]) == ["a", "é"]
    with pytest.raises(ValueError, match=r"'t' of record 2 .* not UTF-8"):
        values("t", *texts)
    assert values("t", *texts, decode={"t": "bytes"}) == [b"a", "é".encode(), b"\xff"]
    one, two = (
        sized(1, sized(1, sized(1, b"n") + sized(2, sized(3, sized(1, ns))))) for ns in (b"\1", b"\2\3")
    )
    assert values("n", one, two) == [[1], [2, 3]]
    with pytest.raises(ValueError, match=r"2 values in record 101 .* 'n\[\]'"):
        values("n", *[one] * 101, two)


def test_all_records_of_all_tfrecord_files_set_a_features_type(tmp_path):
    first = [{"jpg": b"", "n": 1, "mask": b"ab", "mixed": 1, "rare": []}] * 40
    later = [{"jpg": b"", "n": [2, 3], "mask": b"\xff", "mixed": "one", "rare": 7}] * 41
    (tmp_path / "a.tfrecord").write_bytes(WRITERS["tfrecord"](first))
    (tmp_path / "b.tfrecord").write_bytes(WRITERS["tfrecord"](later))
    source = native.ShardSource(files := tmp_path / "*.tfrecord", "jpg", ("n", "mask"))
    assert [source._target_values(index) for index in (0, 80)] == [[[1], b"ab"], [[2, 3], b"\xff"]]
    rare = native.ShardSource(files, "jpg", "rare")
    assert rare._target_values(80) == [7]
    with pytest.raises(ValueError, match="'rare' is empty in sample 0"):
        rare._target_values(0)
    with pytest.raises(ValueError, match=r"integers in .*a\.tfrecord, and text in .*b\.tfrecord"):
        native.ShardSource(files, "jpg", "mixed")


def test_a_column_has_one_type_in_all_shards(tmp_path):
    for name, label in [("a", 1), ("b", 2.5), ("c", "cat")]:
        (tmp_path / f"{name}.parquet").write_bytes(parquet_of([{"jpg": encoded(0), "cls": label}]))
    source = native.ShardSource(tmp_path / "[ab].parquet", "jpg", "cls")
    assert [repr(source._target_values(n)) for n in range(2)] == ["[1.0]", "[2.5]"]
    with pytest.raises(ValueError, match=r"integers in .*a\.parquet, and text in .*c\.parquet"):
        native.ShardSource(tmp_path / "[ac].parquet", "jpg", "cls")


@pytest.mark.parametrize(
    ("names", "pattern", "missing"),
    [
        (["t-00-of-03", "t-02-of-03"], "t-*", "t-01-of-03"),
        (["t-00-of-03", "t-01-of-03"], "t*", "t-02-of-03"),
        (["t-01-of-03", "t-02-of-03"], "t-*", "t-00-of-03"),
        (["t-1-of-10", "t-10-of-10"], "t-*", "t-2-of-10"),
        (["t-0-of-2-0123456789abcdef.tar"], "t-*.tar", "t-1-of-2"),
        (["t-01-of-02", "t-02-of-02", "v-00-of-01"], "*-of-*", None),
        (["t-00-of-03", "t-01-of-03"], "t-0[01]-of-03", None),
        (["t-00-of-03", "t-02-of-03"], "t-{00,02}-of-03", None),
    ],
)
def test_a_gap_in_numbered_shards_is_an_error_unless_it_is_asked_for(tmp_path, names, pattern, missing):
    for name in names:
        (tmp_path / name).write_bytes(WRITERS["tar"](rows_of([0])))
    if missing is None:
        assert len(native.ShardSource(tmp_path / pattern, "jpg")) == len(names)
    else:
        with pytest.raises(FileNotFoundError, match=f"{missing}.* is missing"):
            native.ShardSource(tmp_path / pattern, "jpg")


@pytest.mark.slow
def test_braces_and_double_colons_name_what_they_do_in_webdataset(tmp_path):
    from webdataset.shardlists import expand_urls

    write_shards(tmp_path, "tar", [1] * 4)
    pattern = f"{tmp_path}/part-{{3,{{1..2}}}}.tar::{tmp_path}/part-0.tar"
    assert native.ShardSource(pattern, "jpg").files == expand_urls(pattern)
