import jax
import numpy as np
import pytest

from native.kernels import adjust_sharpness, gaussian_blur
from tests.images import noise
from tests.native.kernels.cases import Case, planar, table


def blur(rows, columns, **options):
    return Case(
        f"blur-{rows}x{columns}",
        lambda image, sigma, _: gaussian_blur(image, (rows, columns), sigma),
        lambda F, image, sigma: F.gaussian_blur(image, [columns, rows], list(sigma[::-1])),
        [(0.1, 0.1), (0.7, 1.9), (5.0, 2.0)],
        pillow_levels=1,
        **options,
    )


CASES = [
    blur(3, 7, paths=["uint8", "float32"]),
    blur(1, 5, paths=["uint8"], vmap=False),
    blur(23, 23, paths=["pillow"], vmap=False),
    Case(
        "sharpness",
        lambda image, factor, pillow: adjust_sharpness(image, factor, pillow=pillow),
        lambda F, image, factor: F.adjust_sharpness(image, factor),
        (0.0, 0.73, 1.0, 1.27, 3.0),
    ),
]


@table(CASES)
def test_matches_torchvision(case, path, check):
    check(case, path)


def test_sharpness_leaves_an_image_that_is_all_border():
    image = planar(noise(2, 9))
    assert np.array_equal(adjust_sharpness(image, 2.0), image)


@pytest.mark.parametrize("kernel", [adjust_sharpness, lambda x, s: gaussian_blur(x, (3, 5), (s, s))])
def test_gradients_match_finite_differences(kernel):
    image = planar(noise(6, 7), "float32")
    loss = jax.jit(jax.value_and_grad(lambda value: (kernel(image, value) ** 2).sum()))
    assert float(loss(0.7)[1]) == pytest.approx(float(loss(0.71)[0] - loss(0.69)[0]) / 0.02, rel=0.01)


BYTES = np.zeros((3, 4, 4), np.uint8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gaussian_blur(BYTES, (2, 3), (1, 1)), ValueError, "odd"),
        (lambda: gaussian_blur(BYTES, (3, 3), (1, 0)), ValueError, "positive"),
        (lambda: gaussian_blur(BYTES, (9, 3), (1, 1)), RuntimeError, "too small"),
        (lambda: adjust_sharpness(BYTES, -1), ValueError, "0 or more"),
        (lambda: adjust_sharpness(BYTES[:2], 1), TypeError, "1 or 3 channels"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
