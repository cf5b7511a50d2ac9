import io
import itertools
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.fuzz_jpeg import LAYOUTS, generated_jpeg, random_outputs, random_windows
from native.host import _batch, _calls
from native.host._jpeg import decode as decode_jpegs
from native.host._windows import one_window
from tests.native.host.test_cache import in_a_fork
from tests.native.host.test_decode import FILES, encoded


def pillows(data, windows, row, size):
    (top, left, height, width), (rows, columns), (down, across) = (part[row] for part in windows[:3])
    resample = Image.Resampling[windows.interpolation.removesuffix("-exact").upper()]
    image = Image.open(io.BytesIO(data)).convert("RGB").crop((left, top, left + width, top + height))
    image = image if windows.pillow else image.resize((columns, height), resample)
    return np.asarray(image.resize((columns, rows), resample))[down:, across:][: size[0], : size[1]]


def assert_decoded(decode, files, rng, index, most=40):
    windows, kept = random_windows(rng, _batch.image_sizes(files).tolist(), most)
    out = random_outputs(rng, kept)
    assert decode(files, windows, out, index) == []
    for row, data in enumerate(files):
        np.testing.assert_array_equal(out[row], pillows(data, windows, row, kept[row]), str(row))


def test_a_chunk_of_files_gives_pillows_windows_and_leaves_the_bad_rows(tmp_path, either_way):
    paths = [tmp_path / name for name in ("420", "png", "cut", "gone")]
    for path, data in zip(paths, [FILES["420"](), FILES["png"](), FILES["420"]()[:-300]], strict=False):
        path.write_bytes(data)
    buffers = _batch.read_files(paths)
    assert _batch.image_sizes(buffers).tolist() == [[37, 51]] * 3 + [[0, 0]]
    rows = [np.tile(row, (4, 1)) for row in ([3, 4, 30, 40], [20, 21], [1, 2])]
    windows, out = _batch.Windows(*rows, "bicubic", True), np.zeros((4, 16, 17, 3), np.uint8)
    assert _batch.decode_windows(buffers, windows, out) == [2, 3]
    for row in (0, 1):
        np.testing.assert_array_equal(out[row], pillows(buffers[row], windows, row, (16, 17)))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda data: np.frombuffer(data, np.uint8)])
def test_every_format_is_decoded_from_any_buffer(kind, either_way):
    files = [kind(make()) for make in FILES.values()] + [kind(encoded("RGB", "PNG", (150, 160)))] * 6
    assert_decoded(_batch.decode_windows, files, random.Random(0), None)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "options", [{}, {"optimize": True}, {"restart_marker_blocks": 3}, {"restart_marker_rows": 1}], ids=str
)
def test_the_kernels_take_every_baseline_jpeg_with_and_without_marks(layout, options):
    rng, index = random.Random(1), _batch.JpegIndex(limit=1 << 20)
    sizes = [(1, 5), (2, 300), (90, 5), (8, 8), (16, 16), (17, 33), (15, 31), (97, 130), (64, 200)]
    files = [
        generated_jpeg(rng, layout, size, quality=quality, comment=str(quality), **options)
        for size, quality in itertools.product(sizes, (10, 85, 100))
    ]
    for _ in range(3):
        assert_decoded(decode_jpegs, files, rng, index)
        assert len(index) == len(files)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_windows_that_touch_each_edge_of_an_mcu_or_of_the_image(layout):
    data = generated_jpeg(random.Random(5), layout, (35, 50), quality=95)
    whole, index = np.asarray(Image.open(io.BytesIO(data)).convert("RGB")), _batch.JpegIndex(limit=1 << 20)
    edges = [0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 34]
    spans = (itertools.combinations([*edges, *ends], 2) for ends in ([35], [48, 49, 50]))
    boxes = np.array([(t, left, b - t, r - left) for (t, b), (left, r) in itertools.product(*spans)])
    out = [np.zeros((*box[2:], 3), np.uint8) for box in boxes]
    windows = _batch.Windows(boxes, boxes[:, 2:], 0 * boxes[:, 2:], "bilinear", True)
    assert decode_jpegs([data] * len(boxes), windows, out, index) == []
    for (top, left, height, width), found in zip(boxes, out, strict=True):
        assert np.array_equal(found, whole[top : top + height, left : left + width]), (top, left, found.shape)


@pytest.mark.parametrize("layout", ["grey", "420"])
def test_only_a_grey_jpeg_is_decoded_to_one_channel(layout):
    data, out = generated_jpeg(random.Random(5), layout, (35, 50)), np.zeros((1, 9, 40, 1), np.uint8)
    left = decode_jpegs([data], one_window((3, 5, 30, 41), (9, 40)), out, None)
    assert left == ([] if layout == "grey" else [0])
    expected = Image.open(io.BytesIO(data)).crop((5, 3, 46, 33)).resize((40, 9), Image.Resampling.BILINEAR)
    assert left or np.array_equal(out[0, ..., 0], expected)


