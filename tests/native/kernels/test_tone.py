import jax
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from native.kernels import adjust_gamma, autocontrast, convert_dtype, equalize, invert, posterize, solarize
from tests.images import difference, noise, photo
from tests.native.kernels.cases import Case, planar, reference, table, v1, v2

BYTE_PATHS = ("pillow", "uint8")


def tone(kernel, **options):
    """A case for a kernel whose arguments are torchvision's: none, or the one draw."""
    takes = slice(1 if "draws" in options else 0)
    return Case(
        kernel.__name__,
        lambda image, draw, _: kernel(image, *[draw][takes]),
        lambda F, image, draw: getattr(F, kernel.__name__)(image, *[draw][takes]),
        levels=0,
        **options,
    )


CASES = [
    tone(invert),
    tone(posterize, draws=(1, 3, 7, 8), paths=BYTE_PATHS),
    tone(posterize, draws=(0, 3, 8), paths=["float32"], versions=[v2]),
    tone(solarize, draws=(0.0, 128.0, 178.5, 255.0), paths=BYTE_PATHS),
    tone(solarize, draws=(0.0, 0.2, 1.0), paths=["float32"]),
    tone(equalize, paths=BYTE_PATHS),
    tone(equalize, paths=["float32"], versions=[v2]),
    Case(
        "autocontrast",
        lambda image, _, pillow: autocontrast(image, pillow=pillow),
        lambda F, image, _: F.autocontrast(image),
        pillow_levels=1,
    ),
    Case(
        "gamma",
        lambda image, draw, _: adjust_gamma(image, *draw),
        lambda F, image, draw: F.adjust_gamma(image, *draw),
        [(0.0, 0.7), (0.45, 1.0), (1.0, 1.0), (2.2, 1.3)],
    ),
]


@table(CASES)
def test_matches_torchvision(case, path, check):
    check(case, path)


@pytest.mark.parametrize("size", [(1024, 1024), (1100, 1300)])
def test_equalize_handles_flat_nearly_flat_and_large_channels(size):
    image = planar(photo(*size))
    image[0] = 7
    image[1] = 200
    image[1, 0, :254] = 3
    expected = reference(v1.equalize, image, pillow=True)
    assert np.array_equal(equalize(image), expected)
    assert np.array_equal(jax.jit(equalize)(image), expected)


@pytest.mark.parametrize("pillow", [False, True])
def test_autocontrast_leaves_a_flat_channel(pillow):
    image = np.arange(256, dtype=np.uint8).reshape(256, 1, 1, 1).repeat(2, axis=-1)
    assert np.array_equal(autocontrast(image, pillow=pillow), image)


def test_pillows_solarize_takes_a_threshold_above_white():
    image = planar(noise(16, 16))
    assert np.array_equal(solarize(image, 256, pillow=True), image)
    assert np.array_equal(jax.jit(lambda image: solarize(image, 256, pillow=True))(image), image)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize(
    ("kernel", "args"), [(invert, ()), (posterize, (0,)), (posterize, (8,)), (equalize, ())]
)
def test_other_integers_match_torchvision(kernel, args, dtype):
    image = convert_dtype(planar(noise(20, 30)), dtype)
    assert (
        difference(kernel(image, *args), getattr(v2, kernel.__name__)(torch.tensor(image), *args)).max() == 0
    )


@pytest.mark.parametrize(
    "kernel", [lambda x, p: autocontrast(x) * p, adjust_gamma, lambda x, p: solarize(x, 0.5) * p]
)
def test_gradients_are_finite_at_black_and_on_a_flat_channel(kernel):
    image = planar(noise(4, 4), "float32")
    image[0] = 0
    gradients = jax.jit(jax.grad(lambda *args: kernel(*args).sum(), (0, 1)))(image, 0.4)
    assert all(np.isfinite(gradient).all() and gradient.any() for gradient in gradients)


BYTES = np.zeros((3, 4, 4), np.uint8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: posterize(BYTES, 9), TypeError, "from 0 to 8"),
        (lambda: posterize(BYTES, 2.5), TypeError, "an integer"),
        (lambda: solarize(BYTES.astype(np.float32), 128), TypeError, "at most 1"),
        (lambda: adjust_gamma(BYTES, -1), ValueError, "0 or more"),
        (lambda: autocontrast(BYTES[:2]), TypeError, "1 or 3 channels"),
        (lambda: equalize(BYTES[0]), TypeError, "channel axis"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("run", [lambda kernel: kernel, jax.jit], ids=["host", "compiled"])
def test_autocontrast_rounds_every_span_as_pillow_does(run):
    ends = [(low, high) for low in range(0, 256, 5) for high in range(low, 256)]
    planes = (
        np.stack([np.clip(np.arange(256), *each) for each in ends]).astype(np.uint8).reshape(-1, 1, 16, 16)
    )
    expected = [np.asarray(ImageOps.autocontrast(Image.fromarray(plane[0])))[None] for plane in planes]
    np.testing.assert_array_equal(run(lambda data: autocontrast(data, pillow=True))(planes), expected)
