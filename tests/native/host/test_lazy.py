import copy
import io
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps, JpegImagePlugin

from benchmarks.fuzz_png import file_of
from native.host import ImageCache, _lazy, open_rgb
from native.host._lazy import lazy_images
from native.host._pending import sources
from tests.native.host.test_decode import FILES, encoded, pillow, saved


@pytest.fixture(autouse=True)
def small_images_are_lazy_too(monkeypatch):
    monkeypatch.setattr(_lazy, "_LEAST_AREA", 0)


def box(image, rng):
    (left, right), (top, bottom) = (sorted(rng.sample(range(side + 1), 2)) for side in image.size)
    return left, top, right, bottom


def size(rng):
    return rng.randint(1, 70), rng.randint(1, 70)


def closed(image, rng):
    view = image.convert("RGB")
    image.close()
    return view


def left_by_with(image, rng):
    with image:
        return image.convert("RGB")


LAZY_STEPS = [
    lambda image, rng: image.convert("RGB"),
    lambda image, rng: image.crop(box(image, rng)),
    lambda image, rng: image.resize(size(rng), rng.choice([None, 2, *Image.Resampling])),
    lambda image, rng: image.copy(),
]
OTHER_STEPS = [
    closed,
    left_by_with,
    lambda image, rng: image.convert(rng.choice(["L", "RGBA", "P", "HSV", None, "nonsense"])),
    lambda image, rng: image.convert(mode="RGB", matrix=(0, 1, 0, 0) * 3),
    lambda image, rng: image.crop(
        rng.choice([None, (-3, 2, 90, 9), (1.5, 2.5, 7.5, 9), (2, 2, 2, 5), (5, 5, 1, 1)])
    ),
    lambda image, rng: image.crop(box=np.array(box(image, rng))),
    lambda image, rng: image.resize(
        rng.choice([image.size, [9, 8], (0, 3), (2.0, 3), np.array([4, 5]), (1, 2, 3)])
    ),
    lambda image, rng: image.resize(size(rng), rng.choice(["bilinear", 99, 1.0])),
    lambda image, rng: image.resize(
        size=size(rng), box=box(image, rng), reducing_gap=rng.choice([None, 1.5])
    ),
    lambda image, rng: image.thumbnail(size(rng)),
    lambda image, rng: image.draft(rng.choice(["L", "RGB", "YCbCr"]), size(rng)),
    lambda image, rng: image.reduce(2),
    lambda image, rng: image.rotate(rng.choice([0, 30, 90])),
    lambda image, rng: image.transpose(rng.choice(list(Image.Transpose))),
    lambda image, rng: image.transform((9, 9), Image.Transform.AFFINE, (1, 0.2, 0, 0, 1, 0)),
    lambda image, rng: image.filter(ImageFilter.GaussianBlur(1)),
    lambda image, rng: image.point(lambda value: 255 - value),
    lambda image, rng: image.split()[-1],
    lambda image, rng: image.quantize(4),
    lambda image, rng: image.putpixel((0, 0), 7),
    lambda image, rng: image.putalpha(9),
    lambda image, rng: image.paste(200, box(image, rng)),
    lambda image, rng: image.frombytes(bytes(image.width * image.height * 4)),
    lambda image, rng: image.load().__setitem__((0, 0), 3),
    lambda image, rng: image.info.update(note=rng.random()),
    lambda image, rng: image.verify(),
    lambda image, rng: (image.getpalette(), image.palette and image.palette.tobytes()),
    lambda image, rng: image.putpalette(rng.randbytes(30)),
    lambda image, rng: (image.text, image.tell()),
    lambda image, rng: ImageDraw.Draw(image).line(box(image, rng), 99),
    lambda image, rng: ImageOps.exif_transpose(image, in_place=rng.random() < 0.5),
    lambda image, rng: ImageOps.fit(image, size(rng)),
    lambda image, rng: ImageEnhance.Contrast(image).enhance(0.5),
    lambda image, rng: (canvas := Image.new("RGB", (20, 20))).paste(image) or canvas,
    lambda image, rng: Image.blend(image, image.convert(image.mode), 0.3),
    lambda image, rng: rng.choice([copy.copy, copy.deepcopy])(image),
    lambda image, rng: pickle.loads(pickle.dumps(image)),
    # With no dtype, a closed image of Pillow 11.0 would become an array of one object, which is an address.
    lambda image, rng: np.array(image, np.uint8).tobytes(),
    lambda image, rng: image.tobytes("raw", "BGR"),
    lambda image, rng: image.save(file := io.BytesIO(), rng.choice(["JPEG", "PNG"])) or file.getvalue(),
    lambda image, rng: (image.getextrema(), image.getbbox(), image.histogram(), image.getpixel((0, 0))),
    lambda image, rng: (
        dict(image.getexif()),
        image.getbands(),
        bool(image.readonly),
        image.has_transparency_data,
    ),
    lambda image, rng: (image == image.copy(), image.copy() == image.copy(), image != 3),
    lambda image, rng: repr(image).split(" at ")[0],
]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error)


