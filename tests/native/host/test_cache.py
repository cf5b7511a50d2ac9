import errno
import fcntl
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from native.host import ImageCache, _cache, _image_info, _store

FIXTURE = Path(__file__).with_name("cache_v1")


def pixels(number):
    return (np.arange(6 * (number + 1), dtype=np.uint8) + number).reshape(2, -1, 3)


def open_store(folder):
    descriptors = (os.open(folder / name, os.O_RDWR | os.O_CREAT) for name in ("index.bin", "pixels.bin"))
    return _store.Store(*descriptors, str(folder / "index.bin"))


def key(number):
    return bytes([number] * 16)


def load(cache, number):
    """The pixels for a recipe, and whether they had to be made."""
    made = []
    found, _ = cache.load(__file__, str(number), lambda: made.append(1) or (pixels(number), True))
    np.testing.assert_array_equal(found, pixels(number), strict=True)
    return bool(made)


def test_a_stored_version_1_cache_opens_whole(tmp_path):
    store = open_store(shutil.copytree(FIXTURE, tmp_path / "copy"))
    assert len(store) == 4
    for number in range(3):
        np.testing.assert_array_equal(store.get(key(number))[0], pixels(number), strict=True)
    floats, mark = store.get(key(3))
    assert (floats.tolist(), floats.dtype, mark, store.get(key(0))[1]) == ([[[0.5]]], np.float32, False, True)


def test_the_key_of_a_file_is_part_of_the_format(monkeypatch):
    cache, keys = ImageCache(), []
    monkeypatch.setattr(cache._store, "get", lambda key: keys.append(key.hex()) or (None, True))
    status = type("Status", (), {"st_size": 1, "st_mtime_ns": 2, "st_ctime_ns": 3})
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path: status)
        cache.load("/photos/a.jpg", "recipe", None)
    assert keys == ["0a4cfd06d7ecde1fcffd42cc6f06fb3e"]


@given(st.data())
def test_damage_costs_only_time_or_is_an_error_that_names_the_file(draw):
    with tempfile.TemporaryDirectory() as temporary:
        folder = shutil.copytree(FIXTURE, Path(temporary) / "copy")
        path = folder / draw.draw(st.sampled_from(["index.bin", "pixels.bin"]))
        data = path.read_bytes()
        at, junk = draw.draw(st.integers(0, len(data))), draw.draw(st.binary(max_size=9))
        path.write_bytes(data[:at] + junk + (data[at + len(junk) :] if draw.draw(st.booleans()) else b""))
        try:
            store = open_store(folder)
        except ValueError as error:
            assert str(path) in str(error) and at < 12
            return
        for number in range(3):
            if store.get(key(number)) is None:
                store.put(key(number), pixels(number), True, 10**6)
            np.testing.assert_array_equal(store.get(key(number))[0], pixels(number), strict=True)


def test_a_later_version_is_refused(tmp_path):
    (tmp_path / "index.bin").write_bytes(b"dxcache\n\x02\0\0\0")
    with pytest.raises(ValueError, match=r"index.bin has version 2"):
        ImageCache(tmp_path)


@pytest.mark.parametrize("writes", [0, 1])
def test_a_full_disk_costs_a_warning_and_loses_nothing(tmp_path, monkeypatch, writes):
    cache, real, done = ImageCache(tmp_path), os.pwrite, []
    load(cache, 0)

    def fill_up(descriptor, data, offset):
        if len(done) == writes:
            real(descriptor, data[:5], offset)
            raise OSError(errno.ENOSPC, "No space left on device")
        done.append(1)
        return real(descriptor, data, offset)

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="No space") as caught:
        patch.setattr(os, "pwrite", fill_up)
        assert [load(cache, number) for number in (1, 2, 0)] == [True, True, False]
    assert len(caught) == 1
    assert [load(ImageCache(tmp_path), number) for number in (0, 1, 1)] == [False, True, False]


def test_a_pickled_cache_shares_the_memory():
    cache = ImageCache()
    clone = pickle.loads(pickle.dumps(cache))
    assert [load(cache, 1), load(clone, 1), load(clone, 2), load(cache, 2)] == [True, False, True, False]


