import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from native import Key

pytestmark = pytest.mark.filterwarnings("error")
words = st.integers(0, 2**32 - 1)


def test_the_hash_keeps_the_values_that_stored_state_depends_on():
    assert Key.of(2**40 + 5).words == (256, 5)
    assert Key.of(0).child(0).words == (2215088900, 2185070037)
    assert Key.of(2**40 + 5).child(3).child(2**31 - 1).words == (3962525319, 3287020714)
    draws = Key.of(7).child(1).draws()
    assert (draws.uniform(), draws.integer(1000), draws.choice([1, 2, 3])) == (0.5128144025802612, 656, 2)
    assert draws.permutation(5).tolist() == [4, 2, 1, 3, 0]
    assert Key.of(7).uniform((2,)).tolist() == [0.05976647138595581, 0.6985194087028503]


def _drawn(key):
    draws = key.draws()
    return *key.words, draws.uniform(), draws.integer(97), draws.chance(0.3), draws.choice([1, 0, 2])


traced_child = jax.jit(lambda key, index: _drawn(key.child(index)))


@given(words, words, words)
def test_python_numpy_and_jax_give_the_same_numbers(high, low, index):
    key = Key(high, low)
    expected = _drawn(key.child(index))
    assert _drawn(key.child(np.array([index])).each()[0]) == expected
    assert tuple(value.item() for value in traced_child(key, np.uint32(index))) == expected


def test_children_of_neighbouring_seeds_never_collide():
    keys = [key.words for seed in range(20) for key in Key.of(seed).child(np.arange(2000)).each()]
    assert len(set(keys)) == len(keys)


def test_noise_is_standard_normal_and_the_same_on_the_host():
    noise = Key.of(1).child(0).normal((100_000,))
    assert abs(noise.mean()) < 0.01 and abs(noise.std() - 1) < 0.01
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.01
    np.testing.assert_allclose(
        jax.jit(lambda key: key.child(0).normal((100_000,)))(Key.of(1)), noise, atol=1e-4
    )


def test_both_kinds_of_jax_key_stand_for_their_seed():
    assert Key.of(jax.random.key(9)).words == Key.of(jax.random.PRNGKey(9)).words == Key.of(9).words


@pytest.mark.parametrize("seed", ["0", 0.5, None, np.zeros(2)])
def test_other_seeds_are_refused(seed):
    with pytest.raises(TypeError, match="one JAX key"):
        Key.of(seed)


def test_a_batch_of_keys_is_refused():
    with pytest.raises(TypeError, match="one JAX key"):
        Key.of(jax.vmap(jax.random.key)(jnp.arange(2)))
