"""NVIDIA GPUs divide float32 by multiplying with a reciprocal. Ties must still fall as on the host."""

import subprocess
import sys

import jax
import numpy as np

from native.kernels._lowering import divide

# A lowering rule holds for the whole process.
WITH_RECIPROCALS = """
import jax, numpy as np
from jax.interpreters import mlir
from native import kernels

rule = mlir.lower_fun(lambda above, below: above * jax.lax.integer_pow(below, -1), multiple_results=False)
mlir.register_lowering(jax.lax.div_p, rule, platform="cpu")

def moved(kernel, *args):
    return np.mean(np.asarray(jax.jit(kernel)(*args)) != kernel(*args))

image = np.random.default_rng(0).integers(0, 256, (3, 224, 224), np.uint8)
ramps = np.minimum(np.arange(256), np.arange(1, 256)[:, None]).astype(np.uint8)[:, None, None]
print(
    moved(lambda above, below: above / below, *np.float32(image[:2]) + 1),
    moved(kernels.warp_affine, image, np.float32([1 / 1.5, 0, 0, 0, 1 / 1.5, 0])),
    moved(kernels.warp_affine, image, np.float32([1, 0.2, 0, 0, 1, 0])),
    moved(kernels.autocontrast, ramps),
)
"""


def test_kernels_keep_their_pixels_when_division_is_approximate():
    plain, *kernels = map(float, subprocess.check_output([sys.executable, "-c", WITH_RECIPROCALS]).split())
    assert plain > 0.1, "The emulation has no effect."
    assert kernels == [0, 0, 0]


def test_a_quotient_by_a_constant_is_rounded_to_the_nearest():
    above, below = np.random.default_rng(0).normal(size=(2, 10_000)).astype(np.float32)
    assert np.array_equal(jax.jit(lambda values: divide(values, below))(above), above / below)


def test_a_quotient_has_both_gradients():
    np.testing.assert_allclose(jax.grad(divide, (0, 1))(3.0, 7.0), [1 / 7, -3 / 49], rtol=1e-6)
