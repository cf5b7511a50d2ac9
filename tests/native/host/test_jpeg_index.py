import pickle
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fuzz_jpeg import generated_jpeg
from native.host import ImageCache, _jpeg_index
from native.host._calls import encoded_jobs
from native.host._jpeg import decode as decode_jpegs
from native.host._jpeg_index import JpegIndex
from tests.native.host.test_batch import assert_decoded
from tests.native.host.test_cache import in_a_fork

FIXTURE = Path(__file__).with_name("jpeg_index_v1")
STORED = Path("jpeg-index-1")


def files(first=0, count=4):
    seeds = range(first, first + count)
    return [generated_jpeg(random.Random(seed), "420", (70, 90), comment=str(seed)) for seed in seeds]


def decode(index, files, seed=0):
    assert_decoded(decode_jpegs, files, random.Random(seed), index)


def stored(folder):
    return [(folder / STORED / name).read_bytes() for name in ("index.bin", "pixels.bin")]


def test_the_stored_format_is_that_of_the_version_1_fixture(tmp_path):
    photos = [path.read_bytes() for path in sorted(FIXTURE.glob("*.jpg"))]
    decode(JpegIndex(tmp_path / "new", 1 << 20), photos)
    assert stored(tmp_path / "new") == stored(FIXTURE)
    old = shutil.copytree(FIXTURE, tmp_path / "old")
    for seed in range(5):
        decode(index := JpegIndex(old, 1 << 20), photos, seed)
        assert len(index) == len(photos) == 2 and stored(old) == stored(FIXTURE)


def test_a_later_run_takes_its_marks_from_the_directory(tmp_path, kernels, monkeypatch):
    decode(JpegIndex(tmp_path, 1 << 20), files())
    index, known, real = pickle.loads(pickle.dumps(JpegIndex(tmp_path, 1 << 20))), [], kernels.decode
    monkeypatch.setattr(kernels, "decode", lambda *args: known.append(len(index)) or real(*args))
    decode(index, files(), seed=1)
    assert known == [4] and len(index) == 4


def test_a_cache_directory_gets_the_marks_that_were_already_in_memory(tmp_path):
    _held = _jpeg_index.hold_index()
    decode(_jpeg_index.default_index(), files())
    decode(ImageCache(tmp_path)._jpeg_index, files())
    assert len(JpegIndex(tmp_path)._store) == 4


@pytest.mark.parametrize("name", ["index.bin", "pixels.bin"])
def test_damage_to_the_directory_costs_only_time(tmp_path, name):
    photos, rng = files(), random.Random(0)
    decode(JpegIndex(tmp_path, 1 << 20), photos)
    data = (path := tmp_path / STORED / name).read_bytes()
    for seed in range(40):
        at = rng.randrange(len(data) if seed else 8)
        path.write_bytes(data[:at] + rng.randbytes(3) + data[at + 3 :] * (seed % 4 != 1))
        decode(JpegIndex(tmp_path, 1 << 20), photos, seed)


def test_forks_share_marks_both_ways():
    index = JpegIndex(limit=1 << 20)
    decode(index, files(0))
    for join in [in_a_fork(lambda first=first: decode(index, files(0) + files(first))) for first in (4, 8)]:
        join()
    assert len(index) == 12
    decode(index, files(0, 12))
    assert len(index) == 12


def test_the_default_index_is_shared_though_only_a_fork_has_used_it(monkeypatch):
    monkeypatch.setattr(_jpeg_index, "_held", lambda: None)
    held = _jpeg_index.hold_index()
    in_a_fork(lambda: decode(_jpeg_index.default_index(), files()))()
    assert len(_jpeg_index.default_index()) == 4
    del held
    assert len(_jpeg_index.default_index()) == 0


@pytest.mark.parametrize("limit", [0, 300])
def test_photos_past_the_limit_are_still_decoded(limit, monkeypatch):
    monkeypatch.setattr(_jpeg_index, "_held", lambda: None)
    monkeypatch.setenv(_jpeg_index.LIMIT_VARIABLE, str(limit))
    index, _held = JpegIndex(), _jpeg_index.hold_index()
    for seed in range(2):
        decode(index, files(0, 12), seed)
    assert index.nbytes <= index.limit == limit and len(index) < 12 and bool(len(index)) == bool(limit)


def test_a_bad_limit_is_named(monkeypatch):
    monkeypatch.setattr(_jpeg_index, "_held", lambda: None)
    monkeypatch.setenv(_jpeg_index.LIMIT_VARIABLE, "4GB")
    with pytest.raises(ValueError, match=r"DATARAX_COMPAT_JPEG_INDEX_LIMIT .* '4GB'"):
        _jpeg_index.hold_index()
    with pytest.raises(ValueError, match="number of bytes"):
        JpegIndex(limit=-1)


def test_every_bit_of_a_file_changes_its_key(kernels):
    data = np.frombuffer(random.Random(0).randbytes(150), np.uint8)
    changed = data ^ np.packbits(np.eye(8 * len(data), dtype=np.uint8), axis=1)
    keys = np.array(JpegIndex(limit=8)._memory.look_up(kernels, encoded_jobs(changed)))[:, 0]
    assert len(set(keys & 0xFFFFFFFF)) == len(set(keys >> 32)) == len(changed)
