import io

import numpy as np
import pytest
from PIL import Image

import native
from native import host
from native.host import _decode, _resize
from tests.images import difference, noise, photo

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
def test_the_rows_that_are_asked_for_are_pillows(tmp_path, encoding, channels):
    path = tmp_path / "a.jpg"
    path.write_bytes(jpeg(noise(83, 37, channels), **ENCODINGS[encoding]))
    expected = np.asarray(Image.open(path).convert("RGB"))
    for rows in range(1, 84):
        pixels = host.start_rgb(path, lambda size, rows=rows: rows)()
        assert pixels.shape == expected.shape and (pixels[:rows] == expected[:rows]).all()


def test_a_plain_jpeg_is_decoded_once_and_in_part(tmp_path, monkeypatch):
    (tmp_path / "a.jpg").write_bytes(jpeg(noise(200, 40)))
    expected = host.read_rgb(tmp_path / "a.jpg")
    monkeypatch.setattr(_decode, "fast_rgb", None)
    assert (host.start_rgb(tmp_path / "a.jpg", lambda size: 8)()[:8] == expected[:8]).all()


@pytest.mark.parametrize("damage", ["cut", "marker"])
def test_damage_below_the_wanted_rows_is_still_an_error(tmp_path, damage):
    data, path = jpeg(noise(200, 40)), tmp_path / "a.jpg"
    path.write_bytes(data[:-500] if damage == "cut" else data[:-500] + b"\xff\xc0\x00\x02" + data[-496:])
    with pytest.raises(OSError) as whole:
        host.read_rgb(path)
    with pytest.raises(whole.type, match=r"a\.jpg"):
        host.start_rgb(path, lambda size: 8)()


@pytest.fixture(params=["simd", "pillow"])
def resizer(request, monkeypatch):
    if request.param == "pillow":
        monkeypatch.setattr(_resize, "_resizers", None)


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
    "bicubic": lambda: [native.Resize(20, "bicubic"), native.CenterCrop(16)],
}


@pytest.mark.parametrize("name", CHAINS)
def test_the_short_cuts_give_the_pixels_of_the_plain_steps(tmp_path, name, resizer):
    paths = [tmp_path / f"{number}.jpg" for number in range(6)]
    for number, path in enumerate(paths):
        path.write_bytes(
            jpeg(noise(60 + 31 * number, 101 - 7 * number) if number % 2 else photo(60 + 31 * number, 70))
        )
    steps = CHAINS[name]()
    batch = next(native.Pipeline(native.ImageFileSource(paths), steps, 6).load([range(6)], seed=3))["image"]
    for row, path in enumerate(paths):
        sample, key = {"image": host.read_rgb(path)}, native.Key.of(3).child(0).child(row)
        for place, step in enumerate(steps):
            with host.simd_resizing():
                sample = step._run(sample, key.child(place), native._core.modes.ONE)
        error = difference(batch[row], sample["image"].array)
        assert error.max() <= (name in ("shrunk", "same size")) and error.mean() < 0.01


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
def test_a_pil_image_is_resized_by_pillow_unless_simd_is_asked_for(mode, interpolation, resizer):
    image = Image.fromarray(photo(90, 130)).convert(mode)
    expected = image.resize((70, 50), host.RESAMPLING[interpolation])
    assert host.resize_image(image, (50, 70), interpolation) == expected
    with host.simd_resizing():
        quick = host.resize_image(image, (50, 70), interpolation)
    assert quick.mode == mode and difference(quick, expected).max() <= 2
