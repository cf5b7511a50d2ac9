"""Forms of a few plain operations that XLA compiles well, and that give NumPy's result on every backend."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from native.kernels._namespace import Array, namespace


def nearest_int(values: Array) -> Array:
    """float32 in (-2**22, 2**22), rounded half to even, as int32."""
    if namespace(values) is np:
        return np.rint(values).astype(np.int32)
    # Floats of this size are one apart, so the sum's low bits are the answer. A cast would also saturate.
    offset = np.float32(3 * 2**22)
    return lax.bitcast_convert_type(values + offset, np.int32) - offset.view(np.int32)


def divide(above: Array, below: Array) -> Array:
    """`above / below` for finite floats, rounded to the nearest. Use it where the last bit breaks a tie.

    XLA multiplies by a rounded reciprocal instead: on NVIDIA GPUs always, and elsewhere for a constant.
    """
    if namespace(above, below) is np:
        return above / below
    above, below = jnp.asarray(above), jnp.asarray(below)
    if jnp.result_type(above, below) != np.float32:
        return above / lax.optimization_barrier(below)
    # Correct the estimate by its remainder, which is exact because each product has at most 24 bits.
    # Dropping a bit keeps XLA from fusing the estimate's own product into the last sum.
    estimate = _leading_bits(above / below, 23)
    high, below_high = _leading_bits(estimate, 12), _leading_bits(below, 12)
    remainder = above
    for part in (high, estimate - high):
        remainder = remainder - part * below_high - part * (below - below_high)
    return estimate + remainder / below


def rounded(product: Array) -> Array:
    """A product that is rounded before it is added to. XLA would fuse the two, and round only the sum.

    A select between them stops that. This one changes only a value that is all but zero, and unlike a test
    for NaN, the compiler can't prove it idle.
    """
    return product if namespace(product) is np else jnp.where(product == 1.3e-38, 0, product)


def over(values: Array, constant: Array) -> Array:
    """`values / constant`. XLA would multiply by the reciprocal, unless the divisor depends on the data."""
    if namespace(values, constant) is np:
        return values / constant
    values = jnp.asarray(values)
    return values / jnp.where(values == values, jnp.asarray(constant, values.dtype), values)


def _leading_bits(values: Array, count: int) -> Array:
    words = lax.bitcast_convert_type(values.astype(np.float32), np.int32)
    return lax.bitcast_convert_type(words & np.int32(-1 << 24 - count), np.float32)


def narrow(values: Array, dtype: np.dtype) -> Array:
    """`values` as `dtype`. Through int32, -1.0 wraps to 255 on every backend, as it does in torch."""
    small = np.issubdtype(dtype, np.integer) and dtype.itemsize < 4 and values.dtype != dtype
    return (values.astype(np.int32) if small else values).astype(dtype)


def take(values: Array, index: Array) -> Array:
    """`values[..., index]`, for an index that is known to be in range and not negative."""
    if namespace(values, index) is np:
        return np.take(values, index, axis=-1)
    return jnp.asarray(values).at[..., index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def pack_rgb(image: Array) -> Array:
    """uint8 `(..., 3, H, W)` as int32 `(..., 1, H, W)`, with channel `c` in byte `c`."""
    red, green, blue = (image[..., c : c + 1, :, :].astype(np.int32) for c in range(3))
    return red | green << 8 | blue << 16


def unpack_rgb(words: Array) -> Array:
    """The inverse of `pack_rgb`."""
    return (words >> np.array([0, 8, 16], np.int32)[:, None, None]).astype(np.uint8)