def described(image):
    pixels = outcome(lambda: (image.load() and None, image.tobytes()))
    return pixels, image.mode, image.size, image.format, image.info, type(image), sorted(vars(image))


def play(data, seed):
    """What a random program sees, and then every image that it made."""
    rng, images, seen = random.Random(seed), [Image.open(io.BytesIO(data))], []
    for _ in range(6):
        step = rng.choice(LAZY_STEPS if rng.random() < 0.6 else OTHER_STEPS)
        result = outcome(step, rng.choice([images[-1], rng.choice(images)]), rng)
        (images if isinstance(result, Image.Image) else seen).append(result)
    return seen, [described(image) for image in images]


@pytest.mark.parametrize("kind", ["420", "444", "grey", "exif 6", "progressive", "mpo", "cut"])
def test_random_programs_cannot_tell_a_lazy_image_from_a_plain_one(kind):
    data = encoded()[:-200] if kind == "cut" else FILES[kind]()
    for seed in range(60 if kind in ("progressive", "mpo", "cut") else 400):
        expected = play(data, seed)
        with lazy_images():
            assert play(data, seed) == expected, seed


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize(
    "kind", ["RGB", "RGBA", "L", "LA", "P", "1", "clear P", "clear RGB", "text last", "cut"]
)
def test_random_programs_cannot_tell_a_lazy_png_from_a_plain_one(kind):
    options = {"clear P": {"transparency": b"\1\2"}, "clear RGB": {"transparency": (1, 2, 3)}}.get(kind, {})
    data = encoded("RGB" if kind in ("text last", "cut") else kind.split()[-1], "PNG", **options)
    if kind in ("text last", "cut"):
        data = data[:-200] if kind == "cut" else data[:-12] + file_of([(b"tEXt", b"a\0b")])[8:] + data[-12:]
    for seed in range(120):
        expected = play(data, seed)
        with lazy_images():
            assert play(data, seed) == expected, seed


@pytest.fixture
def decoded(monkeypatch):
    """The crop of each decode that lazy images ask for."""
    crops, real = [], sources._decode
    monkeypatch.setattr(
        sources, "_decode", lambda *args: crops.append(list(args[0][0].window)) or real(*args)
    )
    return crops


@pytest.mark.parametrize("read", [open_rgb, lambda path: Image.open(path).convert("RGB")])
def test_only_the_window_is_decoded_and_the_file_is_no_longer_needed(tmp_path, decoded, read):
    path = saved(tmp_path, encoded())
    expected = Image.fromarray(pillow(path)).crop((4, 3, 30, 20)).resize((9, 8)).crop((1, 1, 5, 5))
    with lazy_images():
        image = read(path)
        path.write_bytes(b"")
        view = image.crop((4, 3, 30, 20)).resize((9, 8)).crop((1, 1, 5, 5))
        assert decoded == [] and np.array_equal(view, expected) and np.array_equal(view.copy(), expected)
    assert decoded == [[3, 4, 17, 26]]


def test_many_views_decode_the_photo_once_more_at_most(decoded):
    with lazy_images():
        image = Image.open(io.BytesIO(encoded())).convert("RGB")
        for top in range(10):
            image.crop((0, top, 51, top + 20)).load()
    assert decoded == [[0, 0, 20, 51], [1, 0, 20, 51], [0, 0, 37, 51]]


def test_a_damaged_file_fails_where_it_always_did():
    with lazy_images():
        image = Image.open(io.BytesIO(encoded()[:-200]))
        with pytest.raises(OSError, match="truncated"):
            image.convert("RGB")


def test_pillow_is_unchanged_outside_on_other_threads_and_with_the_switch_off(monkeypatch):
    def is_plain():
        return type(Image.open(io.BytesIO(encoded()))) is JpegImagePlugin.JpegImageFile

    with lazy_images(), ThreadPoolExecutor(1) as pool:
        assert not is_plain() and pool.submit(is_plain).result()
    assert is_plain()
    monkeypatch.setenv("DATARAX_COMPAT_LAZY_IMAGES", "0")
    with lazy_images():
        assert is_plain()


def test_drawing_on_a_cached_image_leaves_the_cache_alone(tmp_path):
    path = saved(tmp_path, encoded())
    with ImageCache().serving(), lazy_images():
        for _ in range(3):
            image = open_rgb(path)
            assert np.array_equal(image.resize((9, 9)), Image.fromarray(pillow(path)).resize((9, 9)))
            image.paste(0, (0, 0, 20, 20))


def test_threads_that_load_one_image_at_once_all_get_its_pixels():
    expected = Image.open(io.BytesIO(data := encoded(size=(200, 200)))).convert("RGB").getextrema()
    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            with lazy_images():
                image = Image.open(io.BytesIO(data)).convert("RGB")
            assert list(pool.map(Image.Image.getextrema, [image] * 4)) == [expected] * 4
