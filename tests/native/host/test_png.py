import io
import random
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.fuzz_png import KINDS, file_of, generated_chunks
from native.host import _batch, _lazy, _png, decode_planes, open_image
from native.host._jpeg_index import hold_index
from native.host._lazy import lazy_images, pending_behind
from native.host._windows import one_window
from tests.native.host.test_batch import assert_decoded
from tests.native.host.test_decode import encoded, saved


@pytest.fixture(autouse=True)
def small_images_are_lazy_too(monkeypatch):
    monkeypatch.setattr(_lazy, "_LEAST_AREA", 0)
    monkeypatch.setattr(_png, "LEAST_BYTES", 0)


@pytest.mark.parametrize(("colour", "depth"), KINDS)
def test_the_codec_takes_every_kind_before_and_after_the_index_knows_it(colour, depth):
    rng, index = random.Random(2), _batch.JpegIndex(limit=1 << 16)
    sizes = [(1, 1), (1, 70), (50, 1), (9, 11), (33, 47), (40, 64)] * 2
    files = [file_of(generated_chunks(rng, colour, depth, size)) for size in sizes]
    for _ in range(3):
        assert_decoded(_png.decode, files, rng, index)
    assert 10 <= len(index) <= len(files)


def test_paeth_is_right_for_ties_and_extremes():
    levels = np.array([0, 1, 2, 3, 4, 6, 85, 127, 128, 170, 253, 254, 255], np.uint8)
    left, above, corner = np.array(np.meshgrid(levels, levels, levels)).reshape(3, -1)
    # In each pair of rows, the last pixel is the prediction itself.
    rows = np.stack([0 * left, corner, above, 0 * left + 4, left - corner, 0 * left], axis=1)
    header = (2).to_bytes(4) + (2 * len(left)).to_bytes(4) + bytes([8, 0, 0, 0, 0])
    data = file_of([(b"IHDR", header), (b"IDAT", zlib.compress(rows.tobytes())), (b"IEND", b"")])
    out = np.zeros((1, 2 * len(left), 2, 1), np.uint8)
    assert _png.decode([data], one_window((0, 0, *out.shape[1:3])), out, None) == []
    np.testing.assert_array_equal(out[0, ..., 0], Image.open(io.BytesIO(data)))


@pytest.mark.filterwarnings("ignore:Palette images")
def test_pngsuite_gives_pillows_pixels_on_every_route(real_data):
    paths, rng, taken = sorted(real_data.glob("pngsuite/*.png")), random.Random(0), 0
    for path in paths:
        with Image.open(path) as image:
            own, rgb, data = np.array(image), np.array(image.convert("RGB")), path.read_bytes()
        with lazy_images():
            np.testing.assert_array_equal(np.array(open_image(path)), own, path.name, strict=True)
            np.testing.assert_array_equal(open_image(path).convert("RGB"), rgb, path.name)
        out = np.zeros((1, *rgb.shape), np.uint8)
        if not _png.decode([data], one_window((0, 0, *rgb.shape[:2])), out, None):
            np.testing.assert_array_equal(out[0], rgb, path.name)
            assert_decoded(_batch.decode_windows, [data] * 3, rng, None)
            taken += 1
    assert taken > len(paths) / 2


def test_a_file_that_is_known_to_be_sound_is_inflated_only_down_to_the_window(tmp_path, monkeypatch):
    # No other test has this stream, which the process's index might otherwise know already.
    path, lengths, real = saved(tmp_path, encoded(format="PNG", compress_level=1)), [], _png.Png.rows
    monkeypatch.setattr(_png.Png, "rows", lambda *args: lengths.append(len(rows := real(*args))) or rows)
    expected, table = Image.open(io.BytesIO(path.read_bytes())).crop((4, 3, 30, 20)), hold_index()
    for _ in range(3):
        with lazy_images():
            np.testing.assert_array_equal(Image.open(path).convert("RGB").crop((4, 3, 30, 20)), expected)
    assert table is not None and lengths[::2] == [37 * 154, 20 * 154]


def test_damage_below_the_window_is_pillows_error_in_every_epoch():
    data, index = bytearray(encoded(format="PNG")), _batch.JpegIndex(limit=1 << 16)
    out = np.zeros((1, 4, 4, 3), np.uint8)
    assert _batch.decode_windows([bytes(data)], one_window((0, 0, 4, 4)), out, index) == []
    data[-60:-20] = b"\xff" * 40
    for _ in range(2):
        assert _batch.decode_windows([bytes(data)], one_window((0, 0, 4, 4)), out, index) == [0]
        with lazy_images(), pytest.raises(OSError):
            Image.open(io.BytesIO(data)).convert("RGB")


@pytest.mark.parametrize("mode", ["P", "L"])
def test_a_mask_is_pending_with_its_own_values(tmp_path, mode):
    expected = np.array(Image.open(io.BytesIO(data := encoded(mode, "PNG"))))
    with lazy_images():
        for image in (Image.open(io.BytesIO(data)), open_image(saved(tmp_path, data))):
            pending = pending_behind(image, ("L", "P"))
            assert not isinstance(pending.work, np.ndarray)
            np.testing.assert_array_equal(pending.pixels()[..., 0], expected)
    np.testing.assert_array_equal(decode_planes(data)[0], expected)


@pytest.mark.parametrize("channels", [None, 1, 2, 3, 4])
def test_decoding_bytes_gives_the_same_planes_with_and_without_the_codec(monkeypatch, channels):
    files = [file_of(generated_chunks(random.Random(4), *kind, (9, 11))) for kind in KINDS]
    found = [decode_planes(data, channels) for data in files]
    monkeypatch.setattr(_png, "LEAST_BYTES", 1 << 30)
    for planes, data in zip(found, files, strict=True):
        np.testing.assert_array_equal(planes, decode_planes(data, channels), strict=True)


def test_a_window_that_pillow_might_resize_in_another_order():
    data = encoded(format="PNG", size=(303, 3))
    expected = Image.open(io.BytesIO(data)).resize((2, 50))
    with lazy_images():
        np.testing.assert_array_equal(Image.open(io.BytesIO(data)).resize((2, 50)), expected)


@pytest.mark.slow
def test_damaged_files_stay_in_bounds_and_give_pillows_pixels_or_its_error():
    command = [sys.executable, "-m", "benchmarks.fuzz_png", "--count", "2500"]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert run.returncode == 0 and "accepted again" in run.stdout, run.stdout + run.stderr
