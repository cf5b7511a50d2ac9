import io
import pickle

import numpy as np
import pytest
from PIL import Image

from native.host import _lazy, _views
from native.host._lazy import lazy_images
from native.host._unread import UnreadPixels, pixels_for_later, stack_pixels
from tests.images import noise
from tests.native.host.test_decode import encoded

SIZE = (24, 20)


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """How many photos each call of the decoder is given."""
    monkeypatch.setattr(_lazy, "_LEAST_AREA", 0)
    counts, real = [], _views.decode_jpegs
    monkeypatch.setattr(_views, "decode_jpegs", lambda *args: counts.append(len(args[0])) or real(*args))
    return counts


def window(left, resample=Image.Resampling.BILINEAR, size=SIZE):
    image = Image.open(io.BytesIO(encoded())).convert("RGB")
    return image.crop((left, 2, left + 30, 31)).resize(size, resample)


def stacked(images):
    stack_pixels(images, out := np.zeros((len(images), *images[0].shape), np.uint8))
    return out


def test_a_batch_of_photos_is_decoded_in_one_call(calls):
    with lazy_images():
        waiting = [pixels_for_later(window(left)) for left in range(5)]
    assert calls == []
    np.testing.assert_array_equal(stacked(waiting), [window(left) for left in range(5)])
    assert calls == [5]


def test_every_kind_of_pixels_keeps_its_row():
    def images():
        small = [Image.fromarray(noise(*SIZE[::-1], seed=seed)) for seed in range(2)]
        return [window(0), small[0], window(1, Image.Resampling.BICUBIC), window(2), small[1], window(3)]

    with lazy_images():
        waiting = list(map(pixels_for_later, images()))
    waiting[3] = np.asarray(waiting[3])
    np.testing.assert_array_equal(stacked(waiting), images())


@pytest.mark.parametrize("make", [window, lambda _: Image.fromarray(noise(5, 7)[..., 0])])
def test_a_later_edit_to_the_image_does_not_show(make):
    with lazy_images():
        waiting = pixels_for_later(image := make(0))
    image.paste(0, (0, 0, 4, 4))
    image.close()
    assert isinstance(waiting, UnreadPixels)
    for pixels in (np.asarray(waiting), pickle.loads(pickle.dumps(waiting)), stacked([waiting] * 2)[1]):
        np.testing.assert_array_equal(pixels, np.atleast_3d(make(0)), strict=True)


def test_pixels_that_are_stacked_in_every_epoch_are_not_decoded_in_every_epoch(calls):
    with lazy_images():
        waiting = [pixels_for_later(window(0))]
    for _ in range(5):
        np.testing.assert_array_equal(stacked(waiting), [window(0)])
    assert calls == [1, 1]


def test_a_file_that_is_larger_than_its_tensor_is_not_held():
    with lazy_images():
        assert type(pixels_for_later(window(0, size=(2, 2)))) is np.ndarray
