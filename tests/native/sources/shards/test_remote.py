"""Shards behind a URL."""

import concurrent.futures
import gc
import itertools
import os
import pickle
import tempfile
import threading
import time
import traceback
import zipfile

import numpy as np
import pytest

import native
from datarax_compat.utils.data import BlockShuffleSampler
from native._sources.shards import read_ahead, retrying, shard, source
from native._sources.shards.block_cache import Block
from native._sources.shards.block_folder import BlockFolder
from native._sources.shards.block_ring import BlockRing
from native._sources.shards.scratch import Scratch
from native.host._threads import ThreadPool
from tests.native.sources.shards.writers import WRITERS, assert_is_sample, encoded, rows_of, write_shards

COUNTS, WINDOW = (60, 60), 24_000


@pytest.fixture(autouse=True)
def small(monkeypatch):
    """Scales the sizes and pauses down to the test's files."""
    monkeypatch.setattr(shard, "BLOCK_BYTES", 8192)
    monkeypatch.setattr(read_ahead, "_SCRATCH_BYTES", 4 * WINDOW)
    monkeypatch.setattr(read_ahead, "_BYTES_AHEAD", WINDOW)
    monkeypatch.setattr(retrying, "_PAUSES_S", (0.001,) * 8)
    submit = ThreadPool.submit
    monkeypatch.setattr(ThreadPool, "submit", lambda *given: FETCHES.append(each := submit(*given)) or each)
    yield
    settle()


FETCHES = []


def settle():
    concurrent.futures.wait(FETCHES)
    FETCHES.clear()


def folder_of(shards):
    return shards._ahead._announcements._file._scratch.path


def bytes_held(shards):
    """Less the table at the file's start."""
    return os.path.getsize(f"{folder_of(shards)}/blocks") - 8 * (2 + len(shards._blocks.sizes))


def opened(server, kind="tar", counts=COUNTS, **options):
    """The source, and the shards' bytes."""
    if not (paths := sorted(server.folder.glob(f"part-?.{kind}"))):
        paths = write_shards(server.folder, kind, counts)
    shards = native.ShardSource(f"{server.url}part-{{0..1}}.{kind}", "jpg", "cls", **options)
    server.sent.clear()
    return shards, sum(path.stat().st_size for path in paths)


class Dataset:
    def __init__(self, shards):
        self._source = shards

    def __len__(self):
        return len(self._source)


def block_order(shards, **options):
    return iter(BlockShuffleSampler(Dataset(shards), WINDOW, seed=0, **options))


def read(shards, order):
    for index in order:
        assert shards._read_one(index) == encoded(index)
        settle()


@pytest.mark.filterwarnings("error:These shards")
@pytest.mark.parametrize("kind", WRITERS)
def test_an_epoch_by_blocks_reads_each_byte_about_once(server, kind):
    shards, size = opened(server, kind)
    read(shards, block_order(shards))
    assert sum(server.sent) <= 1.2 * size
    assert len(server.sent) <= len(shards._blocks.sizes) + 2
    assert bytes_held(shards) <= 4 * WINDOW
    assert_is_sample(shards[7], 7)


@pytest.mark.parametrize("planned", [True, False])
def test_blocks_are_fetched_before_they_are_wanted(server, planned):
    shards, _ = opened(server)
    order = block_order(shards) if planned else iter(range(len(shards)))
    read(shards, first := list(itertools.islice(order, 6)))
    server.faults = itertools.repeat(403)
    read(shards, later := list(itertools.islice(order, 5)))
    assert set(shards._blocks.of(later)) - set(shards._blocks.of(first))


def test_a_process_fetches_only_its_own_blocks(server):
    shards, size = opened(server)
    read(shards, block_order(shards, num_replicas=2, rank=1))
    assert sum(server.sent) <= 1.2 * size / 2


def forked(work):
    """Whether `work` ran without an error in a forked child."""
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_fetch_what_the_sampler_announced_however_far_ahead_it_is(server):
    shards, size = opened(server)
    sampler = block_order(shards)
    worker = pickle.loads(pickle.dumps(shards))
    order = list(sampler)
    assert server.sent == []
    for part in (order[:60], order[60:]):
        assert forked(lambda: read(worker, part))  # noqa: B023
    assert sum(server.sent) <= size and len(server.sent) == len(shards._blocks.sizes)
    # Nothing is announced any more, so a sample is asked for alone.
    server.sent.clear()
    read(shards, order[:1])
    assert server.sent == [len(encoded(order[0]))]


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
    read(shards, block_order(shards))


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
    server.asked.clear()
    for attempt in (lambda: shards[0], lambda: shards[-1], lambda: opened(server)):
        with pytest.raises(error, match=rf"part-[01]\.tar {message}") as caught:
            attempt()
        assert isinstance(caught.value, native.StorageError)
        # Once one read has given up, the next doesn't try as long again.
        assert len(server.asked) <= (9 if status == 503 else 2) or "HEAD" in str(server.asked)


