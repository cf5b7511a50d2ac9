"""Inputs and comparisons that the batching tests share."""

import jax
import jax.numpy as jnp
import numpy as np

STRATEGIES = ["ExtraLastBatch", "Pad", "PadValidSampled", "PadAndExtraLastBatch"]


def key_for(strategy):
    # The default generator takes several times as long to compile.
    return jax.random.key(0, impl="unsafe_rbg") if strategy == "PadValidSampled" else None


def mixed_tree(n):
    rows = np.arange(n)
    return {
        "image": jnp.asarray(np.arange(n * 6, dtype=np.uint8).reshape(n, 2, 3)),
        "flags": (jnp.asarray(rows % 3 == 0), None),
        "key": jax.random.wrap_key_data(np.arange(n * 2, dtype=np.uint32).reshape(n, 2)),
        "numpy": [rows.astype(np.float16)],
        "no columns": jnp.asarray(np.zeros((n, 0), np.float32)),
    }


def assert_same(got, wanted):
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if jnp.issubdtype(a.dtype, jax.dtypes.prng_key):
            a, b = jax.random.key_data(a), jax.random.key_data(b)
        np.testing.assert_array_equal(a, b)
