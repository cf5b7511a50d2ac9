"""The colour kernel gives Pillow's pixels."""

import numpy as np
import pytest
from PIL import Image

from native import functional
from native.host import _compiled
from native.host._colour import colour_by_kernel, colour_by_pillow
from native.host._lazy import lazy_images
from tests.images import photo


@pytest.fixture(scope="module")
def every_colour():
    return np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3].copy()


def assert_as_pillow(pixels, quality, factor):
    found = colour_by_kernel(_compiled.current(), pixels, quality, factor)
    assert np.array_equal(found, colour_by_pillow(Image.fromarray(pixels), quality, factor)), (
        quality,
        factor,
    )


@pytest.mark.parametrize(("quality", "factor"), [("hue", -0.13), ("saturation", 1.3)])
def test_every_colour_changes_as_in_pillow(every_colour, quality, factor):
    assert_as_pillow(every_colour, quality, factor)


def test_any_factor_changes_colours_as_in_pillow():
    rng = np.random.default_rng(0)
    for factor in [0, 1, 2, -0.5, 300, *rng.uniform(0, 2, 60), *np.arange(20) / 10]:
        pixels = rng.integers(0, rng.integers(2, 257), (*rng.integers(1, 70, 2), 3), np.uint8)
        for quality in ("brightness", "contrast", "saturation"):
            assert_as_pillow(pixels, quality, float(factor))
    pixels = rng.integers(0, 256, (64, 64, 3), np.uint8)
    for steps in range(-127, 128):
        assert_as_pillow(pixels, "hue", (steps + np.sign(steps) / 2) / 255)


@pytest.mark.parametrize("quality", ["brightness", "contrast", "saturation", "hue"])
def test_a_lazy_result_is_pillows_image_and_shares_nothing_with_its_input(quality):
    image = Image.fromarray(photo(150, 160))
    image.info["dpi"] = 72, 72
    first, adjust = colour_by_pillow(image, quality, 0.4), getattr(functional, f"adjust_{quality}")
    with lazy_images():
        lazy = adjust(image, 0.4)
        second = adjust(lazy, 0.3)
        assert type(lazy) is not Image.Image
        assert np.array_equal(lazy, first) and lazy.info == first.info
        lazy.paste(0, (0, 0, 50, 50))
    assert second == colour_by_pillow(first, quality, 0.3)
