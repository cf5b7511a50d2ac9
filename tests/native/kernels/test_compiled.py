"""The host's compiled forms of the kernels give NumPy's bits, so no batch depends on when they got ready."""

import numpy as np
import pytest

from native import host, kernels
from native.host import _compiled, _tensors
from native.host._transfer import contiguous, new_pixels, transfer

pytestmark = pytest.mark.skipif(not host.warm_up(), reason="the kernels can't be compiled here")

TURN = kernels.rotation_matrix((37, 45), 21.0)
CALLS = {
    "brightness": lambda x: kernels.adjust_brightness(x, 1.3),
    "contrast": lambda x: kernels.adjust_contrast(x, 0.7),
    "saturation": lambda x: kernels.adjust_saturation(x, 1.9),
    "hue": lambda x: kernels.adjust_hue(x, -0.21),
    "half a turn": lambda x: kernels.adjust_hue(x, 0.5),
    "grey": lambda x: kernels.to_grayscale(x, 3),
    "blur": lambda x: kernels.gaussian_blur(x, (5, 9), (0.8, 2.0)),
    "widest blur": lambda x: kernels.gaussian_blur(x, (73, 1), (9.0, 1.0)),
    "shrink": lambda x: kernels.resize(x, (11, 30)),
    "nearest": lambda x: kernels.resize(x, (90, 31), "nearest", window=(1, 2, 35, 40)),
    "flip": lambda x: kernels.flip_horizontal(x.copy()),
    "bicubic": lambda x: kernels.resize(x, (70, 19), "bicubic", window=(3, 4, 30, 33)),
    "sampled": lambda x: kernels.resize(x, (50, 20), antialias=False, eight_bit=True),
    "sampled bicubic": lambda x: kernels.resize(x, (21, 91), "bicubic", antialias=False, eight_bit=True),
    "turn": lambda x: kernels.warp_affine(x, TURN, fill=[0.5, 2, 7.5]),
    "ties": lambda x: kernels.warp_affine(x, [1, 0, 0.5, 0, 1.5, 0], (50, 41)),
    "linear turn": lambda x: kernels.warp_affine(x, TURN, interpolation="bilinear"),
    "horizon": lambda x: kernels.warp_perspective(x, [1, 0.1, 2, 0, 1, 3, -2 / 41, 0], fill=1),
    "elastic": lambda x: kernels.warp_elastic(x, np.random.default_rng(1).normal(0, 0.2, (37, 45, 2))),
}


def image_of(dtype, lead, interleaved):
    pixels = np.random.default_rng(0).integers(0, 256, (*lead, 37, 45, 3), np.uint8)
    pixels[..., :5, :, :] = pixels[..., :5, :, :1]
    planes = np.moveaxis(pixels if dtype == "uint8" else pixels / np.float32(255), -1, -3)
    return planes if interleaved else planes.copy()


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("name", CALLS)
def test_a_compiled_kernel_gives_numpys_bits(name, dtype, monkeypatch):
    images = [image_of(dtype, (), True), image_of(dtype, (2,), False), image_of(dtype, (1, 2), True)]
    calls, run = [], _tensors._run
    monkeypatch.setattr(_tensors, "_run", lambda *args, **options: calls.append(run(*args, **options)))
    found = [CALLS[name](image) for image in images]
    assert len(calls) >= len(images)
    monkeypatch.setattr(_compiled, "current", lambda: None)
    for image, result in zip(images, found, strict=True):
        np.testing.assert_array_equal(result, CALLS[name](image.copy()), strict=True)


@pytest.mark.parametrize("window", [(-1, 0, 9, 9), (0, 40, 9, 6), (30, 0, 8, 9), (0, 0, 0, 9)])
def test_a_window_outside_the_image_reaches_no_kernel(window):
    with pytest.raises(ValueError, match="inside the image"):
        kernels.resize(image_of("float32", (), False), (20, 20), window=window)


@pytest.mark.parametrize("channels", [1, 3, 5])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("into_planes", [False, True])
def test_pixels_are_transferred_between_any_orders_in_memory(channels, planar, into_planes):
    rng = np.random.default_rng(0)
    whole = new_pixels((90, 101, channels), np.uint8, planar)
    whole[...] = rng.integers(0, 256, whole.shape)
    tables = rng.random((channels, 256), np.float32)
    for pixels in (whole, whole[2:-1, 3:-2], whole[::-1, ::-1], whole[:, ::2], whole[..., ::-1]):
        np.testing.assert_array_equal(contiguous(pixels.transpose(2, 0, 1)), pixels.transpose(2, 0, 1))
        for entries, expected in ((None, pixels), (tables, tables[np.arange(channels), pixels])):
            canvas = new_pixels((95, 110, channels), expected.dtype, into_planes)
            canvas[...] = 0
            transfer(pixels, out := canvas[1 : 1 + len(pixels), 2 : 2 + pixels.shape[1]], entries)
            np.testing.assert_array_equal(out, expected)
            assert np.count_nonzero(canvas) == np.count_nonzero(expected)
