"""Shards behind a URL."""

import itertools
import os
import pickle
import threading
import time
import zipfile

import numpy as np
import pytest

import native
from native._sources.shards import read_ahead, remote, shard, source
from native._sources.shards.block_cache import BlockCache
from tests.native.sources.shards.writers import WRITERS, assert_is_sample, encoded, rows_of, write_shards

COUNTS, WINDOW = (60, 60), 24_000


@pytest.fixture(autouse=True)
def small(monkeypatch):
    """Scales the sizes and pauses down to the test's files."""
    monkeypatch.setattr(shard, "BLOCK_BYTES", 8192)
    monkeypatch.setattr(source, "_SCRATCH_BYTES", 4 * WINDOW)
    monkeypatch.setattr(read_ahead, "_BYTES_AHEAD", WINDOW)
    monkeypatch.setattr(remote, "_PAUSES_S", (0.001,) * 8)
    yield
    settle()


def settle():
    # A thread may start another, so joining those that are there now is not enough.
    while any(thread.name == "shard-read-ahead" for thread in threading.enumerate()):
        time.sleep(0.005)


def opened(server, kind="tar", counts=COUNTS, **options):
    """The source, and the shards' bytes."""
    if not (paths := sorted(server.folder.glob(f"part-?.{kind}"))):
        paths = write_shards(server.folder, kind, counts)
    shards = native.ShardSource(f"{server.url}part-{{0..1}}.{kind}", "jpg", "cls", **options)
    server.sent.clear()
    return shards, sum(path.stat().st_size for path in paths)


def block_order(shards, seed=0, readers=None):
    everything = np.arange(len(shards))
    return shards._block_order(
        everything, everything * 0 if readers is None else readers, slice(None), WINDOW, seed
    )


def read(shards, order):
    assert [shards._read_one(index) for index in order] == [encoded(index) for index in order]
    settle()


@pytest.mark.filterwarnings("error:These shards")
@pytest.mark.parametrize("kind", WRITERS)
def test_an_epoch_by_blocks_reads_each_byte_about_once(server, kind):
    shards, size = opened(server, kind)
    read(shards, block_order(shards).tolist())
    assert sum(server.sent) <= 1.2 * size
    assert len(server.sent) <= len(shards._blocks.sizes) + 2
    assert shards._ahead._cache.nbytes <= 4 * WINDOW
    assert_is_sample(shards[7], 7)


@pytest.mark.parametrize("planned", [True, False])
def test_blocks_are_fetched_before_they_are_wanted(server, planned):
    shards, _ = opened(server)
    order = block_order(shards).tolist() if planned else range(len(shards))
    read(shards, order[:6])
    server.faults = itertools.repeat(403)
    read(shards, order[6:11])
    assert len(set(shards._blocks.of(order[6:11])) - set(shards._blocks.of(order[:6]))) > 0


def test_a_process_fetches_only_its_own_blocks(server):
    shards, size = opened(server)
    readers = np.arange(len(shards)) // 4 % 2
    read(shards, block_order(shards, readers=readers)[readers == 1].tolist())
    assert sum(server.sent) <= 1.2 * size / 2


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_share_their_downloads_and_a_later_plan(server):
    shards, size = opened(server, cache_limit=10**7)
    read(shards, [0])
    order = block_order(pickle.loads(pickle.dumps(shards))).tolist()
    children = []
    for worker in range(2):
        if not (child := os.fork()):
            try:
                read(shards, order[worker::2])
                os._exit(shards._ahead._state().plan.windows is None)
            finally:
                os._exit(2)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]
    assert sum(server.sent) <= size


def test_a_scattered_order_warns_and_asks_for_single_samples(server):
    shards, size = opened(server)
    order = np.random.default_rng(0).permutation(len(shards)).tolist()
    with pytest.warns(UserWarning, match="remote.*BlockShuffleSampler") as caught:
        read(shards, order)
    assert len(caught) == 1
    assert sum(server.sent) <= size


