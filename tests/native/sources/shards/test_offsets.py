"""Stored offsets, and the use of a source from other threads and processes."""

import concurrent.futures
import os
import pickle
import re
import shutil
from pathlib import Path

import pytest

import native
from native._sources.shards import opening
from native._sources.shards.file import LocalFile
from tests.native.sources.shards.writers import WRITERS, assert_is_sample, rows_of, write_shards

SHARDS = Path(__file__).with_name("offsets_v1")


def scans(capsys, paths, **options):
    """Whether opening the shards scanned any."""
    capsys.readouterr()
    assert_is_sample(native.ShardSource(paths, "jpg", "cls", **options)[-1], 10)
    return re.search(r"Finding samples: .* 2/2", capsys.readouterr().err) is not None


def test_offsets_are_found_once_and_nothing_is_written_beside_the_shards(tmp_path, capsys):
    (folder := tmp_path / "data").mkdir()
    paths = write_shards(folder, "tar")
    assert [scans(capsys, paths), scans(capsys, paths)] == [True, False]
    native.ShardSource(paths, "jpg", "txt")
    assert (capsys.readouterr().err, sorted(folder.iterdir())) == ("", paths)


def test_a_change_is_noticed_even_with_the_same_size_and_time(tmp_path):
    (path,) = write_shards(tmp_path, "tar", [2])
    before = path.stat()
    native.ShardSource(path, "jpg", "cls")
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(WRITERS["tar"](rows_of([1, 0])))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert_is_sample(native.ShardSource(path, "jpg", "cls")[0], 1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data[:-1] + b"?",
        lambda data: data[:8] + b"\3" + data[9:],
    ],
    ids=["empty", "short", "garbled", "newer"],
)
def test_unusable_offsets_are_found_again(tmp_path, capsys, offsets_dir, spoil):
    assert scans(capsys, paths := write_shards(tmp_path, "tar"))
    for path in offsets_dir.iterdir():
        path.write_bytes(spoil(path.read_bytes()))
    assert [scans(capsys, paths), scans(capsys, paths)] == [True, False]


def test_offsets_that_cannot_be_stored_warn_once(tmp_path, capsys):
    paths = write_shards(tmp_path, "tar")
    with pytest.warns(UserWarning, match="Set offsets_dir") as caught:
        assert scans(capsys, paths, offsets_dir=paths[0] / "below a file")
    assert len(caught) == 1


class Pinned(LocalFile):
    """A file whose stamp is the same in every checkout."""

    def __init__(self, path):
        super().__init__(path)
        self.stamp = "pinned"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", ["tar", "zip", "parquet", "arrow", "tfrecord"])
def test_stored_offsets_of_each_version_are_read(tmp_path, capsys, monkeypatch, offsets_dir, kind, version):
    monkeypatch.setattr(opening, "LocalFile", Pinned)
    native.ShardSource(path := SHARDS / f"shard.{kind}", "jpg")
    shutil.copy(SHARDS.with_name(f"offsets_v{version}") / f"{kind}.offsets", *offsets_dir.iterdir())
    capsys.readouterr()
    if kind != "zip":
        assert native.ShardSource(path, "jpg", "cls")._target_values(1) == [1] and not capsys.readouterr().err
    # Version 1 lacks a zip's folders and the types of a TFRecord's other fields, so those are found, once.
    for is_scanned in [kind in ("zip", "tfrecord") and version == 1, False]:
        capsys.readouterr()
        source = native.ShardSource(path, "jpg", ("jpg", "cls", "txt"))
        assert bool(capsys.readouterr().err) == is_scanned
        expected = [[b"\xff" * (n + 1), n, f"café {n}"] for n in range(2)]
        assert [source._target_values(index) for index in range(len(source))] == expected


def test_a_tar_keeps_its_offsets_for_both_layouts(tmp_path, capsys):
    paths = write_shards(tmp_path, "tar")
    for is_scanned in (True, False):
        assert scans(capsys, paths) == is_scanned
        assert native.ShardSource(paths, "jpg", "__folder__").classes == ["part-0", "part-1"]
        assert bool(capsys.readouterr().err) == is_scanned


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", WRITERS)
def test_threads_forks_and_copies_read_alike(tmp_path, kind):
    source = native.ShardSource(write_shards(tmp_path, kind), "jpg", "cls")
    expected = [row["jpg"] for row in rows_of(range(11))]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(source._read_one, list(range(11)) * 5)) == expected * 5
    assert pickle.loads(pickle.dumps(source))._read(range(11)) == expected
    if not (child := os.fork()):
        try:
            os._exit(source._read(range(11)) != expected)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
