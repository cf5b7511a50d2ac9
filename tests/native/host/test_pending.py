import functools
import io
import itertools
import pickle

import numpy as np
import pytest
from PIL import Image

from native import functional as F
from native.functional._recording import pending_of_pillow
from native.host import _lazy, _plain_images
from native.host._lazy import lazy_images
from native.host._pending import sources
from native.host._pending.image import stack_pixels
from tests.images import noise, photo
from tests.native.host.test_decode import encoded

SIZE = (24, 20)


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """The crops that each call of the decoder is given."""
    monkeypatch.setattr(_lazy, "_LEAST_AREA", 0)
    crops, real = [], sources._decode
    monkeypatch.setattr(
        sources, "_decode", lambda *args: crops.append([list(read.window) for read in args[0]]) or real(*args)
    )
    return crops


def opened(**options):
    return Image.open(io.BytesIO(encoded(**options))).convert("RGB")


def window(left, resample=Image.Resampling.BILINEAR, size=SIZE):
    return opened().crop((left, 2, left + 30, 31)).resize(size, resample)


def stacked(images, planar=True):
    pixels, mirrored = stack_pixels(images, np.zeros, planar)
    return np.where(mirrored[:, None, None, None], pixels[:, :, ::-1], pixels)


@pytest.mark.parametrize("planar", [False, True])
def test_a_batch_of_photos_is_decoded_in_one_call_whichever_are_flipped(calls, planar):
    def images():
        return [F.flip_horizontal(window(left)) if left % 2 else window(left) for left in range(5)]

    with lazy_images():
        waiting = list(map(pending_of_pillow, images()))
    assert calls == []
    np.testing.assert_array_equal(stacked(waiting, planar), images())
    assert list(map(len, calls)) == [5]


def test_every_kind_of_source_keeps_its_row():
    def images():
        small = [Image.fromarray(noise(*SIZE[::-1], seed=seed)) for seed in range(2)]
        bright = F.adjust_brightness(window(2), 1.5)
        return [window(0), small[0], window(1, Image.Resampling.BICUBIC), bright, small[1], window(3)]

    with lazy_images():
        waiting = list(map(pending_of_pillow, images()))
    waiting[5].pixels()
    np.testing.assert_array_equal(stacked(waiting), images())


def test_a_crop_of_a_padded_and_recoloured_photo_decodes_only_what_it_keeps(calls):
    def image():
        changed = F.flip_horizontal(F.adjust_hue(opened(size=(200, 200)), 0.2))
        return F.crop(F.pad(changed, (500, 500, 500, 500), (1, 2, 3)), 480, 650, 50, 90)

    with lazy_images():
        pixels = np.asarray(image())
    assert calls == [[[0, 0, 30, 50]]]
    np.testing.assert_array_equal(pixels, image())


def test_contrast_reads_all_of_the_photo_that_a_later_crop_cuts(calls):
    def image():
        return F.crop(F.adjust_contrast(opened(size=(200, 200)), 0.2), 5, 5, 9, 9)

    with lazy_images():
        pixels = np.asarray(image())
    assert calls == [[[0, 0, 200, 200]]]
    np.testing.assert_array_equal(pixels, image())


@pytest.mark.parametrize("make", [window, lambda _: Image.fromarray(noise(5, 7)[..., 0])])
def test_a_later_edit_to_the_image_does_not_show(make):
    with lazy_images():
        waiting = pending_of_pillow(image := make(0))
        image.paste(0, (0, 0, 4, 4))
        image.close()
    for pixels in (stacked([waiting] * 2)[1], pickle.loads(pickle.dumps(waiting)).pixels(), waiting.pixels()):
        np.testing.assert_array_equal(pixels, np.atleast_3d(make(0)), strict=True)


def test_pixels_that_are_stacked_in_every_epoch_are_not_decoded_in_every_epoch(calls):
    with lazy_images():
        waiting = [pending_of_pillow(window(0))]
    for _ in range(5):
        np.testing.assert_array_equal(stacked(waiting), [window(0)])
    assert len(calls) == 2


@pytest.mark.parametrize(
    "shrink", [lambda image: image.resize((9, 8)), lambda image: image.crop((0, 0, 9, 8))]
)
@pytest.mark.parametrize("is_decoded", [False, True])
def test_an_image_that_outlives_its_batch_holds_only_its_own_pixels(shrink, is_decoded):
    with lazy_images():
        whole = opened()
        assert not is_decoded or np.asarray(whole).size
        kept = shrink(whole)
    pixels = _lazy.pending_behind(kept).work
    assert (pixels if pixels.base is None else pixels.base).nbytes == 9 * 8 * 3


@pytest.mark.parametrize("convert", [False, True])
def test_a_pending_image_has_a_type_that_compares_and_looks_up_as_pillows(convert):
    def image():
        file = Image.open(io.BytesIO(encoded()))
        return file.convert("RGB") if convert else file

    plain = type(image())
    with lazy_images():
        kind = type(waiting := image())
    assert kind is not plain and kind == plain and plain == kind and {plain: 1}[kind] and kind in (plain,)
    assert waiting.__class__ is plain and repr(kind) == repr(plain) and isinstance(image(), kind)
    assert pickle.loads(pickle.dumps(kind)) is plain and kind != Image.ImageTransformHandler


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("box", [(2, 3, 9, 7), (-4, -1, 30, 40), (50, 50, 52, 53)])
def test_a_plain_images_short_cuts_give_what_pillows_methods_give(mode, box):
    image, flip = Image.fromarray(photo(12, 14)).convert(mode), Image.Transpose.FLIP_LEFT_RIGHT
    cropped = _plain_images.cropped(image, box[1], box[0], box[3] - box[1], box[2] - box[0])
    for ours, pillows in [
        (cropped, image.crop(box)),
        (_plain_images.flipped(image, flip), image.transpose(flip)),
    ]:
        assert ours == pillows and vars(ours) | {"_im": None} == vars(pillows) | {"_im": None}


STEPS = [
    lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    lambda image: image.transpose(Image.Transpose.FLIP_TOP_BOTTOM),
    lambda image: image.crop((1, 2, image.width - 4, image.height - 1)),
    lambda image: image.crop((-3, 1, image.width - 1, image.height + 2)),
    lambda image: image.resize((image.width + 3, image.height - 2)),
    lambda image: F.adjust_brightness(image, 1.2),
    lambda image: F.adjust_contrast(image, 1.3),
    F.equalize,
]


@pytest.mark.parametrize("first", range(len(STEPS)))
def test_steps_in_every_order_pull_the_window_that_pillow_keeps(first):
    data = encoded()
    for rest in itertools.product(STEPS, repeat=3):

        def run(steps=(STEPS[first], *rest)):
            return functools.reduce(
                lambda image, step: step(image), steps, Image.open(io.BytesIO(data)).convert("RGB")
            )

        with lazy_images():
            (found,) = stacked([pending_of_pillow(run())])
        np.testing.assert_array_equal(found, np.asarray(run()))
