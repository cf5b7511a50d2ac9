import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax.sharding import Mesh, PartitionSpec

from native import vmap_batched
from tests.native.batching.trees import assert_same, mixed_tree

ROWS = np.arange(14, dtype=np.float32).reshape(7, 2)


@settings(max_examples=6)
@given(n=st.integers(0, 30), batch_size=st.integers(1, 8))
@example(n=15, batch_size=10)
@example(n=1, batch_size=10**12)
def test_it_equals_vmap_at_any_length(n, batch_size):
    def fn(pair):
        return {"sum": pair[0].sum() + pair[1], "constant": 3, "nothing": None}

    x = (np.arange(2 * n).reshape(n, 2), np.arange(n))
    assert_same(*jax.jit(lambda x: (vmap_batched(fn, x, batch_size=batch_size), jax.vmap(fn)(x)))(x))


@pytest.mark.parametrize("n", [0, 1, 6, 7])
def test_every_dtype_is_kept(n):
    assert_same(vmap_batched(lambda element: element, mixed_tree(n), 3), mixed_tree(n))


def test_fn_runs_once_on_each_element():
    seen = []
    vmap_batched(lambda x: jax.debug.callback(lambda v: seen.append(int(v)), x), np.arange(7), 3)
    jax.effects_barrier()
    assert sorted(seen) == list(range(7))


@pytest.mark.parametrize(
    "transform",
    [
        jax.jacfwd,
        jax.jacrev,
        jax.hessian,
        lambda f: jax.jacrev(jax.jit(jax.jacrev(f))),
        lambda f: jax.jacrev(jax.checkpoint(f)),
        lambda f: lambda x: jax.vmap(f)(jnp.stack([x, -x])),
    ],
    ids=["forward", "reverse", "hessian", "reverse twice", "checkpoint", "vmap"],
)
def test_it_transforms_as_vmap_does(transform):
    def cube(row):
        return row**3

    got = jax.jit(transform(lambda x: vmap_batched(cube, x, 3)))(ROWS)
    assert_same(got, jax.jit(transform(jax.vmap(cube)))(ROWS))


def test_an_output_that_ignores_the_differentiated_value_can_go_to_a_callback():
    def loss(scale):
        scaled, plain = vmap_batched(lambda row: (scale * row, row), ROWS, 3)
        return (scaled * jax.pure_callback(np.negative, plain, plain)).sum()

    assert jax.jit(jax.grad(loss))(1.0) == -(ROWS**2).sum()


def test_it_runs_and_differentiates_inside_shard_map():
    rows = PartitionSpec("rows")
    mesh = Mesh(np.array(jax.devices()[:1]), ("rows",))
    square = jax.shard_map(lambda x: vmap_batched(jnp.square, x, 3), mesh=mesh, in_specs=rows, out_specs=rows)
    total, gradient = jax.jit(jax.value_and_grad(lambda x: square(x).sum()))(ROWS)
    assert total == (ROWS**2).sum()
    assert_same(gradient, 2 * ROWS)


@pytest.mark.parametrize("left_over", [0, 3])
def test_temporary_memory_follows_the_batch_size_and_not_the_length(left_over):
    def temporary_bytes(n, batch_size):
        def run(x):
            return vmap_batched(lambda m: jnp.tanh(m @ m) @ m, x, batch_size)

        x = jax.ShapeDtypeStruct((n + left_over, 32, 32), jnp.float32)
        return jax.jit(run).lower(x).compile().memory_analysis().temp_size_in_bytes

    base = temporary_bytes(256, 8)
    assert temporary_bytes(256 * 64, 8) == base
    assert 6 * base < temporary_bytes(256, 64) < 10 * base
