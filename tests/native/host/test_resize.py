import itertools

import numpy as np
import pytest
from PIL import Image

from native import host
from tests.images import noise


@pytest.fixture(autouse=True)
def small_arrays_take_the_kernel_too(monkeypatch):
    monkeypatch.setattr(host._resize, "_LEAST_AREA_OF_ARRAY", 0)


def pillows(pixels, size, interpolation="bilinear"):
    return host.to_pixels(host.from_pixels(pixels).resize(size[::-1], host.RESAMPLING[interpolation]))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("interpolation", host.RESAMPLING)
def test_every_filter_gives_pillows_bits_in_pillows_order(interpolation, channels):
    for shape in [(1, 1), (3, 700), (700, 3), (33, 17), (120, 131)]:
        pixels = noise(*shape, channels)
        for size in itertools.product((1, 7, 32, 60, 120, 171), (1, 5, 17, 100, 131, 262)):
            found = host.resize_pixels(pixels, size, interpolation)
            assert np.array_equal(found, pillows(pixels, size, interpolation)), (shape, size)


@pytest.mark.parametrize(
    "view",
    [np.s_[5:60, 3:70], np.s_[::-1], np.s_[::2], np.s_[:, ::2], np.s_[..., ::-1], np.s_[..., 1:2]],
    ids=str,
)
def test_a_view_is_resized_as_its_copy_is(view, either_way):
    pixels = noise(70, 90)[view]
    np.testing.assert_array_equal(host.resize_pixels(pixels, (40, 50), "bilinear"), pillows(pixels, (40, 50)))


@pytest.mark.parametrize(
    "planes", [noise(90, 40).transpose(2, 0, 1), noise(90, 40, 4).transpose(2, 0, 1)[None]]
)
def test_planes_are_resized_along_the_width_first(planes, either_way):
    found = host.resize_planes(planes, (20, 38), "bicubic")
    for before, after in zip(planes.reshape(-1, 90, 40, 1), found.reshape(-1, 20, 38, 1), strict=True):
        np.testing.assert_array_equal(
            after, pillows(pillows(before, (90, 38), "bicubic"), (20, 38), "bicubic")
        )


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "P", "F"])
@pytest.mark.parametrize("interpolation", ["bilinear", "lanczos", "nearest"])
def test_a_pil_image_is_resized_as_by_its_own_method(mode, interpolation, either_way):
    image = Image.fromarray(noise(190, 230)).convert(mode)
    image.info["dpi"] = 72, 72
    for size in [(50, 170), (190, 230), (300, 240)]:
        assert host.resize_image(image, size, interpolation) == image.resize(
            size[::-1], host.RESAMPLING[interpolation]
        )
