"""Forms of a few plain operations that XLA's CPU backend compiles well. None changes a result."""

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
