"""Damaged shards and wrong arguments."""

import bz2
import gzip
import os
import random
import tarfile
import zipfile

import pyarrow as pa
import pytest

import native
from tests.native.sources.shards.writers import (
    WRITERS,
    arrow_of,
    assert_is_sample,
    encoded,
    members_of,
    rows_of,
    source_of,
    tar_of,
    write_shards,
    zip_of,
)

ROWS = rows_of(range(6))


def cuts_of(kind, content):
    """Lengths at which something that matters is lost. TFRecord has no end mark to miss between records."""
    stop = len(content.rstrip(b"\0")) + 512 if kind == "tar" else len(content)
    if kind == "zstd.arrow":
        stop = content.rindex(b"\xff\xff\xff\xff\0\0\0\0") + 8
    cuts = {0, 3, stop - 1, stop - 8, *random.Random(0).sample(range(stop), 25)}
    cuts -= {0} if kind == "tfrecord" else set()
    return cuts | set(range(512, stop, 512)) if kind == "tar" else cuts


@pytest.mark.parametrize("kind", WRITERS)
def test_a_truncated_shard_is_refused_at_once(tmp_path, kind):
    content = WRITERS[kind](ROWS)
    for cut in cuts_of(kind, content):
        with pytest.raises(OSError, match=rf"a\.{kind} is truncated or damaged: .*download it again"):
            source_of(tmp_path / f"a.{kind}", content[:cut])


@pytest.mark.parametrize("kind", WRITERS)
def test_a_garbled_shard_is_read_or_named(tmp_path, kind):
    content, draws = WRITERS[kind](ROWS), random.Random(0)
    for _ in range(60):
        garbled = bytearray(content)
        garbled[draws.choice([draws.randrange(len(content)), draws.randrange(-300, 300)])] ^= draws.randrange(
            1, 256
        )
        try:
            source = source_of(tmp_path / f"a.{kind}", garbled, ("cls", "txt"))
            rows = [(source._read_one(index), *source._target_values(index)) for index in range(len(source))]
        except (OSError, ValueError, TypeError) as error:
            assert f"a.{kind}" in str(error)
        else:
            assert len(rows) == len(ROWS)
            # Only these have a checksum of all their content.
            assert rows == [tuple(row.values()) for row in ROWS] or not kind.endswith(("zip", "tfrecord"))


@pytest.mark.parametrize(("kind", "sample"), [("zip", "'0005'"), ("tfrecord", "5"), ("snappy.parquet", "5")])
def test_a_wrong_checksum_fails_only_the_samples_that_it_covers(tmp_path, kind, sample):
    content = WRITERS[kind](ROWS)
    source = source_of(tmp_path / f"a.{kind}", content.replace(encoded(5)[-20:-10], bytes(10)))
    assert_is_sample(source[3], 3)
    assert source._read([3, 5]) == [encoded(3), None]
    with pytest.raises(OSError, match=rf"a\.{kind} .*sample {sample} .*checksum.*download it again"):
        source[5]


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("field", ["jpg", "cls"])
def test_a_missing_field_is_named(tmp_path, kind, field):
    rows = [*rows_of([1, 2]), {name: value for name, value in ROWS[0].items() if name != field}]
    source = source_of(tmp_path / f"a.{kind}", WRITERS[kind](rows))
    assert_is_sample(source[1], 2)
    with pytest.raises(ValueError, match=rf"'{field}'.* sample (2|'0000') of .*a\.{kind}"):
        list(source)
    with pytest.raises(ValueError, match=r"no field 'label' in .*which has cls, jpg, txt"):
        native.ShardSource(tmp_path / f"a.{kind}", "jpg", "label")[0]


def link(kind):
    info = tarfile.TarInfo()
    info.type, info.linkname = kind, "elsewhere.jpg"
    return info


def huge_header():
    info = tarfile.TarInfo("0.jpg")
    info.size = 2**60
    return info.tobuf(tarfile.GNU_FORMAT) + bytes(2048)


