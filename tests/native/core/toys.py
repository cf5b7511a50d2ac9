"""Small operators, stages and batches whose results are easy to work out in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from native import ElementOperator, MemorySource, Pipeline

KEY = jax.random.key(0)


def make_batch(length=6, side=4):
    image = np.random.default_rng(0).random((length, side, side, 3), np.float32)
    return {"image": image, "label": np.arange(length, dtype=np.int32)}


def on_image(fn):
    return ElementOperator(lambda sample, key: {**sample, "image": fn(sample["image"])})


def costly(fn):
    """As `on_image`, with a step that can't be fused, so that a CPU runs it only where it is chosen."""
    return on_image(lambda image: fn(jax.lax.optimization_barrier(image)))


def record_draw(field="draw"):
    return ElementOperator(lambda sample, key: {**sample, field: jax.random.uniform(key)})


def make_pipeline(stages=(), length=10, batch_size=4, seed=0, **options):
    return Pipeline(MemorySource(make_batch(length)), stages, batch_size, nnx.Rngs(seed), **options)


def joined(batches, field="image"):
    return np.concatenate([batch[field] for batch in batches])


def assert_close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def assert_same(actual, expected):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), actual, expected)


class Count(nnx.Module):
    """Adds the number of samples that came before this batch."""

    def __init__(self):
        self.seen = nnx.Variable(jnp.zeros((), jnp.int32))

    def __call__(self, batch):
        before = self.seen[...]
        self.seen[...] += len(batch["label"])
        return {**batch, "image": batch["image"] + before}


class Rows:
    """A source with nothing but `__len__` and `__getitem__`. `on_read` sees each index."""

    def __init__(self, length=10, on_read=lambda index: None):
        self.data = make_batch(length)
        self.on_read = on_read

    def __len__(self):
        return len(self.data["label"])

    def __getitem__(self, index):
        self.on_read(index)
        return {name: column[index] for name, column in self.data.items()}