def test_two_processes_write_at_once_and_one_is_killed(tmp_path):
    script = f"""
import itertools, numpy as np
from native.host import ImageCache
cache = ImageCache({str(tmp_path)!r})
for number in itertools.count():
    cache.load({__file__!r}, f"other {{number}}", lambda: (np.full((9, 9, 3), number % 251, "u1"), True))
    if number == 50:
        print(flush=True)
"""
    cache = ImageCache(tmp_path)
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert all(load(cache, number) for number in range(40))
        other.kill()
    reopened = ImageCache(tmp_path)
    assert not any(load(reopened, number) for number in range(40))
    for number in range(len(reopened) - 40):
        assert (reopened.load(__file__, f"other {number}", None)[0] == number % 251).all()


def in_a_fork(function):
    """Starts `function` in a fork, and returns what waits for it to succeed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        process = multiprocessing.get_context("fork").Process(target=function)
        process.start()

    def join():
        process.join(60)
        assert process.exitcode == 0

    return join


def test_a_header_of_zeros_is_mended(tmp_path):
    load(ImageCache(tmp_path), 0)
    with open(tmp_path / "index.bin", "r+b") as file:
        file.write(bytes(12))
    assert [load(ImageCache(tmp_path), number) for number in (0, 1, 1)] == [False, True, False]
    assert (tmp_path / "index.bin").read_bytes().startswith(b"dxcache\n\1")


@pytest.mark.parametrize("name", ["index.bin", "pixels.bin"])
@pytest.mark.parametrize("content", [b"", bytes(999), b"other" * 99])
def test_a_file_that_is_replaced_during_a_run_costs_only_time(tmp_path, name, content):
    cache = ImageCache(tmp_path)
    assert [load(cache, number) for number in (3, 4, 3, 4)] == [True, True, False, False]
    held, _ = cache.load(__file__, "3", None)
    (tmp_path / name).write_bytes(content)
    assert [load(cache, number) for number in (4, 3, 4, 3)] == [True, True, False, False]
    np.testing.assert_array_equal(held, pixels(3))


@pytest.mark.parametrize("locks", [True, False])
def test_forks_that_write_at_once_never_get_each_others_pixels(tmp_path, monkeypatch, locks):
    if not locks:
        monkeypatch.setattr(fcntl, "flock", lambda *args: None)
    cache = ImageCache("memory" if locks else tmp_path)

    def fill(first):
        for number in [*range(first, 250, 2)] * 2:
            load(cache, number)

    for join in [in_a_fork(lambda first=first: fill(first)) for first in (0, 1)]:
        join()
    decoded_again = sum(load(cache, number) for number in range(250))
    assert not (locks and decoded_again)


def test_opening_a_large_cache_takes_no_private_memory_for_each_image(tmp_path):
    bodies = (_store._BODY.pack(os.urandom(16), 0, 1, 1, 1, b"|u1", True, 0) for _ in range(40_000))
    records = b"".join(_store._RECORD.pack(body, zlib.crc32(body)) for body in bodies)
    (tmp_path / "index.bin").write_bytes(b"dxcache\n\1\0\0\0" + records)
    tracemalloc.start()
    cache = ImageCache(tmp_path)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 40_000 and len(cache) == 40_000


def test_caches_in_memory_share_the_default_limit(monkeypatch):
    monkeypatch.setattr(_cache, "_in_memory", {})
    monkeypatch.setattr(_cache, "memory_for_rank", lambda: 2400)
    first, second, own = ImageCache(), ImageCache(), ImageCache(limit=900)
    assert [load(cache, 99) for cache in (first, second, own) * 2] == [True] * 3 + [False, True, False]
    del first, own
    assert [load(second, 99), load(second, 99)] == [True, False]


def test_windows_is_told_that_it_has_no_cache(monkeypatch):
    monkeypatch.delattr(os, "pread")
    with pytest.raises(NotImplementedError, match="Linux or macOS"):
        ImageCache()


def test_info_that_names_other_code_is_neither_kept_nor_run(tmp_path):
    assert not _image_info.pack({"path": tmp_path}).size
    assert _image_info.unpack(np.frombuffer(b"cos\ngetcwd\n(tR.", np.int8)) is None


def test_info_of_version_1_is_read():
    stored = b"\x80\x05\x95\x10\x00\x00\x00\x00\x00\x00\x00}\x94\x8c\x03dpi\x94KHKH\x86\x94s."
    assert _image_info.VERSION == 1
    assert _image_info.unpack(np.frombuffer(stored, np.int8)) == {"dpi": (72, 72)}