@pytest.mark.parametrize("kind", ["snappy.parquet", "parquet"])
def test_a_scattered_order_warns_of_local_files_only_if_they_decode_in_groups(
    tmp_path, monkeypatch, recwarn, kind
):
    monkeypatch.setattr(source, "_DECODED_BYTES", WINDOW)
    shards = native.ShardSource(write_shards(tmp_path, kind, COUNTS), "jpg")
    read(shards, np.random.default_rng(0).permutation(len(shards)).tolist())
    assert sum("BlockShuffleSampler" in str(each.message) for each in recwarn) == (kind != "parquet")


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_delays_dropped_connections_and_503s_are_ridden_out(server, kind):
    server.delay = 0.003
    server.faults = itertools.cycle(
        [503, 503, None, "hang up", None, None, "break off", None, 429, None, None]
    )
    shards, _ = opened(server, kind, (15, 15))
    read(shards, block_order(shards).tolist())


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [
        (503, OSError, r"in 9 tries \(HTTP status 503"),
        (403, OSError, r"\(HTTP status 403"),
        (404, FileNotFoundError, r"\(no such file"),
    ],
)
def test_a_lasting_failure_names_the_shard(server, status, error, message):
    shards, _ = opened(server)
    server.faults = itertools.repeat(status)
    for attempt in (lambda: shards[0], lambda: opened(server)):
        with pytest.raises(error, match=rf"part-0\.tar {message}"):
            attempt()


def test_a_server_without_ranges_is_named(server):
    server.ranges = False
    with pytest.raises(OSError, match="ignores Range requests"):
        opened(server)


def test_a_signature_stays_out_of_errors(server):
    with pytest.raises(FileNotFoundError, match=r"none\.tar\?id=1 \(no such file"):
        native.ShardSource(f"{server.url}none.tar?id=1&X-Amz-Signature=secret", "jpg")


@pytest.mark.parametrize("etags", [True, False])
def test_a_changed_shard_of_the_same_size_is_noticed(server, monkeypatch, etags):
    server.etags = etags
    shards, size = opened(server, counts=(2, 2))
    (server.folder / "part-0.tar").write_bytes(WRITERS["tar"](rows_of([1, 0])))
    monkeypatch.setattr(remote, "_RECHECK_S", 0)
    with pytest.raises(OSError, match="has changed since it was opened"):
        shards[0]
    shards, new_size = opened(server)
    assert new_size == size
    assert_is_sample(shards[0], 1)


def test_a_cache_serves_later_runs(server, tmp_path):
    read(opened(server, cache_dir=tmp_path / "kept")[0], range(120))
    read(opened(server, cache_dir=tmp_path / "kept")[0], range(120))
    assert server.sent == []


def test_a_cache_keeps_to_its_limit(server, tmp_path):
    shards, _ = opened(server, cache_dir=tmp_path / "kept", cache_limit=3 * WINDOW)
    read(shards, range(120))
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("kept/*/*.block")) <= 3 * WINDOW
    with pytest.raises(ValueError, match=f"Raise it to {4 * WINDOW}"):
        shards._check_window(WINDOW)


def test_a_cache_that_cannot_be_written_warns(server, tmp_path):
    shards, _ = opened(server, cache_dir=tmp_path / "kept")
    (tmp_path / "kept/blocks-v1").write_text("a file in the way")
    with pytest.warns(UserWarning, match="Cannot keep blocks"):
        read(shards, [0, 50])


def test_a_cache_of_version_1_is_read(server, tmp_path):
    shards, _ = opened(server)
    file = shards._shards[0].file
    file.name, file.stamp, file.blocks = "s3://b/a.tar", "9 v", np.array([[2, 7]])
    file._cache = BlockCache(str(tmp_path), 100)
    (tmp_path / "blocks-v1").mkdir()
    (tmp_path / "blocks-v1/0c48a7b6eb91672264763d8d6db8ee01.block").write_bytes(b"23456")
    assert file.read(3, 2) == b"34"


def test_the_temporary_folder_goes_with_the_source_and_a_copy_makes_its_own(server):
    shards, _ = opened(server)
    folder, copy = shards._ahead._scratch.path, pickle.loads(pickle.dumps(shards))
    del shards
    assert not os.path.exists(folder)
    read(copy, [0, 1])
    assert copy._ahead._cache.nbytes > 0


def test_other_file_systems_list_their_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in write_shards(tmp_path, "parquet")[::-1]:
            archive.write(path, path.name)
    assert_is_sample(native.ShardSource(f"zip://*.parquet::{tmp_path}/all.zip", "jpg", "cls")[6], 6)