def test_real_photos_are_taken_by_threads_and_cost_under_4_kb_each(real_data):
    files = _batch.read_files(sorted(real_data.glob("photos/*/*"))[::3])
    index = _batch.JpegIndex(limit=1 << 24)
    with ThreadPoolExecutor(4) as pool:
        for seed in range(2):
            chunks = [files[start : start + 8] for start in range(0, len(files), 8)]
            rngs = [random.Random(100 * seed + number) for number in range(len(chunks))]
            list(
                pool.map(lambda part, rng: assert_decoded(decode_jpegs, part, rng, index, 256), chunks, rngs)
            )
    assert len(index) == len(files) and index.nbytes < 4000 * len(files)


def test_a_photo_larger_than_the_scratch_memory_that_is_kept():
    Image.linear_gradient("L").resize((4000, 3000)).save(file := io.BytesIO(), "JPEG")
    windows, out = one_window((0, 0, 3000, 4000), (30, 40)), np.zeros((1, 30, 40, 3), np.uint8)
    assert decode_jpegs([file.getvalue()], windows, out, None) == []
    np.testing.assert_array_equal(out[0], pillows(file.getvalue(), windows, 0, (30, 40)))


def test_a_fork_has_scratch_memory_of_its_own():
    memory = _calls._Scratch().memory
    memory.fill(1)
    in_a_fork(lambda: memory.fill(2))()
    assert (memory == 1).all()


@pytest.mark.parametrize(
    "segment",
    [b"\xff\xe2\0\x0eICC_PROFILE\0", b"\xff\xed\0\x16Photoshop 3.0\x008BIM\0\0", b"\xff\xee\0\7Adobe"],
)
def test_metadata_that_pillow_fails_on_is_pillows_error(segment):
    data = (plain := encoded())[:2] + segment + plain[2:]
    with pytest.raises(OSError):
        Image.open(io.BytesIO(data))
    assert _batch.decode_windows([data], one_window((0, 0, 8, 8)), np.zeros((1, 8, 8, 3), np.uint8)) == [0]
    with pytest.raises(OSError, match="the name"):
        _batch.decode_rgb(data, "the name")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_images_that_should_warn_are_left(monkeypatch, either_way):
    Image.fromarray(np.full((9, 9), 999, np.uint16)).save(wide := io.BytesIO(), "PNG")
    files = [wide.getvalue(), encoded("P", "PNG", (9, 9), transparency=b"\1\2"), encoded()]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 37 * 51 - 1)
    assert _batch.image_sizes(files).tolist() == [[9, 9], [9, 9], [0, 0]]
    windows = _batch.Windows(*(part.repeat(3, 0) for part in one_window((0, 0, 8, 8))[:3]), "box", True)
    assert _batch.decode_windows(files, windows, np.zeros((3, 8, 8, 3), np.uint8)) == [0, 1, 2]


@pytest.mark.parametrize(
    "windows",
    [
        one_window((30, 0, 8, 8)),
        one_window((0, -1, 8, 8)),
        one_window((0, 0, 0, 8), (8, 8)),
        one_window((0, 0, 8, 8), (9, 9), (0, 2)),
    ],
)
def test_a_window_outside_its_image_is_an_error(windows, either_way):
    out = np.zeros((1, 8, 8, 3), np.uint8)
    with pytest.raises(ValueError, match="outside its image of 37 x 51"):
        _batch.decode_windows([encoded()], windows, out)
    with pytest.raises(ValueError, match="outside its image of 37 x 51"):
        _batch.resize_windows([np.zeros((37, 51, 3), np.uint8)], windows, out)


@pytest.mark.parametrize(
    "out",
    [np.zeros((1, 8, 8, 1), np.uint8), np.zeros((1, 8, 8, 3)), np.zeros((1, 8, 16, 3), np.uint8)[:, :, ::2]],
)
def test_an_output_that_the_kernels_would_overrun_is_an_error(out):
    with pytest.raises(ValueError, match="must be writable, contiguous"):
        _batch.decode_windows([encoded()], one_window((0, 0, 8, 8)), out)


@pytest.mark.slow
def test_damaged_files_and_marks_stay_in_bounds_and_give_pillows_pixels():
    command = [sys.executable, "-m", "benchmarks.fuzz_jpeg", "--count", "8000"]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert run.returncode == 0 and "accepted from marks" in run.stdout, run.stdout + run.stderr
