import io

import numpy as np
import pytest
from PIL import Image, ImageFile

import native
from native import host
from native.host._batch import decode_windows
from native.host._calls import Kernels
from native.host._kernels import jobs
from native.host._windows import one_window
from tests.images import noise, photo

ENCODINGS = {
    "444": {"subsampling": 0},
    "422": {"subsampling": 1},
    "420": {"subsampling": 2},
    "restarts": {"restart_marker_blocks": 3},
    "progressive": {"progressive": True},
}


def jpeg(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels.squeeze()).save(file, "JPEG", quality=90, **options)
    return file.getvalue()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_rows_that_are_asked_for_are_pillows(encoding, channels):
    data = jpeg(noise(83, 37, channels), **ENCODINGS[encoding])
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    for rows in range(1, 84):
        out = np.empty((1, rows, 37, 3), np.uint8)
        assert not decode_windows([data], one_window((0, 0, rows, 37)), out)
        np.testing.assert_array_equal(out[0], expected[:rows])


def centre(path, *first):
    return native.Pipeline(native.ImageFileSource([path]), [*first, native.CenterCrop(8)], 1).step()["image"][
        0
    ]


def test_a_plain_jpeg_is_decoded_once_and_in_part(tmp_path, monkeypatch):
    (tmp_path / "a.jpg").write_bytes(jpeg(noise(200, 40)))
    expected, asked, decode = np.asarray(Image.open(tmp_path / "a.jpg")), [], Kernels.decode

    def noting(kernels, table, *rest):
        asked.append((*table[jobs.OUT_HEIGHT], *table[jobs.OUT_WIDTH]))
        return decode(kernels, table, *rest)

    monkeypatch.setattr(Kernels, "decode", noting)
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    np.testing.assert_array_equal(centre(tmp_path / "a.jpg"), expected[96:104, 16:24])
    assert asked == [(8, 8)]


@pytest.mark.parametrize("damage", ["cut", "marker"])
@pytest.mark.parametrize("first", [[], [native.ToTensor()]], ids=["levels", "floats"])
def test_damage_below_the_wanted_rows_is_still_an_error(tmp_path, damage, first):
    data, path = jpeg(noise(200, 40)), tmp_path / "a.jpg"
    path.write_bytes(data[:-500] if damage == "cut" else data[:-500] + b"\xff\xc0\x00\x02" + data[-496:])
    with pytest.raises(OSError) as whole:
        host.open_rgb(path)
    with pytest.raises(whole.type, match=r"a\.jpg"):
        centre(path, *first)


@pytest.fixture(params=["kernels", "pillow"])
def resizer(request, monkeypatch):
    if request.param == "pillow":
        monkeypatch.setattr("native.host._compiled.current", lambda: None)


CHAINS = {
    "resized crop": lambda: [native.RandomResizedCrop(16, scale=(0.05, 0.5))],
    "as a tensor": lambda: [native.PILToTensor(), native.RandomResizedCrop(16, eight_bit=True)],
    "crop": lambda: [native.RandomCrop(16)],
    "padded crop": lambda: [native.RandomCrop(16, padding=9, padding_mode="reflect")],
    "short image": lambda: [native.RandomCrop(120, pad_if_needed=True)],
    "centre": lambda: [native.CenterCrop(16)],
    "flipped first": lambda: [native.RandomVerticalFlip(), native.CenterCrop(16)],
    "shrunk": lambda: [native.Resize(20), native.CenterCrop(16)],
    "enlarged": lambda: [native.Resize(130), native.CenterCrop((31, 130))],
    "same size": lambda: [native.Resize(60), native.CenterCrop(16)],
    "oversize crop": lambda: [native.Resize(12), native.CenterCrop(16)],
    "crop, resize, crop": lambda: [native.RandomCrop(50), native.Resize((33, 21)), native.RandomCrop(16)],
    "two resizes": lambda: [native.Resize(40), native.RandomResizedCrop(16, interpolation="lanczos")],
    "no try fits": lambda: [native.RandomResizedCrop(16, scale=(0.9, 1), ratio=(5, 6))],
    "some too short": lambda: [native.CenterCrop(80), native.Resize(16, "nearest")],
    "floats first": lambda: [native.ToTensor(), native.Resize(50), native.RandomCrop(40)],
    "floats later": lambda: [native.Resize(50), native.ToTensor(), native.RandomCrop(40)],
    "floats, no resize": lambda: [native.ToDtype(np.float32, scale=True), native.CenterCrop(80)],
    "floats, some of that size": lambda: [native.ToTensor(), native.Resize(70), native.CenterCrop(40)],
    "normalized first": lambda: [
        native.ConvertImageDtype(np.float32),
        native.Normalize((0.1, 0.5, 0.9), (0.2, 0.3, 0.4)),
        native.RandomResizedCrop(30, interpolation="bicubic", antialias=False),
    ],
    "normalized later": lambda: [
        native.ToTensor(),
        native.Resize(40),
        native.Normalize(0.5, 0.3),
        native.CenterCrop(30),
    ],
    "nearest floats": lambda: [native.ToTensor(), native.Resize(40, "nearest"), native.RandomCrop(30)],
    "a v1 tensor": lambda: [native.PILToTensor(), native.Resize(40), native.RandomCrop(30)],
    "no antialiasing": lambda: [
        native.PILToTensor(),
        native.RandomResizedCrop(40, antialias=False, eight_bit=True),
    ],
    "bicubic": lambda: [native.Resize(20, "bicubic"), native.CenterCrop(16)],
}


@pytest.mark.parametrize("name", CHAINS)
def test_windows_give_the_pixels_of_the_plain_steps(tmp_path, name, resizer):
    paths = [tmp_path / f"{number}.jpg" for number in range(6)]
    for number, path in enumerate(paths):
        path.write_bytes(
            jpeg(noise(60 + 31 * number, 101 - 7 * number) if number % 2 else photo(60 + 31 * number, 70))
        )
    steps = CHAINS[name]()
    batch = next(native.Pipeline(native.ImageFileSource(paths), steps, 6).load([range(6)], seed=3))["image"]
    for row, path in enumerate(paths):
        sample, key = {"image": np.array(host.open_rgb(path))}, native.Key.of(3).child(0).child(row)
        for place, step in enumerate(steps):
            sample = step._run(sample, key.child(place), native._core.modes.ONE)
        np.testing.assert_array_equal(batch[row], sample["image"].array)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
def test_a_pil_image_is_resized_by_pillows_arithmetic(mode, interpolation, resizer):
    image = Image.fromarray(photo(90, 130)).convert(mode)
    expected = image.resize((70, 50), host.RESAMPLING[interpolation])
    assert host.resize_image(image, (50, 70), interpolation) == expected