def test_a_stalled_reply_is_asked_for_again_and_then_given_up(server, monkeypatch):
    assert retrying._LAST_TRY_S + retrying.STALL_S < 60
    monkeypatch.setattr(retrying, "STALL_S", 0.3)
    shards, _ = opened(server)
    server.faults = iter(["stall"])
    read(shards, [0])
    monkeypatch.setattr(retrying, "_LAST_TRY_S", 0.1)
    server.faults = itertools.repeat("stall")
    with pytest.raises(native.StorageError, match=r"part-0\.tar .*Timeout"):
        shards[50]


def test_a_server_without_ranges_is_named(server):
    server.ranges = False
    with pytest.raises(OSError, match="ignores Range requests"):
        opened(server)


@pytest.mark.parametrize("fault", [403, 404, 503, "hang up"])
@pytest.mark.parametrize("form", ["{}a.tar?name=a b&key=", "{}a.tar?", "{}*.tar?sig="])
def test_no_secret_reaches_a_traceback(server, fault, form):
    secret, server.faults = "hunter" + str(2**40), itertools.repeat(fault)
    url = form.format(server.url.replace("//", f"//me:{secret}@")) + secret
    with pytest.raises(OSError, match=r"127\.0\.0\.1") as caught:
        native.ShardSource(url, "jpg")
    assert secret not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    "query",
    [
        "X-Amz-Date={0}&X-Amz-Signature={0}",
        "X-Goog-Date={0}&X-Goog-Signature={0}",
        "Expires={0}&Key-Pair-Id={0}&Signature={0}%2F",
        "sv={0}&st={0}&se={0}&sp=r&sig={0}",
    ],
)
def test_a_signed_url_is_sent_as_given_and_keeps_what_is_stored_when_renewed(server, tmp_path, query):
    (server.folder / "a=b.tar").write_bytes(WRITERS["tar"](rows_of(range(3))))
    server.methods = ("GET",)
    for secret in ("first-secret", "second-secret"):
        server.sent.clear()
        path = f"a%3Db.tar?type=a%2Fb::c&{query.format(secret)}"
        read(native.ShardSource(server.url + path, "jpg", cache_dir=tmp_path / "cache/blocks"), range(3))
        assert server.asked[-1] == f"GET /{path}"
    assert server.sent == [1]
    stored = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert stored and not any(b"secret" in bytes(path) + path.read_bytes() for path in stored)


def test_urls_that_differ_only_in_their_query_are_different_files(server, monkeypatch):
    for n in range(2):
        (server.folder / str(n)).write_bytes(WRITERS["tar"](rows_of([n])))
        os.utime(server.folder / str(n), (0, 0))
    monkeypatch.setattr(server, "route", lambda request: request.path[-1])
    shards = native.ShardSource(server.url + "get?token={0,1}", "jpg", "cls")
    for n in range(2):
        assert_is_sample(shards[n], n)
    assert shards._describe(1).endswith("/get?... (files[1])")
    with pytest.raises(ValueError, match="2 times, which would repeat"):
        native.ShardSource(server.url + "get?sig={a,b}0", "jpg")


@pytest.mark.parametrize("etags", [True, False])
def test_every_read_is_of_the_version_that_was_opened(server, etags):
    server.etags = etags
    shards, size = opened(server, counts=(2, 2))
    (server.folder / "part-0.tar").write_bytes(WRITERS["tar"](rows_of([1, 0])))
    with pytest.raises(native.StorageError, match="has changed since it was opened"):
        shards[0]
    shards, new_size = opened(server)
    assert new_size == size
    assert_is_sample(shards[0], 1)


@pytest.mark.parametrize(
    "spoil",
    [lambda data: bytes(len(data)), lambda data: data[:99] + b"?" + data[100:], lambda data: data[:-50]],
)
def test_a_damaged_block_is_downloaded_again(server, tmp_path, spoil):
    read(opened(server, cache_dir=tmp_path / "kept")[0], range(20))
    for path in tmp_path.glob("kept/*/*.block"):
        path.write_bytes(spoil(path.read_bytes()))
    for is_downloaded in (True, False):
        read(opened(server, cache_dir=tmp_path / "kept")[0], range(20))
        assert bool(server.sent) == is_downloaded


def test_a_cache_serves_later_runs(server, tmp_path):
    read(opened(server, cache_dir=tmp_path / "kept")[0], range(120))
    read(opened(server, cache_dir=tmp_path / "kept")[0], range(120))
    assert server.sent == []


def test_a_cache_keeps_to_its_limit(server, tmp_path):
    shards, _ = opened(server, cache_dir=tmp_path / "kept", cache_limit=3 * WINDOW)
    read(shards, range(120))
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("kept/*/*.block")) <= 3 * WINDOW
    with pytest.raises(ValueError, match=f"Raise it to {4 * WINDOW}"):
        shards._make_room(WINDOW)


@pytest.mark.filterwarnings("ignore:Cannot keep blocks")
def test_a_temporary_folder_that_cannot_be_written_is_not_blamed_on_the_sampler(server, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.devnull)
    shards, _ = opened(server)
    with pytest.warns(UserWarning, match="Set TMPDIR") as seen:
        read(shards, block_order(shards))
    assert not [each for each in seen if "scattered" in str(each.message)]