TAR = WRITERS["tar"](ROWS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(TAR), "compressed as a whole.*gunzip"),
        (gzip.compress(WRITERS["tfrecord"](ROWS), mtime=0), "compressed as a whole.*gunzip"),
        (bz2.compress(TAR), "bunzip2"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b'{"splits": []}', "is not a tar, Parquet"),
        (huge_header(), f"ends inside '0.jpg', which claims {2**60} bytes"),
        (TAR[:1024] + bytes(2**21), "zeros follow '0000.cls', as an unfinished download"),
        (TAR[:1024] + b"x" + TAR[1025:], "header after '0000.cls' is bad"),
        (tar_of([("0.jpg", link(tarfile.SYMTYPE))]), "'0.jpg'.*--dereference"),
        (tar_of([("0.cls", b"0"), ("0.jpg", b""), ("0.JPG", b"")]), "several members for the field 'jpg'"),
        (tar_of(sorted(members_of(ROWS), key=lambda each: each[0][-3:])), "missing from.*--sort=name"),
        (tar_of([("0.cls", b"cat"), ("0.jpg", encoded(0))]), "field 'cls' of sample '0'.*'cat'"),
        (tar_of([("0.cls", b"0"), ("0.jpg", b"text")]), "Cannot decode sample '0' of"),
        (zip_of(members_of(ROWS), zipfile.ZIP_BZIP2), "another method than deflate"),
        (arrow_of([{"jpg": {"bytes": None, "path": "a.jpg"}, "cls": 0}]), "only the path 'a.jpg'"),
        (arrow_of([{"jpg": "a.jpg", "cls": 0}]), "is a str, not the bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_the_shard_and_the_cause(tmp_path, content, message):
    with pytest.raises((OSError, ValueError, TypeError), match=message) as caught:
        list(source_of(tmp_path / "shard", content))
    assert str(tmp_path / "shard") in str(caught.value)


def test_what_would_lose_samples_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"several images with the key of '0\.jpg'"):
        source_of(tmp_path / "a.zip", zip_of([("0.jpg", b""), ("0.png", b"")]), None, "jpg;png")
    table = pa.table({"jpg": [encoded(0)], "cls": pa.array(["cat"]).dictionary_encode()})
    with pa.ipc.new_stream(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(ValueError, match="dictionary column"):
        native.ShardSource(tmp_path / "a.arrow", "jpg")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_shard_that_changes_while_open_is_noticed(tmp_path, kind):
    source = native.ShardSource(paths := write_shards(tmp_path, kind), "jpg", "cls")
    os.utime(paths[1], (0, 0))
    with pytest.raises(OSError, match=rf"part-1\.{kind} has changed since it was opened"):
        source[-1]


@pytest.mark.parametrize(
    ("files", "options", "error", "message"),
    [
        ("part-{0..2}.tar", {}, FileNotFoundError, r"No shard matches part-2\.tar"),
        ("val-*.tar", {}, FileNotFoundError, r"val-\*"),
        (".", {}, IsADirectoryError, "is a folder"),
        ([], {}, ValueError, "files is empty"),
        ({"part-0.tar"}, {}, TypeError, "is a set"),
        (["part-*", "./part-1.tar"], {}, ValueError, "part-1.tar 2 times"),
        ("{0..9999}{0..9999}", {}, ValueError, "over 1,000,000 shards"),
        ("part-*", {"image": None}, TypeError, "image must name"),
        ("part-*", {"root": 1}, TypeError, "root must be"),
        ("part-*", {"root": "train"}, FileNotFoundError, "No sample lies in root='train'"),
        ("part-*", {"decode": {"txt": "text"}}, ValueError, "not among the targets"),
        ("part-*", {"target": "txt", "decode": {"txt": "utf8"}}, ValueError, "must be a function or one of"),
        ("part-*", {"target": 1}, TypeError, "target must be"),
        ("part-*", {"cache": "folder"}, TypeError, "cache_dir"),
        ("part-*", {"cache_limit": "1GB"}, ValueError, "cache_limit must be"),
        ([b"record"], {"target": "__folder__"}, ValueError, "Only the samples of tar and zip"),
    ],
)
def test_bad_arguments_are_named(tmp_path, monkeypatch, files, options, error, message):
    monkeypatch.chdir(write_shards(tmp_path, "tar")[0].parent)
    with pytest.raises(error, match=message):
        native.ShardSource(files, **{"image": "jpg", **options})


def test_options_for_urls_are_refused_with_local_files(tmp_path):
    with pytest.raises(ValueError, match="has no use for local files"):
        native.ShardSource(write_shards(tmp_path, "tar"), "jpg", cache_dir=tmp_path)
