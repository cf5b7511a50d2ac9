import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from native import PaddedBatch, pytree_combine_batches, pytree_split_in_batches
from native import pytree_split_in_batches_with_remainder as split
from tests.native.batching.trees import STRATEGIES, assert_same, key_for, mixed_tree


def test_fifteen_elements_make_three_batches_of_five_and_combine_again():
    batches = pytree_split_in_batches(x=jnp.arange(15), batch_size=5)
    assert_same(batches, jnp.arange(15).reshape(3, 5))
    assert_same(pytree_combine_batches(batches), jnp.arange(15))


def test_an_extra_last_batch_holds_what_is_left_over():
    batches, rest = split(x=jnp.arange(15), batch_size=10, batch_remainder_strategy="ExtraLastBatch")
    assert_same((batches, rest), (jnp.arange(10)[None], jnp.arange(10, 15)))
    assert_same(pytree_combine_batches(batches, rest), jnp.arange(15))


def test_padding_repeats_the_last_element_and_is_counted():
    batches, padding = split(np.arange(4), 3, "Pad")
    assert batches.tolist() == [[0, 1, 2], [3, 3, 3]]
    assert padding == 2
    assert pytree_combine_batches(batches, batch_remainder=2).tolist() == [0, 1, 2, 3]
    assert len(pytree_combine_batches(batches, 0)) == 6


def test_sampled_padding_takes_whole_elements_from_all_of_x_and_follows_the_key():
    x = {"a": np.arange(5), "b": 10 * np.arange(5)}
    batches, padding = split(x, 100, "PadValidSampled", jax.random.key(0))
    assert padding == 95
    assert set(batches["a"][0, 5:]) == set(range(5))
    assert_same(batches["b"], 10 * batches["a"])
    assert_same(split(x, 100, "PadValidSampled", rng_key=jax.random.PRNGKey(0))[0], batches)
    assert (split(x, 100, "PadValidSampled", jax.random.key(1))[0]["a"] != batches["a"]).any()
    traced = jax.jit(lambda key: split(x, 100, "PadValidSampled", key)[0])(jax.random.key(0))
    np.testing.assert_array_equal(traced["a"], batches["a"])


def test_a_padded_last_batch_is_full_size_and_can_be_mapped_over():
    batches, last = split(np.arange(4), 3, "PadAndExtraLastBatch")
    assert isinstance(last, PaddedBatch)
    assert last.x.tolist() == [3, 3, 3]
    assert last.valid_x_mask.tolist() == [True, False, False]
    assert last.invalid_last_n_elements_in_x == 2
    assert pytree_combine_batches(*jax.tree.map(lambda a: 2 * a, (batches, last))).tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("strategy", ["None", *STRATEGIES])
def test_there_is_no_remainder_when_the_batch_size_divides(strategy):
    batches, rest = split(np.arange(6), 3, strategy, key_for(strategy))
    assert batches.shape == (2, 3)
    assert rest is None


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(n=st.integers(0, 40), batch_size=st.integers(1, 4))
def test_numpy_leaves_round_trip_in_dtypes_that_jax_lacks(strategy, n, batch_size):
    x = {"id": 2**40 + np.arange(n), "real": np.arange(n) / 3, "name": np.arange(n).astype(str)}
    batches, rest = split(x, batch_size, strategy, key_for(strategy))
    assert batches["id"].shape[1:] == (batch_size,)
    combined = pytree_combine_batches(batches, rest)
    for name, leaf in x.items():
        np.testing.assert_array_equal(combined[name], leaf, strict=True)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("n", [0, 1, 7])
def test_any_pytree_round_trips_across_jit_boundaries(strategy, n):
    x = mixed_tree(n)
    parts = jax.jit(lambda x: split(x, 3, strategy, key_for(strategy)))(x)
    assert_same(jax.jit(pytree_combine_batches)(*parts), x)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_round_trip_has_the_gradient_of_the_identity_under_vmap(strategy):
    def loss(x):
        return jnp.sum(pytree_combine_batches(*split(x, 3, strategy, key_for(strategy))) ** 2)

    x = np.arange(14, dtype=np.float32).reshape(2, 7)
    assert_same(jax.jit(jax.vmap(jax.grad(loss)))(x), 2 * x)


def test_batches_that_went_through_jax_combine_with_a_numpy_remainder():
    batches, rest = split(np.arange(15), 10, "ExtraLastBatch")
    assert_same(pytree_combine_batches(jnp.asarray(batches), rest), jnp.arange(15))
