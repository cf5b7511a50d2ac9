"""`native.functional` against torchvision's functions, on PIL images of each mode and on stacks of arrays."""

import itertools

import jax
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as v2

from native import functional as F
from native import host, kernels
from tests.images import difference, noise, photo, to_pil

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")

SIZE = (23, 30)
CORNERS = [[0, 0], [29, 0], [29, 22], [0, 22]], [[3, 1], [25, 4], [27, 20], [1, 17]]
OFFSETS = np.random.default_rng(0).normal(0, 0.05, (1, *SIZE, 2)).astype(np.float32)

# Ours, its arguments, torchvision's, and its arguments where they differ.
FUNCTIONS = [
    (F.invert, (), v2.invert, None),
    (F.posterize, (3,), v2.posterize, None),
    (F.solarize, (99.5,), v2.solarize, None),
    (F.autocontrast, (), v2.autocontrast, None),
    (F.equalize, (), v2.equalize, None),
    (F.adjust_gamma, (0.6, 0.9), v2.adjust_gamma, None),
    (F.adjust_brightness, (1.3,), v2.adjust_brightness, None),
    (F.adjust_contrast, (0.6,), v2.adjust_contrast, None),
    (F.adjust_saturation, (1.7,), v2.adjust_saturation, None),
    (F.adjust_hue, (-0.2,), v2.adjust_hue, None),
    (F.adjust_sharpness, (2.5,), v2.adjust_sharpness, None),
    (F.to_grayscale, (3,), v2.rgb_to_grayscale, None),
    (F.to_rgb, (), v2.grayscale_to_rgb, None),
    (F.flip_horizontal, (), v2.horizontal_flip, None),
    (F.flip_vertical, (), v2.vertical_flip, None),
    (F.crop, (-2, 5, 12, 40), v2.crop, None),
    (F.pad, ((1, 2, -3, 4), 1), v2.pad, None),
    (F.pad, ((1, 2, 3, 4), 0, "reflect"), v2.pad, None),
    (F.resize, ((40, 11), "nearest"), v2.resize, None),
    (F.affine, (20.0, (2, -1), 1.2, (5.0, -8.0), "bilinear", 1, (4, 7)), v2.affine, None),
    (F.affine, (-33.0, (0, 3), 0.8, (0.0, 0.0)), v2.affine, None),
    (F.rotate, (33.0, "nearest", True, None, 1), v2.rotate, None),
    (F.rotate, (90.0, "bilinear", True, (3, 4)), v2.rotate, None),
    (F.perspective, (kernels.perspective_coefficients(*CORNERS),), v2.perspective, CORNERS),
    (F.elastic, (OFFSETS,), v2.elastic, (torch.tensor(OFFSETS),)),
    (F.erase, (2, 3, 9, 40, 7), v2.erase, None),
    (F.gaussian_blur, ((3, 5), (0.8, 1.5)), v2.gaussian_blur, ((5, 3), (1.5, 0.8))),
    (F.jpeg, (35,), v2.jpeg, None),
]
table = pytest.mark.parametrize(
    ("ours", "arguments", "theirs", "their_arguments"), FUNCTIONS, ids=[row[0].__name__ for row in FUNCTIONS]
)


@table
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "LA", "CMYK", "P", "I", "F", "1"])
def test_a_pil_image_gets_torchvisions_result_or_its_error(ours, arguments, theirs, their_arguments, mode):
    image = to_pil(photo(*SIZE)).convert(mode)
    try:
        expected = theirs(image, *(their_arguments or arguments))
    except (OSError, ValueError, NotImplementedError) as error:
        if ours in (F.elastic, F.erase, F.gaussian_blur):
            # torchvision takes these through a tensor, from which some modes can't return.
            assert ours(image, *arguments).mode == mode
        else:
            with pytest.raises(type(error)):
                ours(image, *arguments)
        return
    result = ours(image, *arguments)
    # torchvision's reflection relabels CMYK as RGBA.
    assert isinstance(result, Image.Image) and result.mode == (mode if ours is F.pad else expected.mode)
    assert difference(result, expected).max() <= (ours in (F.elastic, F.gaussian_blur, F.affine))


@table
@pytest.mark.parametrize("channels", [1, 3])
def test_a_stack_of_arrays_gets_the_tensor_result(ours, arguments, theirs, their_arguments, channels):
    stack = np.stack([photo(*SIZE, channels), noise(*SIZE, channels)]).transpose(0, 3, 1, 2)[:, None]
    before = stack.copy()
    result = ours(F.Planes(stack), *arguments)
    assert difference(result.data, theirs(torch.tensor(before), *(their_arguments or arguments))).max() <= 1
    assert (stack == before).all()


def test_gamma_and_the_augment_steps_take_traced_arguments():
    image = F.Planes.of(photo(*SIZE))
    steps = [("ShearX", 0.23), ("ShearY", -0.13), ("TranslateX", -4.7), ("Rotate", 21.0), ("Posterize", 3.0)]
    for name, magnitude in steps:
        traced = jax.jit(lambda image, magnitude, name=name: F.augment(image, name, magnitude))(
            image, magnitude
        )
        assert np.mean(difference(traced.array, F.augment(to_pil(image.array), name, magnitude)) > 0) <= 0.001
    traced = jax.jit(F.adjust_gamma)(image, 2.2, 1.1)
    assert difference(traced.array, v2.adjust_gamma(to_pil(image.array), 2.2, 1.1)).max() <= 1


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("simd", [True, False])
def test_resizes_take_the_axes_in_each_references_order(interpolation, simd, monkeypatch):
    if not simd:
        monkeypatch.setattr("native.host._compiled.current", lambda: None)
    pixels = noise(40, 36)
    for size in itertools.product((9, 30, 40, 57), (12, 31, 36, 50)):
        pillow = host.to_pixels(v2.resize(to_pil(pixels), size, interpolation))
        tensor = v2.resize(torch.tensor(pixels).permute(2, 0, 1), size, interpolation).permute(1, 2, 0)
        for image, expected in (
            (F.Planes.of(pixels), pillow),
            (F.Planes.of(pixels[None]), pillow[None]),
            (F.Planes.of(pixels, pillow=False), tensor),
            (F.Planes(pixels.transpose(2, 0, 1)[None].copy(), layout="HWC"), tensor[None]),
        ):
            error = difference(F.resize(image, size, interpolation, eight_bit=True).array, expected)
            assert error.max() <= 2 and error.mean() < 0.05, size


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda image: F.augment(image, "Cutout", 1), ValueError, "Cutout"),
        (lambda image: F.augment_magnitudes("FastAugment", 10, SIZE), ValueError, "space"),
        (lambda image: F.permute_channels(image, [0, 1]), ValueError, "3 channels"),
        (lambda image: F.erase(image, 0, 0, 4, 4, np.ones((2, 1, 1))), RuntimeError, "can't fill"),
        (lambda image: F.linear_transform(image, np.eye(4), np.ones(4)), ValueError, "needs a matrix"),
        (lambda image: F.add_noise(F.convert_dtype(image, np.int16), np.ones(1)), ValueError, "int16"),
        (lambda image: jax.jit(lambda traced: F.jpeg(traced, 50))(image), TypeError, "outside jit"),
        (lambda image: F.resize(image, (0, 4), eight_bit=True), ValueError, "at least 1"),
        (lambda image: F.pad(image, (1, 1, 1, 1), fill=(1, 2)), ValueError, "fill has 2"),
    ],
)
def test_a_bad_call_says_what_is_wrong(call, error, message):
    with pytest.raises(error, match=message):
        call(F.Planes.of(photo(*SIZE), pillow=False))
