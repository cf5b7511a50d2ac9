import io
import struct
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
from PIL import Image, ImageFile, UnidentifiedImageError

from native import ImageFileSource
from native.host import _decode, open_rgb
from tests.images import noise, photo


def read_rgb(path):
    return ImageFileSource([path])[0]["image"]


readers = pytest.mark.parametrize("read", [read_rgb, open_rgb])


def encoded(mode="RGB", format="JPEG", size=(37, 51), **options):
    file = io.BytesIO()
    Image.fromarray(photo(*size) ^ (noise(*size) >> 3)).convert(mode).save(file, format, **options)
    return file.getvalue()


def saved(tmp_path, data):
    path = tmp_path / "my photo é.jpg"
    path.write_bytes(data)
    return path


def pillow(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def rotated_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


FILES = {
    "444": lambda: encoded(subsampling=0),
    "422": lambda: encoded(subsampling=1),
    "420": lambda: encoded(subsampling=2),
    "one pixel": lambda: encoded(size=(1, 1)),
    "narrow": lambda: encoded(size=(40, 3)),
    "progressive": lambda: encoded(progressive=True),
    "grey": lambda: encoded("L"),
    "rgb coded": lambda: encoded(keep_rgb=True),
    "cmyk": lambda: encoded("CMYK"),
    "exif 6": lambda: encoded(exif=rotated_exif()),
    "stray bytes": lambda: encoded().replace(b"\xff\xdb", b"\0\1\2\xff\xdb", 1),
    "trailing bytes": lambda: encoded() + b"more",
    "mpo": lambda: encoded(format="MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))]),
    "png": lambda: encoded("RGBA", "PNG"),
    "gif": lambda: encoded("P", "GIF"),
    "bmp": lambda: encoded("1", "BMP"),
    "webp": lambda: encoded(format="WEBP"),
}


@pytest.mark.parametrize("kind", FILES)
def test_pixels_are_pillows_whatever_the_name_says(tmp_path, kind, either_way):
    path = saved(tmp_path, FILES[kind]())
    pixels = read_rgb(path)
    np.testing.assert_array_equal(pixels, pillow(path), strict=True)
    np.testing.assert_array_equal(open_rgb(path), pixels, strict=True)
    assert pixels.flags.c_contiguous and pixels.flags.writeable


@pytest.mark.parametrize("kind", ["420", "grey", "trailing bytes"])
def test_ordinary_jpegs_do_not_go_through_pillow(tmp_path, monkeypatch, kind):
    path = saved(tmp_path, FILES[kind]())
    monkeypatch.delattr(Image, "open")
    assert read_rgb(path).shape == (37, 51, 3)


@pytest.mark.parametrize(
    "pattern", ["pngsuite/*.png", "exif/*.jpg", "photos/n01[4-7]*/*", "coco/val2017/*1.jpg"]
)
@pytest.mark.filterwarnings("ignore:.*(clips them|Transparency)")
def test_real_files_give_pillows_pixels(real_data, pattern):
    paths = list(real_data.glob(pattern))
    assert paths
    for path in paths:
        np.testing.assert_array_equal(read_rgb(path), pillow(path), str(path), strict=True)


@readers
@pytest.mark.parametrize("kind", ["420", "progressive", "png"])
def test_half_a_file_is_an_error_unless_pillow_is_told_to_load_it(tmp_path, monkeypatch, read, kind):
    data = FILES[kind]()
    path = saved(tmp_path, data[: len(data) * 3 // 4])
    with pytest.raises(OSError, match=r"my photo é\.jpg.*LOAD_TRUNCATED_IMAGES"):
        read(path)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    np.testing.assert_array_equal(read(path), pillow(path))


@readers
@pytest.mark.parametrize("data", [b"", b"<html>404</html>", b"\xff\xd8\xff"])
def test_a_file_that_is_no_image_is_named(tmp_path, read, data):
    with pytest.raises(UnidentifiedImageError, match=r"my photo é\.jpg.*Replace or remove"):
        read(saved(tmp_path, data))


@readers
def test_a_missing_file_is_named(tmp_path, read):
    with pytest.raises(FileNotFoundError, match=r"gone\.jpg"):
        read(tmp_path / "gone.jpg")


@readers
def test_a_huge_header_is_refused_before_allocation(tmp_path, read):
    path = saved(tmp_path, encoded().replace(struct.pack(">HH", 37, 51), struct.pack(">HH", 60000, 60000), 1))
    tracemalloc.start()
    try:
        with pytest.raises(Image.DecompressionBombError, match=r"my photo.*MAX_IMAGE_PIXELS, now \d+"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@readers
def test_the_pixel_limit_is_read_at_each_call(tmp_path, monkeypatch, read):
    path = saved(tmp_path, encoded())
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 37 * 51 - 1)
    with pytest.warns(Image.DecompressionBombWarning):
        read(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    np.testing.assert_array_equal(read(path), pillow(path))


@readers
def test_clipping_16_bits_warns_once(tmp_path, monkeypatch, read):
    monkeypatch.setattr(_decode, "_clip_warning", threading.Lock())
    for name, value in [("low", 200), ("high", 40000), ("higher", 50000)]:
        Image.fromarray(np.full((2, 2), value, np.uint16)).save(tmp_path / f"{name}.png")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        peaks = [np.max(read(tmp_path / f"{name}.png")) for name in ("low", "high", "higher")]
    assert peaks == [200, 255, 255]
    assert len(caught) == 1 and "high.png has values up to 40000" in str(caught[0].message)


@pytest.mark.parametrize("kind", ["420", "progressive", "grey"])
def test_a_damaged_jpeg_gives_pillows_pixels_or_pillows_refusal(tmp_path, kind):
    data, rng = FILES[kind](), np.random.default_rng(0)
    for _ in range(150):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] ^= 1 << int(rng.integers(8))
        path = saved(tmp_path, damaged)
        try:
            expected = pillow(path)
        except OSError:
            with pytest.raises(OSError, match="my photo"):
                read_rgb(path)
        else:
            np.testing.assert_array_equal(read_rgb(path), expected)
