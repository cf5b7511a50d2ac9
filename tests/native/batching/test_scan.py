import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from native import scan_batched
from tests.native.batching.trees import STRATEGIES, assert_same, key_for, mixed_tree


def scan(fn, x, batch_size, strategy, carry=None):
    return scan_batched(fn, x, batch_size, carry, strategy, rng_key_sample_padding=key_for(strategy))


def double(carry, x, *mask):
    return carry, 2 * x


@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=3)
@given(n=st.integers(0, 40), batch_size=st.integers(1, 12))
@example(n=1, batch_size=4)
@example(n=0, batch_size=4)
@example(n=3, batch_size=4)
@example(n=8, batch_size=4)
@example(n=15, batch_size=10)
def test_doubling_gives_twice_the_input_at_any_length(strategy, n, batch_size):
    x = np.arange(n, dtype=np.int32)
    assert_same(jax.jit(lambda x: scan(double, x, batch_size, strategy))(x), (None, 2 * x))


@pytest.mark.parametrize("keyword", ["batch_remainder_strategy", "batch_remainder_stategy"])
def test_an_extra_last_batch_is_one_smaller_call_under_either_spelling(keyword):
    shapes = []

    def fn(carry, x):
        shapes.append(x.shape)
        return carry, x * 2

    result = scan_batched(fn, x=jnp.arange(15), batch_size=10, **{keyword: "ExtraLastBatch"})
    assert_same(result, (None, 2 * jnp.arange(15)))
    assert shapes == [(10,), (5,)]


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "eager"])
@pytest.mark.parametrize(("n", "invalid"), [(15, [0, 5]), (20, [0]), (3, [7])])
def test_the_mask_selects_the_valid_rows_of_a_full_size_batch(wrap, n, invalid):
    calls = []

    def fn(total, x, valid_x_mask, invalid_last_n_elements_in_x):
        y = (x * 2)[valid_x_mask]
        calls.append((len(x), len(y), invalid_last_n_elements_in_x))
        return total + jnp.where(valid_x_mask, x, 0).sum(), y

    total, y = wrap(lambda x: scan(fn, x, 10, "PadAndExtraLastBatch", jnp.int32(0)))(jnp.arange(n))
    assert_same(y, 2 * jnp.arange(n))
    assert total == sum(range(n))
    assert calls == [(10, 10 - count, count) for count in invalid]


def test_no_strategy_is_needed_when_the_batch_size_divides():
    assert_same(scan_batched(double, np.arange(6), 3), (None, 2 * jnp.arange(6)))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_dtype_is_kept(strategy):
    x = mixed_tree(7)
    assert_same(jax.jit(lambda x: scan(lambda c, x, *_: (c, x), x, 3, strategy)[1])(x), x)


def test_the_carry_passes_through_the_batches_in_order():
    def running_sum(total, x):
        sums = total + jnp.cumsum(x)
        return sums[-1], sums

    total, y = scan(running_sum, np.arange(11), 4, "ExtraLastBatch", 0)
    assert total == 55
    assert y.tolist() == np.cumsum(np.arange(11)).tolist()


def test_a_python_zero_starts_a_float_carry_that_y_depends_on():
    total, y = scan(lambda c, x: (c + 0.5 * x.sum(), x + c), np.arange(5), 2, "ExtraLastBatch", 0)
    assert total == 5
    assert y.tolist() == [0, 1, 2.5, 3.5, 7]


@pytest.mark.parametrize(
    ("strategy", "n", "sums"),
    [
        ("ExtraLastBatch", 0, []),
        ("ExtraLastBatch", 2, [1]),
        ("ExtraLastBatch", 6, [3, 12]),
        ("ExtraLastBatch", 7, [3, 12, 6]),
        ("Pad", 7, [3, 12, 18]),
        ("PadAndExtraLastBatch", 7, [3, 12, 6]),
    ],
)
def test_summaries_come_back_stacked_one_for_each_batch(strategy, n, sums):
    def fn(total, x, mask=slice(None), _=0):
        return total + x[mask].sum(), None, {"sum": x[mask].sum(), "constant": 1.5}

    total, y, summaries = scan(fn, np.arange(n), 3, strategy, 0)
    assert y is None
    assert total == sum(sums)
    assert summaries["sum"].tolist() == sums
    assert summaries["constant"].tolist() == [1.5] * len(sums)


def test_fn_sees_the_sampled_padding():
    _, _, batches = scan(lambda c, x: (c, x, x), np.arange(3), 50, "PadValidSampled")
    assert set(batches[0, 3:].tolist()) == {0, 1, 2}


def test_a_tuple_y_is_not_mistaken_for_a_summary():
    x = jnp.arange(5)
    assert_same(scan(lambda c, x: (c, (x, -x)), x, 2, "ExtraLastBatch"), (None, (x, -x)))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_gradients_reach_x_the_carry_and_closed_over_values_under_vmap(strategy):
    def loss(x, scale, shift):
        _, y = scan(lambda c, x, *_: (c, scale * x**2 + c), x, 3, strategy, shift)
        return y.sum()

    x = np.arange(14, dtype=np.float32).reshape(2, 7)
    scale = np.float32([2, 3])
    got = jax.jit(jax.vmap(jax.grad(loss, (0, 1, 2))))(x, scale, scale)
    assert_same(got, (2 * scale[:, None] * x, (x**2).sum(1), np.float32([7, 7])))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_program_does_not_grow_with_the_number_of_batches(strategy):
    def lines(batches):
        x = jax.ShapeDtypeStruct((4 * batches + 1,), jnp.float32)
        return jax.jit(lambda x: scan(double, x, 4, strategy)).lower(x).as_text().count("\n")

    assert lines(10) == lines(10_000)