def test_a_cache_that_cannot_be_written_warns(server, tmp_path):
    shards, _ = opened(server, cache_dir=tmp_path / "kept")
    (tmp_path / "kept/blocks-v1").write_text("a file in the way")
    with pytest.warns(UserWarning, match="Cannot keep blocks"):
        read(shards, [0, 50])


@pytest.mark.parametrize(
    ("stored", "is_used"),
    [(b"23456", True), (bytes(5), False), (b"23456\x93\x36\xa5\xf9dxblock\n\2\0\0\0", True)],
    ids=["version 1", "version 1 after a power cut", "version 2"],
)
def test_stored_blocks_of_each_version_are_read(tmp_path, stored, is_used):
    (tmp_path / "blocks-v1").mkdir()
    (tmp_path / "blocks-v1/0c48a7b6eb91672264763d8d6db8ee01.block").write_bytes(stored)
    cache, block = BlockFolder(tmp_path, 100), Block(0, "s3://b/a.tar\n9 v", 2, 7)
    cache.fill(block, lambda: [b"fre", b"sh"])
    assert cache.read(block, 1, 2) == (b"34" if is_used else b"re")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_ring_gives_a_blocks_own_bytes_or_none_while_others_write_over_it_and_it_grows():
    sizes = np.random.default_rng(0).integers(1, 3000, 200).tolist()
    blocks = [Block(number, "", 7, 7 + size) for number, size in enumerate(sizes)]
    contents = [np.random.default_rng(number).bytes(size) for number, size in enumerate(sizes)]
    ring = BlockRing(Scratch(), 6000, len(blocks), sum(sizes))

    def churn(seed):
        hits = 0
        for step, (new, old) in enumerate(np.random.default_rng(seed).integers(0, 20, (400, 2)).tolist()):
            ring.limit += 1000 * (step % 100 == 99)
            ring.fill(blocks[new], lambda data=contents[new]: [data[:9], data[9:]])
            for number in (new, old):
                data = ring.read(blocks[number], half := sizes[number] // 2, sizes[number] - half)
                assert data in (None, contents[number][half:])
                hits += data is not None
        assert 100 < hits < 800

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        others = pool.map(churn, [1, 2])
        assert forked(lambda: churn(0))
        list(others)


def test_a_block_that_is_wanted_again_is_not_the_next_to_go():
    ring, blocks = BlockRing(Scratch(), 80, 20, 200), [Block(number, "", 0, 10) for number in range(20)]
    order = [*range(8), 0, *range(8, 12)]
    downloads = [ring.fill(blocks[number], lambda n=number: [bytes([n] * 10)]) for number in order]
    assert downloads[8] is None and ring.read(blocks[0], 0, 2) == bytes(2)
    assert ring.read(blocks[1], 0, 2) is None


def test_the_threads_end_with_the_last_remote_source(server):
    gc.collect()
    before = set(threading.enumerate())
    shards, _ = opened(server)
    read(shards, range(9))
    started = [each for each in set(threading.enumerate()) - before if each.name == "native-pipeline"]
    del shards
    gc.collect()
    for thread in started:
        thread.join(10)
    assert started and not any(thread.is_alive() for thread in started)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_runs_blocks_are_cleared_by_the_next_and_a_live_runs_are_not(server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    live, _ = opened(server)
    kept = []
    assert forked(lambda: kept.append(opened(server)[0]))
    assert len(list(tmp_path.glob("datarax-compat-shards-*"))) == 2
    later, _ = opened(server)
    assert set(map(str, tmp_path.glob("datarax-compat-shards-*"))) == {
        folder_of(each) for each in (live, later)
    }


def test_the_temporary_folder_goes_with_the_source_and_a_copy_makes_its_own(server):
    shards, _ = opened(server)
    settle()
    folder, copy = folder_of(shards), pickle.loads(pickle.dumps(shards))
    del shards
    # A thread that has opened a shard lets go of it a moment after it gives its result.
    assert any(not os.path.exists(folder) or time.sleep(0.01) for _ in range(1000))
    read(copy, range(9))
    assert bytes_held(copy) > 0


def test_a_server_that_lists_its_files_takes_a_glob(server, monkeypatch):
    write_shards(server.folder, "tar")
    (server.folder / "index").write_text('<a href="part-1.tar">1</a> <a href="part-0.tar">0</a>')
    monkeypatch.setattr(server, "route", lambda request: request.path.rpartition("/")[2] or "index")
    assert_is_sample(native.ShardSource(server.url + "data/part-*.tar", "jpg", "cls")[7], 7)


def test_other_file_systems_list_their_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in write_shards(tmp_path, "parquet")[::-1]:
            archive.write(path, path.name)
    assert_is_sample(native.ShardSource(f"zip://*.parquet::{tmp_path}/all.zip", "jpg", "cls")[6], 6)
